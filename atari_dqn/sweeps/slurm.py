"""Trains a sweep as one Slurm job array, through submitit."""

import hashlib
import math
import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from atari_dqn.errors import Interrupted, UserError
from atari_dqn.machine import show_bytes
from atari_dqn.runs.files import writing
from atari_dqn.signals import StopRequest
from atari_dqn.sweeps.member import Member
from atari_dqn.sweeps.needs import find_needs
from atari_dqn.sweeps.status import Queue, Row, follow, read_row
from atari_dqn.training.progress import say

FOLDER = ".slurm"  # in the runs' folder: submitit's scripts, and Slurm's own messages
WARNING_SECONDS = 120  # before the time limit, to write a checkpoint in
POLL_SECONDS = 5
MEMORY_MARGIN = 1.25  # Slurm kills a job that takes more than it asked for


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
    return {job: "running" if state == "RUNNING" else "queued" for job, state in map(str.split, listing.splitlines())}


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
        facts = _ask("scontrol", "show", "job", job)
        preempted = re.search(r"\bPreemptTime=\d", facts)
        if not preempted and not re.search(r"\bJobState=(RUNNING|TIMEOUT)|\bReason=TimeLimit", facts):
            return  # it was cancelled, or Slurm is requeueing it already
        if not preempted and member.summary().get("checkpoint_step", 0) <= before:
            member.write_note("error", "its job ran out of time without making progress. Raise --time.")
            raise SystemExit(1)
        _ask("scontrol", "requeue", job)


class SlurmSweep:
    def __init__(self, rows: list[Row], at_once: int, runs_dir: Path, request: Request) -> None:
        self.rows, self.at_once, self.runs_dir, self.request = rows, at_once, runs_dir, request
        self.folder = runs_dir.absolute() / FOLDER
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
                self.queue: Queue | None = None
                return follow(self.rows, self._pause)
        cancel = f"scancel --name {job_name(self.runs_dir)}"
        raise Interrupted(f"The jobs go on. The same command follows them again, and `{cancel}` stops them.", 2)

    def _submit(self) -> None:
        import submitit

        queue = read_queue(self.runs_dir)
        members = [each for each in self.members if read_row(each, queue).state not in ("queued", "running")]
        if not members:
            return
        executor = submitit.SlurmExecutor(self.folder)
        executor.update_parameters(
            job_name=job_name(self.runs_dir),
            partition=self.request.partition,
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
        try:
            with submitit.helpers.clean_env():  # or a sweep started inside a job would pass that job's limits on
                jobs = executor.map_array(run_job, placed)
        except submitit.core.utils.FailedJobError as error:
            reason = " ".join(str(error).replace("sbatch: error: ", "").split())
            raise UserError(f"Slurm refused the jobs: {reason}. Check --partition, --time, --gpus, --memory.") from None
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
        busy = any(read_row(row.member, self.queue).state in ("queued", "running") for row in self.rows)
        return self.queue if busy else None
