"""A process that trains one run after another, so that torch is imported once.

It saves its run and ends when its stdin closes, which also happens if the sweep is killed. A process pool would
outlive its parent, and would give up every run when one of them crashed.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from atari_dqn.signals import STOP_SIGNALS, StopRequest, signals_held
from atari_dqn.sweeps.member import Member


class Runner:
    def __init__(self, gpu: str | None) -> None:
        self._environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
        self._process: subprocess.Popen[bytes] | None = None
        self._dismissed = False
        self._lock = threading.Lock()

    def train(self, member: Member) -> None:
        with self._lock:
            if self._dismissed:
                return
            with signals_held():
                process = self._process = self._process or subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=self._environment,
                    bufsize=0,
                )
            assert process.stdin and process.stdout
            with suppress(OSError):  # a process that has died is noticed below
                process.stdin.write(pickle.dumps(member))
        if not process.stdout.read(1) and (status := self.close()):
            cause = f"was killed by signal {-status}, perhaps for lack of memory" if status < 0 else "crashed"
            member.write_note("error", f"its process {cause}.")

    def dismiss(self) -> None:
        """Have the current run saved, and start no other. For any thread."""
        with self._lock:
            self._dismissed = True
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def close(self) -> int:
        """Returns the exit status of the process."""
        with self._lock:
            process, self._process = self._process, None
        if process is None:
            return 0
        with process:  # closes the pipes, then waits
            pass
        return process.returncode


def _read_orders(orders: SimpleQueue[Member | None]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            orders.put(pickle.load(sys.stdin.buffer))
    signal.raise_signal(signal.SIGTERM)
    orders.put(None)


def serve() -> None:
    replies = os.dup(sys.stdout.fileno())
    orders: SimpleQueue[Member | None] = SimpleQueue()
    with StopRequest() as stop:
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        threading.Thread(target=_read_orders, args=[orders], daemon=True).start()
        with suppress(BrokenPipeError, KeyboardInterrupt):
            while (member := orders.get()) and member.attempt(stop):
                os.write(replies, b".")
        os._exit(0)  # a usual exit would wait for the thread that reads stdin


if __name__ == "__main__":
    serve()
