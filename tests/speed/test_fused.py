"""The fused steps against optimizers.py."""

import pytest
import torch

from atari_dqn.environments import Spaces
from atari_dqn.networks import QNetwork
from atari_dqn.optimizers import OPTIMIZERS, Optimizer
from atari_dqn.settings import Config
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.fused import FusedEngine

CPU = torch.device("cpu")


def small_network() -> QNetwork:
    torch.manual_seed(0)
    return QNetwork(Spaces((7,), "float32", 1, ("left", "right")), Config(hidden=(33,)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("max_norm", [0, 0.5, 1000])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_steps_match(name: str, max_norm: float, dtype: torch.dtype) -> None:
    fused, plain = engines = FusedEngine(small_network(), CPU, dtype), Engine(small_network(), CPU, dtype)
    optimizers = [OPTIMIZERS[name](engine.weights, 1e-2, 1e-3) for engine in engines]
    for _ in range(20):
        gradient = torch.randn_like(plain.weights) * (torch.rand_like(plain.weights) < 0.7)
        for engine, optimizer in zip(engines, optimizers, strict=True):
            engine.gradient.copy_(gradient)
            engine.apply(optimizer, max_norm)
    torch.testing.assert_close(fused.weights, plain.weights, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(optimizers[0].state(), optimizers[1].state(), rtol=1e-5, atol=1e-6)
    if fused.rounded is not None:
        assert torch.equal(fused.rounded, fused.weights.to(dtype))


def test_a_steady_gradient_keeps_rmsprop_finite() -> None:
    engine = FusedEngine(small_network(), CPU, torch.float32)
    optimizer = OPTIMIZERS["rmsprop"](engine.weights, 1e-4, 1e-8)
    engine.gradient.uniform_(10, 100)
    for _ in range(600):
        engine.apply(optimizer, 0)
    assert engine.weights.isfinite().all()


def test_another_optimizer_takes_its_own_step() -> None:
    class Descent(Optimizer):
        def step(self, gradient: torch.Tensor) -> None:
            self.weights -= gradient

    engine = FusedEngine(small_network(), CPU, torch.float32)
    expected = engine.weights - 1
    engine.gradient.fill_(1)
    engine.apply(Descent(engine.weights, 1, 0), 0)
    assert torch.equal(engine.weights, expected)
