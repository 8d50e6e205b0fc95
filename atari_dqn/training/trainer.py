"""What the deep loop and the online loop have in common, and all that a session needs of either."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from atari_dqn.environments import Spaces
from atari_dqn.errors import UserError
from atari_dqn.exploration import epsilon_at
from atari_dqn.networks import make_network
from atari_dqn.seeding import Stream, draw_seed, generator
from atari_dqn.settings import Config
from atari_dqn.training.player import Episode

# Told the step that learning has reached and the games that ended on the way. Returns whether to pause.
type Watcher = Callable[[int, list[Episode]], bool]


class Trainer(ABC):
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.config = config
        self.step = 0
        self.episodes = 0
        self.updates = 0
        self.searching = False
        torch.manual_seed(draw_seed(generator(config.seed, Stream.WEIGHTS)))
        self._network = make_network(config, spaces)

    @abstractmethod
    def train(self, until: int, watch: Watcher) -> None:
        """Train up to a total of `until` steps, or of `config.episodes` games. Pausing never changes the result."""

    @abstractmethod
    def latest_update(self) -> tuple[float, float]:
        """Its loss and its mean predicted value."""

    def network(self) -> nn.Module:
        """The current weights in a plain network on the CPU."""
        self.require_finite(sum(float(tensor.sum()) for tensor in self._network.state_dict().values()))
        return self._network

    def epsilon(self, step: int) -> float:
        """The share of actions that are random."""
        return 1.0 if self.searching else epsilon_at(step, self.config)

    def episodes_left(self) -> float:
        return self.config.episodes - self.episodes if self.config.episodes else math.inf

    def require_finite(self, number: float) -> None:
        if not math.isfinite(number):
            raise UserError(
                f"the loss or the weights became {number} by step {self.step:,}, so training stopped; what was saved "
                "before is intact. Lower --learning-rate, or check that rewards and observations are finite."
            )

    def save(self, folder: Path) -> dict[str, Any]:
        """Returns the state. A part that lives in another process writes its own file into `folder`."""
        counts = {"step": self.step, "episodes": self.episodes, "updates": self.updates}
        return counts | {"searching": self.searching, "torch": torch.get_rng_state()}

    def restore(self, state: dict[str, Any], folder: Path) -> int:
        """Returns how many games could not be picked up where they were."""
        self.step, self.episodes, self.updates = state["step"], state["episodes"], state["updates"]
        self.searching = state.get("searching", False)  # a run stored by 0.2.0 has none
        torch.set_rng_state(state["torch"])  # a user's network may have dropout
        return 0

    @abstractmethod
    def close(self) -> None: ...
