"""Adam and the Nature paper's RMSProp, each over all of a network's weights as one flat vector."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor


class Optimizer(ABC):
    """Both keep running means of the gradient and of its square."""

    def __init__(self, weights: Tensor, learning_rate: float, eps: float) -> None:
        self.weights = weights
        self.learning_rate = learning_rate
        self.eps = eps
        self.mean = torch.zeros_like(weights)
        self.mean_square = torch.zeros_like(weights)
        self.updates = 0

    @abstractmethod
    def step(self, gradient: Tensor) -> None: ...

    def state(self) -> dict[str, Any]:
        return {"mean": self.mean, "mean_square": self.mean_square, "updates": self.updates}

    def restore(self, state: dict[str, Any]) -> None:
        self.mean.copy_(state["mean"])
        self.mean_square.copy_(state["mean_square"])
        self.updates = state["updates"]


class Adam(Optimizer):
    """Kingma and Ba 2015, through torch's fused operator: `torch.optim` around it costs more than a small update."""

    DECAYS = 0.9, 0.999

    def step(self, gradient: Tensor) -> None:
        self.updates += 1
        count = torch.tensor(float(self.updates), device=self.weights.device)
        torch._fused_adam_(
            [self.weights], [gradient], [self.mean], [self.mean_square], [], [count],
            lr=self.learning_rate, beta1=self.DECAYS[0], beta2=self.DECAYS[1], eps=self.eps,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip


class NatureRMSProp(Optimizer):
    """w -= lr g / sqrt(E[g^2] - E[g]^2 + eps). `torch.optim.RMSprop` adds eps outside the root, so it cannot match."""

    DECAY = 0.95

    def step(self, gradient: Tensor) -> None:
        self.updates += 1
        self.mean.lerp_(gradient, 1 - self.DECAY)
        self.mean_square.lerp_(gradient.square(), 1 - self.DECAY)
        # Rounding can take the variance of a steady gradient below zero.
        variance = self.mean_square.addcmul(self.mean, self.mean, value=-1).clamp_(min=0)
        self.weights.addcdiv_(gradient, variance.add_(self.eps).sqrt_(), value=-self.learning_rate)


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "rmsprop": NatureRMSProp}
