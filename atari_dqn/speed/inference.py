"""A copy of a network that plays small batches of images faster, in fp32, with torch's own operators."""

import copy
import platform

import torch
from torch import Tensor, nn

from atari_dqn.networks import QNetwork


def for_playing(network: nn.Module, batch: int) -> nn.Module:
    network = copy.deepcopy(network).eval()
    if type(network) is QNetwork and network.convolutions:
        network.to(memory_format=torch.channels_last)
        if torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64"):
            network.hidden[0] = _PackedLinear(network.hidden[0], batch)
    return network


class _PackedLinear(nn.Module):
    """On a few rows, the wide layer spends two thirds of its time rearranging its weights. This does that once."""

    def __init__(self, layer: nn.Module, batch: int) -> None:
        super().__init__()
        self.weight, self.bias = layer.get_parameter("weight"), layer.get_parameter("bias")
        self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), batch)

    def forward(self, features: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(features, self._packed, self.bias, "none", [], "")
