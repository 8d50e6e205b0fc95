import numpy as np
import pytest
import torch

from atari_dqn.environments import Spaces
from atari_dqn.networks import QNetwork
from atari_dqn.settings import Config
from atari_dqn.speed.dense_engine import DenseEngine
from atari_dqn.speed.kernels import make_engine


@pytest.mark.parametrize("setting", ["dueling", "layer_norm", "shared_bias"])
def test_what_the_kernel_does_not_compute_goes_to_torch(setting):
    network = QNetwork(Spaces((3,), "float32", 1, ("a", "b")), Config(hidden=(8,), **{setting: True}))
    engine, observations = make_engine(network, torch.device("cpu"), torch.float32), torch.randn(5, 3)
    torch.testing.assert_close(engine.values(engine.prepare(observations.numpy())), network(observations))


@pytest.mark.parametrize("seed", range(20))
def test_values_and_gradients_match_autograd(seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    inputs, actions, *hidden = random.choice([1, 2, 7, 8, 32, 33, 64, 128], random.integers(3, 6)).tolist()
    network = QNetwork(Spaces((inputs,), "float32", 1, ("a",) * actions), Config(hidden=tuple(hidden)))
    engine = make_engine(network, torch.device("cpu"), torch.float32)
    assert type(engine) is DenseEngine
    for batch in random.choice([1, 5, 32, 70], 3):
        observations, slopes = torch.randn(batch, inputs), torch.randn(batch, actions)
        expected = network(observations)
        torch.testing.assert_close(engine.forward(observations.numpy()), expected)
        torch.testing.assert_close(engine.values(-observations.numpy()), network(-observations))
        engine.backward(slopes)
        wanted = torch.autograd.grad(expected, network.parameters(), slopes)
        torch.testing.assert_close(engine.split(engine.gradient), list(wanted), rtol=1e-4, atol=1e-4)
