"""Train every combination of games, seeds, presets and varied settings, then report. The same command again skips
what is finished and continues the rest. Settings apply to every run, and --cores is the cores of one run."""

import argparse
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from atari_dqn.commands.flags import add_setting_flags, count, given_settings
from atari_dqn.errors import UserError
from atari_dqn.runs.folder import Run, user_path
from atari_dqn.settings.config import SETTINGS
from atari_dqn.sweeps import LISTED

if TYPE_CHECKING:
    from atari_dqn.sweeps.status import Row

SLURM_FLAGS = ("partition", "time", "gpus", "memory")
LEAST_MINUTES = 5  # Slurm warns a job up to three minutes before its limit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --games NAME... [--seeds N...] [--presets NAME...] [--vary KEY=A,B] [--slurm] [options]"
    add = parser.add_argument
    for name, meaning in LISTED.items():
        add(f"--{name}s", f"--{name}", nargs="+", action="extend", default=[], metavar=name.upper(), help=meaning)
    add("--vary", nargs="+", action="extend", default=[], metavar="KEY=A,B", help="as in gamma=0.9,0.99 hidden=64x64,8")
    add("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    add("--runs-dir", type=Path, default="runs", metavar="DIR", help="holds <name>/<game>/seed<N> (default: runs)")
    add("--at-once", type=count, default=0, metavar="N", help="train at most this many runs at a time")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="check and list the runs, and start none")
    add("--status", action="store_true", help="show each run's state; with no games, of every run in --runs-dir")
    add = parser.add_argument_group("Slurm").add_argument
    add("--slurm", action="store_true", help="submit the runs as one job array")
    add("--partition", type=_partition, metavar="NAME", help="by default, the cluster's")
    add("--time", type=_minutes, help="after which a job saves and requeues: 90m, 4h, 2d or 4:00:00 (default: 4h)")
    add("--gpus", type=count, choices=(0, 1), help="of each run (default: 0, or 1 with --device cuda)")
    add("--memory", type=_bytes, metavar="SIZE", help="of each run, as in 8G or 900M; by default, estimated")
    add_setting_flags(parser, [name for name in SETTINGS if name not in LISTED])


def _partition(text: str) -> str:
    if not re.fullmatch(r"[\w.,+-]+", text):
        raise argparse.ArgumentTypeError(f"must be a name that sinfo lists, not {text!r:.60}")
    return text


def _minutes(text: str) -> int:
    minutes = 0.0
    if match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(m|min|h|d|)", text.lower()):
        minutes = float(match[1]) * {"h": 60, "d": 1440}.get(match[2], 1)
    elif match := re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,4}):(\d\d):\d\d", text):
        minutes = 1440 * int(match[1] or 0) + 60 * int(match[2]) + int(match[3])
    if minutes < LEAST_MINUTES:
        raise argparse.ArgumentTypeError(
            f"must be {LEAST_MINUTES} minutes or more, as in 90m, 4h, 2d or 1-12:00:00, not {text!r:.60}"
        )
    return round(minutes)


def _bytes(text: str) -> float:
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?([mgt])(?:i?b)?", text.lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"must be a size with its unit, as in 8G or 900M, not {text!r:.60}")
    return float(match[1]) * {"m": 2**20, "g": 2**30, "t": 2**40}[match[2]]


def run(arguments: argparse.Namespace) -> int:
    asked = {name: value for name in SLURM_FLAGS if (value := getattr(arguments, name)) is not None}
    if asked and not arguments.slurm:
        raise UserError(f"--{next(iter(asked))} would have no effect on this machine. Add --slurm, or leave it out.")

    from atari_dqn.sweeps import grid, slurm
    from atari_dqn.sweeps.local import LocalSweep
    from atari_dqn.sweeps.member import find_members
    from atari_dqn.sweeps.status import print_table, read_row

    runs_dir = user_path(arguments.runs_dir)
    axes = grid.read_axes(arguments.games, arguments.presets, arguments.seeds, arguments.vary)
    if arguments.status and not axes and not arguments.config:
        members = find_members(runs_dir)
    else:
        members = grid.combine(axes, given_settings(arguments), arguments.config, runs_dir)
    queue = slurm.read_queue(runs_dir)
    rows = [read_row(member, queue) for member in members]

    if not arguments.status and any(row.state != "finished" for row in rows):
        sweep: LocalSweep | slurm.SlurmSweep
        if arguments.slurm:
            sweep = slurm.SlurmSweep(rows, arguments.at_once, runs_dir, slurm.Request(**asked))
        elif any(member.note("job") in queue for member in members):
            cancel = f"scancel --name {slurm.job_name(runs_dir)}"
            raise UserError(f"Slurm has jobs for these runs. Add --slurm to follow them, or stop them with `{cancel}`.")
        else:
            sweep = LocalSweep(rows, arguments.at_once)
        notes = dict.fromkeys(note for member in members for note in member.config.notes)
        print(*notes, sweep.describe(), sep="\n", file=sys.stderr)
        if not arguments.dry_run:
            sweep.run()
            rows = [read_row(member, {}) for member in members]

    if arguments.status or arguments.dry_run:
        print_table(rows)
        _list_problems([row for row in rows if row.state == "failed"])
        return 0
    return _conclude(rows)


def _conclude(rows: list["Row"]) -> int:
    from atari_dqn.reports.formats import print_report

    if finished := [Run.open(row.member.path) for row in rows if row.state == "finished"]:
        print_report(finished)
        sys.stdout.flush()
    if unfinished := [row for row in rows if row.state != "finished"]:
        _list_problems(unfinished)
        advice = "The same command tries them again."
        print(f"error: {len(unfinished):,} of {len(rows):,} runs did not finish. {advice}", file=sys.stderr)
    return 1 if unfinished else 0


def _list_problems(rows: list["Row"]) -> None:
    from atari_dqn.reports.words import printable

    for member, state, _ in rows:
        cause = f"failed: {member.error()}" if state == "failed" else "was cancelled or killed."
        log = f" Its log is {member.log}" if member.log.exists() else ""
        print(printable(f"{member.label} {cause}{log}"), file=sys.stderr)
