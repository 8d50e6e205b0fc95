"""Runs a small dense network in compiled code: on one, torch spends longer on each call than on its arithmetic.

Activations are held as (units, batch), with the batch padded to whole vector registers.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from atari_dqn.networks import QNetwork
from atari_dqn.speed.compiling import Array, compiled
from atari_dqn.speed.fused import FusedEngine
from atari_dqn.speed.lanes import LANES, ROWS
from atari_dqn.speed.products import multiply

WIDEST = 512  # units; beyond this, weights outgrow the cache and torch's blocked products win


class DenseEngine(FusedEngine):
    @staticmethod
    def suits(network: nn.Module, device: torch.device) -> bool:
        if device.type != "cpu" or type(network) is not QNetwork or network.convolutions:
            return False
        plain = len(network.output.bias) == network.output.out_features and not (network.dueling or network.layer_norm)
        return plain and all(max(parameter.shape) <= WIDEST for parameter in network.parameters())

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(network, device, dtype)
        matrices = self.split(self.weights)[::2]
        self._sizes = np.array([matrices[0].shape[1], *map(len, matrices)])
        self._weights, self._gradient = self.weights.numpy(), self.gradient.numpy()
        self._room: dict[tuple[str, int], Array] = {}

    def prepare(self, observations: Array) -> Any:
        return observations

    def values(self, prepared: Any) -> Tensor:
        return torch.from_numpy(_forward(self._weights, self._sizes, prepared, self._units("values", len(prepared))))

    def forward(self, prepared: Any) -> Tensor:
        return torch.from_numpy(_forward(self._weights, self._sizes, prepared, self._units("forward", len(prepared))))

    def backward(self, value_gradient: Tensor) -> None:
        batch = len(value_gradient)
        kept, slopes, spare = self._units("forward", batch), self._units("slopes", batch), self._units("spare", batch)
        _backward(self._weights, self._sizes, kept, value_gradient.numpy(), slopes, spare.ravel(), self._gradient)

    def _units(self, purpose: str, batch: int) -> Array:
        """A row for every unit of every layer. Torch aligns it to a cache line."""
        if (purpose, batch) not in self._room:
            self._room[purpose, batch] = torch.zeros(int(self._sizes.sum()), -(-batch // LANES) * LANES).numpy()
        return self._room[purpose, batch]


@compiled()
def _forward(weights: Array, sizes: Array, observations: Array, units: Array) -> Array:
    _transpose(observations, units)
    row = offset = 0
    for layer in range(1, len(sizes)):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        x, y = units[row : row + inputs], units[row + inputs : row + inputs + outputs]
        multiply(weights[offset : offset + outputs * inputs].reshape(outputs, inputs), None, x, None, y, None, False)
        row, offset = row + inputs, offset + outputs * inputs
        floor = np.float32(0 if layer < len(sizes) - 1 else -np.inf)
        for unit in range(outputs):
            bias = weights[offset + unit]
            for sample in range(y.shape[1]):
                total = y[unit, sample] + bias
                y[unit, sample] = floor if total < floor else total  # NaN passes, so that a diverged run shows
        offset += outputs
    return units[row:, : len(observations)].T.copy()


@compiled(fastmath={"reassoc", "contract"})
def _backward(
    weights: Array, sizes: Array, units: Array, value_gradient: Array, slopes: Array, spare: Array, gradient: Array
) -> None:
    """The padding's slopes stay zero, so it adds nothing."""
    row, offset, batch = len(units) - sizes[-1], len(weights), units.shape[1]
    _transpose(value_gradient, slopes[row:])
    for layer in range(len(sizes) - 1, 0, -1):
        inputs, outputs = sizes[layer - 1], sizes[layer]
        x, dx, dy = units[row - inputs : row], slopes[row - inputs : row], slopes[row : row + outputs]
        row, offset = row - inputs, offset - outputs * (inputs + 1)
        matrix = slice(offset, offset + outputs * inputs)
        dweights, dbias = gradient[matrix].reshape(outputs, inputs), gradient[matrix.stop :]
        for unit in range(outputs):
            total = np.float32(0)
            for sample in range(batch):
                total += dy[unit, sample]
            dbias[unit] = total
        if inputs % LANES == 0 and outputs >= ROWS:
            by_sample = spare[: x.size].reshape(batch, inputs)
            _transpose(x, by_sample)
            multiply(dy, None, by_sample, None, dweights, None, False)
        else:
            for unit in range(outputs):
                for source in range(inputs):
                    total = np.float32(0)
                    for sample in range(batch):
                        total += dy[unit, sample] * x[source, sample]
                    dweights[unit, source] = total
        if layer > 1:
            multiply(weights[matrix].reshape(outputs, inputs).T, None, dy, None, dx, None, False)
            for unit in range(inputs):
                for sample in range(batch):
                    dx[unit, sample] *= x[unit, sample] > 0


@compiled()
def _transpose(source: Array, target: Array) -> None:
    """In strips, whose cache lines stay loaded while they are used."""
    for first in range(0, len(source), 8):
        for column in range(source.shape[1]):
            for row in range(first, min(first + 8, len(source))):
                target[np.uint64(column), np.uint64(row)] = source[np.uint64(row), np.uint64(column)]
