"""Runs an object in another process, or in this one, behind the same calls.

`multiprocessing` will not do: fork is missing or unsafe outside Linux, and spawn runs an unguarded script again.
A worker here is a plain subprocess that ends when its stdin closes, so it cannot outlive its parent. Large arrays
pass through a nameless shared mapping, which takes no room in /dev/shm and leaves nothing behind.
"""

import mmap
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Protocol

import cloudpickle

from atari_dqn.errors import UserError
from atari_dqn.signals import STOP_SIGNALS, signals_held

REGION = 128 << 20  # bytes; only the pages that are used take memory, and what does not fit goes through the pipe
ALIGNMENT = 64

# Stop signals are for the parent, which may still need the worker to write a checkpoint.
BOOTSTRAP = f"""
import signal, sys
for number in {[int(number) for number in STOP_SIGNALS]}:
    signal.signal(number, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from atari_dqn.speed.worker import serve
serve(sys.argv[1])
"""


class Host(Protocol):
    """Holds one object. `start` calls a method of it and `finish` gives the result."""

    was_late: bool  # whether the last `finish` had to wait

    def start(self, method: str, *arguments: Any) -> None: ...
    def finish(self) -> Any: ...
    def close(self) -> None: ...


class InProcess:
    was_late = True

    def __init__(self, factory: Callable[..., Any], *arguments: Any) -> None:
        self._object = factory(*arguments)

    def start(self, method: str, *arguments: Any) -> None:
        self._result = getattr(self._object, method)(*arguments)

    def finish(self) -> Any:
        return self._result

    def close(self) -> None:
        self._object.close()


class Worker:
    """Arrays in a result stay valid until the second `start` after it: copy what must live longer."""

    was_late = False

    def __init__(self, factory: Callable[..., Any], *arguments: Any) -> None:
        try:
            recipe = cloudpickle.dumps((factory, arguments))  # by value, for classes that were defined in a notebook
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(f"your code cannot be sent to a worker process ({error}). Set cores=1.") from error
        handle = _new_mapping()
        memory = _map(handle)
        with signals_held():
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", BOOTSTRAP, handle, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[int(handle)] if os.name == "posix" else [],
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
            )
        if os.name == "posix":
            os.close(int(handle))
        assert self._process.stdin and self._process.stdout
        self._channel = Channel(self._process.stdout, self._process.stdin, memory, regions=(0,))
        self._send(recipe)

    def start(self, method: str, *arguments: Any) -> None:
        self._send((method, arguments))

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # a worker that has died is reported by `finish`
            self._channel.send(message)

    def finish(self) -> Any:
        began = time.perf_counter()
        try:
            packet = self._channel.receive()
        except (EOFError, pickle.UnpicklingError):
            raise UserError(
                f"a worker process died (exit status {self._process.wait()}), perhaps for lack of memory. "
                "Try again: with --resume, a run continues from its last checkpoint."
            ) from None
        self.was_late = time.perf_counter() - began > 5e-4
        succeeded, result = self._channel.unpack(packet)
        if not succeeded:
            raise result
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()


class Channel:
    """Pickles through a pipe, with the arrays' bytes in regions of shared memory that are used in turn."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes], memory: mmap.mmap, regions: tuple[int, ...]) -> None:
        self._reader, self._writer = reader, writer
        self._memory = memoryview(memory)
        self._regions = regions

    def send(self, message: Any) -> None:
        region, *others = self._regions
        self._regions = (*others, region)
        spans: list[tuple[int, int]] = []

        def keep_in_pipe(buffer: pickle.PickleBuffer) -> bool:
            data = buffer.raw()
            start = -(-spans[-1][1] // ALIGNMENT) * ALIGNMENT if spans else region * REGION
            if start + len(data) > (region + 1) * REGION:
                return True
            self._memory[start : start + len(data)] = data
            spans.append((start, start + len(data)))
            return False

        pickle.dump((pickle.dumps(message, 5, buffer_callback=keep_in_pipe), spans), self._writer)
        self._writer.flush()

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def unpack(self, packet: Any) -> Any:
        data, spans = packet
        return pickle.loads(data, buffers=[self._memory[start:stop] for start, stop in spans])

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError):
            self._writer.close()


def _new_mapping() -> str:
    """A file descriptor, or on Windows a mapping's tag."""
    if os.name != "posix":
        return f"atari-dqn-{uuid.uuid4()}"
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("atari-dqn")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, 3 * REGION)
    return str(descriptor)


def _map(handle: str) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, 3 * REGION, tagname=handle)
    return mmap.mmap(int(handle), 3 * REGION)


def serve(handle: str) -> None:
    """A worker's main function."""
    # The pipes move to new descriptors, out of reach of a user's `print` and `input`.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), _map(handle), regions=(1, 2))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(channel, requests), daemon=True).start()

    from atari_dqn.speed.hardware import tuned_threads

    with tuned_threads(1), suppress(BrokenPipeError):
        try:
            factory, arguments = pickle.loads(channel.unpack(requests.get()))
            held = factory(*arguments)
            while True:
                method, arguments = channel.unpack(requests.get())
                channel.send((True, getattr(held, method)(*arguments)))
        except UserError as error:
            channel.send((False, error))
        except Exception:
            channel.send((False, RuntimeError(f"a worker process failed:\n{traceback.format_exc()}")))
    os._exit(0)


def _listen(channel: Channel, requests: queue.SimpleQueue[Any]) -> None:
    """Ends the process as soon as the parent is gone, even in the middle of a call."""
    try:
        while True:
            requests.put(channel.receive())
    finally:
        os._exit(0)
