"""Errors that a user can act on. Commands print them as one line, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input or a refused request. The message names the cause and the cure."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run after it had saved a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence with the known names nearest to a mistyped one."""
    by_letters = {name.lower().lstrip("-"): name for name in known}  # dashes would make any two short flags alike
    nearest = [by_letters[name] for name in get_close_matches(word.lower().lstrip("-"), by_letters, n=3)]
    return f"Did you mean {' or '.join(nearest)}?" if nearest else otherwise
