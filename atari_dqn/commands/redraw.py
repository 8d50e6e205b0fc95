"""`report --redraw`: runs the report command for each marked place in a Markdown page."""

import argparse
from pathlib import Path
from urllib.parse import quote

from atari_dqn.commands import Parser, report
from atari_dqn.errors import UserError
from atari_dqn.reports.formats import to_markdown
from atari_dqn.reports.pages import filled, read_page
from atari_dqn.runs.files import require_folder


def redraw(arguments: argparse.Namespace) -> None:
    """Nothing is written until every report of the page is made."""
    page: Path = arguments.redraw
    if any(value for name, value in vars(arguments).items() if name != "redraw"):
        raise UserError("--redraw takes its runs and flags from the page. Put them there, or leave --redraw out.")
    figures: dict[Path, str | bytes] = {}
    before = read_page(page)
    text = filled(page, before, lambda words: _place(words, page.parent, figures))
    for path, content in figures.items():
        report.write_output(path, content)
    if read_page(page) != before:
        raise UserError(f"{page} was changed meanwhile, so it is left as it is. Run the command again.")
    report.write_output(page.resolve() if page.is_symlink() else page, text)


def _place(words: list[str], folder: Path, figures: dict[Path, str | bytes]) -> str:
    """Tables, or the link to a figure, which is added to `figures`."""
    parser = Parser("atari-dqn report", add_help=False, allow_abbrev=False)
    report.add_arguments(parser)
    given = parser.parse_args(words)
    given.paths = [folder / path for path in given.paths]
    if given.format or given.redraw:
        raise UserError("a page holds Markdown tables and figures. Leave --format and --redraw out.")
    kind = report.choose_format(given)
    if not given.output:
        content = report.make_report(given)
        tables = to_markdown(content, heading_level=3)
        report.print_warnings(content)
        return tables
    figure = folder / given.output
    if kind not in ("png", "svg") or folder.resolve() not in figure.resolve().parents:
        raise UserError("--output in a page takes a .png or .svg file in or below the page's folder. Name one.")
    if figure.resolve() in map(Path.resolve, figures):
        raise UserError(f"an earlier place draws {given.output} too. Give this one another --output.")
    require_folder(figure.parent, "--output")
    report.check_output(figure)
    figures[figure] = report.render(report.make_report(given), kind, given)
    return f"![Curves: {given.plot or 'training'}]({quote(given.output.as_posix())})"
