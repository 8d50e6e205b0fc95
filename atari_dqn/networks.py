"""Q-functions: each maps a batch of observations, as the wrappers give them, to one value per action."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from atari_dqn.environments import Spaces
from atari_dqn.errors import UserError
from atari_dqn.games import SMALLEST_SCREEN
from atari_dqn.settings import Config


class QNetwork(nn.Module):
    """Convolutions (for images), dense layers, then a linear output. On Atari: the network of Mnih et al. 2015."""

    def __init__(self, spaces: Spaces, hidden: tuple[int, ...], shared_bias: bool = False) -> None:
        super().__init__()
        self.high = spaces.high
        self.convolutions = nn.ModuleList(_convolutions(spaces.shape))
        with torch.no_grad():
            inputs = self._convolve(torch.zeros(1, *spaces.shape)).shape[1]
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise((inputs, *hidden)))
        self.output = nn.Linear(hidden[-1], len(spaces.actions))
        if shared_bias:
            self.output.bias = nn.Parameter(self.output.bias.detach()[:1].clone())

    def forward(self, observations: Tensor) -> Tensor:
        # Training may hold the layers before the output in bf16: see speed/engine.py.
        features = self._convolve(observations.to(self.hidden[0].get_parameter("weight").dtype))
        for layer in self.hidden:
            features = layer(features).relu_()
        return torch.addmm(self.output.bias, features.float(), self.output.weight.T)

    def _convolve(self, features: Tensor) -> Tensor:
        if not self.convolutions:
            return features
        features = features / self.high
        for layer in self.convolutions:
            features = layer(features).relu_()
        return features.permute(0, 2, 3, 1).flatten(1)  # channels last, which costs no copy in training


def _convolutions(shape: tuple[int, ...]) -> list[nn.Conv2d]:
    if len(shape) == 1:
        return []
    if min(shape[1:]) < SMALLEST_SCREEN:
        return [nn.Conv2d(shape[0], 16, 3, padding=1)]
    return [nn.Conv2d(shape[0], 32, 8, stride=4), nn.Conv2d(32, 64, 4, stride=2), nn.Conv2d(64, 64, 3, stride=1)]


class CustomNetwork(nn.Module):
    """A user's module, which is given float32, with images scaled to [0, 1]."""

    def __init__(self, spaces: Spaces, module: nn.Module) -> None:
        super().__init__()
        self.high = spaces.high
        self.module = module
        with torch.no_grad():
            shape = tuple(self.eval()(torch.zeros(2, *spaces.shape)).shape)
        if shape != (2, len(spaces.actions)):
            raise UserError(
                f"your network turns a batch of shape {(2, *spaces.shape)} into {shape}. "
                f"It must give one value per action: {(2, len(spaces.actions))}."
            )

    def forward(self, observations: Tensor) -> Tensor:
        return self.module((observations / self.high).contiguous())


class QTable(nn.Module):
    """Q(s, a) in a table. Double Q-learning keeps two, and acts on their mean."""

    weights: Tensor

    def __init__(self, spaces: Spaces, estimators: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(estimators, spaces.high + 1, len(spaces.actions)))

    def estimates(self, states: Tensor) -> Tensor:
        """Each estimator's values: (estimators, batch, actions)."""
        return self.weights[:, states]

    def move(self, estimator: int, state: Tensor, action: int, change: float) -> None:
        self.weights[estimator, state, action] += change

    def forward(self, states: Tensor) -> Tensor:
        return self.estimates(states).mean(0)


class LinearQ(nn.Module):
    """Q(s, a) = w . f(s, a), where f puts the state's features in action a's slots and zeros in the others.

    The features are random Fourier features (Rahimi and Recht 2007) of the standardised state: cosines of random
    projections, whose weighted sums can approximate any smooth function.
    """

    weights: Tensor
    frequencies: Tensor
    phases: Tensor
    spread: Tensor
    WAVELENGTH = 3.0  # in standard deviations of the state under random play

    def __init__(self, spaces: Spaces, estimators: int, features: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(estimators, features, len(spaces.actions)))
        self.register_buffer("frequencies", torch.randn(spaces.shape[0], features) / self.WAVELENGTH)
        self.register_buffer("phases", torch.rand(features) * 2 * math.pi)
        self.register_buffer("spread", torch.ones(spaces.shape))

    def features(self, states: Tensor) -> Tensor:
        """Scaled to a length near 1, so that alpha means what it does in a table."""
        return torch.cos(states / self.spread @ self.frequencies + self.phases) * math.sqrt(2 / len(self.phases))

    def estimates(self, states: Tensor) -> Tensor:
        return self.features(states) @ self.weights

    def move(self, estimator: int, state: Tensor, action: int, change: float) -> None:
        self.weights[estimator, :, action] += change * self.features(state)

    def forward(self, states: Tensor) -> Tensor:
        return self.estimates(states).mean(0)


def make_network(config: Config, spaces: Spaces) -> nn.Module:
    estimators = 2 if config.double else 1
    if config.learner == "tabular":
        return QTable(spaces, estimators)
    if config.learner == "linear":
        return LinearQ(spaces, estimators, config.features)
    if isinstance(config.custom.network, nn.Module):
        raise UserError(
            "pass your network's class, or a function of (observation_shape, action_count), not an instance."
        )
    if config.custom.network:
        return CustomNetwork(spaces, config.custom.network(spaces.shape, len(spaces.actions)))
    return QNetwork(spaces, config.hidden, config.shared_bias)
