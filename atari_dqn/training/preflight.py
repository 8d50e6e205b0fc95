"""What is checked and said before training starts."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from pathlib import Path

import numpy as np
import torch

from atari_dqn.environments import Spaces, spaces_of
from atari_dqn.errors import UserError
from atari_dqn.games import atari_roms
from atari_dqn.machine import require_memory, show_bytes
from atari_dqn.replay import ReplayMemory
from atari_dqn.replay.priorities import Priorities
from atari_dqn.settings import Config
from atari_dqn.speed.hardware import Placement
from atari_dqn.training.player import random_transitions

ROLLOUT_STEPS = 256
MARGIN = 3  # a trained agent's screens compress worse than those of random play
WEIGHT_COPIES = 16  # online, target, acting and lagged weights, the gradient, the optimiser's means, a checkpoint
OVERHEAD = 300e6  # bytes: a worker's libraries, or those loaded later for the curve and the video


@dataclass(frozen=True)
class Plan:
    spaces: Spaces
    placement: Placement
    replay_bytes: float
    total_bytes: float


def plan_run(config: Config, check_memory: bool = True) -> Plan:
    """Refuses what cannot run on this machine. Writes nothing."""
    spaces = spaces_of(config)
    placement = Placement.choose(config, spaces)
    if config.custom.loss:
        loss = config.custom.loss(torch.zeros(config.batch_size, requires_grad=True), torch.ones(config.batch_size))
        if not isinstance(loss, torch.Tensor) or loss.ndim or not loss.requires_grad:
            raise UserError("your loss must give one number, as a tensor computed from `predicted`. End it in .mean().")
    replay = working = 0.0
    if config.learner == "deep":
        observation = prod(spaces.shape) * np.dtype(spaces.dtype).itemsize
        replay = config.replay * config.buffer_size * _bytes_per_transition(config, spaces, observation)
        in_flight = config.batches_per_block * config.batch_size
        weights = sum(a * b for a, b in pairwise((min(prod(spaces.shape), 3136), *config.hidden)))
        weights *= 2 if config.dueling else 1
        working = observation * (6 * in_flight + 40 * config.batch_size) + 4 * WEIGHT_COPIES * weights
    total = OVERHEAD + working + replay
    if check_memory:
        require_memory(OVERHEAD + working, "learning", "Lower --batch-size, --hidden or --block-steps.")
        require_memory(total, f"a run with a replay of {config.buffer_size:,} transitions", "Lower --buffer-size.")
    return Plan(spaces, placement, replay, total)


def measure_replay(config: Config, spaces: Spaces, steps: int) -> float:
    """Bytes a transition, on random play."""
    memory = ReplayMemory(replace(config, replay=True, buffer_size=steps, num_envs=1), spaces)
    for transition in random_transitions(config, steps):
        memory.add(transition)
    return memory.bytes_per_transition()


def _bytes_per_transition(config: Config, spaces: Spaces, observation_bytes: int) -> float:
    measured = measure_replay(config, spaces, ROLLOUT_STEPS)
    priority = Priorities.BYTES if config.uses_priorities else 0
    return max(1.1 * measured, min(MARGIN * measured, observation_bytes / config.frame_stack)) + priority


def describe(config: Config, name: str, plan: Plan, path: Path) -> str:
    hardware = plan.placement.describe()
    totals = [f"{total:,} {unit}" for total, unit in ((config.steps, "steps"), (config.episodes, "games")) if total]
    if config.stop_score is not None:
        totals.append(f"an evaluation mean of {config.stop_score:g}")
    cores = 2 if plan.placement.actor_process else 1
    cores += plan.placement.learner_threads - 1
    rows = {
        "run": f"{config.game}, {name}, seed {config.seed}, until {' or '.join(totals)}",
        "protocol": _protocol(config),
        "device": f"{hardware['device']}, {hardware['precision']}, {cores} of {hardware['cores']} cores",
        "memory": f"up to about {show_bytes(plan.replay_bytes)} for {config.buffer_size:,} transitions of replay",
        "folder": str(path),
    }
    if not plan.replay_bytes:
        rows["memory"] = "no replay"
    notes = list(config.notes)
    if config.learner == "deep" and 0 < config.steps <= config.learning_starts:
        notes.append(f"Learning starts after {config.learning_starts:,} steps, so this run only fills the replay.")
    elif (
        config.learner == "deep"
        and config.target_network
        and not config.tau
        and 0 < config.steps <= config.target_every
    ):
        notes.append(f"The first target copy comes after {config.target_every:,} steps, so this run makes none.")
    if 0 < config.steps <= config.reset_every:
        notes.append(f"The first reset comes after {config.reset_every:,} steps, so this run makes none.")
    return "\n".join([*(f"{label:<9} {text}" for label, text in rows.items()), *notes])


def _protocol(config: Config) -> str:
    atari = config.game in atari_roms()
    parts = {
        f"sticky actions {config.sticky_actions:g}": atari,
        f"mode {config.mode}": config.mode is not None,
        f"difficulty {config.difficulty}": config.difficulty,
        f"1 to {config.noop_max} no-ops": config.noop_max,
        f"{config.frame_skip} frames a step": config.frame_skip > 1,
        f"cap of {config.max_frames:,} frames": config.max_frames,
        "or the environment's own limit if lower": config.max_frames and not atari,
        "FIRE on reset": config.fire_on_reset,
        "FIRE after a lost life": config.fire_after_life,
        "lost lives are terminal": config.terminal_on_life_loss,
        "clipped rewards" if config.clip_rewards else "raw rewards": True,
        f"evaluation epsilon {config.eval_epsilon:g}": True,
    }
    return ", ".join(text for text, applies in parts.items() if applies)
