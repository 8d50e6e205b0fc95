"""For speed only: the actor's process runs the target network for as many batches as keeps both cores busy.

Either process would compute the same bits, so this may follow the clock without making a run unrepeatable.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from atari_dqn.replay.batch import Batch
from atari_dqn.settings import Config
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.kernels import make_engine


class Order(NamedTuple):
    batches: int
    target_copies: int
    weights: list[np.ndarray] | None  # of the target network, when they are new


class Balancer:
    """The learner's side."""

    def __init__(self, config: Config) -> None:
        self._most = config.batches_per_block
        self._batches = self._most
        self._sent = -1

    def order(self, target: Engine, target_copies: int, actor_was_late: bool) -> Order:
        self._batches = min(max(self._batches + (-1 if actor_was_late else 1), 0), self._most)
        weights = target.snapshot() if target_copies != self._sent else None
        self._sent = target_copies
        return Order(self._batches, target_copies, weights)


class Prefetcher:
    """The actor's side."""

    def __init__(self, config: Config, network: nn.Module, dtype: torch.dtype) -> None:
        self._config, self._network, self._dtype = config, network, dtype

    @cached_property
    def _target(self) -> Engine:
        """Made on first use: an actor in the learner's process is never asked to prefetch."""
        return make_engine(self._network, torch.device("cpu"), self._dtype)

    def add_targets(self, batches: list[Batch], order: Order) -> list[Batch]:
        if order.weights is not None:
            self._target.load(order.weights)
        for index, batch in enumerate(batches[: order.batches]):
            # A batch that is due after the next copy needs weights that do not exist yet.
            if batch.target_copies(self._config) == order.target_copies:
                batches[index] = batch._replace(
                    next_values=self._target.values(batch.next_observations).numpy(),
                    next_observations=batch.next_observations if self._config.double else None,
                )
        return batches
