"""Independent random streams. They are hashed from the seed, not counted from it, so neighbouring seeds share none."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 0
    GAMES = 1
    EXPLORATION = 2
    REPLAY = 3
    PERIODIC_EVALUATION = 4
    CLOSING_EVALUATION = 5
    FRESH_EVALUATION = 6
    RANDOM_PLAY = 7


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, index)))


def draw_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31 - 1))  # some environments take nothing larger
