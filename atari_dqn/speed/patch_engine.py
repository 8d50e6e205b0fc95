"""Runs the Nature network on a plan from patches.py, so that what repeats in a batch is computed once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from atari_dqn.networks import QNetwork
from atari_dqn.speed.fused import FusedEngine
from atari_dqn.speed.layers import add_rows, convolve, convolve_backward, relu_backward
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
        if layers != NATURE or network.convolutions[0].get_parameter("weight").shape[1] % 2:
            return False
        return all(parameter.requires_grad for parameter in network.parameters())

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(network, device, dtype)
        assert isinstance(network, QNetwork)
        self._high = network.high
        self._dtype = dtype
        self._room: dict[Any, np.ndarray] = {}
        weights = self.split(self.weights)
        self._kernels = [_by_tap(kernel) for kernel in weights[0:6:2]]
        self._kernel_gradients = [_by_tap(kernel) for kernel in self._gradients[0:6:2]]
        self._biases = [bias.numpy()[None] for bias in weights[1:6:2]]
        self._dense = [parameter.detach() for parameter in self._parameters[6:]]
        self._kept: tuple[Plan, list[np.ndarray], list[Tensor]] | None = None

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
        dfeatures = self._dense_backward(value_gradient, features).float().numpy()
        dy = self._zeros(("gradient", 3), *maps[3].shape)
        add_rows(dfeatures.reshape(-1, dy.shape[1]), plan.places.ravel(), dy)
        for layer in (2, 1, 0):
            x, terms, kernel = maps[layer], plan.layers[layer], self._kernels[layer]
            relu_backward(maps[layer + 1], dy, self._gradients[2 * layer + 1].numpy()[None])
            dx = self._zeros(("gradient", layer), len(x) if layer else 0, x.shape[1])
            shape = len(terms.starts) - 1, dy.shape[1], x.shape[1]
            dkernel = torch.zeros(shape)
            room = self._matrix("terms", *dy.shape)
            convolve_backward(x, kernel.contiguous().view(shape).numpy(), *terms, room, dy, dkernel.numpy(), dx)
            self._kernel_gradients[layer].copy_((dkernel if layer else dkernel / self._high).view(kernel.shape))
            dy = dx

    def _run(self, plan: Plan, purpose: str) -> tuple[Tensor, list[np.ndarray], list[Tensor]]:
        """Q-values, then the distinct inputs and outputs of the convolutions, then the inputs of the dense layers."""
        maps = [self._matrix((purpose, "cells"), *plan.cells.shape)]
        np.copyto(maps[0], plan.cells)
        for layer, (terms, kernel, bias) in enumerate(zip(plan.layers, self._kernels, self._biases, strict=True)):
            packed = kernel.movedim(2, -1).contiguous().view(len(terms.starts) - 1, -1, bias.size)
            packed = packed if layer else packed / self._high
            maps.append(self._matrix((purpose, layer), len(terms.patches), bias.size))
            room = self._matrix("terms", len(terms.inputs), bias.size)
            convolve(maps[-2], packed.numpy(), bias, *terms, room, maps[-1])
        places = torch.from_numpy(plan.places.ravel().copy())
        features = [torch.from_numpy(maps[-1]).to(self._dtype).index_select(0, places).view(len(plan.places), -1)]
        for weight, offset in zip(self._dense[:-2:2], self._dense[1:-2:2], strict=True):
            features.append(torch.mm(weight, features[-1].T).T.add(offset).relu_())
        features[-1] = features[-1].float()
        return torch.addmm(self._dense[-1], features[-1], self._dense[-2].T), maps, features

    def _dense_backward(self, dy: Tensor, features: list[Tensor]) -> Tensor:
        for layer in reversed(range(len(features))):
            x, weight = features[layer], self._dense[2 * layer]
            dweight, dbias = self._gradients[6 + 2 * layer : 8 + 2 * layer]
            dbias.copy_(dy.sum(0).sum_to_size(dbias.shape))
            dy = dy.to(weight.dtype)
            dweight.copy_(dy.T @ x)
            dy = dy @ weight
            if layer:
                dy *= x > 0
        return dy

    def _matrix(self, name: Any, rows: int, columns: int) -> np.ndarray:
        """Memory that is kept between batches, since fresh pages are slow. Torch aligns it to a cache line."""
        if name not in self._room or len(self._room[name]) < rows * columns:
            self._room[name] = torch.empty(2 * rows * columns).numpy()
        return self._room[name][: rows * columns].reshape(rows, columns)

    def _zeros(self, name: Any, rows: int, columns: int) -> np.ndarray:
        matrix = self._matrix(name, rows, columns)
        matrix.fill(0)
        return matrix


def _by_tap(kernel: Tensor) -> Tensor:
    """A view of a convolution's weights as (tap's row, tap's column, out, in...)."""
    if kernel.shape[-1] == 2 * CELL:
        return kernel.unflatten(3, (2, CELL)).unflatten(2, (2, CELL)).permute(2, 4, 0, 1, 3, 5)
    return kernel.permute(2, 3, 0, 1)
