"""Seconds to solve CartPole or LunarLander: our default against Stable-Baselines3 with RL Zoo's tuned settings.

Both stop at the first evaluation that reaches the preset's score, and both are timed with their evaluations.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold

from atari_dqn.benchmark.peer import peer_env, without_logs
from atari_dqn.errors import UserError
from atari_dqn.runs.folder import Run
from atari_dqn.settings import Config
from atari_dqn.speed.hardware import tuned_threads
from atari_dqn.training.start import train_in

# From hyperparams/dqn.yml of DLR-RM/rl-baselines3-zoo: the budget in steps, then the settings.
ZOO: dict[str, tuple[int, dict[str, Any]]] = {
    "CartPole-v1": (50_000, {
        "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000,
        "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128,
        "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
    }),
    "LunarLander-v3": (100_000, {
        "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
        "target_update_interval": 250, "train_freq": 4, "gradient_steps": -1,
        "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
    }),
}  # fmt: skip


def compare_solving(config: Config) -> dict[str, Any]:
    if config.game not in ZOO or config.stop_score is None:
        raise UserError("solving is compared on the default presets of CartPole and LunarLander. Use one of those.")
    result: dict[str, Any] = {"game": config.game, "seed": config.seed}
    for prefix, side in [("", _ours), ("peer_", _peer)][:: -1 if config.seed % 2 else 1]:
        began = time.perf_counter()
        steps, best = side(config)
        seconds = time.perf_counter() - began
        result |= {f"{prefix}seconds": seconds, f"{prefix}steps": steps, f"{prefix}solved": best >= config.stop_score}
    return result


def _ours(config: Config) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as path:
        train_in(Path(path), config, config.preset, fresh=False)
        summary = Run.open(path).summary
    return summary["steps"], summary["best"]["mean"]


def _peer(config: Config) -> tuple[int, float]:
    budget, settings = ZOO[config.game]
    layers = {"net_arch": [256, 256]}
    agent = DQN(
        "MlpPolicy", peer_env(config, 1), policy_kwargs=layers, seed=config.seed % 2**31, device="cpu", **settings
    )
    assert config.stop_score is not None
    judge = EvalCallback(
        peer_env(config, config.eval_episodes),
        StopTrainingOnRewardThreshold(config.stop_score),
        n_eval_episodes=config.eval_episodes,
        eval_freq=config.eval_every,
        verbose=0,
    )
    with tuned_threads(1):
        without_logs(agent).learn(budget, judge)
    return agent.num_timesteps, float(judge.best_mean_reward)
