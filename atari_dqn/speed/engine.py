"""Runs a network for training, in plain torch. Kernels subclass this and compute the same function faster."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from atari_dqn.optimizers import Optimizer

type Offset = tuple[int, int]  # pixels down and to the right


def rolled(screens: np.ndarray, offset: Offset) -> np.ndarray:
    return np.roll(screens, offset, (-2, -1))


class Engine:
    """A private copy of a network whose parameters are all views of one fp32 vector, `weights`.

    One vector makes an optimiser step, a target copy or a hand-over to another process a single operation.
    Convolution weights lie in it channels-last. In bf16, every layer but the output runs on a rounded copy.
    """

    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.network = copy.deepcopy(network).to(device).eval()
        self.parameters = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self._shapes = [parameter.shape for parameter in self.parameters]
        self.weights = torch.empty(sum(shape.numel() for shape in self._shapes), device=device)
        self.gradient = torch.zeros_like(self.weights)
        self._gradients = self.split(self.gradient)
        self._buffers = list(self.network.buffers())
        self._background: Tensor | None = getattr(self.network, "background", None)

        views = self.split(self.weights)
        for view, parameter in zip(views, self.parameters, strict=True):
            view.copy_(parameter.detach())
        self.rounded = None if dtype == torch.float32 else self.weights.to(dtype)
        if self.rounded is not None:
            views[:-2] = self.split(self.rounded)[:-2]
        for view, parameter in zip(views, self.parameters, strict=True):
            parameter.data = view

    def split(self, vector: Tensor) -> list[Tensor]:
        """Views of a vector laid out like `weights`, one for each parameter."""
        pieces = zip(vector.split([shape.numel() for shape in self._shapes]), self._shapes, strict=True)
        return [
            piece.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2) if len(shape) == 4 else piece.view(shape)
            for piece, shape in pieces
        ]

    def prepare(self, observations: np.ndarray) -> Any:
        """The work on a batch that needs no weights, so that the actor's process can do it. Gives NumPy data."""
        return np.ascontiguousarray(np.moveaxis(observations, 1, -1))

    def prepare_shifted(self, screens: np.ndarray, offset: Offset) -> Any:
        """Moves what the network sees, which is the screens less any background. The edges wrap around."""
        if self._background is None:
            return self.prepare(rolled(screens, offset))
        background = self._background.numpy()
        return self.prepare(rolled(screens.astype(np.int16) - background, offset) + background)

    def values(self, prepared: Any) -> Tensor:
        """Q-values, in fp32, with nothing kept for a gradient."""
        with torch.no_grad():
            return self.network(self.to_device(prepared).movedim(-1, 1))

    def forward(self, prepared: Any) -> Tensor:
        """Q-values, to be followed by `backward`."""
        self._output = self.network.train()(self.to_device(prepared).movedim(-1, 1))
        self.network.eval()
        return self._output.detach()

    def backward(self, value_gradient: Tensor) -> None:
        """From d loss / d values to d loss / d weights, which is left in `gradient`."""
        gradients = torch.autograd.grad(self._output, self.parameters, value_gradient, materialize_grads=True)
        for view, gradient in zip(self._gradients, gradients, strict=True):
            view.copy_(gradient)

    def apply(self, optimizer: Optimizer, max_norm: float) -> None:
        """Move the weights along the gradient of the last `backward`, first clipped to `max_norm` unless that is 0."""
        if max_norm:
            self.gradient.mul_((max_norm / (self.gradient.norm() + 1e-6)).clamp_(max=1))
        optimizer.step(self.gradient)
        self.weights_changed()

    def weights_changed(self) -> None:
        if self.rounded is not None:
            self.rounded.copy_(self.weights)

    def to_device(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor if self.device.type == "cpu" else tensor.to(self.device)

    def tensors(self) -> list[Tensor]:
        """Everything that training changes: the weights, then any buffers of a user's network."""
        return [self.weights, *self._buffers]

    def snapshot(self) -> list[np.ndarray]:
        return [tensor.cpu().numpy().copy() for tensor in self.tensors()]

    def load(self, snapshot: list[np.ndarray]) -> None:
        for tensor, array in zip(self.tensors(), snapshot, strict=True):
            tensor.copy_(torch.from_numpy(array))
        self.weights_changed()

    def follow(self, other: "Engine", share: float = 1.0) -> None:
        """Move a share of the way to another engine's weights."""
        for mine, theirs in zip(self.tensors(), other.tensors(), strict=True):
            if share < 1 and mine.is_floating_point():
                mine.lerp_(theirs, share)
            else:
                mine.copy_(theirs)
        self.weights_changed()

    def write_to(self, network: nn.Module) -> None:
        """Copy the fp32 weights into a plain network."""
        trained = [parameter.detach() for parameter in network.parameters() if parameter.requires_grad]
        sources = [*self.split(self.weights), *self._buffers]
        for theirs, mine in zip([*trained, *network.buffers()], sources, strict=True):
            theirs.copy_(mine)
