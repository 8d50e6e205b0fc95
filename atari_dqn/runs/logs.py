"""A run's CSV files and TensorBoard events."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from atari_dqn.runs import folder
from atari_dqn.runs.files import write_file, writing

EVENTS = "events.out.tfevents.0.atari-dqn"
HEADERS = {
    folder.EPISODES: ("step", "frames", "seconds", "score", "length"),
    folder.EVALUATIONS: ("step", "frames", "score", "length", "truncated"),
    folder.VALUES: ("step", "frames", "predicted", "realised"),
}


class Logs:
    """A checkpoint holds the logs whole and resuming puts them back, so no row is ever doubled or missing.

    They are small, and a copy also survives a spreadsheet that saved a file in its own way.
    """

    def __init__(self, path: Path, state: dict[str, Any] | None = None) -> None:
        self.path = path
        self._files: dict[str, BinaryIO] = {}
        for name in (*HEADERS, EVENTS):
            write_file(path / name, state[name][0] if state else b"")
            self._files[name] = (path / name).open("ab")
        self._events = RecordWriter(self._files[EVENTS])
        if not state:
            self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
            for name, header in HEADERS.items():
                self.row(name, *header)
            self.flush()

    def row(self, name: str, *cells: float | str) -> None:
        line = ",".join(f"{cell:.10g}" if isinstance(cell, float) else str(cell) for cell in cells)
        with writing(self.path / name):
            self._files[name].write(f"{line}\n".encode())

    def scalars(self, step: int, scalars: dict[str, float]) -> None:
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()])
        with writing(self.path / EVENTS):
            self._events.write(Event(wall_time=time.time(), step=step, summary=summary).SerializeToString())

    def flush(self) -> None:
        for name, file in self._files.items():
            with writing(self.path / name):
                file.flush()

    def state(self) -> dict[str, Any]:
        self.flush()
        return {name: [(self.path / name).read_bytes()] for name in self._files}

    def close(self) -> None:
        for file in self._files.values():
            with suppress(OSError):  # a full disk has been reported by `flush`
                file.close()
