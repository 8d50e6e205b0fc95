import pytest
import torch
from torch.nn import functional

from atari_dqn import configure
from atari_dqn.environments import Spaces, spaces_of
from atari_dqn.networks import QNetwork, make_network
from atari_dqn.settings import Config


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


@pytest.mark.parametrize(
    ("preset", "limits"),
    [
        ("dqn", [1 / 256**0.5, 1 / 512**0.5, 1 / 576**0.5, 1 / 3136**0.5, 1 / 512**0.5]),
        ("dopamine", [(6 / fans) ** 0.5 for fans in (256 + 2048, 512 + 1024, 576 + 576, 3136 + 512, 512 + 4)]),
    ],
)
def test_initial_weights_are_those_of_the_presets_source(preset, limits):
    torch.manual_seed(0)
    parameters = [parameter.detach() for parameter in network_for("Breakout", preset=preset).parameters()]
    assert [float(weight.abs().max()) for weight in parameters[::2]] == pytest.approx(limits, rel=0.01)
    assert [bool(bias.any()) for bias in parameters[1::2]] == [preset == "dqn"] * 5


def test_the_tuned_double_dqn_has_one_output_bias():
    assert network_for("Pong", preset="double-tuned").output.bias.shape == (1,)


def test_vectors_get_a_dense_network():
    network = network_for("CartPole", preset="cartpole-tutorial")
    assert [tuple(weight.shape) for weight in network.parameters()][::2] == [(128, 4), (128, 128), (2, 128)]


@pytest.mark.parametrize("shape", [(4, 1, 1), (6, 10, 10), (4, 35, 100), (3, 36, 36)])
def test_images_of_any_size(shape):
    network = QNetwork(Spaces(shape, "uint8", 1, ("a", "b")), Config(hidden=(8,)))
    assert network(torch.ones(5, *shape, dtype=torch.uint8)).shape == (5, 2)


def by_hand(weights, **settings):
    network = QNetwork(Spaces((2,), "float32", 1, ("a", "b", "c")), Config(**settings))
    network.load_state_dict({name: torch.tensor(values).float() for name, values in weights.items()})
    return network(torch.tensor([[1.0, 2.0]]))[0].tolist()


def test_the_dueling_head_worked_by_hand():
    weights = {
        "hidden.0.weight": [[1, 1], [0, 1]],  # the value's stream is 3, and the advantages' is 2
        "hidden.0.bias": [0, 0],
        "output.weight": [[2], [1], [2], [6]],
        "output.bias": [1, 0, 0, 3],
    }
    # V = 7, and A = 2, 4 and 15, whose mean is 7.
    assert by_hand(weights, hidden=(1,), dueling=True) == [2, 4, 15]
    assert by_hand(weights | {"output.bias": [11, 0, 0, 3]}, hidden=(1,), dueling=True) == [12, 14, 25]


def test_the_dueling_network_has_the_papers_two_streams_of_512():
    network = network_for("Breakout", preset="double-tuned", dueling=True)
    dense = sum(parameter.numel() for parameter in [*network.hidden.parameters(), *network.output.parameters()])
    assert dense == 2 * (3136 + 1) * 512 + (512 + 1) * (1 + 4)


def test_layer_norm_worked_by_hand():
    weights = {
        "hidden.0.weight": [[10, 0], [10, 0], [10, 15]],  # 10, 10 and 40: the mean is 20, and the deviation 14.14
        "hidden.0.bias": [0, 0, 0],
        "output.weight": [[1, 0, 0], [0, 0, 1], [0, 0, -2]],
        "output.bias": [5, 0, 0],
    }
    assert by_hand(weights, hidden=(3,), layer_norm=True) == pytest.approx([5, 1.41421, -2.82843], abs=1e-5)


def test_the_first_layer_sees_the_difference_from_the_background():
    network = network_for("Pong", subtract_background=True, random_steps=100)
    network.background.fill_(100)
    stack = torch.full((1, 4, 84, 84), 100, dtype=torch.uint8)
    stack[0, 3, 5, :2] = torch.tensor([36, 180])
    seen = []
    network.convolutions[0].register_forward_pre_hook(lambda layer, inputs: seen.extend(inputs))
    network(stack)
    assert seen[0][seen[0] != 0].tolist() == [-2, 2.5]
