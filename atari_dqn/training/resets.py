"""Forgetting, which frees a network from the habits of its first games (Nikishin et al. 2022). The replay stays."""

import torch
from torch import nn

from atari_dqn.settings import Config
from atari_dqn.speed.engine import Engine

CONVOLUTIONS_SHARE = 0.5  # of the way back, as in Schwarzer et al. 2023. All other weights go the whole way.


class Resets:
    """Takes an engine's weights back towards those that it has now."""

    def __init__(self, config: Config, engine: Engine) -> None:
        self._config, self._engine = config, engine
        self._initial = engine.weights.clone() if config.reset_every else None
        self.count = 0

    def catch_up(self, step: int) -> None:
        """A reset waits for the first update after its step, so a run that ends on that step keeps what it learnt."""
        if self._initial is None:
            return
        due = min(step - 1, self._config.reset_until or step) // self._config.reset_every
        if due > self.count:
            self.count = due
            self._engine.weights.lerp_(self._initial, self._shares())
            self._engine.weights_changed()

    def _shares(self) -> torch.Tensor:
        engine = self._engine
        convolutions = [each for each in engine.network.modules() if isinstance(each, nn.Conv2d)]
        partly = {parameter for layer in convolutions for parameter in layer.parameters()}
        trained = [parameter for parameter in engine.network.parameters() if parameter.requires_grad]
        shares = torch.ones_like(engine.weights)
        for view, parameter in zip(engine.split(shares), trained, strict=True):
            if parameter in partly:
                view.fill_(CONVOLUTIONS_SHARE)
        return shares
