from pathlib import Path

import pytest
import torch

from atari_dqn import Policy, configure
from atari_dqn.environments import spaces_of
from atari_dqn.networks import make_network
from atari_dqn.runs.models import Model
from atari_dqn.settings.values import to_toml


def _untrained(game, **settings):
    """Large random weights, so that the action depends on every detail of the observation."""
    config = configure(game, **settings)
    spaces = spaces_of(config)
    torch.manual_seed(0)
    network = make_network(config, spaces).eval()
    for parameter in network.parameters():
        parameter.data = torch.randn_like(parameter) / parameter[0].numel() ** 0.5 * (parameter.ndim > 1)
    return Policy(Model(config, spaces, network, 100, "best"))


@pytest.fixture(scope="session")
def untrained():
    return _untrained


@pytest.fixture(scope="session")
def breakout():
    return _untrained("Breakout", hidden=32, eval_max_frames=240)


@pytest.fixture(scope="session")
def cartpole():
    return _untrained("CartPole", hidden=16)


@pytest.fixture
def saved():
    """Makes a run's folder around a policy."""

    def save(policy):
        best, run = policy.model, Path("run")
        run.mkdir()
        (run / "config.toml").write_text(to_toml(best.config))
        (run / "summary.json").write_text('{"format": 1}')
        (run / "best.safetensors").write_bytes(best.to_bytes())
        (run / "model.safetensors").write_bytes(Model(best.config, best.spaces, best.network, 200, "last").to_bytes())
        return run

    return save
