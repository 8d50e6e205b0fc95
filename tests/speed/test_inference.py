import torch

from atari_dqn.environments import Spaces
from atari_dqn.networks import QNetwork
from atari_dqn.settings import Config
from atari_dqn.speed.inference import for_playing


def test_the_playing_copy_gives_the_networks_values_in_any_row():
    network = QNetwork(Spaces((4, 84, 84), "uint8", 255, tuple("abc")), Config(hidden=(512, 8)))
    stacks = torch.randint(256, (4, 4, 84, 84), dtype=torch.uint8)
    playing = for_playing(network, 4)
    with torch.inference_mode():
        torch.testing.assert_close(playing(stacks), network(stacks))
        assert torch.equal(playing(stacks.flip(0)).flip(0), playing(stacks))
