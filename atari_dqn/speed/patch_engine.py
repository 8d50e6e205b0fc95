"""Runs the Nature network on a plan from patches.py, so that what repeats in a batch is computed once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor, nn

from atari_dqn.networks import QNetwork
from atari_dqn.optimizers import Optimizer
from atari_dqn.speed.fused import FusedEngine
from atari_dqn.speed.lanes import LANES, PAIRS
from atari_dqn.speed.layers import (
    add_rows,
    connect,
    connect_backward,
    convolve,
    convolve_backward,
    gather,
    relu_backward,
)
from atari_dqn.speed.patches import CELL, SCREEN, Plan, make_plan

NATURE = [(32, (8, 8), (4, 4), (0, 0)), (64, (4, 4), (2, 2), (0, 0)), (64, (3, 3), (1, 1), (0, 0))]
MOST_WORK = 0.65


class PatchEngine(FusedEngine):
    """Batches that are not 84x84 bytes, or in which too little repeats, take the plain path."""

    @staticmethod
    def suits(network: nn.Module, device: torch.device) -> bool:
        if device.type != "cpu" or type(network) is not QNetwork:
            return False
        layers = [
            (layer.out_channels, layer.kernel_size, layer.stride, layer.padding) for layer in network.convolutions
        ]
        return layers == NATURE and all(parameter.requires_grad for parameter in network.parameters())

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(network, device, dtype)
        assert isinstance(network, QNetwork)
        self._high = network.high
        self._room: dict[Any, np.ndarray] = {}
        self._kept: tuple[Plan, list[np.ndarray], list[Tensor]] | None = None

        # Products take operands a word at a time: one fp32, or two bf16 that are neighbours along the summed axis.
        operands = self.rounded if self.rounded is not None and dtype == torch.bfloat16 and PAIRS else self.weights
        self._dtype, self._operands = operands.dtype, _array(operands)
        self._word = np.float32 if operands is self.weights else np.int32
        self._wide = _array(self.split(operands)[6])
        weights = self.split(self.weights)
        self._biases = [bias.numpy()[None] for bias in weights[1:6:2]]
        self._dense = list(zip(weights[6::2], weights[7::2], strict=True))
        self._dense_gradients = list(zip(self._gradients[6::2], self._gradients[7::2], strict=True))
        self._kernel_gradients = [_by_tap(kernel) for kernel in self._gradients[0:6:2]]
        self._kernels = [_by_tap(kernel) for kernel in weights[0:6:2]]

        indices = self.split(torch.arange(len(self.weights), dtype=torch.int32))[0:6:2]
        indices = [_by_tap(kernel).flatten(3).flatten(0, 1) for kernel in indices]
        self._forward_kernels = [_Packing(kernel.mT, operands) for kernel in indices]
        self._is_packed = False

    def prepare(self, observations: np.ndarray) -> Any:
        if observations.dtype != np.uint8 or observations.shape[2:] != (SCREEN, SCREEN):
            return super().prepare(observations)
        plan = make_plan(observations)
        # The plain path is a match for this one only in bf16, and only when almost nothing repeats.
        if self.rounded is not None and plan.share_of_work() > MOST_WORK:
            return super().prepare(observations)
        return plan

    def values(self, prepared: Any) -> Tensor:
        return self._run(prepared, "values")[0] if isinstance(prepared, Plan) else super().values(prepared)

    def forward(self, prepared: Any) -> Tensor:
        if not isinstance(prepared, Plan):
            self._kept = None
            return super().forward(prepared)
        values, maps, features = self._run(prepared, "forward")
        self._kept = prepared, maps, features
        return values

    def backward(self, value_gradient: Tensor) -> None:
        if self._kept is None:
            return super().backward(value_gradient)
        plan, maps, features = self._kept
        dy = self._dense_backward(value_gradient, features, maps[3], plan.places.ravel())
        for layer in (2, 1, 0):
            x, terms, kernel = maps[layer], plan.layers[layer], self._kernels[layer]
            relu_backward(maps[layer + 1], dy, self._gradients[2 * layer + 1].numpy()[None])
            dx = self._zeros(("gradient", layer), len(x) if layer else 0, x.shape[1])
            weights = kernel.contiguous().view(len(terms.starts) - 1, dy.shape[1], -1)
            dweights = torch.zeros(*weights.shape[:2], x.shape[1])
            convolve_backward(x, weights.numpy(), *terms, self._matrix("terms", *dy.shape), dy, dweights.numpy(), dx)
            self._kernel_gradients[layer].copy_(dweights[..., : weights.shape[2]].view(kernel.shape))
            dy = dx

    def apply(self, optimizer: Optimizer, max_norm: float) -> None:
        super().apply(optimizer, max_norm)
        self._is_packed = False

    def weights_changed(self) -> None:
        super().weights_changed()
        self._is_packed = False

    def _run(self, plan: Plan, purpose: str) -> tuple[Tensor, list[np.ndarray], list[Tensor]]:
        """Q-values, then the distinct inputs and outputs of the convolutions, then the hidden layers' outputs."""
        if not self._is_packed:
            for kernel in self._forward_kernels:
                kernel.refresh()
            self._is_packed = True
        count, pixels = plan.cells.shape
        maps = [self._matrix((purpose, "cells"), count, _in_whole_lanes(pixels), self._operands.dtype)]
        torch.from_numpy(maps[0]).view(self._dtype)[:, :pixels].copy_(torch.from_numpy(plan.cells)).div_(self._high)
        for layer, (terms, kernel, bias) in enumerate(
            zip(plan.layers, self._forward_kernels, self._biases, strict=True)
        ):
            maps.append(self._matrix((purpose, layer), len(terms.patches), bias.size, self._operands.dtype))
            room = self._matrix("terms", len(terms.inputs), bias.size)
            convolve(maps[-2].view(self._word), kernel.words, bias, *terms, room, maps[-1])

        batch, wide = len(plan.places), self._wide.view(self._word)
        columns = self._matrix("terms", wide.shape[1], _in_whole_lanes(batch), self._word)
        sums = self._matrix("wide", len(wide), columns.shape[1])
        connect(maps[-1].view(self._word), plan.places, wide, columns, sums)
        y = torch.from_numpy(np.ascontiguousarray(sums.T[:batch]) + self._dense[0][1].numpy())
        features = []
        for weight, offset in self._dense[1:]:
            features.append(y.relu_())
            y = torch.addmm(offset, y, weight.T)
        return y, maps, features

    def _dense_backward(
        self, dy: Tensor, features: list[Tensor], last_map: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """Fills in the dense layers' gradients, and gives that of the last convolution's distinct outputs."""
        for layer in range(len(features), 0, -1):
            x, (dweight, dbias) = features[layer - 1], self._dense_gradients[layer]
            torch.mm(dy.T, x, out=dweight)
            dbias.copy_(dy.sum(0).sum_to_size(dbias.shape))
            dy = (dy @ self._dense[layer][0]).mul_(x.sign())
        dweight, dbias = self._dense_gradients[0]
        torch.sum(dy, 0, out=dbias)
        flat = self._matrix("terms", len(places), last_map.shape[1], last_map.dtype)
        dflat = self._matrix("flat gradient", *flat.shape)
        last_map.take(places, axis=0, out=flat, mode="clip")  # the default mode copies twice
        weight = self._dense[0][0].numpy()
        connect_backward(flat.reshape(len(dy), -1), weight, dy.numpy(), dweight.numpy(), dflat.reshape(len(dy), -1))
        dmap = self._zeros(("gradient", 3), *last_map.shape)
        add_rows(dflat, places, dmap)
        return dmap

    def _matrix(self, name: Any, rows: int, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Memory that is kept between batches, since fresh pages are slow. Torch aligns it to a cache line."""
        if name not in self._room or len(self._room[name]) < rows * columns:
            self._room[name] = torch.empty(2 * rows * columns).numpy()
        return np.ndarray((rows, columns), dtype, self._room[name])

    def _zeros(self, name: Any, rows: int, columns: int) -> np.ndarray:
        matrix = self._matrix(name, rows, columns)
        matrix.fill(0)
        return matrix


class _Packing:
    """A convolution's weights as `words`, of shape (taps, summed axis, other axis), given their indices in `source`."""

    def __init__(self, indices: Tensor, source: Tensor) -> None:
        indices = indices.unflatten(1, (-1, 4 // source.element_size())).mT
        packed = torch.empty(indices.shape, dtype=source.dtype)
        self._arguments = _array(source), indices.numpy().astype(np.uint32).ravel(), _array(packed).ravel()
        self.words = (packed if source.dtype == torch.float32 else packed.view(torch.int32))[..., 0].numpy()

    def refresh(self) -> None:
        gather(*self._arguments)


def _array(tensor: Tensor) -> np.ndarray:
    """NumPy has no bf16, so its bits go as int16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _in_whole_lanes(width: int) -> int:
    """What is computed from the padding is never used."""
    return -(-width // LANES) * LANES


def _by_tap(kernel: Tensor) -> Tensor:
    """A view of a convolution's weights as (tap's row, tap's column, out, in...)."""
    if kernel.shape[-1] == 2 * CELL:
        return kernel.unflatten(3, (2, CELL)).unflatten(2, (2, CELL)).permute(2, 4, 0, 1, 3, 5)
    return kernel.permute(2, 3, 0, 1)
