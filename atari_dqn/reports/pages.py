"""A Markdown page of the user's own, in which comments mark the places for reports."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from atari_dqn.errors import UserError

START, END = re.compile(r"\s*<!--\s*report(\s.*|)-->\s*"), re.compile(r"\s*<!--\s*end\s*-->\s*")
LARGEST_PAGE = 10**7  # bytes


def filled(page: Path, report: Callable[[list[str]], str]) -> str:
    """The page's text, with each place holding what `report` makes of the arguments in its comment."""
    lines = _read(page).split("\n")
    starts = {number: match[1] for number, line in enumerate(lines) if (match := START.fullmatch(line))}
    if not starts:
        raise UserError(f"{page} has no place for a report. Add the lines <!-- report FOLDER --> and <!-- end -->.")
    result: list[str] = []
    copied = 0
    for (start, arguments), following in zip(starts.items(), [*list(starts)[1:], len(lines)], strict=True):
        try:
            end = next((number for number in range(start, following) if END.fullmatch(lines[number])), None)
            if end is None:
                raise UserError("this report has no end. Add the line <!-- end --> below it.")
            result += [*lines[copied : start + 1], "", report(_words(arguments)).strip(), ""]
        except UserError as error:
            raise UserError(f"{page}, line {start + 1}: {error}") from None
        copied = end
    return "\n".join(result + lines[copied:])


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise UserError(f"{str(error).lower()}. Put a path that has spaces or apostrophes in double quotes.") from None


def _read(page: Path) -> str:
    if not page.is_file() or page.stat().st_size > LARGEST_PAGE:
        raise UserError(f"{page} is not a file of up to 10 MB. Give --redraw a Markdown page.")
    try:
        return page.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{page} is not UTF-8 text. Save it again as UTF-8.") from None
