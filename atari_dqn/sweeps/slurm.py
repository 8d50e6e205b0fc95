"""Trains a sweep as one Slurm job array, through submitit."""

import hashlib
import io
import math
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from atari_dqn.errors import Interrupted, UserError
from atari_dqn.machine import show_bytes
from atari_dqn.runs.files import writing
from atari_dqn.signals import StopRequest, signals_held
from atari_dqn.sweeps.member import Member
from atari_dqn.sweeps.needs import find_needs
from atari_dqn.sweeps.status import Queue, Row, follow, read_row
from atari_dqn.training.progress import say

FOLDER = ".slurm"  # in the runs' folder: submitit's scripts, and Slurm's own messages
WARNING_SECONDS = 120  # before the time limit, to write a checkpoint in
POLL_SECONDS = 5
MEMORY_MARGIN = 1.25  # Slurm kills a job that takes more than it asked for
KEPT_VARIABLES = ("SLURM_CONF", "SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_CONSTRAINT", "SBATCH_RESERVATION")


@dataclass(frozen=True)
class Request:
    """What each job asks for."""

    partition: str | None = None
    time: int = 240  # minutes
    gpus: int = 0
    memory: float = 0  # bytes; 0 is the estimate


def job_name(runs_dir: Path) -> str:
    return f"atari-dqn-{hashlib.sha256(bytes(runs_dir.resolve())).hexdigest()[:8]}"


def _ask(*command: str) -> str:
    # A user's own defaults for squeue could hide jobs, which would then be submitted twice.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    if done.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(done.stderr.split())}. Try again when Slurm answers.")
    return done.stdout


def read_queue(runs_dir: Path) -> Queue:
    """Asks squeue, since many clusters have no accounting for submitit to ask."""
    if not (os.path.isdir(runs_dir / FOLDER) and shutil.which("squeue")):  # noqa: PTH112 (never raises)
        return {}
    listing = _ask("squeue", "--noheader", "--all", "--array", f"--name={job_name(runs_dir)}", "--format=%i %T")
    jobs = map(str.split, listing.splitlines())
    return {job: "running" if state in ("RUNNING", "COMPLETING") else "queued" for job, state in jobs}


def run_job(member: Member) -> None:
    """What runs on the node. Training takes submitit's signal, so requeueing is done here, after the checkpoint."""
    import submitit

    job = submitit.JobEnvironment().job_id
    with StopRequest() as stop:
        before = member.summary().get("checkpoint_step", 0)
        if member.attempt(stop):
            if member.error():
                raise SystemExit(1)
            return
        try:
            with signals_held():  # Slurm signals every process of the job, scontrol too
                _requeue(job, progressed=member.summary().get("checkpoint_step", 0) > before)
        except UserError as error:
            member.write_note("error", str(error))
            raise SystemExit(1) from None


def _requeue(job: str, progressed: bool) -> None:
    facts = _ask("scontrol", "show", "job", job)
    if not re.search(r"\bJobState=(RUNNING|TIMEOUT)|\bReason=TimeLimit", facts):
        return  # it was cancelled, or Slurm is requeueing it already
    if not progressed and not re.search(r"\bPreemptTime=\d", facts):
        raise UserError("its job ran out of time without making progress. Raise --time.")
    _ask("scontrol", "requeue", job)


class SlurmSweep:
    def __init__(self, rows: list[Row], at_once: int, runs_dir: Path, request: Request) -> None:
        self.rows, self.at_once, self.runs_dir, self.request = rows, at_once, runs_dir, request
        self.folder = runs_dir.absolute() / FOLDER
        self.queue: Queue | None = None
        if re.search(r"[%\\\x00-\x1f]", str(self.folder)):
            raise UserError("Slurm misreads a path with %, \\ or a line break in it. Choose another --runs-dir.")
        self.members = [row.member for row in rows if row.state not in ("finished", "queued", "running")]
        if self.members:
            needs, config = find_needs(self.members, here=False), self.members[0].config
            self.cores = config.cores or (2 if needs.images else 1)
            gpus = request.gpus or int(config.device.startswith("cuda"))
            self.request = replace(request, gpus=gpus, memory=request.memory or MEMORY_MARGIN * needs.memory)

    def describe(self) -> str:
        if not self.members:
            return "Every unfinished run is already queued or running."
        return (
            f"Runs to submit to Slurm: {len(self.members):,}. Each asks for {self.request.time:,} minutes at a time, "
            f"{show_bytes(self.request.memory)}, cores: {self.cores}, GPUs: {self.request.gpus}."
        )

    def run(self) -> None:
        if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
            raise UserError("Slurm's commands are not on the PATH. Run this on a login node, or leave out --slurm.")
        # Two copies of the command take turns here, and Ctrl-C waits until the jobs' ids are noted.
        with writing(self.folder), FileLock(self.folder / "lock"), StopRequest() as stop:
            self._submit()
        with suppress(KeyboardInterrupt):
            if not stop.number:
                return follow(self.rows, self._pause)
        advice = f"The same command follows them again, and `scancel --name {job_name(self.runs_dir)}` stops them."
        raise Interrupted(f"The jobs go on. {advice}", stop.number or signal.SIGINT)

    def _submit(self) -> None:
        import submitit

        queue = read_queue(self.runs_dir)
        members = [each for each in self.members if read_row(each, queue).state not in ("queued", "running")]
        if not members:
            return
        executor = submitit.SlurmExecutor(self.folder)
        executor.update_parameters(
            job_name=job_name(self.runs_dir),
            partition=self.request.partition or os.environ.get("SBATCH_PARTITION"),
            time=self.request.time,
            mem=f"{math.ceil(self.request.memory / 2**20)}M",
            cpus_per_task=self.cores,
            gres=f"gpu:{self.request.gpus}" if self.request.gpus else None,
            array_parallelism=self.at_once or len(members),
            signal_delay_s=WARNING_SECONDS,
            stderr_to_stdout=True,
            wckey=None,
            srun_args=[f"--cpus-per-task={self.cores}"],  # some versions of srun do not inherit it
            additional_parameters={"requeue": True},
        )
        for member in members:
            member.write_note("error", "")
        placed = [replace(m, path=m.path.absolute(), config=replace(m.config, cores=self.cores)) for m in members]
        kept = {name: value for name, value in os.environ.items() if name.startswith(KEPT_VARIABLES)}
        try:
            # A sweep that was started inside a job must not pass that job's limits on.
            with submitit.helpers.clean_env(), redirect_stderr(io.StringIO()):
                os.environ.update(kept)
                jobs = executor.map_array(run_job, placed)
        except submitit.core.utils.FailedJobError as error:
            reason = "; ".join(str(error).replace("sbatch: error: ", "").splitlines())
            raise UserError(
                f"Slurm refused the jobs: {reason}. Fit the Slurm flags and the number of runs to the cluster's limits."
            ) from None
        for member, job in zip(members, jobs, strict=True):
            member.write_note("job", job.job_id)
        say(f"Submitted job {jobs[0].job_id.partition('_')[0]}. Slurm's messages go to {self.folder}.")

    def _pause(self) -> Queue | None:
        if self.queue is not None:
            time.sleep(POLL_SECONDS)
        try:
            self.queue = read_queue(self.runs_dir)
        except UserError as error:  # a busy controller does not end the jobs
            say(str(error))
            self.queue = self.queue or {}
            return self.queue
        busy = any(row.member.note("job") in self.queue or row.member.is_busy() for row in self.rows)
        return self.queue if busy else None
