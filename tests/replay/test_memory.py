import numpy as np
import pytest

from atari_dqn import configure
from atari_dqn.environments import Spaces
from atari_dqn.replay import ReplayMemory, Transition
from atari_dqn.runs.archive import read_state, write_state
from atari_dqn.settings import Config
from atari_dqn.training.player import random_transitions


def lane_of_games(random, shape, dtype, stack):
    """Endless transitions of short games with noise for frames, some lives, and both kinds of ending."""

    def frame():
        return random.integers(0, 256, (shape[0] // stack, *shape[1:])).astype(dtype)

    while True:
        observation = np.concatenate([frame()] * stack)
        length = random.integers(1, 25)
        for step in range(length):
            following = np.concatenate([observation, frame()])[-shape[0] :]
            terminal = random.random() < (0.5 if step == length - 1 else 0.1)
            yield Transition(observation, random.integers(5), random.normal(), following, terminal, step == 0)
            observation = following


def naive_read(history, index, lanes, n_step, gamma):
    chain = [history[index]]
    for following in history[index + lanes :: lanes][: n_step - 1]:
        if chain[-1].terminal or following.first:
            break
        chain.append(following)
    reward = sum(gamma**age * transition.reward for age, transition in enumerate(chain))
    discount = 0 if chain[-1].terminal else gamma ** len(chain)
    return chain[0].observation, chain[0].action, reward, discount, chain[-1].next_observation


@pytest.mark.parametrize(("n_step", "early", "later"), [(3, (1.75, 0.125), (1.5, 0.25)), (1, (1, 0.5), (1, 0.5))])
def test_fewer_rewards_are_summed_later_and_never_more(n_step, early, later):
    config = Config(buffer_size=10, num_envs=1, gamma=0.5, n_step=n_step, n_step_later=2, n_step_until=4)
    memory, found = ReplayMemory(config, Spaces((), "float32", 1, ("a",))), []
    for step in range(5):
        memory.add(Transition(step, 0, 1.0, step + 1, False, step == 0))
        if step >= 3:
            first = memory.read(np.array([0]))
            assert first.discounts == 0.5**first.next_observations
            found.append((*first.rewards, *first.discounts))
    assert found == [early, later]


@pytest.mark.parametrize("seed", range(24))
def test_every_readable_transition_matches_a_naive_list(seed, tmp_path):
    random = np.random.default_rng(seed)
    lanes, n_step, stack = int(random.integers(1, 6)), int(random.choice([1, 1, 3, 5])), int(random.choice([1, 2, 4]))
    shape, dtype = ((stack * (1 + seed % 2), 3, 5), "uint8") if seed % 4 else ((stack,), "float32")
    capacity = int(random.integers(lanes * n_step, 120))
    config = Config(buffer_size=capacity, num_envs=lanes, n_step=n_step, frame_stack=stack, gamma=0.9)
    spaces = Spaces(shape, dtype, 255, tuple("abcde"))
    memory = ReplayMemory(config, spaces)
    games = [lane_of_games(random, shape, dtype, stack) for _ in range(lanes)]
    history = []
    for step in range(400):
        history.append(next(games[step % lanes]))
        memory.add(history[-1])
        if random.random() < 0.01:
            write_state(tmp_path / "state", memory.state())
            memory = ReplayMemory(config, spaces)
            memory.restore(read_state(tmp_path / "state"))
        readable = range(max(0, len(history) - capacity), len(history) - (n_step - 1) * lanes)
        assert memory.available() == readable
        if readable and step % 7 == 0:
            expected = zip(*(naive_read(history, index, lanes, n_step, 0.9) for index in readable), strict=True)
            for got, wanted in zip(memory.read(np.array(readable)), expected, strict=True):
                np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_sampling_is_uniform_over_what_the_ring_holds():
    memory = ReplayMemory(Config(buffer_size=10, num_envs=3), Spaces((1,), "float32", 1, ("a",)))
    for step in range(25):
        memory.add(Transition([step], 0, 0.0, [step], False, False))
    values, counts = np.unique(memory.sample(20_000, np.random.default_rng(0)).observations, return_counts=True)
    assert values.tolist() == list(range(15, 25))
    assert counts == pytest.approx(2000, abs=150)


def test_real_frames_are_kept_losslessly_in_a_size_that_stays_flat():
    config = configure("Breakout", buffer_size=320, num_envs=1)
    memory = ReplayMemory(config, Spaces((4, 84, 84), "uint8", 255, tuple("abcd")))
    transitions = random_transitions(config, 1500)
    for transition in transitions:
        memory.add(transition)
    batch = memory.read(np.arange(1180, 1500))
    np.testing.assert_array_equal(batch.observations, [each.observation for each in transitions[1180:]])
    np.testing.assert_array_equal(batch.next_observations, [each.next_observation for each in transitions[1180:]])
    assert len(memory.state()["observations"]["films"][0]["closed"]) <= 320 / 16 + 2
    assert memory.bytes_per_transition() < 500
