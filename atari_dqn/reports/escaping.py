"""Keeps users' names as text in each format. Jinja does the same for HTML."""

import re

from atari_dqn.reports.words import MISSING

LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # these two would be read as options of the \\ before them
    "*": "{*}",
    "±": r"$\pm$",
    MISSING: "--",
}


def latex(text: str) -> str:
    """Letters that pdflatex cannot set are shown by their code point."""
    escaped = "".join(LATEX.get(character, character) for character in re.sub("-(?=-)", "-\0", text))
    escaped = re.sub(r"(?<![^\s}])-(?=\d)", "$-$", escaped).replace("\0", "{}")
    return re.sub(r"[^ -~À-ÏÑ-Ýß-ïñ-ý]", lambda match: f"{{[}}U+{ord(match[0]):04X}]", escaped)


def markdown(text: str) -> str:
    return re.sub(r"[\\`*<>|~$&]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", text)


def spreadsheet(value: object) -> object:
    """A leading quote stops a spreadsheet from running the text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
