"""Where the replay memory keeps observations: plain arrays for vectors, compressed frames for images."""

import sys
from typing import Any

import numpy as np
import zstandard

BLOCK_FRAMES = 16  # neighbouring frames differ little, so a block compresses to little more than one of them


class ArrayStore:
    def __init__(self, capacity: int, shape: tuple[int, ...], dtype: str) -> None:
        self._before, self._after = self._both = np.zeros((2, capacity, *shape), dtype)

    def add(self, index: int, observation: np.ndarray, next_observation: np.ndarray, first: bool) -> None:
        slot = index % len(self._before)
        self._before[slot] = observation
        self._after[slot] = next_observation

    def read(self, indices: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What was seen before each of `indices`, and after each of `last`."""
        capacity = len(self._before)
        return self._before.take(indices % capacity, 0), self._after.take(last % capacity, 0)

    def size(self, held: int) -> int:
        return self._both[:, :held].nbytes

    def state(self, added: int) -> dict[str, Any]:
        return {"before": self._before[:added], "after": self._after[:added]}

    def restore(self, state: dict[str, Any], added: int) -> None:
        self._before[:added] = state["before"]
        self._after[:added] = state["after"]


class FrameStore:
    """Each lane's frames in the order played, each once, so that a stack is a run of consecutive frames.

    A game begins with its whole first stack, so no stack can reach back into the game before it.
    """

    def __init__(self, capacity: int, lanes: int, shape: tuple[int, ...], stack: int) -> None:
        self._shape = shape
        self._stack = stack
        self._frame_size = int(np.prod(shape)) // stack
        self._films = [Film(self._frame_size) for _ in range(lanes)]
        self._newest_frame = np.zeros(capacity, np.int64)  # of each transition's next observation

    def add(self, index: int, observation: np.ndarray, next_observation: np.ndarray, first: bool) -> None:
        capacity = len(self._newest_frame)
        slot = index % capacity
        if index >= capacity:
            self._film_of(index - capacity).forget_before(self._newest_frame[slot] - self._stack)
        film = self._film_of(index)
        for frame in observation.reshape(self._stack, -1) if first else ():
            film.append(frame)
        self._newest_frame[slot] = film.length
        film.append(next_observation.reshape(self._stack, -1)[-1])

    def read(self, indices: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What was seen before each of `indices`, and after each of `last`."""
        capacity = len(self._newest_frame)
        starts = (self._newest_frame[indices % capacity] - self._stack).tolist()
        stops = (self._newest_frame[last % capacity] + 1).tolist()
        before, after = np.empty((2, len(indices), self._stack, self._frame_size), np.uint8)
        for row, index in enumerate(indices.tolist()):
            frames = self._film_of(index).read(starts[row], stops[row])
            before[row] = frames[: self._stack]
            after[row] = frames[-self._stack :]
        return before.reshape(-1, *self._shape), after.reshape(-1, *self._shape)

    def _film_of(self, index: int) -> "Film":
        return self._films[index % len(self._films)]

    def size(self, held: int) -> int:
        return self._newest_frame[:held].nbytes + sum(film.size() for film in self._films)

    def state(self, added: int) -> dict[str, Any]:
        return {"newest_frame": self._newest_frame[:added], "films": [film.state() for film in self._films]}

    def restore(self, state: dict[str, Any], added: int) -> None:
        self._newest_frame[:added] = state["newest_frame"]
        for film, saved in zip(self._films, state["films"], strict=True):
            film.restore(saved)


class Film:
    """A growing sequence of frames, losslessly compressed in blocks, whose oldest blocks can be dropped."""

    def __init__(self, frame_size: int) -> None:
        self.length = 0
        self._dropped = 0
        self._closed: list[bytes] = []
        self._open = np.zeros((BLOCK_FRAMES, frame_size), np.uint8)
        self._decompress = zstandard.ZstdDecompressor().decompress

    def append(self, frame: np.ndarray) -> None:
        self._open[self.length % BLOCK_FRAMES] = frame
        self.length += 1
        if self.length % BLOCK_FRAMES == 0:
            # Copied, because the result holds on to a buffer as large as its input.
            self._closed.append(bytes(memoryview(zstandard.compress(self._open.data, level=3))))

    def forget_before(self, frame: int) -> None:
        while self._dropped < frame // BLOCK_FRAMES:
            del self._closed[0]
            self._dropped += 1

    def read(self, start: int, stop: int) -> np.ndarray:
        parts = [
            self._block(number)[max(0, start - number * BLOCK_FRAMES) : stop - number * BLOCK_FRAMES]
            for number in range(start // BLOCK_FRAMES, (stop - 1) // BLOCK_FRAMES + 1)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _block(self, number: int) -> np.ndarray:
        if number == self.length // BLOCK_FRAMES:
            return self._open
        return np.ndarray(self._open.shape, np.uint8, self._decompress(self._closed[number - self._dropped]))

    def size(self) -> int:
        waiting = self._open[: self.length % BLOCK_FRAMES].nbytes
        return sys.getsizeof(self._closed) + sum(map(sys.getsizeof, self._closed)) + waiting

    def state(self) -> dict[str, Any]:
        return {"length": self.length, "dropped": self._dropped, "closed": self._closed, "open": self._open}

    def restore(self, state: dict[str, Any]) -> None:
        self.length, self._dropped, self._closed = state["length"], state["dropped"], list(state["closed"])
        self._open[:] = state["open"]
