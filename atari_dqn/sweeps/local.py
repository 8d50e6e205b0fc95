"""Trains a sweep on this machine, in as many worker processes as it has room for."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, replace

from atari_dqn.errors import Interrupted
from atari_dqn.machine import available_memory, show_bytes, usable_cores
from atari_dqn.signals import StopRequest
from atari_dqn.sweeps.member import Member
from atari_dqn.sweeps.needs import Needs, find_needs
from atari_dqn.sweeps.status import Queue, Row, follow
from atari_dqn.sweeps.worker import Runner
from atari_dqn.training.progress import say

MOST_CORES = 6  # a run has no work for more


@dataclass(frozen=True)
class Share:
    workers: int
    cores: int  # of each run
    gpus: list[str]  # dealt out to the workers in turn


def share_machine(runs: int, needs: Needs, cores: int, at_once: int, gpus: list[str]) -> Share:
    """Many runs on a core each do the most work. Cores that memory or a short list leaves over go to those runs."""
    total = usable_cores()
    if not at_once and needs.devices != {"cpu"}:
        at_once = len(gpus) or 1
    workers = max(1, min(runs, at_once or runs, total // (cores or 1), int(available_memory() // needs.memory)))
    return Share(workers, min(cores, total) or (min(total // workers, MOST_CORES) if needs.images else 1), gpus)


def _visible_gpus() -> list[str]:
    import torch

    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [listed.split(",")[index] if listed else str(index) for index in range(torch.cuda.device_count())]


class LocalSweep:
    def __init__(self, rows: list[Row], at_once: int) -> None:
        self.rows = rows
        # Runs that another process trains come first: a worker waits for each, which leaves that process its core.
        unfinished = sorted((row for row in rows if row.state != "finished"), key=lambda row: row.state != "running")
        self.members = [row.member for row in unfinished]
        self.needs = find_needs(self.members, here=True)
        gpus = _visible_gpus() if "cuda" in self.needs.devices else []
        self.share = share_machine(len(self.members), self.needs, self.members[0].config.cores, at_once, gpus)

    def describe(self) -> str:
        return (
            f"Runs to train here: {len(self.members):,}, {self.share.workers} at a time. Each takes "
            f"{self.share.cores} of {usable_cores()} cores and up to about {show_bytes(self.needs.memory)}."
        )

    def run(self) -> None:
        members = iter([self._with_cores(member) for member in self.members])
        for member in self.members:
            member.write_note("error", "")
        gpus = self.share.gpus
        workers = [Runner(gpus[index % len(gpus)] if gpus else None) for index in range(self.share.workers)]
        with StopRequest() as stop, ThreadPoolExecutor(len(workers)) as pool:
            futures = [pool.submit(_work_through, members, worker) for worker in workers]

            def pause() -> Queue | None:
                return {} if wait(futures, timeout=0.5).not_done and not stop.number else None

            try:
                follow(self.rows, pause)
            finally:
                for worker in workers:
                    worker.dismiss()
            if stop.number:
                say("Saving the runs in progress.")
        for future in futures:
            future.result()
        if stop.number:
            raise Interrupted("Stopped, and every run is saved. The same command continues them.", stop.number)

    def _with_cores(self, member: Member) -> Member:
        """A resumed run takes no more cores than it had, since more threads would round differently."""
        earlier = member.config.cores or member.summary().get("hardware", {}).get("cores", MOST_CORES)
        return replace(member, config=replace(member.config, cores=min(earlier, self.share.cores)))


def _work_through(members: Iterator[Member], worker: Runner) -> None:
    with closing(worker):
        for member in members:
            worker.train(member)
