"""Runs the Nature network on a plan from patches.py, so that what repeats in a batch is computed once."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor, nn

from atari_dqn.networks import QNetwork
from atari_dqn.optimizers import Optimizer
from atari_dqn.speed import layers
from atari_dqn.speed.engine import Offset, rolled
from atari_dqn.speed.fused import STRETCH, FusedEngine, as_array
from atari_dqn.speed.lanes import LANES, PAIRS
from atari_dqn.speed.patches import CELL, SCREEN, Plan, make_plan
from atari_dqn.speed.sparse import SPARSE, WIDTH

NATURE = [(32, (8, 8), (4, 4), (0, 0)), (64, (4, 4), (2, 2), (0, 0)), (64, (3, 3), (1, 1), (0, 0))]
FEATURES = 7 * 7 * 64
STEADY = 20  # passes, after which weights are likely to stay, as a target network's do


class _Pass(NamedTuple):
    plan: Plan
    maps: list[np.ndarray]  # the distinct cells, then each convolution's distinct outputs
    wide: Tensor  # the wide layer's output, where torch takes over
    values: Tensor


class PatchEngine(FusedEngine):
    """Kernels run the convolutions and the wide layer after them, and torch runs the network's small head.

    Even on noise, where nothing repeats, this keeps up with the plain engine: every batch of screens comes this way.
    """

    @staticmethod
    def suits(network: nn.Module, device: torch.device) -> bool:
        return (
            device.type == "cpu"
            and type(network) is QNetwork
            and [(c.out_channels, c.kernel_size, c.stride, c.padding) for c in network.convolutions] == NATURE
            and network.hidden[0].get_parameter("weight").shape[1] == FEATURES
            and all(parameter.requires_grad for parameter in network.parameters())
        )

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(network, device, dtype)
        assert isinstance(self.network, QNetwork)
        self._head, self._divisor = self.network.head, self.network.divisor
        self._shape = self.network.convolutions[0].in_channels, SCREEN, SCREEN
        self._room: dict[Hashable, np.ndarray] = {}
        self._kept: _Pass | None = None

        # Products take their operands a word at a time: one fp32, or two bf16 that are neighbours in the sum.
        self._in_pairs = PAIRS and dtype == torch.bfloat16
        self._word = np.int32 if self._in_pairs else np.float32
        self._operands = self.rounded if self._in_pairs and self.rounded is not None else self.weights
        self._wide = as_array(self.split(self._operands)[6])
        self._weights = self.split(self.weights)
        indices = self.split(torch.arange(len(self.weights), dtype=torch.int32))
        indices = [_by_tap(kernel).flatten(3).flatten(0, 1) for kernel in indices[0:6:2]]
        self._forward_kernels = [_Packing(kernel.mT, self._operands) for kernel in indices]
        self._backward_kernels = [_Packing(kernel, self._operands) for kernel in indices]
        self._kernel_gradients = [_by_tap(kernel) for kernel in self._gradients[0:6:2]]
        self._passes = 0  # since the weights changed

        # The stretches that lie within the wide layer, and the units at both ends of each.
        self._idle_units = np.zeros(len(self._wide), bool)
        starts = np.arange(len(self._no_gradient)) * STRETCH - int(self._weights[6].storage_offset())
        self._wide_stretches = np.flatnonzero((starts >= 0) & (starts + STRETCH <= self._wide.size))
        self._end_units = (starts[self._wide_stretches] + np.array([[0], [STRETCH - 1]])) // FEATURES

    def prepare(self, observations: np.ndarray) -> Any:
        if not self._can_plan(observations):
            return super().prepare(observations)
        return make_plan(observations, None if self._background is None else self._background.numpy())

    def prepare_shifted(self, screens: np.ndarray, offset: Offset) -> Any:
        if self._background is None or not self._can_plan(screens):
            return super().prepare_shifted(screens, offset)
        return make_plan(rolled(screens, offset), rolled(self._background.numpy(), offset))

    def _can_plan(self, observations: np.ndarray) -> bool:
        return observations.dtype == np.uint8 and observations.shape[1:] == self._shape

    def values(self, prepared: Any) -> Tensor:
        if not isinstance(prepared, Plan):
            return super().values(prepared)
        with torch.no_grad():
            return self._run(prepared, "values").values

    def forward(self, prepared: Any) -> Tensor:
        self._kept = self._run(prepared, "forward") if isinstance(prepared, Plan) else None
        return super().forward(prepared) if self._kept is None else self._kept.values.detach()

    def backward(self, value_gradient: Tensor) -> None:
        if self._kept is None:
            self._idle_units[:] = self._no_gradient[:] = False
            return super().backward(value_gradient)
        plan, maps, wide, values = self._kept
        dwide, *dhead = torch.autograd.grad(values, [wide, *self.parameters[8:]], value_gradient)
        for view, gradient in zip(self._gradients[8:], dhead, strict=True):
            view.copy_(gradient)
        largest_operand = max(len(plan.places), layers.TERMS) * max(self._wide.shape)
        pairs = self._array("pairs", (2, largest_operand), np.int32) if self._in_pairs else None
        dy = self._wide_backward(maps[3], plan.places.ravel(), dwide.contiguous(), pairs)
        for layer in (2, 1, 0):
            x, kernel, gradient = maps[layer], self._backward_kernels[layer], self._kernel_gradients[layer]
            layers.relu_backward(maps[layer + 1], dy, self._gradients[2 * layer + 1].numpy()[None])
            if layer:  # pixels need no gradient
                kernel.refresh()
            dx = self._zeros(("dx", layer), (len(x) if layer else 0, x.shape[1]))
            dkernel = self._zeros("dkernel", (len(kernel.words), dy.shape[1], x.shape[1]))
            terms = self._array("terms", dy.shape)
            layers.convolve_backward(x, kernel.words, *plan.layers[layer], dy, terms, pairs, dkernel, dx)
            gradient.copy_(torch.from_numpy(dkernel[..., : kernel.words.shape[2]]).view(gradient.shape))
            dy = dx

    def apply(self, optimizer: Optimizer, max_norm: float) -> None:
        super().apply(optimizer, max_norm)
        self._passes = 0

    def weights_changed(self) -> None:
        super().weights_changed()
        self._passes = 0

    def _run(self, plan: Plan, purpose: str) -> _Pass:
        """Each purpose has its own maps, so `values` can come between `forward` and `backward`."""
        if not self._passes:
            for kernel in self._forward_kernels:
                kernel.refresh()
        (count, pixels), dtype = plan.cells.shape, self._wide.dtype
        maps = [self._array((purpose, "cells"), (count, _in_whole_lanes(pixels)), dtype)]
        cells = torch.from_numpy(maps[0]).view(self._operands.dtype)[:, :pixels]
        cells.copy_(torch.from_numpy(plan.cells)).div_(self._divisor)
        for layer, (work, kernel) in enumerate(zip(plan.layers, self._forward_kernels, strict=True)):
            bias = self._weights[2 * layer + 1].numpy()[None]
            terms = self._array("terms", (len(work.inputs), bias.size), dtype)
            maps.append(self._array((purpose, layer), (len(work.patches), bias.size), dtype))
            layers.convolve(maps[-2].view(self._word), kernel.words, bias, *work, terms, maps[-1])

        is_steady = SPARSE and self._passes >= STEADY and len(self._wide) % WIDTH == 0
        wide = (self._steady_forward if is_steady else self._wide_forward)(maps[-1], plan.places).requires_grad_()
        self._passes += 1  # last, so that a pass that fails leaves no copy half made
        return _Pass(plan, maps, wide, self._head(wide))

    def _wide_forward(self, x: np.ndarray, places: np.ndarray) -> Tensor:
        weights, width = self._wide.view(self._word), _in_whole_lanes(len(places))
        columns = self._array("terms", (weights.shape[1], width), self._word)
        y = self._array("wide", (len(weights), width))
        layers.connect(x.view(self._word), places, weights, columns, y)
        return torch.from_numpy(y.T[: len(places)].copy()).add_(self._weights[7])

    def _steady_forward(self, x: np.ndarray, places: np.ndarray) -> Tensor:
        """The same bits, faster, from a copy of the weights that takes a few passes' time to make."""
        blocks = torch.from_numpy(self._wide).view(-1, WIDTH, places.shape[1], x.shape[1]).permute(0, 2, 3, 1)
        weights, y = self._array("steady", blocks.shape), self._array("wide", (len(blocks), len(places), WIDTH))
        if self._passes == STEADY:
            torch.from_numpy(weights).copy_(blocks)
        layers.connect_sparse(x, places, weights, y)
        return torch.from_numpy(y).transpose(0, 1).flatten(1) + self._weights[7]

    def _wide_backward(self, x: np.ndarray, places: np.ndarray, dy: Tensor, pairs: np.ndarray | None) -> np.ndarray:
        torch.sum(dy, 0, out=self._gradients[7])
        flat, dflat = self._array("terms", (len(dy), FEATURES), x.dtype), self._zeros("dflat", (len(dy), FEATURES))
        x.take(places, axis=0, out=flat.reshape(len(places), -1), mode="clip")  # the default mode copies twice
        layers.connect_backward(
            flat, self._wide, dy.numpy(), pairs, self._gradients[6].numpy(), self._idle_units, dflat
        )
        self._no_gradient[self._wide_stretches] = self._idle_units[self._end_units].all(0)
        dx = self._zeros(("dx", 3), x.shape)
        layers.add_rows(dflat.reshape(len(places), -1), places, dx)
        return dx

    def _array(self, name: Hashable, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
        """Memory that is kept between batches, since fresh pages are slow. Torch aligns it to a cache line."""
        if name not in self._room or len(self._room[name]) < math.prod(shape):
            self._room[name] = torch.empty(2 * math.prod(shape)).numpy()
        return np.ndarray(shape, dtype, self._room[name])

    def _zeros(self, name: Hashable, shape: tuple[int, ...]) -> np.ndarray:
        array = self._array(name, shape)
        array.fill(0)
        return array


class _Packing:
    """A copy of the weights at `indices` in `source`, as `words` of shape (taps, summed axis, other axis)."""

    def __init__(self, indices: Tensor, source: Tensor) -> None:
        indices = indices.unflatten(1, (-1, 4 // source.element_size())).mT
        packed = torch.empty(indices.shape, dtype=source.dtype)
        self._arguments = as_array(source), indices.numpy().astype(np.uint32).ravel(), as_array(packed).ravel()
        self.words = (packed if source.dtype == torch.float32 else packed.view(torch.int32))[..., 0].numpy()

    def refresh(self) -> None:
        layers.gather(*self._arguments)


def _by_tap(kernel: Tensor) -> Tensor:
    """A view of a convolution's weights as (tap's row, tap's column, out, in...). The first one's inputs are cells."""
    if kernel.shape[-1] == 2 * CELL:
        return kernel.unflatten(3, (2, CELL)).unflatten(2, (2, CELL)).permute(2, 4, 0, 1, 3, 5)
    return kernel.permute(2, 3, 0, 1)


def _in_whole_lanes(width: int) -> int:
    """What is computed from the padding is never used."""
    return width + -width % LANES
