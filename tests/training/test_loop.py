"""The loop against a plain, sequential DQN that shares only the environment and the random streams with it."""

import copy
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from atari_dqn import configure, train
from atari_dqn.environments import make_env, spaces_of
from atari_dqn.machine import usable_cores
from atari_dqn.networks import make_network
from atari_dqn.seeding import Stream, draw_seed, generator
from atari_dqn.speed import hardware
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.worker import InProcess
from atari_dqn.training.actor import Actor
from atari_dqn.training.learner import Learner
from support import SMALL_ATARI, Corridor, never_pause, points, trainer_for

CPU = torch.device("cpu")


def textbook_dqn(config, network, steps):
    online, target = copy.deepcopy(network), copy.deepcopy(network)
    optimizer = torch.optim.Adam(online.parameters(), config.learning_rate, eps=config.optimizer_eps)
    envs = [make_env(config) for _ in range(config.num_envs)]
    seeds = [generator(config.seed, Stream.GAMES, lane) for lane in range(config.num_envs)]
    states = [env.reset(seed=draw_seed(stream))[0] for env, stream in zip(envs, seeds, strict=True)]
    exploring, sampling = generator(config.seed, Stream.EXPLORATION), generator(config.seed, Stream.REPLAY)
    memory, at_block_start = [], []
    before_reset = None  # a reset shows only from the next update on
    priorities, largest, found_in_block = [], 1.0, []
    for step in range(1, steps + 1):
        if (step - 1) % config.block_steps == 0:
            at_block_start = [*at_block_start, copy.deepcopy(before_reset or online)][-1 - config.actor_lag :]
            found_in_block.append([])
            for index, error in found_in_block.pop(0) if len(found_in_block) > 1 + config.actor_lag else ():
                priorities[index] = (error + 1e-6) ** config.priority_alpha
                largest = max(largest, priorities[index])
        lane = (step - 1) % len(envs)
        if lane == 0:
            epsilon = np.interp(step - 1, [0, config.epsilon_steps], [config.epsilon_start, config.epsilon_end])
            greedy = at_block_start[0](torch.tensor(np.array(states))).argmax(1).tolist()
            explores = exploring.random(len(envs)) < epsilon
            actions = [
                exploring.integers(envs[0].action_space.n) if e else g for e, g in zip(explores, greedy, strict=True)
            ]
        following, reward, terminated, truncated, info = envs[lane].step(actions[lane])
        memory.append(
            (states[lane], actions[lane], np.float32(reward), following, terminated or info.get("life_lost", False))
        )
        states[lane] = envs[lane].reset(seed=draw_seed(seeds[lane]))[0] if terminated or truncated else following

        due = step > config.learning_starts and step % config.train_every == 0
        for _ in range(config.gradient_steps * due):
            importance, oldest = 1, max(0, step - config.buffer_size)
            if config.prioritized:
                priorities += [largest] * (step - len(priorities))
                held = np.array(sorted(range(oldest, step), key=lambda index: index % config.buffer_size))
                chances = np.array(priorities)[held] / sum(priorities[oldest:])
                shares = (np.arange(config.batch_size) + sampling.random(config.batch_size)) / config.batch_size
                drawn = np.searchsorted(chances.cumsum(), shares)
                beta = np.interp(step, [0, config.priority_beta_steps], [config.priority_beta, 1])
                importance = torch.tensor((len(held) * chances[drawn]) ** -beta).float()
                importance /= importance.max()
                batch = [memory[i] for i in held[drawn]]
            elif config.replay:
                batch = [memory[i] for i in sampling.integers(oldest, step, config.batch_size)]
            else:
                batch = memory[-config.train_every :]
            s, a, r, s2, done = (torch.tensor(np.array(column)) for column in zip(*batch, strict=True))
            everyone = torch.arange(len(batch))
            with torch.no_grad():
                judged = (target if config.target_network else online)(s2)
                best = (online(s2) if config.double else judged).argmax(1)
                y = r + config.gamma * ~done * judged[everyone, best]
            loss = {"huber": functional.smooth_l1_loss, "squared": functional.mse_loss}[config.loss]
            optimizer.zero_grad()
            predicted = online(s)[everyone, a]
            (importance * loss(predicted, y, reduction="none")).mean().backward()
            if config.prioritized:
                found_in_block[-1] += zip(held[drawn], (y - predicted).abs().tolist(), strict=True)
            if config.max_grad_norm:
                torch.nn.utils.clip_grad_norm_(online.parameters(), config.max_grad_norm)
            optimizer.step()
            before_reset = None
            for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
                slow.data = (1 - config.tau) * slow.data + config.tau * fast.data
        if config.reset_every and step % config.reset_every == 0 and step <= (config.reset_until or step):
            before_reset = copy.deepcopy(online)
            for (name, now), first in zip(online.named_parameters(), network.parameters(), strict=True):
                now.data = (now.data + first.data) / 2 if name.startswith("convolutions") else first.data.clone()
        if not config.tau and step % config.target_every == 0:
            target = copy.deepcopy(online)
    return before_reset or online


def flat(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach().clone()


def distance_from_textbook(config, steps, reference=None):
    """As a share of how far the weights moved."""
    with trainer_for(config) as trainer:
        initial = copy.deepcopy(trainer.network())
        trainer.train(steps, never_pause)
        ours = flat(trainer.network())
    expected = flat(textbook_dqn(reference or config, initial, steps))
    return float((ours - expected).norm() / (expected - flat(initial)).norm())


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"double": True, "loss": "squared"},
        {"tau": 0.05},
        {"replay": False, "train_every": 2},
        {"target_network": False},
        {"replay": False, "target_network": False},
        {"train_every": 5, "gradient_steps": 3, "max_grad_norm": 0.1},
        {"num_envs": 3, "block_steps": 6, "actor_lag": 1},
        {"dueling": True, "layer_norm": True},
        {"reset_every": 50},
        {"reset_every": 70, "reset_until": 140},
        {"prioritized": True, "priority_beta_steps": 200},
        {"prioritized": True, "priority_beta_steps": 200, "num_envs": 3, "block_steps": 6, "actor_lag": 1},
    ],
    ids=str,
)
def test_the_loop_is_textbook_dqn(variant):
    config = configure(
        "CartPole", preset="cartpole-tutorial", epsilon_schedule="linear", epsilon_steps=100, max_frames=25
    )
    settings = {"tau": 0, "target_every": 30, "buffer_size": 100, "batch_size": 16, "learning_starts": 20}
    assert distance_from_textbook(replace(config, optimizer_eps=1e-4, **settings | variant), 250) < 1e-4


def linear_network(shape, actions):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(shape), actions))


def small_breakout(**settings):
    learning = {"precision": "fp32", "learning_rate": 1e-3, "optimizer_eps": 1e-3, "target_every": 28}
    return configure("Breakout", **SMALL_ATARI | learning | settings)


def test_one_emulator_without_lag_is_textbook_dqn():
    assert distance_from_textbook(small_breakout(num_envs=1, block_steps=1, actor_lag=0), 200) < 1e-3


@pytest.mark.parametrize("double", [False, True])
def test_two_processes_match_a_sequential_reference(double):
    # The default streams, with target copies that fall inside blocks, and a ring that wraps.
    config = small_breakout(double=double, num_envs=16, block_steps=64, target_every=168, buffer_size=500)
    assert distance_from_textbook(config, 720) < 1e-3


def test_a_reset_takes_convolutions_half_way_back_in_two_processes():
    config = small_breakout(reset_every=56, reset_until=112)
    assert distance_from_textbook(config, 200) < 1e-3 < distance_from_textbook(config, 200, small_breakout())


@pytest.mark.parametrize("fault", [{"target_every": 32}, {"double": True}, {"actor_lag": 0}], ids=str)
def test_the_reference_notices_a_late_copy_a_wrong_argmax_or_another_lag(fault):
    config = small_breakout(cores=1)
    assert distance_from_textbook(config, 200, replace(config, **fault)) > 1e-2


@pytest.mark.skipif(usable_cores() < 2, reason="needs a second core")
@pytest.mark.parametrize("settings", [{}, {"double": True}, {"preset": "quick", "random_steps": 30}], ids=str)
def test_where_and_when_work_runs_changes_no_bit(settings):
    """The split of target passes between the processes follows the load, and pauses drain them."""
    config = configure("Pong", **SMALL_ATARI | settings)
    with trainer_for(replace(config, cores=1)) as alone:
        alone.train(300, never_pause)
    with trainer_for(config) as shared:
        assert type(shared.actor).__name__ == "Worker"
        for step in (37, 100, 101, 230, 300):
            shared.train(step, never_pause)
    assert torch.equal(flat(alone.network()), flat(shared.network()))
    with trainer_for(replace(config, cores=1, seed=1)) as other:
        assert not torch.equal(flat(other.network()), flat(alone.network()))


def test_no_pass_moves_between_streams_that_round_differently(monkeypatch):
    monkeypatch.setattr(hardware, "usable_cores", lambda wanted: 8)
    config = configure("Seaquest", device="cpu")
    built_in, own = (hardware.Placement.choose(replace(config, network=n), spaces_of(config)) for n in ("auto", "own"))
    assert (built_in.learner_threads, built_in.streams_are_alike) == (1, True)
    assert (own.learner_threads, own.streams_are_alike) == (4, False)


@pytest.mark.parametrize("sticky", [0, 0.25])
def test_the_background_is_the_median_of_the_runs_own_first_steps(sticky):
    settings = SMALL_ATARI | {"random_steps": 121, "sticky_actions": sticky, "cores": 1}
    with trainer_for(configure("Breakout", subtract_background=True, **settings)) as trainer:
        trainer.train(121, never_pause)
        screens = trainer.actor._object.memory.read(np.arange(121)).next_observations
    assert (trainer.network().background.numpy() == np.median(screens[:, -1], axis=0)).all()
    with trainer_for(configure("Breakout", **settings)) as unrehearsed:
        unrehearsed.train(121, never_pause)
        assert (unrehearsed.actor._object.memory.read(np.arange(121)).next_observations == screens).all()


def test_half_the_batches_are_shifted_within_the_limit_and_no_target_is(monkeypatch):
    offsets = []
    with trainer_for(configure("Pong", **SMALL_ATARI | {"shift": 1, "cores": 1})) as trainer:
        trainer.train(40, never_pause)
        actor = trainer.actor._object
        monkeypatch.setattr(actor.engine, "prepare_shifted", lambda screens, offset: offsets.append(offset))
        batches = [actor._batch(40) for _ in range(400)]
    assert len(offsets) == sum(batch.observations is None for batch in batches) == pytest.approx(200, abs=30)
    assert set(offsets) == {(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)}


@pytest.mark.parametrize("change", [{"replay": False}, {"network": linear_network}], ids=["no replay", "own network"])
def test_quick_still_learns_when_a_change_leaves_no_place_for_a_part(change):
    settings = {"num_envs": 2, "block_steps": 8, "learning_starts": 8, "cores": 1} | change
    with trainer_for(configure("Pong", preset="quick", **settings | {"random_steps": 8})) as trainer:
        before = flat(trainer.network())
        trainer.train(32, never_pause)
        assert not torch.equal(flat(trainer.network()), before)


class PaysTwice(Corridor):
    def step(self, action):
        position, _, *rest = super().step(action)
        return position, {150: 1.0, 600: -1.0}.get(position[0], 0.0), *rest


def test_a_search_holds_actions_from_the_end_of_its_patience_to_the_next_reward():
    settings = {"num_envs": 1, "block_steps": 1, "learning_starts": 1000, "epsilon_start": 1, "epsilon_end": 1}
    config = configure(partial(PaysTwice, 1000), random_steps=60, search_after=100, **settings)
    with trainer_for(config) as trainer:
        trainer.train(900, never_pause)
        changed = np.diff(trainer.actor._object.memory.read(np.arange(900 - config.n_step)).actions, prepend=0) != 0
    # The wait starts after the random steps, so the first reward is in time. A search changes 1 action in 100.
    for start, stop in (0, 100), (100, 150), (150, 250), (600, 700):
        assert changed[start:stop].mean() == pytest.approx(0.5, abs=0.2)
    assert 0 < changed[250:600].sum() < 10 and changed[700:].sum() < 7


def test_epsilon_is_logged_as_1_during_a_search():
    settings = {"epsilon_schedule": "constant", "epsilon_end": 0.25, "num_envs": 1, "block_steps": 1, "log_every": 80}
    run = train(configure(partial(PaysTwice, 1000), search_after=100, steps=320, eval_every=0, video=False, **settings))
    assert [value for tag, _, value in points(run.path) if tag == "charts/epsilon"] == [0.25, 0.25, 0.25, 1]


def test_a_resumed_search_shows_an_epsilon_of_1_at_once():
    settings = {"epsilon_schedule": "constant", "epsilon_end": 0.25, "num_envs": 1, "block_steps": 1}
    config = configure(partial(PaysTwice, 1000), search_after=100, **settings)
    with trainer_for(config) as stopped, trainer_for(config) as resumed:
        stopped.train(120, never_pause)
        resumed.restore(stopped.save(Path()), Path())
        assert resumed.epsilon(120) == 1


def test_a_search_crosses_the_freeway_where_random_actions_do_not():
    def crossings(**settings):
        config = configure("Freeway", num_envs=1, block_steps=100, cores=1, **settings)
        with trainer_for(config) as trainer:
            trainer.train(1500, never_pause)
            return trainer.actor._object.memory.read(np.arange(1500)).rewards.sum()

    assert crossings(search_after=1) > crossings() == 0


def test_averaged_weights_are_reported_and_change_no_learning():
    config = configure("CartPole", learning_starts=20, num_envs=1, block_steps=10, train_every=1)
    with trainer_for(config) as trainer:
        w30, w40, w50, w60 = (trainer.train(step, never_pause) or flat(trainer.network()) for step in (30, 40, 50, 60))
    with trainer_for(replace(config, average_steps=30)) as trainer:
        trainer.train(60, never_pause)
    torch.testing.assert_close(flat(trainer.network()), 2 / 3 * (w30 + w40 + w50) / 3 + 1 / 3 * w60)
    assert torch.equal(trainer.learner.online.weights, w60)
    with trainer_for(replace(config, average_steps=300, block_steps=100)) as trainer:
        trainer.train(60, never_pause)
    assert torch.equal(trainer.learner.online.weights, flat(trainer.network()))  # there is no average yet


@pytest.mark.parametrize(("game_over", "last_discount"), [(True, 0), (False, 0.5)])
def test_only_a_time_limit_bootstraps_and_no_reset_is_stored(game_over, last_discount):
    config = configure(partial(Corridor, 3, game_over), gamma=0.5, n_step=1, num_envs=1, block_steps=1)
    with trainer_for(config) as trainer:
        trainer.train(6, never_pause)
        stored = trainer.actor._object.memory.read(np.arange(6))
    assert stored.observations.ravel().tolist() == [0, 1, 2] * 2
    assert stored.next_observations.ravel().tolist() == [1, 2, 3] * 2
    assert stored.discounts.tolist() == [0.5, 0.5, last_discount] * 2


def test_lost_lives_end_bootstrapping_while_scores_are_raw_and_whole():
    config = configure("SpaceInvaders", num_envs=1, block_steps=1, cores=1, episodes=1)
    episodes = []
    with trainer_for(config) as trainer:
        trainer.train(10**6, lambda step, ended: episodes.extend(ended))
        stored = trainer.actor._object.memory.read(np.arange(trainer.step))
    assert (stored.discounts == 0).sum() == 3
    assert stored.rewards.max() == 1

    raw = make_env(replace(config, clip_rewards=False))
    raw.reset(seed=draw_seed(generator(0, Stream.GAMES)))
    score = sum(raw.step(action)[1] for action in stored.actions)
    assert episodes == [(trainer.step, score, trainer.step)]
    assert score > stored.rewards.sum()
    assert raw.unwrapped.ale.game_over()


@pytest.mark.parametrize(("game", "preset"), [("Breakout", "dqn"), ("Pong", "quick"), ("CartPole", "cartpole")])
@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_a_learner_on_another_device_takes_the_actors_batches(game, preset, optimizer):
    """On the meta device, mixing in a CPU tensor is an error, as it is on a GPU."""
    settings = {"double": True, "optimizer": optimizer, "max_grad_norm": 10, "tau": 0.1, "train_every": 1}
    config = replace(configure(game, preset=preset), num_envs=1, learning_starts=10, batch_size=4, **settings)
    spaces = spaces_of(config)
    network, placement = (
        make_network(config, spaces),
        hardware.Placement(torch.device("meta"), torch.float32, 1, False, 1),
    )
    learner = Learner(config, network, placement.device, placement.dtype)
    with closing(Actor(config, spaces, network, placement)) as actor:
        batches = actor.play(18, 1, actor.engine.snapshot(), [], None).batches
    for batch in batches:
        assert learner.update(batch).is_meta
    learner.update_average(10**6)
    assert learner.loss.is_meta and learner.optimizer.mean.is_meta and learner.target.weights.is_meta


def test_a_learner_in_plain_torch_learns_the_same_from_the_batches_made_for_a_gpu():
    config = configure("Pong", preset="quick", **SMALL_ATARI | {"random_steps": 30, "precision": "fp32", "cores": 1})
    with trainer_for(config) as kernel, trainer_for(config) as plain:
        initial, spaces = flat(plain.network()), spaces_of(config)
        on_gpu = hardware.Placement(torch.device("cuda"), torch.float32, 1, False, 1)
        plain.actor.close()
        plain.actor = InProcess(Actor, config, spaces, make_network(config, spaces), on_gpu)
        plain.learner.online, plain.learner.target = (Engine(plain.network(), CPU, torch.float32) for _ in range(2))
        plain.learner.optimizer.weights = plain.learner.online.weights
        for trainer in (kernel, plain):
            trainer.train(96, never_pause)
    assert (flat(kernel.network()) - flat(plain.network())).norm() < 0.01 * (flat(plain.network()) - initial).norm()
