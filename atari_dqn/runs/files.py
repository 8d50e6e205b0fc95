"""Writes files so that a crash or a full disk leaves the old version whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from atari_dqn.errors import UserError


def require_folder(path: Path, flag: str) -> None:
    """Refuse a path that neither is a folder nor can become one."""
    nearest = next(filter(os.path.lexists, (path, *path.parents)), None)
    if nearest and not os.path.isdir(nearest):  # noqa: PTH112 (never raises)
        raise UserError(f"{nearest} is a file, not a folder. Choose another {flag}.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Free some disk space" if full else "Check the path and its permissions"
        raise UserError(f"cannot write {path}: {error.strerror or error}. {cure}. What was saved is intact.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write, which takes the place of `path` only once it is complete and on disk."""
    temporary = path.with_name(f".partial-{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            with suppress(OSError):  # a private file stays private; a new one has no mode to keep
                shutil.copymode(path, temporary)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
