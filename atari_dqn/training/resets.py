"""Forgetting, which frees a network from the habits of its first games (Nikishin et al. 2022). The replay stays."""

from typing import Any

import torch
from torch import nn

from atari_dqn.settings import Config
from atari_dqn.speed.engine import Engine

CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
CONVOLUTIONS_SHARE = 0.5  # of the way back, as in Schwarzer et al. 2023. All other weights go the whole way.


class Resets:
    """Takes an engine's weights back towards those that it has now."""

    def __init__(self, config: Config, engine: Engine) -> None:
        self._config, self._engine = config, engine
        self._initial = engine.weights.clone() if config.reset_every else None
        self._count = 0

    def catch_up(self, step: int) -> None:
        """A reset waits for the first update after its step, so a run that ends on that step keeps what it learnt."""
        if self._initial is None:
            return
        due = min(step - 1, self._config.reset_until or step) // self._config.reset_every
        if due > self._count:
            self._count = due
            self._engine.weights.lerp_(self._initial, self._shares())
            self._engine.weights_changed()

    def _shares(self) -> torch.Tensor:
        engine = self._engine
        convolutions = [each for each in engine.network.modules() if isinstance(each, CONVOLUTIONS)]
        partly = {parameter for layer in convolutions for parameter in layer.parameters()}
        shares = torch.ones_like(engine.weights)
        for view, parameter in zip(engine.split(shares), engine.parameters, strict=True):
            if parameter in partly:
                view.fill_(CONVOLUTIONS_SHARE)
        return shares

    def state(self) -> dict[str, Any]:
        return {"count": self._count, "initial": self._initial}  # a user's network may not start the same way twice

    def restore(self, state: dict[str, Any]) -> None:
        self._count = state["count"]
        if self._initial is not None:
            self._initial.copy_(state["initial"])
