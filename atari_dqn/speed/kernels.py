"""Chooses the engine for a network. Remove a kernel's line here, and plain torch takes over."""

import torch
from torch import nn

from atari_dqn.speed.engine import Engine


def make_engine(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Engine:
    return Engine(network, device, dtype)
