"""One run of a sweep: what its folder says of it, and one attempt to train it."""

import os
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from atari_dqn.errors import Interrupted, UserError
from atari_dqn.runs.claim import LOCK, is_locked
from atari_dqn.runs.files import write_file, writing
from atari_dqn.runs.folder import CURVE, SUMMARY, Run
from atari_dqn.settings import Config
from atari_dqn.signals import Abandoned, StopRequest

NOTES = ".sweep"  # hidden, since training refuses a new folder that holds other files


@dataclass(frozen=True)
class Member:
    path: Path
    config: Config
    command: list[str] = field(default_factory=lambda: list(sys.argv))

    @property
    def label(self) -> str:
        return "/".join(self.path.parts[-3:])

    @property
    def log(self) -> Path:
        return self.path / NOTES / "log"

    def summary(self) -> dict[str, Any]:
        run = Run(self.path)
        return run.summary if run.exists() else {}

    def has_finished(self) -> bool:
        run = Run(self.path)  # its curve is the last thing that a run writes
        return run.exists() and run.has_finished(self.config) and (self.path / CURVE).exists()

    def is_busy(self) -> bool:
        """Whether a sweep's attempt or a lone `train` is at work on it."""
        return is_locked(self.path / NOTES) or is_locked(self.path)

    def note(self, name: str) -> str:
        with suppress(OSError):
            return (self.path / NOTES / name).read_text(encoding="utf-8", errors="replace")
        return ""

    def write_note(self, name: str, text: str) -> None:
        write_file(self.path / NOTES / name, text.encode(errors="replace"))

    def error(self) -> str:
        """Why the last attempt failed, unless the run has been trained since."""
        with suppress(OSError):
            if (self.path / SUMMARY).stat().st_mtime > (self.path / NOTES / "error").stat().st_mtime:
                return ""
        return self.note("error")

    def attempt(self, stop: StopRequest) -> bool:
        """Train in this process, whose output goes to the run's log from now on. False if a signal stopped it."""
        sys.argv = self.command  # for the run's summary
        try:
            with writing(self.log), self.log.open("ab") as log:
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
                    os.dup2(log.fileno(), stream.fileno())
            # Until training takes the signals over, there is nothing to save.
            with stop.abandonable(), FileLock(self.path / NOTES / LOCK):
                self._train_when_free()
        except (Interrupted, Abandoned) as reason:
            print(str(reason) or "Stopped by a signal.", file=sys.stderr)
            return False
        except Exception as error:
            expected = isinstance(error, UserError)
            print(error if expected else traceback.format_exc(), file=sys.stderr)
            self.write_note("error", str(error) if expected else f"{type(error).__name__}: {error}")
        return True

    def _train_when_free(self) -> None:
        """A lone `train` may have this run, or take it first."""
        from atari_dqn.api import train

        while True:
            while is_locked(self.path):
                time.sleep(0.5)
            try:
                train(self.config, self.path)
                return
            except UserError:
                if not is_locked(self.path):
                    raise


def find_members(runs_dir: Path) -> list[Member]:
    """Every run below `runs_dir`, with those that a sweep has not yet started."""
    runs = [Run(path) for path in sorted(runs_dir.glob("[!.]*/*/seed*"))]
    found = [run for run in runs if run.exists() or (run.path / NOTES).is_dir()]
    if not found:
        raise UserError(f"there is no sweep in {runs_dir}. Name its folder with --runs-dir.")
    return [Member(run.path, run.config if run.exists() else Config()) for run in found]
