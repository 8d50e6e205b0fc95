"""Reads each run's state, and shows it: a live table on a terminal, plain lines elsewhere."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from atari_dqn.errors import UserError
from atari_dqn.reports.words import printable
from atari_dqn.sweeps.member import Member
from atari_dqn.training.progress import say, show_duration

STATES = ("running", "failed", "queued", "stopped", "waiting", "finished")  # as listed when not all rows fit
HEADINGS = ("steps", "score", "time left")

type Queue = Mapping[str, str]  # "queued" or "running", by Slurm job id


class Row(NamedTuple):
    member: Member
    state: str
    figures: tuple[str, str, str]  # under HEADINGS


def read_row(member: Member, queue: Queue) -> Row:
    summary = member.summary()
    if job := queue.get(member.note("job")):
        state = job
    elif member.error():
        state = "failed"
    elif member.has_finished():
        state = "finished"
    elif member.is_busy():
        state = "running"
    else:
        state = "stopped" if summary else "waiting"
    score, left = summary.get("training_score"), summary.get("seconds_left") if state == "running" else None
    figures = (
        f"{summary.get('steps', 0):,}",
        "" if score is None else f"{score:,.1f}",
        "" if left is None else show_duration(left),
    )
    return Row(member, state, figures)


def tally(rows: list[Row]) -> str:
    counts = Counter(row.state for row in rows)
    return ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state])


def table(rows: list[Row], most: int | None = None) -> Table:
    columns = [Column("state", no_wrap=True), *(Column(name, justify="right", no_wrap=True) for name in HEADINGS)]
    grid = Table(Column("run", overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False, caption=tally(rows))
    if most and len(rows) > most:
        rows = sorted(rows, key=lambda row: STATES.index(row.state))[:most]
    for row in rows:
        grid.add_row(Text(printable(row.member.label)), row.state, *row.figures)
    return grid


def print_table(rows: list[Row]) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a pipe gets each run on one line
    console.print(table(rows))


def follow(rows: list[Row], wait: Callable[[], Queue | None]) -> None:
    """Show progress on stderr. `wait` pauses, then gives Slurm's queue, or None when the work is over."""
    console = Console(stderr=True)
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    try:
        if console.is_terminal:
            live.start()
        while (queue := wait()) is not None:
            earlier = rows
            with suppress(UserError):  # on a network's file system, a summary can vanish while it is replaced
                rows = [row if row.state == "finished" else read_row(row.member, queue) for row in rows]
            if console.is_terminal:
                with suppress(OSError):  # a closed terminal must not cost the checkpoints
                    live.update(table(rows, most=max(1, console.height - 5)), refresh=True)
                continue
            for was, row in zip(earlier, rows, strict=True):
                if was.state != row.state:
                    say(f"{printable(row.member.label)}: {row.state} at step {row.figures[0]} ({tally(rows)})")
    finally:
        with suppress(OSError):
            live.stop()
