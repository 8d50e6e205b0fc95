"""Epsilon-greedy action choice, its schedules in absolute steps, and a search for rewards that it never finds."""

import math
from collections.abc import Callable

import numpy as np

from atari_dqn.settings import Config

HOLD = 50  # steps that a search keeps an action, on average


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


def is_searching(step: int, last_reward_step: int, config: Config) -> bool:
    return 0 < config.search_after <= step - max(last_reward_step, config.random_steps)


def held_at_random(previous: list[int], actions: int, random: np.random.Generator) -> list[int]:
    """Random actions that last, and so travel where a new one every step stays in place (Dabney et al. 2021)."""
    return [int(random.integers(actions)) if random.random() < 1 / HOLD else action for action in previous]
