"""Steps a second while evaluating: ours against Stable-Baselines3's `evaluate_policy`, with the same weights."""

import time
from itertools import product
from typing import Any

from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy

from atari_dqn.benchmark.peer import has_other_network, peer_agent
from atari_dqn.errors import UserError
from atari_dqn.evaluation.scores import score
from atari_dqn.games import atari_roms
from atari_dqn.runs.models import Model
from atari_dqn.seeding import Stream
from atari_dqn.speed.hardware import tuned_threads


def compare_evaluating(model: Model, episodes: int, cores: int) -> dict[str, Any]:
    """Our time includes starting emulators and workers. The peer's does not."""
    config = model.config
    nature = (config.hidden, config.frame_stack, config.shared_bias) == ((512,), 4, False)
    if config.game not in atari_roms() or not nature or has_other_network(config):
        raise UserError("evaluation is compared on Atari with the Nature network. Name a run of the dqn preset.")
    began = time.perf_counter()
    ours = score(model, episodes, 0, Stream.FRESH_EVALUATION, cores)
    speed = sum(len(game.actions) for game in ours.games) / (time.perf_counter() - began)
    result = {"game": config.game, "episodes": episodes, "mean": ours.mean, "steps_per_second": speed}

    peers = []
    for envs, threads in product(sorted({1, min(episodes, 5)}), sorted({1, cores})):
        agent = _with_weights(peer_agent(config, envs, "cpu"), model)
        assert agent.env
        with tuned_threads(threads):
            began = time.perf_counter()
            scores, frames = evaluate_policy(
                agent, agent.env, episodes, deterministic=False, return_episode_rewards=True
            )
            seconds = time.perf_counter() - began
        assert isinstance(scores, list) and isinstance(frames, list)
        peers.append((sum(frames) / config.frame_skip / seconds, float(sum(scores)) / episodes, envs, threads))
    peer = dict(zip(("peer_steps_per_second", "peer_mean", "peer_envs", "peer_threads"), max(peers), strict=True))
    one_env = max(peer_speed for peer_speed, _, envs, _ in peers if envs == 1)
    return result | peer | {"ratio": speed / peer["peer_steps_per_second"], "ratio_to_one_env": speed / one_env}


def _with_weights(agent: DQN, model: Model) -> DQN:
    weights = [parameter.detach() for parameter in model.network.parameters()]
    weights[6] = weights[6].view(512, 7, 7, 64).permute(0, 3, 1, 2).flatten(1)  # it flattens channels first
    for theirs, ours in zip(agent.q_net.parameters(), weights, strict=True):
        theirs.data.copy_(ours)
    agent.exploration_rate = model.config.eval_epsilon
    return agent
