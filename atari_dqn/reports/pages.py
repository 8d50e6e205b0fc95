"""A Markdown page of the user's own, in which comments mark the places for reports.

A place's end carries a checksum of what was put there, so that text which a person wrote is never replaced.
"""

import re
import shlex
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from atari_dqn.errors import UserError

START = re.compile(r"\ufeff?(?P<indent>\s*)<!--\s*report(?P<arguments>\s.*|)-->\s*")
END = re.compile(r"\s*<!--\s*end\s*(?P<checksum>[0-9a-f]{8})?\s*-->\s*")
FENCE = re.compile(r"\ufeff?\s*(```+|~~~+)[^`]*")
LARGEST_PAGE = 10**7  # bytes


def read_page(page: Path) -> str:
    if not page.is_file() or page.stat().st_size > LARGEST_PAGE:
        raise UserError(f"{page} is not a file of up to 10 MB. Give --redraw a Markdown page.")
    try:
        return page.read_bytes().decode()
    except UnicodeDecodeError:
        raise UserError(f"{page} is not UTF-8 text. Save it again as UTF-8.") from None


def filled(page: Path, text: str, report: Callable[[list[str]], str]) -> str:
    """The text, with each place holding what `report` makes of the arguments in its comment."""
    lines = text.split("\n")
    result: list[str] = []
    copied = 0
    markers = _markers(lines)
    for number, start in markers:
        try:
            last, end = next(markers, (number, start))
            if start.re is not START or end.re is not END:
                raise UserError("a place is a line <!-- report FOLDER --> and a line <!-- end -->. Mend this pair.")
            present = lines[number + 1 : last]
            if "".join(present).strip() and _checksum(present) != end["checksum"]:
                raise UserError(f"lines {number + 2} to {last} hold text that no redraw wrote. Move or delete it.")
            content = ["", *report(_words(start["arguments"])).strip().split("\n"), ""]
        except UserError as error:
            raise UserError(f"{page}, line {number + 1}: {error}") from None
        content.append(f"<!-- end {_checksum(content)} -->")
        ending = "\r" if lines[number].endswith("\r") else ""
        result += lines[copied : number + 1] + [(start["indent"] + line).rstrip() + ending for line in content]
        copied = last + 1
    if not copied:
        raise UserError(f"{page} has no place for a report. Add the lines <!-- report FOLDER --> and <!-- end -->.")
    return "\n".join(result + lines[copied:])


def _markers(lines: list[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """Those outside fenced code."""
    fence = ""
    for number, line in enumerate(lines):
        if (found := FENCE.fullmatch(line)) and found[1].startswith(fence):
            fence = "" if fence else found[1]
        elif not fence and (marker := START.fullmatch(line) or END.fullmatch(line)):
            yield number, marker


def _checksum(lines: list[str]) -> str:
    """Blind to white space, which editors change."""
    return f"{zlib.crc32(''.join(''.join(lines).split()).encode()):08x}"


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments.replace("\\", "/"))
    except ValueError as error:
        raise UserError(f"{str(error).lower()}. Put a path that has spaces or apostrophes in double quotes.") from None
