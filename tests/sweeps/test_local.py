import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from atari_dqn.api import train
from atari_dqn.commands import main
from atari_dqn.runs.claim import is_locked
from atari_dqn.settings.resolve import configure
from atari_dqn.sweeps import local
from atari_dqn.sweeps.local import share_machine
from atari_dqn.sweeps.needs import Needs
from support import SMALL_VECTOR, flags, outcome, summary, wait_for

SETTINGS = SMALL_VECTOR | {"game": "CartPole", "cores": 1}
ENDLESS = [*flags(SETTINGS), "--steps", "1G", "--seeds", "0-2", "--at-once", "1"]


def folder(seed):
    return next(Path("runs").glob(f"*/*/seed{seed}"), Path("missing"))


def wait_until_training(seed, sweep):
    wait_for(lambda: folder(seed).exists(), sweep)
    evaluations = folder(seed) / "evaluations.csv"
    wait_for(lambda: evaluations.exists() and evaluations.read_text().count("\n") > 1, sweep)


def states(capsys):
    assert main(["sweep", "--status"]) == 0
    return [line.split()[1] for line in capsys.readouterr().out.splitlines() if "/seed" in line]


def test_one_failure_leaves_the_other_runs_as_train_would_make_them(capsys):
    broken = train(configure(**SETTINGS, steps=100)).path
    shutil.rmtree(broken / "checkpoint")
    command = ["sweep", *flags(SETTINGS), "--steps", "300", "--seeds", "0-2", "--at-once", "1"]
    assert main(command) == 1
    report, progress = capsys.readouterr()
    assert "CartPole" in report
    assert f"seed0 failed: {broken / 'checkpoint'} is gone" in progress
    assert states(capsys) == ["failed", "finished", "finished"]
    assert outcome(folder(2)) == outcome(train(configure(**SETTINGS, steps=300, seed=2), "alone").path)

    train(configure(**SETTINGS, steps=300), fresh=True)
    written = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}
    assert main(command) == 0
    assert written == {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}


def test_a_crash_spares_the_next_run_and_ctrl_c_saves_it(start_sweep, capsys):
    sweep = start_sweep(*ENDLESS)
    wait_until_training(0, sweep)
    psutil.Process(sweep.pid).children()[0].kill()
    wait_until_training(1, sweep)
    assert states(capsys) == ["failed", "running", "waiting"]

    os.killpg(sweep.pid, signal.SIGINT)
    _, progress = sweep.communicate()
    assert sweep.returncode == 130
    assert "Traceback" not in progress
    assert states(capsys) == ["failed", "stopped", "waiting"]
    assert summary(folder(1))["checkpoint_step"] == summary(folder(1))["steps"] > 0


def test_a_killed_sweep_leaves_its_run_saved_and_the_next_continues_it(start_sweep):
    sweep = start_sweep(*ENDLESS)
    wait_until_training(0, sweep)
    sweep.kill()
    wait_for(lambda: not is_locked(folder(0)) and not is_locked(folder(0) / ".sweep"))
    assert summary(folder(0))["status"] == "interrupted"
    assert not (folder(1) / "summary.json").exists()

    steps = summary(folder(0))["checkpoint_step"] + 100
    assert main(["sweep", *flags(SETTINGS), "--steps", str(steps)]) == 0
    assert "Resuming from step" in (folder(0) / ".sweep/log").read_text()
    assert outcome(folder(0)) == outcome(train(configure(**SETTINGS, steps=steps), "alone").path)


def test_the_status_of_nothing_is_refused(capsys):
    assert main(["sweep", "--status"]) == 2
    assert "--runs-dir" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("runs", "needs", "cores", "at_once", "gpus", "expected"),
    [
        (100, Needs(1e9, True, {"cpu"}), 0, 0, [], (16, 1)),
        (100, Needs(10e9, True, {"cpu"}), 0, 0, [], (3, 5)),
        (100, Needs(1e9, True, {"cpu"}), 3, 0, [], (5, 3)),
        (100, Needs(1e9, True, {"cpu"}), 99, 0, [], (1, 16)),
        (100, Needs(1e9, True, {"cpu"}), 0, 99, [], (16, 1)),
        (4, Needs(1e9, True, {"cpu"}), 0, 0, [], (4, 4)),
        (4, Needs(1e9, False, {"cpu"}), 0, 0, [], (4, 1)),
        (100, Needs(1e9, True, {"cuda"}), 0, 0, ["2", "3"], (2, 6)),
        (100, Needs(1e9, True, {"cuda"}), 0, 8, ["2", "3"], (8, 2)),
        (100, Needs(1e9, True, {"mps"}), 0, 0, [], (1, 6)),
    ],
)
def test_runs_fill_the_machine_and_no_more(runs, needs, cores, at_once, gpus, expected, monkeypatch):
    monkeypatch.setattr(local, "usable_cores", lambda: 16)
    monkeypatch.setattr(local, "available_memory", lambda: 32e9)
    share = share_machine(runs, needs, cores, at_once, gpus)
    assert (share.workers, share.cores) == expected
