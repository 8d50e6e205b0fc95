import subprocess
import sys

import pytest

from atari_dqn.games import atari_roms
from atari_dqn.reports.published import agents, game_sets, human_normalised, read_text


def test_the_frame_cap_chooses_the_human_baseline():
    short, long = ({"max_frames": cap, "mode": None, "difficulty": 0} for cap in (18_000, 108_000))
    assert human_normalised("Pong", 9.3, short) == (pytest.approx(100), "Mnih et al. 2015, 5-minute games")
    assert human_normalised("Pong", 9.3, long) == (pytest.approx(3000 / 35.3), "Wang et al. 2016, 30-minute games")
    assert human_normalised("Phoenix", 0, short) is None  # not one of Nature's 49
    assert human_normalised("CartPole-v1", 500, {"max_frames": 108_000}) is None
    for change in ({"max_frames": 400}, {"max_frames": 50_000}, {"mode": 4}, {"difficulty": 1}):
        assert human_normalised("Pong", 9.3, long | change) is None


def test_game_sets_hold_playable_games():
    sets = game_sets()
    assert {name: len(set(sets[name])) for name in sets} == {"atari57": 57, "atari49": 49, "atari100k": 26, "atari5": 5}
    assert all(set(games) <= set(sets["atari57"]) <= set(atari_roms()) for games in sets.values())


def test_medians_are_the_known_ones(compared):
    known = {
        ("mnih2015/DQN", 49): 93.5,
        ("vanhasselt2016/DoubleDQN", 49): 114.7,
        ("wang2016/DQN", 57): 79.1,
        ("wang2016/DoubleDQN-tuned", 57): 117.8,
        ("wang2016/Dueling", 57): 151.4,
        ("wang2016/Prioritized", 57): 123.7,
        ("wang2016/Prioritized-Dueling", 57): 172.1,
        ("hessel2018/Rainbow", 54): 227.0,
        ("agarwal2021/DER", 26): 18.9,
        ("agarwal2021/DrQ-eps", 26): 31.2,
        ("agarwal2021/SPR", 26): 39.6,
        ("schwarzer2023/BBF", 26): 91.7,
        ("dopamine/DQN", 55): 65.3,
        ("dopamine/DQN-Adam-MSE", 55): 100.6,
        ("dopamine/Rainbow-Dopamine", 55): 147.2,
    }
    rows = [row for comparison in compared().values() for row in comparison["aggregates"]]
    medians = {(row["agent"], len(row["games"])): round(row["estimates"]["median"]["value"], 1) for row in rows}
    assert {key: medians[key] for key in known} == known


def test_every_published_score_is_shown_and_credited(compared):
    shown = compared()
    for agent in agents().values():
        scores = shown[agent.protocol.name][agent.name]
        expected = {game: point.mean for game, point in agent.scores.items()}
        assert {game: score["mean"] for game, score in scores.items()} == pytest.approx(expected, abs=0.06)
        assert f"`{agent.name.partition('/')[0]}`" in read_text("SOURCES.md")


def test_imports_stay_light():
    code = """
import sys, atari_dqn.commands.report, atari_dqn.reports.published
assert not {"pandas", "matplotlib", "scipy"} & set(sys.modules)
import atari_dqn.reports.formats, atari_dqn.reports.curves
assert not {"torch", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
