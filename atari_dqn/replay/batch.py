"""What the actor hands to the learner."""

from typing import Any, NamedTuple

import numpy as np

from atari_dqn.settings import Config


class Batch(NamedTuple):
    """Sampled transitions, with observations as `Engine.prepare` leaves them."""

    step: int  # when its update is due
    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_observations: Any
    indices: np.ndarray | None = None  # with prioritised replay: where the transitions are in the memory,
    importance: np.ndarray | None = None  # and what their losses are weighted by
    next_values: np.ndarray | None = None  # the target network's, if the actor had time to compute them

    def target_copies(self, config: Config) -> int:
        """Periodic copies that come before this update. One falls after the updates of every `target_every`-th step."""
        return (self.step - 1) // config.target_every
