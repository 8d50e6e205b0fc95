"""The patch engine against the plain network under autograd."""

import pickle
from functools import cache

import numpy as np
import pytest
import torch
from torch import Tensor

from atari_dqn.environments import Spaces, make_env
from atari_dqn.networks import QNetwork
from atari_dqn.optimizers import OPTIMIZERS, Adam
from atari_dqn.settings import Config
from atari_dqn.settings.resolve import configure
from atari_dqn.speed import patches
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.fused import STRETCH, FusedEngine
from atari_dqn.speed.kernels import make_engine
from atari_dqn.speed.patch_engine import STEADY, PatchEngine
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


def network_for(shape: tuple[int, ...] = (4, 84, 84), **settings) -> QNetwork:
    torch.manual_seed(0)
    return QNetwork(Spaces(shape, "uint8", 255, ("action",) * ACTIONS), Config(**settings))


def value_gradient(batch: int) -> Tensor:
    return torch.eye(ACTIONS)[torch.arange(batch) % ACTIONS] * torch.linspace(-0.5, 1, batch)[:, None]


def error(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / (expected.norm() + 1e-12))


def assert_matches_autograd(network: QNetwork, batch: np.ndarray, dtype: torch.dtype, gradient_limit: float) -> None:
    engine = PatchEngine(network, CPU, dtype)
    values = engine.forward(engine.prepare(batch))
    engine.backward(value_gradient(len(batch)))
    expected = network(torch.from_numpy(batch))
    expected.backward(value_gradient(len(batch)))

    assert error(values, expected.detach()) < (1e-5 if dtype == torch.float32 else 1e-2 * len(network.hidden))
    assert torch.equal(engine.values(engine.prepare(batch)), values)
    for found, parameter in zip(engine.split(engine.gradient), network.parameters(), strict=True):
        assert parameter.grad is not None
        assert error(found, parameter.grad) < gradient_limit


@both_precisions
@pytest.mark.parametrize("source", ["Breakout", "BeamRider", "noise"])
def test_values_and_gradients(source: str, dtype: torch.dtype) -> None:
    # Rounding flips the ReLUs that are nearly at zero, which moves gradients far more than values.
    assert_matches_autograd(network_for(), screens(source), dtype, 2e-3 if dtype == torch.float32 else 0.2)


@both_precisions
@pytest.mark.parametrize(
    ("frames", "batch", "hidden", "shared_bias"),
    [(4, 32, (512,), True), (1, 1, (256,), False), (3, 13, (50, 7), False), (2, 45, (96, 64), True)],
)
@pytest.mark.parametrize("sources", [("Breakout", "BeamRider"), ("black", "noise")])
def test_any_shape(
    sources: tuple[str, ...], frames: int, batch: int, hidden: tuple[int, ...], shared_bias: bool, dtype: torch.dtype
) -> None:
    stacks = np.concatenate([screens(source) for source in sources])[:batch, :frames]
    network = network_for((frames, 84, 84), hidden=hidden, shared_bias=shared_bias)
    with torch.no_grad():  # no ReLU is left near zero, so the limits can be tight
        for layer in (*network.convolutions, *network.hidden):
            layer.get_parameter("bias").sign_()
            layer.get_parameter("weight").mul_(0.3)
    assert_matches_autograd(network, stacks, dtype, 1e-5 if dtype == torch.float32 else 0.02)


@both_precisions
@pytest.mark.parametrize("source", ["Breakout", "BeamRider", "noise"])
@pytest.mark.parametrize("hidden", [(128,), (64, 32)])
def test_dueling_layer_norm_and_a_background(hidden: tuple[int, ...], source: str, dtype: torch.dtype) -> None:
    network = network_for(hidden=hidden, dueling=True, layer_norm=True, subtract_background=True)
    network.background.copy_(torch.from_numpy(screens(source)[-1]))
    assert_matches_autograd(network, screens(source), dtype, 2e-3 if dtype == torch.float32 else 0.2)


@pytest.mark.parametrize("engine_class", [Engine, PatchEngine])
@pytest.mark.parametrize("subtract_background", [False, True])
def test_a_shift_moves_what_the_network_sees(engine_class: type[Engine], subtract_background: bool) -> None:
    network = network_for(subtract_background=subtract_background)
    scene = np.zeros((4, 84, 84), np.uint8)
    if subtract_background:
        scene = screens("noise")[0] // 2
        network.background.copy_(torch.from_numpy(scene))
    before, after = np.stack([scene] * 2), np.stack([scene] * 2)
    before[1, 2, 10, 20:24] += 100
    after[1, 2, 13, 18:22] += 100
    engine = engine_class(network, CPU, torch.float32)
    found = engine.values(engine.prepare_shifted(before, (3, -2)))
    torch.testing.assert_close(found, network(torch.from_numpy(after)), rtol=0, atol=1e-6)
    assert not torch.allclose(found, network(torch.from_numpy(before)), rtol=0, atol=1e-5)


def test_patches_are_told_apart_after_the_background_is_gone() -> None:
    noise = screens("noise")
    assert [len(layer.patches) for layer in make_plan(noise[[0, 0]], noise[0]).layers] == [1, 1, 1]
    # Equal pixels over different backgrounds, with differences from -255 to 255.
    plan = make_plan(np.stack([screens("black")[0], screens("black")[0] + 255]), noise[0])
    assert (len(plan.cells), plan.cells.min(), plan.cells.max()) == (2 * 21 * 21, -255, 255)


def test_colliding_hashes_change_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    batch = screens("BeamRider")[:4]
    expected = pickle.dumps(make_plan(batch))
    monkeypatch.setattr(patches, "MIXER", 0)  # every hash is now 0
    assert pickle.dumps(make_plan(batch)) == expected


def test_repeats_are_computed_once() -> None:
    def terms(source: str) -> list[int]:
        return [len(layer.inputs) for layer in make_plan(screens(source)).layers]

    assert terms("black") == [2 * 2, 4 * 4, 3 * 3]
    assert terms("noise") == [32 * 400 * 4, 32 * 81 * 16, 32 * 49 * 9]
    assert sum(terms("Breakout")) < 0.1 * sum(terms("noise"))


@both_precisions
def test_a_zero_gradient_clears_the_last_one(dtype: torch.dtype) -> None:
    engine = PatchEngine(network_for(), CPU, dtype)
    for scale in (1, 0):
        engine.forward(engine.prepare(screens("Breakout")))
        engine.backward(scale * value_gradient(32))
    assert not engine.gradient.any()


@both_precisions
def test_diverged_weights_show_in_the_values(dtype: torch.dtype) -> None:
    engine = PatchEngine(network_for(), CPU, dtype)
    engine.weights[0] = torch.nan
    engine.weights_changed()
    assert engine.values(engine.prepare(screens("Breakout"))).isnan().all()


@both_precisions
@pytest.mark.parametrize("source", ["Breakout", "noise"])
def test_results_do_not_depend_on_an_engines_past(source: str, dtype: torch.dtype) -> None:
    fresh, used, planner = (PatchEngine(network_for(), CPU, dtype) for _ in range(3))
    for other in ("noise", "BeamRider"):
        used.forward(used.prepare(screens(other)))
        used.backward(value_gradient(32))
        used.apply(Adam(used.weights, 1e-3, 1e-4), 0)
        used.values(used.prepare(screens(other)))
    for room in used._room.values():
        room.fill(np.nan)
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


@pytest.mark.parametrize("hidden", [(512,), (64,), (96,)])
def test_values_keep_their_bits_while_the_weights_stay_and_follow_them_after(hidden: tuple[int, ...]) -> None:
    engine, fresh = (PatchEngine(network_for(hidden=hidden), CPU, torch.float32) for _ in range(2))
    plans = [engine.prepare(screens(source)[:size]) for source, size in [("Breakout", 32), ("noise", 1), ("black", 5)]]
    for _ in range(2):
        expected = [fresh.values(plan) for plan in plans]
        for turn in range(STEADY + len(plans)):
            assert torch.equal(engine.values(plans[turn % 3]), expected[turn % 3])
        fresh.load([-fresh.weights.numpy()])
        engine.follow(fresh)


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


@pytest.mark.parametrize("shape", [(2, 64, 96), (2, 85, 86)])
def test_other_screen_sizes_take_the_plain_path(shape: tuple[int, ...]) -> None:
    network = network_for(shape)
    batch = np.random.default_rng(0).integers(0, 256, (3, *shape), dtype=np.uint8)
    engines = make_engine(network, CPU, torch.float32), Engine(network, CPU, torch.float32)
    for engine in engines:
        engine.forward(engine.prepare(batch))
        engine.backward(value_gradient(3))
    assert torch.equal(*(engine.values(engine.prepare(batch)) for engine in engines))
    assert torch.equal(*(engine.gradient for engine in engines))


@both_precisions
@pytest.mark.parametrize("optimizer", OPTIMIZERS.values())
def test_skipping_dead_units_changes_no_bit_as_they_die_and_revive(optimizer, dtype: torch.dtype) -> None:
    network, batch = network_for(hidden=(8,)), screens("Breakout")[:4]
    skipping, thorough = PatchEngine(network, CPU, dtype), FusedEngine(network, CPU, dtype)
    optimizers = [optimizer(engine.weights, 1e-3, 1e-8) for engine in (skipping, thorough)]
    for each in optimizers:  # with denormals flushed, means this small decay no further
        each.mean.fill_(1.13e-37)
        each.mean_square.fill_(1.13e-37)
    rested = []
    for bias in (-100, -100, 100, -100, -100, 100):
        for engine in (skipping, thorough):
            engine.split(engine.weights)[7][2:4] = bias
        fresh = PatchEngine(network, CPU, dtype)
        fresh.load(skipping.snapshot())
        for engine in (skipping, fresh):
            engine.forward(engine.prepare(batch))
            engine.backward(value_gradient(4))
        thorough.gradient.copy_(fresh.gradient)
        for engine, each in zip((skipping, thorough), optimizers, strict=True):
            engine.apply(each, 0)
        assert torch.equal(skipping.weights, thorough.weights)
        assert torch.equal(optimizers[0].mean_square, optimizers[1].mean_square)
        rested.append(skipping._at_rest[(skipping.split(skipping.weights)[6][3].storage_offset()) // STRETCH])
    assert rested == [True, True, False, False, False, False]
