"""Proportional prioritised replay (Schaul et al. 2016): transitions are drawn by the size of their last error."""

from typing import Any, NamedTuple

import numpy as np

from atari_dqn.settings import Config

FLOOR = 1e-6  # added to every error, so that any transition can be drawn again
BRANCHES = 32


class Errors(NamedTuple):
    """What an update found."""

    indices: np.ndarray  # of the transitions
    sizes: np.ndarray  # |target - prediction|


class Priorities:
    """P(i) is in proportion to error ^ alpha. A new transition counts as having the largest error yet."""

    BYTES = 8 * BRANCHES / (BRANCHES - 1)  # a transition

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tree = SumTree(config.buffer_size)
        self._largest = 1.0
        self._admitted = 0

    def sample(self, available: range, added: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A batch's indices, one from each equal share of the total, and their importance weights."""
        config = self._config
        # Those that still wait for their n steps have taken the slots of older ones, which must not be drawn.
        new = np.arange(max(self._admitted, available.start), added)
        self._tree.set(new % config.buffer_size, self._largest * (new < available.stop))
        self._admitted = available.stop

        slots = self._tree.find((np.arange(config.batch_size) + random.random(config.batch_size)) / config.batch_size)
        priorities = self._tree.leaves[slots]
        weights = (priorities.min() / priorities) ** self._beta(added)  # (N P(i)) ^ -beta, over the batch's largest
        return available.start + (slots - available.start) % config.buffer_size, weights.astype(np.float32)

    def update(self, errors: list[Errors], available: range) -> None:
        indices, sizes = map(np.concatenate, zip(*errors, strict=True))
        priorities = (sizes.astype(np.float64) + FLOOR) ** self._config.priority_alpha
        kept = indices >= available.start
        self._tree.set(indices[kept] % self._config.buffer_size, priorities[kept])
        self._largest = max(self._largest, float(priorities.max()))

    def _beta(self, step: int) -> float:
        start, steps = self._config.priority_beta, self._config.priority_beta_steps
        return start + (1 - start) * min(step / steps, 1) if steps else start

    def state(self) -> dict[str, Any]:
        return {"leaves": self._tree.leaves[: self._admitted], "largest": self._largest, "admitted": self._admitted}

    def restore(self, state: dict[str, Any]) -> None:
        self._tree.set(np.arange(len(state["leaves"])), state["leaves"])
        self._largest, self._admitted = state["largest"], state["admitted"]


class SumTree:
    """Each node is the sum of its branches. Sums are taken afresh, so they depend on the leaves alone."""

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # from the leaves up, a row for each node's branches
        while size > 1 or not self._levels:
            size = -(-size // BRANCHES)
            self._levels.append(np.zeros((size, BRANCHES)))
        self.leaves = self._levels[0].ravel()

    def set(self, places: np.ndarray, values: np.ndarray) -> None:
        for level in self._levels:
            level.put(places, values)
            places = np.unique(places // BRANCHES)
            values = level[places].sum(1)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The leaves at these shares of the total, were all laid end to end. Never one of zero."""
        rows, places = np.arange(len(shares)), np.zeros(len(shares), np.int64)
        remaining = shares * self._levels[-1].sum()
        ends = np.zeros((len(shares), BRANCHES + 1))
        for level in reversed(self._levels):
            level[places].cumsum(1, out=ends[:, 1:])
            remaining = np.minimum(remaining, np.nextafter(ends[:, -1], 0))  # rounding can overshoot the last branch
            branches = (ends > remaining[:, None]).argmax(1) - 1
            remaining -= ends[rows, branches]
            places = places * BRANCHES + branches
        return places
