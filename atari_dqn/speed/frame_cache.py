"""For speed only: the replay's newest frames, uncompressed, where the network is."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from atari_dqn.replay.observations import FrameStore
from atari_dqn.speed.cuda import free_memory, upload

FIRST_STACKS = 1.1  # frames a transition, with room for those that begin a game
MOST_AT_ONCE = 64  # frames of a lane in one transfer


class CachedFrames(FrameStore):
    """Gives tensors on `device`. Each lane has a ring there, and what has left it is read from the compressed frames.

    The rings have room for `transitions`, within half of a GPU's free memory.
    """

    def __init__(
        self, capacity: int, lanes: int, shape: tuple[int, ...], stack: int, device: torch.device, transitions: int
    ) -> None:
        super().__init__(capacity, lanes, shape, stack)
        frames = int(FIRST_STACKS * transitions)
        if device.type == "cuda":
            frames = min(frames, free_memory(device) // 2 // self._frame_size)
        self._device = device
        self._ring_size = frames // lanes + stack + 1
        self._rings = torch.empty(lanes * self._ring_size, self._frame_size, dtype=torch.uint8, device=device)
        self._uploaded = np.zeros(lanes, np.int64)  # the number of each lane's next frame
        self._offsets = np.arange(stack) + np.array([-stack, 1 - stack])[:, None, None]  # before and after a step

    def read(self, indices: np.ndarray, last: np.ndarray) -> tuple[Tensor, Tensor]:
        self._catch_up()
        lanes = indices % len(self._films)
        numbers = self._newest_frame[np.array([indices, last]) % len(self._newest_frame)][..., None] + self._offsets
        rows = upload(self._rows(lanes[:, None], numbers).ravel(), self._device)
        both = self._rings.index_select(0, rows).view(2, len(indices), *self._shape)
        (missed,) = (numbers[0, :, 0] < self._uploaded[lanes] - self._ring_size).nonzero()
        if len(missed):
            older = np.array(super().read(indices[missed], last[missed]))
            both.index_copy_(1, upload(missed, self._device), upload(older, self._device))
        return both[0], both[1]

    def _catch_up(self) -> None:
        while behind := [lane for lane, done in enumerate(self._uploaded.tolist()) if done < self._films[lane].length]:
            frames, rows = [], []
            for lane in behind:
                film = self._films[lane]
                start = max(int(self._uploaded[lane]), film.length - self._ring_size, film.oldest)
                self._uploaded[lane] = stop = min(start + MOST_AT_ONCE, film.length)
                frames.append(film.read(start, stop))
                rows += [self._rows(lane, number) for number in range(start, stop)]
            device = self._device
            self._rings.index_copy_(0, upload(np.array(rows), device), upload(np.concatenate(frames), device))

    def _rows(self, lanes: Any, numbers: Any) -> Any:
        return lanes * self._ring_size + numbers % self._ring_size

    def restore(self, state: dict[str, Any], added: int) -> None:
        super().restore(state, added)
        self._uploaded[:] = 0
