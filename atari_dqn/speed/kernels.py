"""Chooses the engine for a network. Remove a kernel's line here, and plain torch takes over."""

import torch
from torch import nn

from atari_dqn.speed.dense_engine import DenseEngine
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.fused import FusedEngine
from atari_dqn.speed.patch_engine import PatchEngine


def make_engine(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Engine:
    if PatchEngine.suits(network, device):
        return PatchEngine(network, device, dtype)
    if DenseEngine.suits(network, device):
        return DenseEngine(network, device, dtype)
    if device.type == "cpu":
        return FusedEngine(network, device, dtype)
    return Engine(network, device, dtype)
