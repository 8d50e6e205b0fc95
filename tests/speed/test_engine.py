"""What every engine promises."""

from collections.abc import Callable

import numpy as np
import pytest
import torch

from atari_dqn.environments import Spaces
from atari_dqn.networks import QNetwork
from atari_dqn.settings import Config
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.kernels import make_engine

CPU = torch.device("cpu")
BATCH = np.zeros((4, 2, 84, 84), np.uint8)
BATCH[:, :, 30:40, 20:50] = np.random.default_rng(0).integers(0, 256, (4, 2, 10, 30))

pytestmark = pytest.mark.parametrize("make", [Engine, make_engine])
Maker = Callable[..., Engine]


def network_for(seed: int) -> QNetwork:
    torch.manual_seed(seed)
    return QNetwork(Spaces((2, 84, 84), "uint8", 255, ("left", "right")), Config(hidden=(64,)))


def values(engine: Engine) -> torch.Tensor:
    return engine.values(engine.prepare(BATCH))


def test_gradients_are_the_networks(make: Maker) -> None:
    network = network_for(0)
    engine = make(network, CPU, torch.float32)
    expected = network(torch.from_numpy(BATCH))
    expected.sum().backward()
    torch.testing.assert_close(engine.forward(engine.prepare(BATCH)), expected.detach())
    engine.backward(torch.ones(4, 2))
    torch.testing.assert_close(engine.split(engine.gradient), [parameter.grad for parameter in network.parameters()])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_load_and_follow_take_effect(make: Maker, dtype: torch.dtype) -> None:
    source, loading, following = (make(network_for(seed), CPU, dtype) for seed in range(3))
    assert not torch.equal(values(loading), values(following))
    loading.load(source.snapshot())
    following.follow(source)
    assert torch.equal(values(loading), values(source))
    assert torch.equal(values(following), values(source))


def test_following_part_of_the_way(make: Maker) -> None:
    source, following = (make(network_for(seed), CPU, torch.float32) for seed in range(2))
    expected = 0.75 * following.weights + 0.25 * source.weights
    following.follow(source, 0.25)
    torch.testing.assert_close(following.weights, expected)


def test_weights_return_to_a_plain_network_unrounded(make: Maker) -> None:
    network = network_for(1)
    make(network_for(0), CPU, torch.bfloat16).write_to(network)
    torch.testing.assert_close(network.state_dict(), network_for(0).state_dict(), rtol=0, atol=0)


def test_snapshots_suit_the_plain_engine(make: Maker) -> None:
    source, plain = make(network_for(0), CPU, torch.float32), Engine(network_for(1), CPU, torch.float32)
    plain.load(source.snapshot())
    torch.testing.assert_close(values(plain), values(source))
