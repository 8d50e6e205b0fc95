"""The optimisers of optimizers.py as one pass over memory, which also clips the gradient and rounds the bf16 copy."""

import math

import numpy as np
import torch

from atari_dqn.optimizers import Adam, NatureRMSProp, Optimizer
from atari_dqn.speed.compiling import compiled
from atari_dqn.speed.engine import Engine

Array = np.ndarray
Float = np.float32


class FusedEngine(Engine):
    """For the CPU, in fp32 or bf16."""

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
            self.weights.numpy(), rounded, gradient, optimizer.mean.numpy(), optimizer.mean_square.numpy(),
            type(optimizer) is Adam, Float(scale), Float(1 - decays[0]), Float(1 - decays[1]), Float(rate), Float(eps),
        )  # fmt: skip


def as_array(tensor: torch.Tensor) -> Array:
    """NumPy has no bf16, so its bits go as int16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@compiled(error_model="numpy")
def _step(
    weights: Array, rounded: Array | None, gradient: Array, means: Array, squares: Array,
    adam: bool, scale: Float, mean_share: Float, square_share: Float, rate: Float, eps: Float,
) -> None:  # fmt: skip
    for i in range(len(weights)):
        slope = gradient[i] * scale
        means[i] = mean = means[i] + mean_share * (slope - means[i])
        squares[i] = square = squares[i] + square_share * (slope * slope - squares[i])
        if adam:
            weights[i] = weight = weights[i] - rate * mean / (np.sqrt(square) + eps)
        else:
            weights[i] = weight = weights[i] - rate * slope / np.sqrt(max(square - mean * mean, Float(0)) + eps)
        if rounded is not None:
            bits = Float(weight).view(np.uint32)
            rounded[i] = np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to nearest, ties to even, as torch does


@compiled(fastmath={"reassoc"})
def _sum_of_squares(vector: Array) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += np.float64(vector[i]) ** 2
    return total
