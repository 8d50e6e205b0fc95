import gymnasium as gym
import numpy as np
import pytest
import torch

from atari_dqn import configure, evaluate, train
from atari_dqn.replay import Transition
from support import never_pause, trainer_for


def test_one_tabular_update_by_hand():
    with trainer_for(configure("FrozenLake", learning_rate=0.25, gamma=0.5)) as trainer:
        table = trainer.network().weights[0]
        table[3, 1], table[7] = 2.0, torch.tensor([1.0, 6.0, -9.0, 0.0])
        trainer.update(Transition(3, 1, 1.0, 7, False, False))
        assert table[3, 1] == 0.75 * 2 + 0.25 * (1 + 0.5 * 6)
        trainer.update(Transition(3, 1, 1.0, 7, True, False))
        assert table[3, 1] == 0.75 * 2.5 + 0.25 * 1


def test_a_linear_update_moves_the_weights_along_the_features():
    with trainer_for(configure("CartPole", preset="linear", learning_rate=0.5)) as trainer:
        state = np.array([0.1, -0.2, 0.05, 0.3], np.float32)
        trainer.update(Transition(state, 1, 3.0, state, True, False))
        network = trainer.network()
    features = network.features(torch.from_numpy(state))
    torch.testing.assert_close(network.weights[0], torch.stack([0 * features, 0.5 * 3 * features], dim=1))
    assert network(torch.from_numpy(state[None]))[0].tolist() == pytest.approx([0, 1.5 * float(features @ features)])


def small_lake():
    return gym.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], is_slippery=False, max_episode_steps=6)


@pytest.mark.parametrize("double", [False, True])
def test_the_table_converges_to_value_iteration(double):
    model, optimal = small_lake().unwrapped.P, np.zeros((9, 4))
    for _ in range(100):
        for state, action in np.ndindex(optimal.shape):
            outcomes = model[state][action]
            optimal[state, action] = sum(p * (r + 0.9 * (not end) * optimal[s].max()) for p, s, r, end in outcomes)
    config = configure(small_lake, gamma=0.9, learning_rate=0.7, epsilon_end=1.0, double=double)
    with trainer_for(config) as trainer:
        trainer.train(12_000, never_pause)
        np.testing.assert_allclose(trainer.network()(torch.arange(9)), optimal, atol=1e-3)


class MaximisationBias(gym.Env):
    """Sutton and Barto's example 6.7. From A, right (even actions) ends the game and left leads to B, where every
    action ends it with a reward drawn from N(-0.1, 1). Left is a mistake."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        if self.state == 1:
            return 1, self.np_random.normal(-0.1, 1), True, False, {}
        self.state = 1
        return 1, 0.0, action % 2 == 0, False, {}


def test_double_q_learning_removes_the_maximisation_bias():
    def share_of_left_and_its_value(double):
        episodes, values = [], []
        for seed in range(30):
            settings = {"gamma": 1, "epsilon_schedule": "constant", "episodes": 150, "double": double, "seed": seed}
            with trainer_for(configure(MaximisationBias, **settings)) as trainer:
                trainer.train(10**6, lambda step, ended: episodes.extend(ended))
                values.append(trainer.network()(torch.tensor([0]))[0, 1::2].mean())
        return np.mean([episode.length == 2 for episode in episodes]), np.mean(values)

    (single_left, single_value), (double_left, double_value) = map(share_of_left_and_its_value, (False, True))
    assert single_left > 0.6  # worse than chance
    assert double_left < 0.3
    assert double_value < min(single_value, 0)


@pytest.mark.parametrize(
    ("game", "settings", "least"),
    [
        ("CliffWalking", {"steps": "20k", "learning_rate": 0.5, "eval_every": 0}, -13),
        ("CartPole", {"preset": "linear", "stop_score": 300}, 200),
        ("CartPole", {}, 475),
    ],
)
def test_it_learns(game, settings, least):
    assert evaluate(train(configure(game, video=False, **settings)).path, episodes=20).mean >= least
