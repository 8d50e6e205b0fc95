"""Set runs beside random, human and published scores, as tables or curves. With no runs, show the published ones."""

import argparse
import math
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from atari_dqn.errors import UserError
from atari_dqn.runs.files import write_file
from atari_dqn.runs.folder import find_runs, user_path
from atari_dqn.settings.naming import CUSTOM

if TYPE_CHECKING:
    from atari_dqn.reports.formats import Report

FORMATS = {".txt": "terminal", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".json": "json", ".html": "html"}
FIGURES = {".png": "png", ".svg": "svg", ".pdf": "pdf"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=user_path, metavar="RUN_OR_FOLDER", help="runs, or folders to search for runs")
    add("--format", choices=FORMATS.values(), help="by default, that of --output's extension, or else terminal")
    add(
        "--output",
        type=user_path,
        metavar="PATH",
        help="write here, not to stdout; .png, .svg or .pdf draws the curves",
    )
    add(
        "--compare",
        nargs="+",
        default=[],
        metavar="NAME",
        help="published sources (wang2016), agents (dopamine/DQN) or protocols (noop-30min); by default, the preset's",
    )
    add("--games", nargs="+", default=[], metavar="GAME", help="only these, or atari57, atari49, atari100k or atari5")
    add("--plot", choices=("training", "evaluation", "values"), help="what the curves show (default: training)")
    add("--x", choices=("steps", "frames", "episodes"), help="the curves' horizontal axis (default: steps)")
    add("--y-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="limit the curves' vertical axis")
    add("--redraw", type=user_path, metavar="PAGE", help="fill a Markdown page's <!-- report ARGUMENTS --> places")


def run(arguments: argparse.Namespace) -> None:
    if arguments.redraw:
        from atari_dqn.commands.redraw import redraw

        return redraw(arguments)
    kind = choose_format(arguments)
    if arguments.output:
        check_output(arguments.output)
    report = make_report(arguments)
    if kind == "terminal" and not arguments.output:
        from rich.console import Console

        from atari_dqn.reports.formats import print_tables

        return print_tables(report, Console())

    content = render(report, kind, arguments)
    if arguments.output:
        write_output(arguments.output, content)
    else:
        sys.stdout.buffer.write(str(content).encode())  # UTF-8, whatever the console's code page


def make_report(arguments: argparse.Namespace) -> "Report":
    from atari_dqn.reports.formats import Report
    from atari_dqn.reports.published import find_agents

    agents, runs = find_agents(arguments.compare), find_runs(arguments.paths)
    games = _find_games(arguments.games, {each.config.game for each in runs})
    runs = [each for each in runs if each.config.game in games or not games]
    if arguments.paths and not runs:
        raise UserError("none of these runs plays a game in --games. Name other games, or leave --games out.")
    return Report(runs, agents, games)


def render(report: "Report", kind: str, arguments: argparse.Namespace) -> str | bytes:
    from atari_dqn.reports import formats

    content: str | bytes
    if kind in formats.TEXT:
        content = formats.TEXT[kind](report)
    else:
        from atari_dqn.reports.curves import Plot, render_curves

        plot = Plot(arguments.plot or Plot.kind, arguments.x or Plot.x, arguments.y_range)
        draw = partial(render_curves, report.study, plot=plot, chosen=report.agents, games=report.games)
        content = formats.to_html(report, draw("svg") if arguments.paths else None) if kind == "html" else draw(kind)
    print_warnings(report)
    return content


def print_warnings(report: "Report") -> None:
    for warning in report.study.warnings:
        print(f"warning: {warning}", file=sys.stderr)


def write_output(path: Path, content: str | bytes) -> None:
    write_file(path, content)
    print(f"Wrote {path}", file=sys.stderr)


def choose_format(arguments: argparse.Namespace) -> str:
    suffix = arguments.output.suffix.lower() if arguments.output else ".txt"
    if arguments.format and suffix in FIGURES:
        raise UserError(f"a {suffix} file holds curves, not {arguments.format}. Drop --format or rename --output.")
    kind = arguments.format or (FORMATS | FIGURES).get(suffix)
    if kind is None:
        known = ", ".join(FORMATS | FIGURES)
        raise UserError(
            f"the name {arguments.output} does not give a format. End it in one of {known}, or add --format."
        )
    if (arguments.plot or arguments.x or arguments.y_range) and kind not in ("html", *FIGURES.values()):
        raise UserError("--plot, --x and --y-range shape curves, and a table has none. Add --output curves.png.")
    if arguments.y_range and not -math.inf < arguments.y_range[0] < arguments.y_range[1] < math.inf:
        raise UserError("--y-range takes two finite numbers, the lower first, as in --y-range -100 0.")
    return kind


def check_output(output: Path) -> None:
    from atari_dqn.runs import folder

    target = Path(os.path.realpath(output))
    if os.path.exists(target) and not target.is_file():  # noqa: PTH110 (never raises)
        raise UserError(f"{output} is not a plain file. Give --output a file's name, such as report.md.")
    own = {folder.CONFIG, folder.SUMMARY, folder.EPISODES, folder.EVALUATIONS, folder.VALUES, folder.FINAL_EVALUATION}
    own |= {folder.VIDEO, folder.CURVE, folder.CHECKPOINTS, folder.EVALUATED, *folder.WEIGHTS.values()}
    for path in (target, *target.parents):
        if (path.name.lower() in own or "tfevents" in path.name) and folder.Run(path.parent).exists():
            raise UserError(f"{output} belongs to the run in {path.parent}. Give --output another name.")


def _find_games(typed: list[str], played: set[str]) -> list[str]:
    from atari_dqn.games import find_game
    from atari_dqn.reports.published import game_sets

    known = game_sets() | {name.lower(): [game] for game in played for name in (game, game.removeprefix(CUSTOM))}
    return [game for name in typed for game in known.get(name.lower()) or [find_game(name).name]]
