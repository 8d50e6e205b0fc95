"""What a job does once a signal has stopped it, given what scontrol says of it."""

from contextlib import suppress
from pathlib import Path

import pytest

from atari_dqn.settings import Config
from atari_dqn.sweeps import slurm
from atari_dqn.sweeps.member import Member


@pytest.mark.parametrize(
    ("facts", "steps_made", "requeued", "failed"),
    [
        ("JobState=RUNNING Reason=None", 10, True, False),
        ("JobState=RUNNING Reason=None", 0, False, True),
        ("JobState=RUNNING Reason=None PreemptTime=2027-01-04T02:45:36", 0, True, False),
        ("JobState=COMPLETING Reason=TimeLimit", 10, True, False),
        ("JobState=COMPLETING Reason=None", 10, False, False),
    ],
    ids=["warned", "warned without progress", "preempted at once", "past its limit", "cancelled"],
)
def test_a_job_requeues_while_it_makes_progress(facts, steps_made, requeued, failed, monkeypatch):
    asked, summary = [], {"checkpoint_step": 5}
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(slurm, "_ask", lambda *command: asked.append(command) or facts)
    monkeypatch.setattr(Member, "summary", lambda _: summary)
    monkeypatch.setattr(Member, "attempt", lambda *_: summary.update(checkpoint_step=5 + steps_made))
    member = Member(Path("run"), Config())
    with suppress(SystemExit):
        slurm.run_job(member)
    assert (("scontrol", "requeue", "7") in asked) == requeued
    assert ("Raise --time" in member.error()) == failed
