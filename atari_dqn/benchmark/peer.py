"""Stable-Baselines3, set up to do the same work as a given `Config`."""

from typing import Any

import ale_py
import gymnasium as gym
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from atari_dqn.environments import make_game
from atari_dqn.errors import UserError
from atari_dqn.games import atari_roms
from atari_dqn.settings import Config

gym.register_envs(ale_py)

NAME = "Stable-Baselines3"
IMAGE_BUFFER = 10_000  # transitions: it keeps 56 kB of each, and a small buffer only helps its speed


def has_other_network(config: Config) -> bool:
    return config.dueling or config.layer_norm or config.subtract_background


def require_comparable(config: Config) -> None:
    atari = config.game in atari_roms()
    pipeline = (config.frame_skip, config.frame_stack) == ((4, 4) if atari else (1, 1))
    flat = atari or isinstance(make_game(config).observation_space, gym.spaces.Box | gym.spaces.Discrete)
    extras = has_other_network(config) or config.prioritized or config.shift or config.average_steps
    if not (config.learner == "deep" and config.replay and pipeline and flat) or extras:
        raise UserError(
            f"{NAME} cannot do the same work on this game and preset. Try CartPole, or an Atari game with --preset dqn."
        )


def peer_env(config: Config, count: int) -> VecEnv:
    if config.game not in atari_roms():
        return make_vec_env(config.game, count, config.seed % 2**31)
    options = {"frameskip": 1, "repeat_action_probability": config.sticky_actions}
    return VecFrameStack(make_atari_env(f"ALE/{config.game}-v5", count, config.seed % 2**31, env_kwargs=options), 4)


def peer_agent(config: Config, envs: int, device: str) -> DQN:
    """With our network, batch and updates per step, and epsilon at its final value. It has no Double DQN."""
    atari = config.game in atari_roms()
    rounds = max(1, config.train_every // envs)
    layers: dict[str, Any] = {"net_arch": list(config.hidden)}
    if atari:
        layers = {"net_arch": list(config.hidden[1:]), "features_extractor_kwargs": {"features_dim": config.hidden[0]}}
    agent = DQN(
        "CnnPolicy" if atari else "MlpPolicy",
        peer_env(config, envs),
        learning_rate=config.learning_rate,
        buffer_size=min(config.buffer_size, IMAGE_BUFFER) if atari else config.buffer_size,
        learning_starts=256,
        batch_size=config.batch_size,
        gamma=config.gamma,
        train_freq=rounds,
        gradient_steps=config.gradient_steps * rounds * envs // config.train_every,
        tau=config.tau or 1.0,
        target_update_interval=1 if config.tau else config.target_every,
        exploration_initial_eps=config.epsilon_end,
        exploration_final_eps=config.epsilon_end,
        policy_kwargs=layers,
        seed=config.seed % 2**31,
        device=device,
    )
    return without_logs(agent)


def without_logs(agent: DQN) -> DQN:
    """Its own logger leaves a temporary folder behind at every turn."""
    agent.set_logger(Logger(None, []))
    return agent


def env_counts(config: Config) -> list[int]:
    """Those, up to ours, with which it can keep our ratio of updates to steps exactly."""
    counts = {1, min(4, config.num_envs), config.num_envs}
    return sorted(count for count in counts if config.train_every % count == 0 or count % config.train_every == 0)
