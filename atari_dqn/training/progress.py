"""Tells the user, on stderr, how a run is going: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections import deque
from contextlib import suppress
from datetime import timedelta
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from atari_dqn.settings import Config

SECONDS_BETWEEN_LINES = 30


def say(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not cost the checkpoint that follows
        print(message, file=sys.stderr, flush=True)


def show_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e10))))


class Meter:
    """Speed over the last minute or so, and the mean of recent scores."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.scores: deque[float] = deque(maxlen=100)
        self._history: deque[tuple[float, int, float]] = deque(maxlen=120)
        self._epsilon = 1.0

    def mark(self, step: int, episodes: int, epsilon: float) -> None:
        self._epsilon = epsilon
        totals = ((step, self.config.steps), (episodes, self.config.episodes))
        done = max((count / total for count, total in totals if total), default=0.0)
        self._history.append((time.monotonic(), step, done))

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def done(self) -> float:
        return self._history[-1][2]

    @property
    def speed(self) -> float:
        (began, first, _), (now, last, _) = self._history[0], self._history[-1]
        return (last - first) / max(now - began, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        if not self._history:
            return None
        (began, _, first), (now, _, last) = self._history[0], self._history[-1]
        return max(0.0, 1 - last) * (now - began) / (last - first) if last > first else None

    def line(self) -> str:
        step = self._history[-1][1]
        parts = [
            f"step {step:,}",
            "no score yet" if self.score is None else f"score {self.score:.1f}",
            f"epsilon {self._epsilon:.2f}",
            f"{self.speed:,.0f} steps/s",
        ]
        if self.seconds_left is not None:
            at_most = "" if self.config.stop_score is None else "at most "
            parts.append(f"{at_most}{show_duration(self.seconds_left)} left")
        return ", ".join(parts)


class Display:
    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._next_line = time.monotonic() + 5
        if sys.stderr.isatty():
            self._bar = Progress(
                BarColumn(None),
                TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                expand=True,
            )
            self._task = self._bar.add_task("starting", total=1)
            self._bar.start()

    def show(self, meter: Meter) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.update(self._task, completed=meter.done, description=meter.line(), refresh=True)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES
            say(meter.line())

    def close(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()
