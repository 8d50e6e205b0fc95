"""Steps a second while learning, for both sides in turn, so that a change in the machine's load hits both."""

import gc
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import median
from typing import Any

import psutil

from atari_dqn.benchmark.peer import NAME, env_counts, peer_agent, require_comparable
from atari_dqn.errors import UserError
from atari_dqn.runs import folder
from atari_dqn.runs.checkpoints import Checkpoints
from atari_dqn.settings import Config
from atari_dqn.speed.hardware import tuned_threads
from atari_dqn.training.loop import DeepTrainer
from atari_dqn.training.preflight import plan_run
from atari_dqn.training.progress import say

type Side = Callable[[float], float]  # trains for some seconds, and gives its steps a second


def compare_speed(config: Config, run: folder.Run | None, fill: int, seconds: float, rounds: int) -> dict[str, Any]:
    """From a `run`'s checkpoint, which is only read, or else from a replay filled with `fill` steps of random play."""
    require_comparable(config)
    config = replace(config, episodes=0, epsilon_schedule="constant")
    start = 0 if run else fill
    config = replace(config, random_steps=start, learning_starts=start)
    plan = plan_run(config)
    with closing(DeepTrainer(config, plan.spaces, plan.placement)) as trainer:
        ours = partial(_train_ours, trainer, plan.placement.learner_threads)
        say(f"{config.game}: filling the replay")
        if run:
            _restore(trainer, run)
        with tuned_threads(plan.placement.learner_threads):
            trainer.train(config.learning_starts + config.block_steps * config.train_every, lambda *_: False)
        ours(seconds / 2)
        trainer.actor.start("bytes_per_transition")
        sizes = {"bytes_per_transition": trainer.actor.finish(), "memory_bytes": _memory()}

        say(f"{config.game}: finding {NAME}'s best thread and environment counts")
        peer, choice = _fastest_peer(config, plan.placement.cores, str(plan.placement.device), seconds / 3)
        speeds: dict[Side, list[float]] = {ours: [], peer: []}
        for number in range(rounds):
            for side in (peer, ours) if number % 2 else (ours, peer):
                speeds[side].append(side(seconds))
    ratios = [mine / theirs for mine, theirs in zip(speeds[ours], speeds[peer], strict=True)]
    return {
        "game": config.game,
        "steps_per_second": median(speeds[ours]),
        "peer_steps_per_second": median(speeds[peer]),
        "ratio": median(ratios),
        "ratios": ratios,
        "transitions": min(trainer.step, config.buffer_size),
        **sizes,
        **plan.placement.describe(),
        "peer_precision": "fp32",
        **choice,
    }


def _restore(trainer: DeepTrainer, run: folder.Run) -> None:
    """Of a run of another preset, only the replay is taken, and the weights start afresh."""
    found = Checkpoints(run.path / folder.CHECKPOINTS).load(say)
    if not found or not found[0]["trainer"]["updates"]:
        raise UserError(f"{run.path} has no checkpoint from after learning started. Train it further.")
    state = found[0]["trainer"]
    if run.config.preset != trainer.config.preset:
        acting = dict.fromkeys(state["weights_for_block"], trainer.learner.online.snapshot())
        state |= {"learner": trainer.learner.state(), "weights_for_block": acting}
    trainer.restore(state, found[1])


def _train_ours(trainer: DeepTrainer, threads: int, seconds: float) -> float:
    with tuned_threads(threads):
        first, began = trainer.step, time.perf_counter()
        trainer.train(sys.maxsize, lambda *_: time.perf_counter() - began > seconds)
        return (trainer.step - first) / (time.perf_counter() - began)


def _train_peer(agent: Any, threads: int, seconds: float) -> float:
    with tuned_threads(threads):
        first, began = agent.num_timesteps, time.perf_counter()
        agent.learn(10**9, lambda *_: time.perf_counter() - began < seconds, reset_num_timesteps=False)
        return (agent.num_timesteps - first) / (time.perf_counter() - began)


def _fastest_peer(config: Config, cores: int, device: str, seconds: float) -> tuple[Side, dict[str, int]]:
    agents = {envs: peer_agent(config, envs, device) for envs in env_counts(config)}
    for agent in agents.values():
        with tuned_threads(cores):
            agent.learn(agent.learning_starts + 8 * config.train_every)
    choices = list(product(agents, sorted({1, min(cores, 4), cores})))
    envs, threads = max(choices, key=lambda choice: _train_peer(agents[choice[0]], choice[1], seconds))
    return partial(_train_peer, agents[envs], threads), {"peer_envs": envs, "peer_threads": threads}


def _memory() -> int:
    """Of this process and its workers. Where the system can, pages that they share are counted once."""
    gc.collect()  # the peer of an earlier game
    processes = [psutil.Process(), *psutil.Process().children()]
    return sum(getattr(info := process.memory_full_info(), "pss", info.uss) for process in processes)
