"""What only a GPU can show."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from textbook import distance_from_textbook, flat, small_breakout

from atari_dqn import configure, load, train
from atari_dqn.speed.cuda import Graph
from support import SMALL_ATARI, SMALL_OWN_NETWORK, never_pause, outcome, trainer_for

pytestmark = pytest.mark.cuda
PLAIN = {"graphs": False, "emulator_processes": 0}


def test_a_graph_takes_effect_once_a_call_with_that_calls_inputs():
    total = torch.zeros((), device="cuda")
    add = Graph(lambda numbers: total.add_(numbers.sum()).clone(), torch.device("cuda"))
    assert [add(torch.arange(size) + start).item() for size, start in [(2, 0), (2, 5), (3, 0), (2, 1)]] == [
        1,
        12,
        15,
        18,
    ]


@pytest.mark.parametrize("double", [False, True])
def test_training_on_a_gpu_is_textbook_dqn(double):
    config = small_breakout(double=double, num_envs=16, block_steps=64, target_every=168, buffer_size=500, cores=2)
    assert distance_from_textbook(config, 720) < 1e-3


def test_vectors_on_a_gpu_are_textbook_dqn():
    settings = {"epsilon_schedule": "linear", "epsilon_steps": 100, "learning_starts": 20, "optimizer_eps": 1e-4}
    config = configure("CartPole", preset="cartpole-tutorial", device="cuda", batch_size=16, **settings)
    assert distance_from_textbook(config, 250) < 1e-3


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 32, "hidden": 512, "num_envs": 16, "block_steps": 64},
        {"preset": "nature", "double": True, "random_steps": 0, "precision": "fp32", "actor_lag": 0},
        {"preset": "quick", "random_steps": 30, "max_grad_norm": 0.1},
    ],
    ids=["dqn", "nature", "quick"],
)
def test_graphs_processes_and_pauses_change_no_bit(settings):
    config = configure("Pong", **SMALL_ATARI | {"cores": 2} | settings)
    with trainer_for(config, **PLAIN) as plain, trainer_for(config) as fast:
        initial = flat(plain.network())
        plain.train(1000, never_pause)
        for step in (37, 100, 101, 230, 1000):
            fast.train(step, never_pause)
        assert fast.learner.online.weights.is_cuda and int(fast.learner.optimizer.updates) == fast.updates
    assert torch.equal(flat(plain.network()), flat(fast.network())) and not torch.equal(flat(fast.network()), initial)


def with_dropout(shape, actions):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.Linear(4 * 84 * 84, actions))


@pytest.mark.parametrize("settings", [{"preset": "quick"}, {"network": with_dropout}], ids=["quick", "dropout"])
def test_a_run_on_a_gpu_resumes_exactly(settings):
    config = configure("Breakout", **SMALL_OWN_NETWORK | {"steps": 400, "random_steps": 30, "cores": 1} | settings)
    random = torch.cuda.get_rng_state()
    train(config, "whole")
    train(replace(config, steps=203), "parts")
    train(config, "parts")
    assert outcome("parts") == outcome("whole")
    assert torch.equal(torch.cuda.get_rng_state(), random)


def test_a_run_moves_between_cpu_and_gpu():
    config = small_breakout(cores=1)
    with trainer_for(config) as whole:
        initial = flat(whole.network())
        whole.train(200, never_pause)
    for device, steps in ("cuda", 100), ("cpu", 150), ("cuda", 200):
        train(replace(config, device=device, steps=steps), Path("run"))
    moved, expected = flat(load("run", "last").network), flat(whole.network())
    assert (moved - expected).norm() < 1e-3 * (expected - initial).norm()
