import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from atari_dqn.reports.curves import draw_curves
from atari_dqn.reports.published import agents
from atari_dqn.runs.folder import find_runs


@pytest.fixture
def drawn(report, runs, tmp_path, monkeypatch):
    """The panels of the figure that the command draws."""
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def run(*arguments):
        report(runs, "--output", tmp_path / "curves.png", *arguments)
        return figures[-1].axes

    return run


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_figures_are_written_even_without_episodes(make_run, runs, tmp_path, name, start):
    make_run(r"custom:$\oops$", name=r"_$\oops$日", episodes=[(5, 1)])
    make_run()
    before = matplotlib.rcParams.copy()
    draw_curves(find_runs([runs]), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert dict(dict.items(matplotlib.rcParams)) == dict(dict.items(before))  # plain items leave the backend unresolved


def test_a_seed_that_stopped_keeps_its_last_value(make_run, drawn):
    make_run("CartPole-v1", preset="plain", periodic=[(100, 10), (200, 500)])
    make_run("CartPole-v1", preset="plain", seed=1, periodic=[(100, 30), (200, 100), (300, 200)])
    (panel,) = drawn("--plot", "evaluation")
    assert [line.get_xydata().tolist() for line in panel.lines] == [[[100, 20], [200, 300]], [[200, 300], [300, 350]]]
    band = set(map(tuple, panel.collections[0].get_paths()[0].vertices))
    assert band == {(100, 10), (100, 30), (200, 100), (200, 500)}
    assert "Smoothed" not in panel.figure.texts[0].get_text()


def test_smoothing_neither_lags_nor_shortens_a_curve(make_run, drawn):
    make_run("CartPole-v1", preset="plain", episodes=[(step, step) for step in range(1, 5001)])
    (panel,) = drawn()
    assert "Smoothed over 10 games" in panel.figure.texts[0].get_text()
    x, y = panel.lines[0].get_data()
    assert x[-1] == 5000
    np.testing.assert_allclose(y[:-1], x[:-1], atol=1)


def test_values_against_training_games(make_run, drawn):
    make_run(episodes=[(10, 0), (20, 0), (90, 0)], values=[(20, 5, 1), (100, 7, 2)])
    (panel,) = drawn("--plot", "values", "--x", "episodes", "--y-range", "-1", "9")
    assert [line.get_xydata().tolist() for line in panel.lines] == [[[2, 5], [3, 7]], [[2, 1], [3, 2]]]
    assert panel.get_ylim() == (-1, 9)


@pytest.mark.parametrize(("unit", "first"), [("steps", 250_000), ("frames", 1_000_000)])
def test_the_published_curve_shares_the_axis_and_stops_with_the_run(make_run, drawn, unit, first):
    make_run(episodes=[(1000, -21), (500_000, 0)])
    ours, theirs = drawn("--x", unit)[0].lines
    published = agents()["dopamine/DQN"].curves["Pong"]
    assert theirs.get_xydata().tolist() == [[first, published[0].mean], [2 * first, published[1].mean]]
    assert ours.get_xdata()[-1] == 2 * first


def test_no_line_bridges_a_gap_in_the_published_curve(make_run, drawn):
    make_run(episodes=[(1000, -21), (50_000_000, 0)])
    _, theirs = drawn("--x", "frames", "--compare", "btr")[0].lines
    assert theirs.get_xdata()[-1] == 10_000_000


def test_a_game_without_a_run_keeps_its_panel(make_run, drawn):
    make_run(episodes=[(10, 0)])
    assert [panel.get_title() for panel in drawn("--games", "Pong", "Alien")] == ["Alien", "Pong"]
