"""The patch engine against the plain network under autograd."""

import pickle
from functools import cache

import numpy as np
import pytest
import torch
from torch import Tensor

from atari_dqn.environments import Spaces, make_env
from atari_dqn.networks import QNetwork
from atari_dqn.optimizers import Adam
from atari_dqn.settings.resolve import configure
from atari_dqn.speed import patches
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.kernels import make_engine
from atari_dqn.speed.patch_engine import PatchEngine
from atari_dqn.speed.patches import make_plan

CPU = torch.device("cpu")
ACTIONS = 5
both_precisions = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["fp32", "bf16"])


@cache
def screens(source: str) -> np.ndarray:
    random = np.random.default_rng(0)
    if source == "noise":
        return random.integers(0, 256, (32, 4, 84, 84), dtype=np.uint8)
    if source == "black":
        return np.zeros((32, 4, 84, 84), np.uint8)
    env = make_env(configure(source))
    env.reset(seed=0)
    played = [np.array(env.step(int(random.integers(4)))[0]) for _ in range(96)]
    return np.stack(played)[random.permutation(96)[:32]]


def network_for(
    shape: tuple[int, ...] = (4, 84, 84), hidden: tuple[int, ...] = (512,), shared_bias: bool = False
) -> QNetwork:
    torch.manual_seed(0)
    return QNetwork(Spaces(shape, "uint8", 255, ("action",) * ACTIONS), hidden, shared_bias)


def value_gradient(batch: int) -> Tensor:
    return torch.eye(ACTIONS)[torch.arange(batch) % ACTIONS] * torch.linspace(-0.5, 1, batch)[:, None]


def error(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / (expected.norm() + 1e-12))


def assert_matches_autograd(network: QNetwork, batch: np.ndarray, dtype: torch.dtype) -> None:
    engine = PatchEngine(network, CPU, dtype)
    values = engine.forward(make_plan(batch))
    engine.backward(value_gradient(len(batch)))
    expected = network.double()._convolve(torch.from_numpy(batch).double())
    for layer in network.hidden:
        expected = layer(expected).relu()
    expected = expected @ network.output.weight.T + network.output.bias
    expected.backward(value_gradient(len(batch)).double())

    # Rounding flips the ReLUs that are nearly at zero, which moves gradients far more than values.
    value_limit, gradient_limit = (1e-5, 2e-3) if dtype == torch.float32 else (1e-2, 0.15)
    assert error(values, expected.detach()) < value_limit
    assert torch.equal(engine.values(make_plan(batch)), values)
    for found, parameter in zip(engine.split(engine.gradient), network.parameters(), strict=True):
        assert parameter.grad is not None
        assert error(found, parameter.grad) < gradient_limit


@both_precisions
@pytest.mark.parametrize("source", ["Breakout", "BeamRider", "noise", "black"])
def test_values_and_gradients(source: str, dtype: torch.dtype) -> None:
    assert_matches_autograd(network_for(), screens(source), dtype)


@both_precisions
@pytest.mark.parametrize(
    ("frames", "batch", "hidden", "shared_bias"),
    [(4, 32, (512,), True), (1, 1, (256,), False), (3, 13, (50, 7), False), (2, 45, (96, 64), True)],
)
def test_other_shapes(frames: int, batch: int, hidden: tuple[int, ...], shared_bias: bool, dtype: torch.dtype) -> None:
    stacks = np.concatenate([screens("Breakout"), screens("BeamRider")])[:batch, :frames]
    assert_matches_autograd(network_for((frames, 84, 84), hidden, shared_bias), stacks, dtype)


def test_colliding_hashes_change_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    batch = screens("BeamRider")[:4]
    expected = pickle.dumps(make_plan(batch))
    monkeypatch.setattr(patches, "MIXER", 0)  # every hash is now 0
    assert pickle.dumps(make_plan(batch)) == expected


def test_repeats_are_computed_once() -> None:
    assert make_plan(screens("Breakout")).share_of_work() < 0.15
    assert make_plan(screens("noise")).share_of_work() == 1


@both_precisions
@pytest.mark.parametrize("source", ["Breakout", "noise"])
def test_results_do_not_depend_on_an_engines_past(source: str, dtype: torch.dtype) -> None:
    fresh, used, planner = (PatchEngine(network_for(), CPU, dtype) for _ in range(3))
    for other in ("noise", "BeamRider"):
        used.forward(used.prepare(screens(other)))
        used.backward(value_gradient(32))
        used.apply(Adam(used.weights, 1e-3, 1e-4), 0)
        used.values(used.prepare(screens(other)))
    used.load(fresh.snapshot())
    prepared = planner.prepare(screens(source))
    planner.prepare(screens("BeamRider"))

    expected = fresh.forward(fresh.prepare(screens(source)))
    found = used.forward(pickle.loads(pickle.dumps(prepared, protocol=5)))
    used.values(used.prepare(screens("BeamRider")))  # must not disturb what `forward` kept
    for engine in (fresh, used):
        engine.backward(value_gradient(32))
    assert torch.equal(found, expected)
    assert torch.equal(used.gradient, fresh.gradient)


@both_precisions
def test_training_follows_the_plain_engine(dtype: torch.dtype) -> None:
    engines = PatchEngine(network_for(), CPU, dtype), Engine(network_for(), CPU, torch.float32)
    changes = []
    for engine in engines:
        optimizer = Adam(engine.weights, 1e-4, 1e-4)
        before = engine.values(engine.prepare(screens("Breakout")))
        for source in ("Breakout", "noise", "BeamRider"):
            engine.forward(engine.prepare(screens(source)))
            engine.backward(value_gradient(32))
            engine.apply(optimizer, 10)
        changes.append(engine.values(engine.prepare(screens("Breakout"))) - before)
    assert error(*changes) < (1e-3 if dtype == torch.float32 else 0.05)


def test_only_the_nature_network_gets_this_engine() -> None:
    assert isinstance(make_engine(network_for(), CPU, torch.float32), PatchEngine)
    for shape in ((4,), (4, 10, 10)):
        assert not isinstance(make_engine(network_for(shape), CPU, torch.float32), PatchEngine)


def test_other_screen_sizes_take_the_plain_path() -> None:
    network = network_for((2, 64, 96))
    batch = np.random.default_rng(0).integers(0, 256, (3, 2, 64, 96), dtype=np.uint8)
    engine = make_engine(network, CPU, torch.float32)
    assert error(engine.values(engine.prepare(batch)), network(torch.from_numpy(batch)).detach()) < 1e-5
