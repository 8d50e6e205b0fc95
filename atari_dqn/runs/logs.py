"""A run's CSV files and TensorBoard events."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from atari_dqn.runs import folder
from atari_dqn.runs.files import write_file, writing

EVENTS = "events.out.tfevents"
HEADERS = {
    folder.EPISODES: ("step", "frames", "seconds", "score", "length"),
    folder.EVALUATIONS: ("step", "frames", "score", "length", "truncated"),
    folder.VALUES: ("step", "frames", "predicted", "realised"),
}


class Logs:
    """A checkpoint holds the logs whole and resuming puts them back, so no row is ever doubled or missing."""

    def __init__(self, path: Path, state: dict[str, Any] | None = None) -> None:
        saved = {name: state[name][0] if state else b"" for name in (*HEADERS, EVENTS)}
        self._logs = {name: _Log(path / name, saved[name]) for name in HEADERS}
        # A running TensorBoard follows a file as it grows, but reads one that went back only under a new name.
        earlier = list(path.glob(f"{EVENTS}.*.atari-dqn"))
        unchanged = (each for each in earlier if each.read_bytes() == saved[EVENTS])
        events = next(unchanged, path / f"{EVENTS}.{time.time_ns()}.atari-dqn")
        self._logs[EVENTS] = _Log(events, saved[EVENTS])
        self._events = RecordWriter(self._logs[EVENTS])
        for outdated in set(earlier) - {events}:
            outdated.unlink()
        if not state:
            self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
            for name, header in HEADERS.items():
                self.row(name, *header)

    def row(self, name: str, *cells: float | str) -> None:
        line = ",".join(f"{cell:.10g}" if isinstance(cell, float) else str(cell) for cell in cells)
        self._logs[name].write(f"{line}\n".encode())

    def scalars(self, step: int, scalars: dict[str, float]) -> None:
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()])
        self._events.write(Event(wall_time=time.time(), step=step, summary=summary).SerializeToString())

    def flush(self) -> None:
        for log in self._logs.values():
            log.flush()

    def state(self) -> dict[str, Any]:
        return {name: [bytes(log.content)] for name, log in self._logs.items()}


class _Log:
    """A few megabytes at most, so memory holds the original. An editor or a sync tool may replace the file."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.content = bytearray(content)
        self._on_disk = len(content) if path.exists() and path.read_bytes() == content else None

    def write(self, data: bytes) -> None:
        self.content += data

    def flush(self) -> None:
        if not self.path.exists() or self.path.stat().st_size != self._on_disk:
            write_file(self.path, bytes(self.content))
        elif len(self.content) != self._on_disk:
            # On Windows a spreadsheet locks the file that it shows. The rows then wait for the next flush.
            with writing(self.path), suppress(PermissionError), self.path.open("ab") as file:
                file.write(self.content[self._on_disk :])
        self._on_disk = self.path.stat().st_size
