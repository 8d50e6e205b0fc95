import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch

from atari_dqn import UserError, configure, train
from atari_dqn.commands import COMMANDS, main
from support import ROOT, SMALL_ATARI, SMALL_VECTOR, Corridor, flags, outcome, points, rows, summary

CARTPOLE = ["train", "--game", "CartPole", "--steps", "200", *flags(SMALL_VECTOR)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no game was named"),
        ("--game Brekout", "Did you mean Breakout"),
        ("--game ALE/Pongg-v5", "Did you mean Pong"),
        ("--game os:system", "unknown game"),
        ("--game Breakout-v4", "random number of frames"),
        ("--game Pendulum", "discrete"),
        ("--game Pong --preset natur", "Did you mean nature"),
        ("--game Pong --preset cartpole", "Use --preset dqn"),
        ("--game Pong --gama 0.9", "Did you mean --gamma"),
        ("--game Pong --gamma 1.5", "between 0 and 1"),
        ("--game Pong --n-step-later 3 --n-step-until 1M", "unless --n-step, which is 1, is above"),
        ("--game Pong --n-step 5 --n-step-until 1M", "without --n-step-later"),
        ("--game Pong --gamma nan", "finite number"),
        ("--game Pong --steps 1.5", "whole number"),
        ("--game Pong --steps -5", "at least 0"),
        ("--game Pong --batch-size 0", "--batch-size must be between 1"),
        ("--game Pong --steps 0", "never end"),
        ("--game Pong --loss l1", "huber or squared"),
        ("--game Pong --mode 7", "Choose one of 0, 1"),
        ("--game Pong --tau 0.01 --target-every 5", "--target-every would have no effect"),
        ("--game Pong --no-replay --buffer-size 5k", "--buffer-size would have no effect"),
        ("--game Pong --priority-alpha 0.7", "no effect without prioritised replay"),
        ("--game Pong --no-replay --prioritized", "no effect without replay"),
        ("--game Pong --dueling --shared-bias", "no effect with --dueling"),
        ("--game CartPole --shift 2", "no effect in a game without a screen"),
        ("--game Pong --reset-until 100k", "no effect without --reset-every"),
        ("--game Pong --preset quick --reset-every 50k --reset-until 40k", "Raise --reset-until to 50000 or more"),
        ("--game Pong --reset-every 40k --reset-until 100k", "Raise --reset-until to 120000 or more"),
        ("--game Pong --average-steps 64", "no effect within one block"),
        ("--game Pong --prioritized --priority-alpha 0 --priority-beta 1", "have the same priority"),
        ("--game CartPole --layer-norm --hidden 1", "Raise --hidden"),
        ("--game Pong --subtract-background", "Add --random-steps"),
        ("--game Pong --no-target-network --double", "--double would have no effect"),
        ("--game Pong --epsilon-start 0.001", "epsilon would rise"),
        ("--game Pong --buffer-size 10", "cannot fill one batch"),
        ("--game Pong --buffer-size 1e11", "Lower --buffer-size"),
        ("--game Pong --batch-size 65536 --gradient-steps 1000", "Lower --batch-size"),
        ("--game Pong --device cuda:77", "no device cuda:77"),
        ("--game Pong --device gpu", "unknown device"),
        ("--game CartPole --sticky-actions 0.25", "no effect outside Atari"),
        ("--game CartPole --precision bf16", "convolutional"),
        ("--game FrozenLake --batch-size 64", "no effect with the tabular learner"),
        ("--game Pong --config nowhere.toml", "cannot read nowhere.toml"),
        ("--resume nowhere", "is not a run"),
    ],
)
def test_bad_input_is_refused_in_a_line_before_any_folder_is_made(arguments, message, capsys):
    assert main(["train", *arguments.split()]) == 2
    output, error = capsys.readouterr()
    assert message in error and error.count("\n") == 1 and not output
    assert not list(Path().iterdir())


def test_the_run_folder(capsys):
    settings = SMALL_ATARI | {"eval_every": 100, "eval_episodes": 2, "cores": 1, "video": True}
    assert main(["train", "--game", "breakout", "--steps", "240", "--seed", "3", *flags(settings)]) == 0
    output, error = capsys.readouterr()
    path = Path(output.splitlines()[-1])
    assert path.match("runs/dqn-*/Breakout/seed3")
    assert all(word in error for word in ("sticky actions 0,", "cpu", "memory", str(path)))
    files = (
        "config.toml model.safetensors best.safetensors checkpoint values.csv final_evaluation.json curve.png video.mp4"
    )
    assert all((path / name).exists() for name in files.split())
    assert summary(path).items() >= {"status": "finished", "steps": 240, "frames": 960, "updates": 50}.items()
    episodes, evaluations = rows(path / "episodes.csv"), rows(path / "evaluations.csv")
    assert list(episodes[0]) == ["step", "frames", "seconds", "score", "length"]
    assert all(int(row["frames"]) == 4 * int(row["step"]) for row in episodes)
    assert [(row["step"], row["truncated"]) for row in evaluations] == [("100", "1")] * 2 + [("200", "1")] * 2
    tags = "charts/episodic_return charts/episodic_length charts/SPS charts/epsilon losses/td_loss losses/q_values"
    assert {tag for tag, _, _ in points(path)} >= {*tags.split(), "eval/episodic_return"}
    returns = [(step, value) for tag, step, value in points(path) if tag == "charts/episodic_return"]
    assert returns == [(int(row["step"]), float(row["score"])) for row in episodes]


def test_evaluating_never_changes_training():
    for name, every in (("often", "10"), ("seldom", "190")):
        assert main([*CARTPOLE, "--eval-every", every, "--run-dir", name]) == 0
    assert outcome("often")["model.safetensors"] == outcome("seldom")["model.safetensors"]


def test_other_settings_are_refused_by_name_and_fresh_moves_the_run_aside(capsys):
    main([*CARTPOLE, "--run-dir", "run"])
    before = outcome("run")
    assert main([*CARTPOLE, "--run-dir", "run", "--gamma", "0.5", "--seed", "4"]) == 2
    assert "seed is 0 there, 4 here; gamma is 0.999 there, 0.5 here" in capsys.readouterr().err
    assert main(["train", "--resume", "run", "--gamma", "0.5"]) == 2
    assert main([*CARTPOLE, "--run-dir", "run", "--fresh", "--device", "cuda:77"]) == 2
    assert outcome("run") == before
    assert main([*CARTPOLE, "--run-dir", "run", "--gamma", "0.5", "--fresh"]) == 0
    assert outcome(".run.old1") == before != outcome("run")


@pytest.mark.parametrize("fresh", [[], ["--fresh"]])
def test_a_folder_of_other_files_is_left_alone(fresh, capsys):
    Path("config.toml").write_text("gamma = 0.9")
    assert main([*CARTPOLE, "--run-dir", ".", *fresh]) == 2
    assert main([*CARTPOLE, "--run-dir", "config.toml/run", *fresh]) == 2
    assert "holds other files" in capsys.readouterr().err
    assert [path.read_text() for path in Path().iterdir()] == ["gamma = 0.9"]


def test_a_newer_format_is_refused_by_name(capsys):
    main([*CARTPOLE, "--run-dir", "run"])
    Path("run/summary.json").write_text(json.dumps(summary("run") | {"format": 2}))
    Path("run/config.toml").write_text("a_setting_of_the_future = 1")
    assert main(["train", "--resume", "run", "--steps", "400"]) == 2
    assert "format 2" in capsys.readouterr().err


@pytest.mark.parametrize("game", ["ALE/Qbert-v5", "CartPole", "FrozenLake"])
def test_print_config_reads_back(game, capsys):
    assert main(["train", "--game", game, "--gamma", "0.9", "--print-config"]) == 0
    Path("printed.toml").write_text(capsys.readouterr().out)
    assert configure(file="printed.toml") == configure(game, gamma=0.9)


def test_help_needs_no_slow_import():
    code = f"""
import contextlib, sys
from atari_dqn.commands import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"torch", "gymnasium", "pandas", "numpy"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--learning-rate" in done.stdout


def test_a_script_with_no_main_guard_and_its_own_wrappers_module():
    Path("wrappers.py").write_text("raise SystemExit('the wrong wrappers')")
    Path("mine.py").write_text(
        f"from atari_dqn import *\nprint('once')\ntrain(configure('Pong', steps=80, **{SMALL_ATARI}), 'run')"
    )
    done = subprocess.run([sys.executable, "mine.py"], capture_output=True, text=True)
    assert done.stdout == "once\n", done.stderr
    assert summary("run")["updates"] == 10


def test_the_scripts_run_their_commands():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/train.py", "--game", "Pongg"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (2, "error: unknown game 'Pongg'. Did you mean Pong?\n")


def test_fresh_follows_a_link_and_leaves_the_working_folder(monkeypatch, capsys):
    main([*CARTPOLE, "--run-dir", "run"])
    Path("link").symlink_to("run")
    assert main([*CARTPOLE, "--run-dir", "link", "--fresh", "--seed", "1"]) == 0
    assert outcome("run") == outcome("link") != outcome(".run.old1")
    monkeypatch.chdir("run")
    assert main([*CARTPOLE, "--run-dir", ".", "--fresh"]) == 2
    assert "your working folder" in capsys.readouterr().err


def poisoned():
    return gym.wrappers.TransformReward(Corridor(), lambda _: float("nan"))


def unreduced(predicted, targets):
    return predicted - targets


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game": poisoned, "clip_rewards": True}, "reward of nan"),
        ({"game": "CartPole", "loss": unreduced}, "one number"),
        ({"game": "CartPole", "network": torch.nn.Linear(4, 2)}, "not an instance"),
    ],
)
def test_faulty_code_is_refused_before_any_folder_is_made(settings, message):
    with pytest.raises(UserError, match=message):
        train(configure(**settings))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("steps", "is_noted"), [(100, True), (101, False)])
def test_a_run_that_is_too_short_for_a_reset_says_so(steps, is_noted, capsys):
    assert main(f"train --game CartPole --steps {steps} --reset-every 100 --no-video".split()) == 0
    assert ("The first reset comes after 100 steps" in "".join(capsys.readouterr())) == is_noted
