import numpy as np
import pytest

from atari_dqn.reports.aggregates import Estimate, aggregate


def test_values_worked_by_hand():
    estimates = aggregate([[0, 2], [3, 5], [10, 20], [30, 130]])  # the games' means are 1, 4, 15 and 80
    assert {name: each.value for name, each in estimates.items()} == {"median": 9.5, "mean": 25, "iqm": 9.5}


def test_agrees_with_rliable():
    seeds_by_games = [
        [12, 85, 140, 3, 410, 66],
        [30, 70, 95, -2, 380, 120],
        [22, 101, 180, 9, 655, 48],
        [5, 64, 122, 1, 290, 91],
        [41, 93, 160, 14, 505, 77],
    ]
    # What rliable 1.2.0 gave for this array, with 50,000 resamples.
    pinned = {"median": (81.5, 69.7, 94.0), "mean": (129.566667, 111.57, 149.47), "iqm": (79.0625, 69.94, 89.5)}
    for name, (value, *interval) in aggregate(np.transpose(seeds_by_games)).items():
        assert value == pytest.approx(pinned[name][0])
        assert interval == pytest.approx(pinned[name][1:], abs=0.6)


def test_seeds_are_resampled_within_games_only():
    assert aggregate([[0, 0], [100, 100, 100]])["mean"] == Estimate(50, 50, 50)


def test_a_lone_seed_gives_no_interval():
    assert aggregate([[1, 3], [4]])["mean"] == Estimate(3)
