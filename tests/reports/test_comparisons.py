import csv
import re

import pytest

M = 1_000_000


def test_seeds_are_pooled_and_normalised(make_run, runs, compared):
    for seed, score in enumerate([10, 12, 17]):
        make_run(seed=seed, final=score)
    table = compared(runs)["noop-final"]
    pong = table["dqn"]["Pong"]
    assert (pong["mean"], pong["sd"], pong["notes"]) == (13, pytest.approx(13**0.5), [])
    assert pong["human_normalised"] == pytest.approx(100 * 33.7 / 35.3)
    assert table["sb3-zoo/DQN"]["Pong"]["mean"] == 20.602


@pytest.mark.parametrize(
    ("preset", "protocol"), [("nature", "noop-5min"), ("double-tuned", "noop-30min"), ("dopamine", "sticky-train")]
)
def test_a_preset_is_like_for_like_with_its_paper(make_run, runs, compared, preset, protocol):
    run = make_run(preset=preset, periodic=[(M, 5)], episodes=[(49_700_000, 9.3)], final=0)
    run.evaluated(9.3, "best", M)
    tables = compared(runs)
    assert list(tables) == [protocol]
    pong = tables[protocol][preset]["Pong"]
    assert (pong["mean"], pong["notes"]) == (9.3, [])
    assert pong["human_normalised"] == pytest.approx(100 if preset == "nature" else 3000 / 35.3)


def test_each_mismatch_is_named(make_run, runs, compared):
    make_run(steps=M, sticky_actions=0.25, difficulty=1, periodic=[(M // 2, 7), (M, 3)], final=4)
    pong = compared(runs, "--compare", "mnih2015")["noop-5min"]["dqn"]["Pong"]
    assert pong["mean"] == 7
    for note in [
        "Training frames: 4M here, published 200M.",
        "Epsilon: 0.01 here, published 0.05.",
        "Frame cap: 108,000 here, published 18,000.",
        "Sticky actions: 0.25 here, published 0.",
        "Difficulty: 1 here, published 0.",
        "FIRE on reset: yes here, published no.",
        "biased upward",
    ]:
        assert note in " ".join(pong["notes"])


def test_the_likest_evaluation_is_chosen_not_the_highest(make_run, runs, compared):
    run = make_run(periodic=[(M, 1), (2 * M, 20)], final=2)
    run.evaluated(19, "best", M, epsilon=0.05, max_frames=18_000)  # weights that are no longer the best
    run.evaluated(18, "best", 2 * M, mode=1)
    run.evaluated(17, "best", 2 * M)
    run.evaluated(16, "best", 2 * M, epsilon=0.05, max_frames=18_000)
    run.evaluated(15, "last", 3 * M)
    run.evaluated(14, "last", sticky_actions=0.5)
    tables = compared(runs, "--compare", "mnih2015", "sb3-zoo")
    assert tables["noop-5min"]["dqn"]["Pong"]["mean"] == 16
    assert tables["noop-final"]["dqn"]["Pong"]["mean"] == 2


def test_curves_are_compared_at_equal_frames(make_run, runs, compared):
    games = [(250_000, 99), (300_000, -20), (500_000, -18), (500_001, 99)]
    make_run(preset="dopamine", reached=600_000, episodes=games, periodic=[(250_000, 1), (500_000, 2), (600_000, 3)])
    tables = compared(runs, "--compare", "dopamine", "btr")
    ours, theirs = (tables["sticky-train"][name]["Pong"] for name in ("dopamine", "dopamine/DQN"))
    assert (ours["mean"], ours["frames"], ours["notes"], theirs["frames"]) == (-19, 2 * M, [], 2 * M)
    assert tables["sticky-eval"]["dopamine"]["Pong"]["mean"] == 2


def test_a_longer_run_is_read_at_the_published_budget(make_run, runs, compared):
    make_run(steps=20 * M, episodes=[(9 * M, 1), (19 * M, 9)], periodic=[(10 * M, 2), (20 * M, 9)], final=9)
    scores = [table["dqn"]["Pong"] for table in compared(runs).values()]
    assert [score["mean"] for score in scores] == [2, 1]
    assert all("training went on" in score["notes"][0] for score in scores)


def test_aggregates_use_only_common_games(make_run, runs, compared):
    for game, score in {"Pong": 14.6, "Breakout": 1.7, "Alien": 227.8, "Qbert": 1e6}.items():
        make_run(game, final=score)
        if game != "Qbert":
            make_run(game, name="dqn-double", double=True, final=score)
    table = compared(runs)["noop-final"]
    assert "Qbert" not in table["dqn-double"]
    means = {(r["agent"], " ".join(r["games"])): r["estimates"]["mean"]["value"] for r in table["aggregates"]}
    assert means["dqn", "Alien Breakout Pong"] == pytest.approx(100 / 3)
    assert means["dqn", "Breakout Pong"] == pytest.approx(50)
    assert [games for agent, games in means if agent == "sb3-zoo/DQN"] == ["Breakout Pong"]


def test_runs_that_differ_are_not_pooled(make_run, runs, compared):
    make_run(seed=0, final=1)
    make_run(seed=1, final=2, gamma=0.5)
    make_run(seed=2, final=3, steps=M)
    table = compared(runs)["noop-final"]
    names = ["dqn (gamma 0.99, steps 10M)", "dqn (gamma 0.5, steps 10M)", "dqn (gamma 0.99, steps 1M)"]
    assert [table[name]["Pong"]["mean"] for name in names] == [1, 2, 3]


def test_a_repeated_seed_counts_once(make_run, runs, report, compared):
    shorter = make_run(reached=M, final=1)
    make_run(final=2)
    assert list(compared(runs)["noop-final"]["dqn"]["Pong"]["runs"].values()) == [2]
    assert f"{shorter.path} is left out" in report(runs)


def test_a_live_run_is_marked_and_its_torn_line_ignored(make_run, runs, compared):
    run = make_run(status="running", reached=2 * M, episodes=[(M, 4), (M + 1, 6)])
    make_run(seed=1, status="running", reached=0)
    with (run.path / "episodes.csv").open("a") as file:
        file.write("1000002,4000008,1.0,2")
    pong = compared(runs)["noop-final"]["dqn"]["Pong"]
    assert pong["mean"] == 5
    assert all(words in " ".join(pong["notes"]) for words in ("not finished", "training games", "left out", "8M here"))


def test_a_thinned_log_gives_the_same_stretch_of_training(make_run, runs, compared):
    make_run(played=1000, episodes=[(n * 100_000, n) for n in range(1, 101)])
    pong = compared(runs)["noop-train"]["dqn"]["Pong"]
    assert pong["mean"] == 95.5
    assert "thinned" in pong["notes"][0]


def test_other_games_are_not_normalised(make_run, runs, report):
    make_run("CartPole-v1", preset="plain", reached=400, final=500, episodes=[(1, 100), (2, 200)])
    make_run("CartPole-v1", preset="plain", seed=1, final=480, episodes=[(1, 250)])
    text = report(runs, "--format", "markdown")
    assert "| CartPole-v1 | plain | 400 to 1k | 490.0 ± 14.1 (2)" in text
    assert "| 200.0 ± 70.7 (2)" in text
    assert "| 475 |" in text
    assert "HNS" not in text


def rows_of(text, *columns):
    return [tuple(row[name] for name in columns) for row in csv.DictReader(text.splitlines())]


def test_a_few_games_never_replace_a_score(make_run, runs, compared, report):
    run = make_run(eval_episodes=100, final=2, periodic=[(M, 5)])
    run.evaluated(21, games=1)
    run.evaluated(20, "best", M, games=29, epsilon=0.05, max_frames=18_000)
    run.evaluated(4, "best", M, games=30)
    arguments = runs, "--compare", "mnih2015", "sb3-zoo"
    scores = [table["dqn"]["Pong"] for table in compared(*arguments).values()]
    assert [(score["mean"], *score["episodes"].values()) for score in scores] == [(4, 30), (2, 100)]
    assert ("dqn", "4.0", "30") in rows_of(report(*arguments, "--format", "csv"), "agent", "value", "episodes")
    assert "Games behind each seed's score: 30." in report(*arguments)


def test_the_games_that_chose_the_best_weights_are_no_retest(make_run, runs, compared):
    run = make_run(preset="nature", periodic=[(M, 5)], final=9, promoted=True)
    pong = compared(runs)["noop-5min"]["nature"]["Pong"]
    assert (pong["mean"], *pong["episodes"].values()) == (9, 30)
    assert "biased upward" in pong["notes"][0]
    run.evaluated(7, "best")
    pong = compared(runs)["noop-5min"]["nature"]["Pong"]
    assert (pong["mean"], pong["notes"]) == (7, [])


def test_aggregates_state_their_frames(make_run, runs, report):
    for game, steps in {"Pong": 500_000, "Breakout": M}.items():
        make_run(game, preset="dopamine", reached=steps, episodes=[(steps, 1)])
    arguments = runs, "--compare", "dopamine/DQN", "--format"
    assert "| dopamine DQN | 2M to 4M |" in re.sub("<sup>.*?</sup>", "", report(*arguments, "markdown"))
    assert ("dopamine/DQN", "mean", "3000000") in rows_of(report(*arguments, "csv"), "agent", "statistic", "frames")


@pytest.mark.parametrize(("game", "preset"), [("Pong", "dqn"), ("CartPole-v1", "plain")])
def test_games_without_a_run_are_shown_as_missing(make_run, runs, report, game, preset):
    make_run(game, preset=preset, final=1)
    arguments = runs, "--games", game, "Breakout", "Acrobot"
    rows = rows_of(report(*arguments, "--format", "csv"), "agent", "game", "statistic", "value")
    assert {(preset, "Breakout", "score", ""), (preset, "Acrobot-v1", "score", "")} <= set(rows)
    assert all(name in report(*arguments) for name in ("Breakout", "Acrobot-v1"))


def test_published_scores_need_an_atari_game(make_run, runs, refusal):
    make_run("CartPole-v1", preset="plain", final=1)
    assert "Leave --compare out" in refusal(runs, "--compare", "dopamine")


def test_files_hold_every_score_outside_atari(make_run, runs, report, compared):
    run = make_run("CartPole-v1", preset="plain", final=500, episodes=[(1, 100), (2, 200)])
    run.evaluated(490, games=30)
    rows = rows_of(report(runs, "--format", "csv"), "statistic", "value", "episodes")
    assert rows == [("threshold", "475.0", ""), ("score", "490.0", "30"), ("training", "150.0", "2")]
    table = compared(runs)["own"]
    assert (table["thresholds"], table["columns"][0]["training"]["CartPole-v1"]["mean"]) == ({"CartPole-v1": 475}, 150)
