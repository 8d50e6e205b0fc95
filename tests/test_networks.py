import pytest
import torch
from torch.nn import functional

from atari_dqn import configure
from atari_dqn.environments import Spaces, spaces_of
from atari_dqn.networks import QNetwork, make_network


def network_for(game, **settings):
    config = configure(game, **settings)
    return make_network(config, spaces_of(config))


def test_the_nature_network():
    network = network_for("Breakout")
    w1, b1, w2, b2, w3, b3, w4, b4, w5, b5 = network.parameters()
    assert [w.shape for w in (w1, w2, w3, w4, w5)] == [
        (32, 4, 8, 8),
        (64, 32, 4, 4),
        (64, 64, 3, 3),
        (512, 3136),
        (4, 512),
    ]
    stacks = torch.randint(256, (3, 4, 84, 84), dtype=torch.uint8)
    x = functional.conv2d(stacks / 255, w1, b1, stride=4).relu()
    x = functional.conv2d(functional.conv2d(x, w2, b2, stride=2).relu(), w3, b3).relu()
    expected = (x.movedim(1, -1).flatten(1) @ w4.T + b4).relu() @ w5.T + b5
    torch.testing.assert_close(network(stacks), expected)


def test_the_tuned_double_dqn_has_one_output_bias():
    assert network_for("Pong", preset="double-tuned").output.bias.shape == (1,)


def test_vectors_get_a_dense_network():
    network = network_for("CartPole", preset="cartpole-tutorial")
    assert [tuple(weight.shape) for weight in network.parameters()][::2] == [(128, 4), (128, 128), (2, 128)]


@pytest.mark.parametrize("shape", [(4, 1, 1), (6, 10, 10), (4, 35, 100), (3, 36, 36)])
def test_images_of_any_size(shape):
    network = QNetwork(Spaces(shape, "uint8", 1, ("a", "b")), (8,))
    assert network(torch.ones(5, *shape, dtype=torch.uint8)).shape == (5, 2)
