"""Q-functions: each maps a batch of observations, as the wrappers give them, to one value per action."""

import math
from itertools import islice, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from atari_dqn.environments import Spaces
from atari_dqn.errors import UserError
from atari_dqn.games import SMALLEST_SCREEN
from atari_dqn.settings import Config

CONTRAST = 32  # grey levels to one unit of input, once the background is gone


class QNetwork(nn.Module):
    """Convolutions (for images), dense layers, then a linear output. On Atari: the network of Mnih et al. 2015."""

    background: Tensor | None

    def __init__(self, spaces: Spaces, config: Config) -> None:
        super().__init__()
        self.dueling, self.layer_norm = config.dueling, config.layer_norm
        self.divisor = CONTRAST if config.subtract_background else spaces.high
        empty = torch.zeros(spaces.shape, dtype=torch.uint8)
        self.register_buffer("background", empty if config.subtract_background else None)
        self.convolutions = nn.ModuleList(_convolutions(spaces.shape))
        with torch.no_grad():
            inputs = self._convolve(torch.zeros(1, *spaces.shape)).shape[1]
        *widths, last = config.hidden
        # A dueling network's two streams lie side by side in its last hidden layer, and the value is output 0.
        widths = [inputs, *widths, 2 * last if self.dueling else last]
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
        self.output = nn.Linear(last, len(spaces.actions) + self.dueling)
        if config.shared_bias and not self.dueling:
            self.output.bias = nn.Parameter(self.output.bias.detach()[:1].clone())
        if config.initial_weights == "xavier":  # Glorot and Bengio 2010
            for name, parameter in self.named_parameters():
                (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(parameter)

    def forward(self, observations: Tensor) -> Tensor:
        if self.background is not None:
            observations = observations.float() - self.background
        # Training may hold the layers before the output in bf16: see speed/engine.py.
        return self.head(self.hidden[0](self._convolve(_as_input_of(self.hidden[0], observations))))

    def head(self, features: Tensor) -> Tensor:
        """All that comes after the first dense layer's product."""
        for layer in islice(self.hidden, 1, None):
            features = layer(_as_input_of(layer, self._activate(features)))
        features, weight, bias = self._activate(features).float(), self.output.weight, self.output.bias
        if not self.dueling:
            return torch.addmm(bias, features, weight.T)
        # Q = V + A - mean(A)  (Wang et al. 2016)
        value_stream, advantage_stream = features.chunk(2, 1)
        value = torch.addmm(bias[:1], value_stream, weight[:1].T)
        advantages = torch.addmm(bias[1:], advantage_stream, weight[1:].T)
        return value + advantages - advantages.mean(1, keepdim=True)

    def _activate(self, features: Tensor) -> Tensor:
        return (functional.layer_norm(features, features.shape[1:]) if self.layer_norm else features).relu()

    def _convolve(self, features: Tensor) -> Tensor:
        if not self.convolutions:
            return features
        features = features / self.divisor
        for layer in self.convolutions:
            features = layer(features).relu_()
        return features.permute(0, 2, 3, 1).flatten(1)  # channels last, which costs no copy in training


def _as_input_of(layer: nn.Module, features: Tensor) -> Tensor:
    return features.to(layer.get_parameter("weight").dtype)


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
    return QNetwork(spaces, config)
