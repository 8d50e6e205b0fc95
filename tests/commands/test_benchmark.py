import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

from atari_dqn import configure, train
from atari_dqn.commands import main
from atari_dqn.environments import spaces_of
from atari_dqn.networks import make_network
from atari_dqn.runs.models import Model
from support import flags

pytest.importorskip("stable_baselines3")


def test_a_run_lends_its_replay_to_another_preset(capsys):
    train(configure("CartPole", dueling=True, steps=1500, eval_every=0, video=False), "run")
    short = ["benchmark", "--run", "run", "--seconds", "0.05", "--rounds", "1", "--json"]
    assert main(short) == 2
    assert "cannot do the same work" in capsys.readouterr().err
    assert main([*short, "--preset", "vector", "--buffer-size", "777"]) == 2
    assert "only with its own buffer_size" in capsys.readouterr().err
    same = {name: getattr(configure("CartPole"), name) for name in ("buffer_size", "num_envs", "block_steps")}
    assert main([*short, "--preset", "vector", *flags(same)]) == 0
    assert json.loads(capsys.readouterr().out)["transitions"] > 1500


@pytest.mark.parametrize("settings", [{"preset": "linear"}, {"preset": "cartpole-tutorial", "replay": False}], ids=str)
def test_a_run_without_a_replay_has_none_to_lend(settings, capsys):
    train(configure("CartPole", steps=20, eval_every=0, video=False, **settings), "run")
    assert main(["benchmark", "--run", "run", "--preset", "vector"]) == 2
    assert "no replay to lend" in capsys.readouterr().err


def test_both_sides_are_measured_and_nothing_is_written(capsys, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    arguments = "--games CartPole --preset cartpole-tutorial --seconds 0.1 --rounds 2 --fill 200 --json"
    assert main(["benchmark", *arguments.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    assert len(result["ratios"]) == 2 and result["transitions"] > 200
    assert result["bytes_per_transition"] == 2 * 4 * 4 + 10
    assert not list(Path().iterdir())


@pytest.mark.parametrize("envs", [1, 4, 16])
def test_the_peer_makes_as_many_updates(envs):
    from atari_dqn.benchmark.peer import peer_agent

    agent = peer_agent(configure("Acrobot", train_every=4, num_envs=16, block_steps=16), envs, "cpu")
    assert agent.learn(agent.learning_starts + 64)._n_updates == 16


def test_the_peers_network_is_ours():
    from atari_dqn.benchmark.evaluating import _with_weights
    from atari_dqn.benchmark.peer import peer_agent

    config = configure("Breakout")
    spaces = spaces_of(config)
    model = Model(config, spaces, make_network(config, spaces), 0, "last")
    stacks = torch.from_numpy(np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8))
    torch.testing.assert_close(_with_weights(peer_agent(config, 1, "cpu"), model).q_net(stacks), model.network(stacks))
