"""A bar on stderr, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances it."""
    hidden = not sys.stderr.isatty()
    with Progress(
        console=Console(stderr=True, quiet=hidden), transient=True, redirect_stdout=False, disable=hidden
    ) as bar:
        yield partial(bar.advance, bar.add_task(description, total=total))
