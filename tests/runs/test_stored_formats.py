"""Runs that a release stored must open in every later one. Never regenerate these folders: add one for a new format."""

import shutil
from pathlib import Path

from atari_dqn import evaluate, load
from atari_dqn.commands import main
from support import rows, summary


def test_format_1_plays_reports_and_resumes(capsys):
    path = shutil.copytree(Path(__file__).parent / "format1", Path("run"))
    earlier = rows(path / "episodes.csv")
    assert load(path, "last").model.step == 300
    assert evaluate(path, 2).mean >= 8
    assert main(["report", "run"]) == 0
    assert main(["train", "--resume", "run", "--steps", "600"]) == 0
    messages = capsys.readouterr().err
    assert "Resuming from step 300" in messages and "truncated" not in messages
    assert (summary(path)["steps"], summary(path)["updates"]) == (600, 250)
    assert earlier == rows(path / "episodes.csv")[: len(earlier)] != []
