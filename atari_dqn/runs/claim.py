"""Takes a folder for training: one process at a time, one set of settings, and never anyone else's files."""

import os
from itertools import count
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from atari_dqn.errors import UserError
from atari_dqn.runs.files import require_folder, writing
from atari_dqn.runs.folder import SUMMARY, Run, read_json
from atari_dqn.settings import Config
from atari_dqn.settings.values import show

LOCK = ".lock"


def existing_run(path: Path) -> Run | None:
    """The run at `path`, or None if a new one may start there."""
    if Run(path).exists():
        return Run.open(path, to_train=True)
    require_folder(path, "--run-dir")
    if not os.path.lexists(path):
        return None
    with writing(path):
        names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    # A run that was killed in its first instant leaves only its summary.
    if names and not (names == {SUMMARY} and read_json(path / SUMMARY).get("checkpoint_step") == 0):
        raise UserError(f"{path} holds other files and no whole run. Choose a new or empty folder with --run-dir.")
    return None


def describe_differences(stored: Config, config: Config) -> str:
    return "; ".join(
        f"{name} is {show(getattr(stored, name))} there, {show(getattr(config, name))} here"
        for name in stored.differences(config)
    )


def require_same_settings(run: Run, config: Config) -> None:
    if differences := describe_differences(run.config, config):
        raise UserError(
            f"{run.path} holds a run with other settings: {differences}. Continue it with --resume and no other "
            "settings, choose another --run-dir, or move it aside with --fresh."
        )


def lock(path: Path) -> BaseFileLock:
    """Held until it is released, or until the process ends in any way."""
    held = FileLock(path / LOCK, timeout=0.2)  # outlasts a look by `is_locked`
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            held.acquire()
        except Timeout:
            raise UserError(f"another process is training in {path}. Stop it, or choose another --run-dir.") from None
    return held


def is_locked(path: Path) -> bool:
    """Whether a process is training in `path` now."""
    try:
        if (path / LOCK).exists():
            with FileLock(path / LOCK, blocking=False):
                pass
    except OSError as error:
        return isinstance(error, Timeout)
    return False


def move_aside(path: Path) -> Path:
    """To a hidden name, so that reports do not take it for another seed."""
    lock(path).release()
    path = path.resolve()
    if os.path.ismount(path) or Path.cwd().is_relative_to(path):
        raise UserError(
            f"--fresh cannot move {path}: it is a mount point or your working folder. Use another --run-dir."
        )
    aside = next(name for n in count(1) if not (name := path.with_name(f".{path.name}.old{n}")).exists())
    with writing(path):
        path.rename(aside)
        path.mkdir()  # a link may point here
    return aside
