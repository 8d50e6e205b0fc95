"""Epsilon-greedy action choice and its schedules, which count absolute steps."""

import math
from collections.abc import Callable

import numpy as np

from atari_dqn.settings import Config


def epsilon_at(step: int, config: Config) -> float:
    if step < config.random_steps:
        return 1.0
    progress = (step - config.random_steps) / config.epsilon_steps
    match config.epsilon_schedule:
        case "linear":
            remaining = max(0.0, 1 - progress)
        case "exponential":
            remaining = math.exp(-progress)
        case "constant":
            remaining = 0.0
    return config.epsilon_end + (config.epsilon_start - config.epsilon_end) * remaining


def epsilon_greedy(
    greedy: Callable[[], list[int]], count: int, actions: int, epsilon: float, random: np.random.Generator
) -> list[int]:
    """`count` actions. `greedy` is not asked if all of them turn out random."""
    draws = random.random(count).tolist()
    best = greedy() if max(draws) >= epsilon else []
    return [int(random.integers(actions)) if draw < epsilon else best[index] for index, draw in enumerate(draws)]
