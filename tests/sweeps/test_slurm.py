"""On a real Slurm, which looks at time limits only twice a minute.

Jobs are frozen in mid-run, so that they wait idle for their signals. Slurm thaws a job when it signals it.
"""

import re
import signal
import time
from pathlib import Path

import psutil

from atari_dqn.commands import main
from support import SMALL_VECTOR, flags, outcome, summary, wait_for

STEPS = 8000
RUNS = Path("it's $(here)")
SWEEP = ["--games", "CartPole", "Acrobot", "--seeds", "0-1", "--preset", "vector", "--cores", "1"]
SWEEP += flags(SMALL_VECTOR | {"steps": STEPS, "eval_every": 2000, "checkpoint_seconds": 0.1})
ON_SLURM = [*SWEEP, "--slurm", "--partition", "main", "--time", "30m", "--memory", "1G", "--runs-dir", str(RUNS)]


def job_of(run):
    return (run / ".sweep/job").read_text()


def is_under_way(run):
    return (run / "summary.json").exists() and summary(run)["checkpoint_step"] > 0


def freeze_in_mid_run(*runs):
    frozen = set()

    def look():
        for run in runs:
            if run not in frozen and is_under_way(run):
                trainer_of(run).suspend()
                frozen.add(run)
        return len(frozen) == len(runs)

    wait_for(look)


def trainer_of(run):
    log = str((run / ".sweep/log").resolve())
    jobs = [
        each for each in psutil.process_iter(["cmdline"]) if str(Path.cwd()) in " ".join(each.info["cmdline"] or [])
    ]
    return next(each for each in jobs if log in [file.path for file in each.open_files()])


def test_requeued_and_timed_out_jobs_end_as_a_local_sweep_does(slurm, start_sweep, capsys):
    assert main(["sweep", *ON_SLURM, "--partition", "nowhere"]) == 2
    assert "Slurm refused the jobs: invalid partition" in capsys.readouterr().err

    first = start_sweep(*ON_SLURM)
    wait_for(lambda: len(list(RUNS.glob("*/*/*/.sweep/job"))) == 4, first)
    _, requeued, timed_out, cancelled = sorted(RUNS.glob("*/*/seed*"))
    freeze_in_mid_run(requeued, timed_out, cancelled)
    requeued_job, timed_out_job, cancelled_job = map(job_of, (requeued, timed_out, cancelled))
    slurm("scontrol", "update", f"JobId={timed_out_job}", "TimeLimit=2")
    slurm("scontrol", "requeue", requeued_job)  # as preemption does
    slurm("scancel", cancelled_job)
    wait_for(lambda: time.sleep(0.1) or cancelled_job not in slurm("squeue", "--array", "--format=%i").split())

    first.send_signal(signal.SIGINT)
    assert "The jobs go on" in first.communicate()[1]
    second = start_sweep(*ON_SLURM)
    assert main(["sweep", *SWEEP, "--runs-dir", str(RUNS)]) == 2
    assert "Slurm has jobs for these runs" in capsys.readouterr().err
    assert main(["sweep", *SWEEP, "--runs-dir", "local"]) == 0

    wait_for(lambda: time.sleep(0.1) or "Stopped by" in (timed_out / ".sweep/log").read_text(), second)
    slurm("scontrol", "update", f"JobId={timed_out_job}", "TimeLimit=30")
    report, progress = second.communicate(timeout=300)
    assert second.returncode == 0, progress
    assert [job_of(requeued), job_of(timed_out)] == [requeued_job, timed_out_job]
    assert job_of(cancelled) != cancelled_job
    assert "Acrobot" in report

    for run, name in ((requeued, "SIGTERM"), (timed_out, "SIGUSR2"), (cancelled, "SIGTERM")):
        log = (run / ".sweep/log").read_text()
        step = re.search(rf"Stopped by {name} and saved at step ([\d,]+)\.", log)[1]
        assert 0 < int(step.replace(",", "")) < STEPS
        assert f"Resuming from step {step}." in log
    local = list(Path("local").glob("*/*/seed*"))
    assert len(local) == 4
    for run in local:
        assert outcome(run) == outcome(Path(RUNS, *run.parts[1:]))
