"""Writes a report in each of its formats."""

import base64
import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import jinja2
import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from atari_dqn.errors import UserError
from atari_dqn.games import atari_roms
from atari_dqn.reports import escaping
from atari_dqn.reports.comparisons import OWN_PROTOCOL, Comparison, Score, compare
from atari_dqn.reports.published import Agent
from atari_dqn.reports.tables import Cell, Table, lay_out
from atari_dqn.reports.variants import group_runs
from atari_dqn.reports.words import show_game
from atari_dqn.runs.folder import VIDEO, Run

JSON_FORMAT = 1
CSV_COLUMNS = "protocol,agent,published,game,statistic,value,sd,low,high,human_normalised,seeds,episodes,frames,notes"
MOST_VIDEO_BYTES = 50_000_000
UNLIMITED_WIDTH = 10_000  # characters


class Report:
    def __init__(self, runs: list[Run], agents: Sequence[Agent] = (), games: Sequence[str] = ()) -> None:
        self.study, self.agents, self.games = group_runs(runs), list(agents), list(games)
        if agents and runs and atari_roms().keys().isdisjoint([*self.study.games, *games]):
            raise UserError("published scores are all of Atari games, and these runs play none. Leave --compare out.")

    @cached_property
    def comparisons(self) -> list[Comparison]:
        if found := compare(self.study, self.agents, self.games):
            return found
        raise UserError("there is no published score for this choice. Change --games or --compare.")

    @cached_property
    def tables(self) -> list[Table]:
        return lay_out(self.comparisons, self.study)


def print_report(runs: list[Run]) -> None:
    """Print the runs' tables on stdout, beside the published agents that their presets choose."""
    print_tables(Report(runs), Console())


def print_tables(report: Report, console: Console) -> None:
    screen_width = console.width if console.is_terminal else 120
    for table in report.tables:
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        rows = [[_terminal_cell(cell) for cell in row] for row in table.rows]
        for index, cell in enumerate(table.header):
            heading = _terminal_cell(Cell("\n".join(table.heading_lines(index)), cell.marks))
            # Headings may wrap, but a number that was cut or folded could be misread.
            width = max(map(cell_len, [*heading.plain.split(), *(row[index].plain for row in rows)]))
            grid.add_column(heading, justify="left" if index < table.name_columns else "right", width=width)
        for row in rows:
            grid.add_row(*row)
        console.width = screen_width
        console.print(Text(table.title, "bold"), Text(table.caption, "dim"), "", sep="\n")
        console.width = UNLIMITED_WIDTH
        console.print(grid)
        console.width = screen_width
        console.print(*(Text(f"[{number}] {note}") for number, note in enumerate(table.notes, 1)), "", sep="\n")
    for warning in report.study.warnings:
        console.print(Text(warning, "yellow"), soft_wrap=True)


def _terminal_cell(cell: Cell) -> Text:
    return Text.assemble(cell.text, (f" [{cell.marks}]" if cell.marks else "", "dim"))


def to_text(report: Report) -> str:
    text = io.StringIO()
    print_tables(report, Console(file=text, force_terminal=False, force_jupyter=False))
    return text.getvalue()


def to_markdown(report: Report, heading_level: int = 2) -> str:
    return _render("report.md.jinja", report, {"level": heading_level}, finalize=_escaping(escaping.markdown))


def to_latex(report: Report) -> str:
    delimiters: dict[str, Any] = {"variable_start_string": "<<", "variable_end_string": ">>"}
    delimiters |= {"block_start_string": "<%", "block_end_string": "%>", "comment_start_string": "<#"}
    return _render("report.tex.jinja", report, finalize=_escaping(escaping.latex), **delimiters)


def to_html(report: Report, curves_svg: bytes | None) -> str:
    """Pictures and videos are inside the page, so that it can be sent on as one file."""
    videos, left_out, room = [], [], MOST_VIDEO_BYTES
    for game in report.study.games:
        for name, by_game in report.study.variants.items():
            # The lowest seed, not the best, so that the video is a fair sample.
            for logs in [logs for logs in by_game.get(game, []) if (logs.path / VIDEO).is_file()][:1]:
                label, video = f"{show_game(game)}, {name}, seed {logs.config.seed}", logs.path / VIDEO
                if (size := video.stat().st_size) <= room:
                    videos.append((label, base64.b64encode(video.read_bytes()).decode()))
                    room -= size
                else:
                    left_out.append(label)
    content = {"curves": curves_svg and base64.b64encode(curves_svg).decode(), "videos": videos, "left_out": left_out}
    return _render("report.html.jinja", report, content, autoescape=True)


def _escaping(escape: Callable[[str], str]) -> Callable[[object], str]:
    return lambda value: escape(str(value))


def _render(template: str, report: Report, content: dict[str, Any] | None = None, **options: Any) -> str:
    loader = jinja2.PackageLoader("atari_dqn.reports")
    engine = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True, **options)
    return engine.get_template(template).render(content or {}, tables=report.tables, warnings=report.study.warnings)


def to_json(report: Report) -> str:
    comparisons = [asdict(each) for each in report.comparisons]
    for each in comparisons:
        for named in [each["baselines"], *(row["estimates"] for row in each["aggregates"])]:
            named.update({key: value._asdict() for key, value in named.items()})
    content = {"format": JSON_FORMAT, "comparisons": comparisons, "warnings": report.study.warnings}
    return json.dumps(content, indent=2) + "\n"


def to_csv(report: Report) -> str:
    """One row for each score or aggregate. An aggregate's `game` lists its games."""
    text = io.StringIO()
    writer = csv.DictWriter(text, CSV_COLUMNS.split(","), lineterminator="\n")
    writer.writeheader()
    for comparison in report.comparisons:
        for row in _csv_rows(comparison):
            row |= {"protocol": comparison.protocol.name, "notes": " ".join(row.get("notes", []))}
            writer.writerow({key: escaping.spreadsheet(value) for key, value in row.items()})
    return text.getvalue()


def _csv_rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for game, baseline in comparison.baselines.items():
        for agent, value in baseline._asdict().items():
            row = {"agent": agent, "published": True, "game": game, "statistic": "score", "value": value}
            yield row | {"notes": [f"{comparison.protocol.baseline}."]}
    for game, value in comparison.thresholds.items():
        yield {"agent": "gymnasium", "published": True, "game": game, "statistic": "threshold", "value": value}
    for column in comparison.columns:
        missing = {} if comparison.protocol is OWN_PROTOCOL else dict.fromkeys(comparison.games, Score())
        for statistic, scores in [("score", missing | column.scores), ("training", column.training)]:
            for game, score in scores.items():
                row = {"agent": column.agent, "published": column.published, "game": game, "statistic": statistic}
                row |= {"value": score.mean, "sd": score.sd, "human_normalised": score.human_normalised}
                row |= {"seeds": len(score.runs) or None, "episodes": sum(score.episodes.values()) or None}
                yield row | {"frames": score.frames, "notes": score.notes}
    for each in comparison.aggregates:
        row = {"agent": each.agent, "published": each.published, "game": " ".join(each.games)}
        for statistic, estimate in each.estimates.items():
            yield row | {"statistic": statistic, "frames": each.frames, "notes": each.notes} | estimate._asdict()


TEXT: dict[str, Callable[[Report], str]]
TEXT = {"terminal": to_text, "markdown": to_markdown, "csv": to_csv, "latex": to_latex, "json": to_json}
