"""The optimisers of optimizers.py as one pass over memory, which also clips the gradient and rounds the bf16 copy."""

import math

import numpy as np
import torch
from torch import nn

from atari_dqn.optimizers import Adam, NatureRMSProp, Optimizer
from atari_dqn.speed.compiling import Array, compiled
from atari_dqn.speed.engine import Engine

Float = np.float32
STRETCH = 512  # weights


class FusedEngine(Engine):
    """For the CPU, in fp32 or bf16."""

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(network, device, dtype)
        # For each stretch of weights: whether a subclass knows its gradient to be zero, and whether a step did nothing.
        self._no_gradient, self._at_rest = np.zeros((2, math.ceil(len(self.weights) / STRETCH)), bool)

    def weights_changed(self) -> None:
        super().weights_changed()
        self._at_rest[:] = False

    def apply(self, optimizer: Optimizer, max_norm: float) -> None:
        if type(optimizer) not in (Adam, NatureRMSProp):
            return super().apply(optimizer, max_norm)
        optimizer.updates += 1
        gradient = self.gradient.numpy()
        scale = min(max_norm / (math.sqrt(_sum_of_squares(gradient)) + 1e-6), 1) if max_norm else 1
        rate, eps = optimizer.learning_rate, optimizer.eps
        if type(optimizer) is Adam:
            decays = Adam.DECAYS
            # Both bias corrections fold into the rate and eps.
            root = math.sqrt(1 - decays[1] ** optimizer.updates)
            rate, eps = rate * root / (1 - decays[0] ** optimizer.updates), eps * root
        else:
            decays = NatureRMSProp.DECAY, NatureRMSProp.DECAY
        rounded = None if self.rounded is None else as_array(self.rounded)
        _step(
            self._no_gradient, self._at_rest,
            self.weights.numpy(), rounded, gradient, optimizer.mean.numpy(), optimizer.mean_square.numpy(),
            type(optimizer) is Adam, Float(scale), Float(1 - decays[0]), Float(1 - decays[1]), Float(rate), Float(eps),
        )  # fmt: skip


def as_array(tensor: torch.Tensor) -> Array:
    """NumPy has no bf16, so its bits go as int16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@compiled(error_model="numpy")
def _step(
    no_gradient: Array, at_rest: Array,
    weights: Array, rounded: Array | None, gradient: Array, means: Array, squares: Array,
    adam: bool, scale: Float, mean_share: Float, square_share: Float, rate: Float, eps: Float,
) -> None:  # fmt: skip
    """In a long run, half the wide layer's units die, and their means decay until a step no longer changes them.

    Such a stretch is left alone until it gets a gradient again.
    """
    for stretch in range(len(at_rest)):
        if at_rest[stretch] and no_gradient[stretch]:
            continue
        moved = not no_gradient[stretch]
        for i in range(np.uint64(stretch * STRETCH), np.uint64(min((stretch + 1) * STRETCH, len(weights)))):
            slope = gradient[i] * scale
            mean = means[i] + mean_share * (slope - means[i])
            square = squares[i] + square_share * (slope * slope - squares[i])
            moved |= (mean != means[i]) | (square != squares[i])
            means[i], squares[i] = mean, square
            if adam:
                weights[i] = weight = weights[i] - rate * mean / (np.sqrt(square) + eps)
            else:
                weights[i] = weight = weights[i] - rate * slope / np.sqrt(max(square - mean * mean, Float(0)) + eps)
            if rounded is not None:
                bits = Float(weight).view(np.uint32)
                rounded[i] = np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to nearest, ties to even, as in torch
        at_rest[stretch] = not moved


@compiled(fastmath={"reassoc"})
def _sum_of_squares(vector: Array) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += np.float64(vector[i]) ** 2
    return total
