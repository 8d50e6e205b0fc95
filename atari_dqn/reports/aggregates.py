"""Median, mean and interquartile mean over games, as Agarwal et al. 2021 define them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

STATISTICS = ("median", "mean", "iqm")
RESAMPLES = 10_000


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


def _statistics(*games: np.ndarray, axis: int = -1) -> np.ndarray:
    game_means = np.stack([seeds.mean(axis) for seeds in games])
    every_run = np.concatenate(games, axis)
    return np.stack([np.median(game_means, 0), game_means.mean(0), stats.trim_mean(every_run, 0.25, axis=axis)])


def aggregate(scores: Sequence[Sequence[float]]) -> dict[str, Estimate]:
    """`scores` holds the seeds of each game. The 95% intervals resample the seeds within each game."""
    games = [np.asarray(seeds, float) for seeds in scores]
    columns = [_statistics(*games)]
    if min(map(len, games)) > 1:  # a lone seed would pass for a score without noise
        result = stats.bootstrap(games, _statistics, n_resamples=RESAMPLES, batch=2000, method="percentile", rng=0)
        columns += result.confidence_interval
    return {name: Estimate(*map(float, row)) for name, *row in zip(STATISTICS, *columns, strict=True)}
