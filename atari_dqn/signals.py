"""Turns Ctrl-C and a scheduler's warnings into a request to stop at the next safe point."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK")
STOP_SIGNALS: list[signal.Signals] = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
PATIENCE = 3.0  # seconds after which another Ctrl-C gives up on stopping cleanly; launchers often send two at once


class Abandoned(BaseException):
    """Raised by a stop signal inside `StopRequest.abandonable`."""


class StopRequest:
    """While entered, a stop signal only sets `number`."""

    def __init__(self) -> None:
        self.number = 0
        self._since = 0.0
        self._abandonable = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                    self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, _: object) -> None:
        if not self.number:
            self.number, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > PATIENCE:
            raise KeyboardInterrupt
        if self._abandonable:
            self._abandonable = False
            raise Abandoned

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """For long work that changes nothing and can be done again, such as an evaluation."""
        try:
            self._abandonable = True
            if self.number:
                raise Abandoned
            yield
        finally:
            self._abandonable = False


@contextmanager
def signals_held() -> Iterator[None]:
    """A process that is started in here is deaf to stop signals from its first instruction."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
