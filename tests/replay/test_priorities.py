import numpy as np
import pytest

from atari_dqn.replay.priorities import Errors, Priorities, SumTree
from atari_dqn.settings import Config


def draws(priorities, available, added, batches=1):
    random = np.random.default_rng(0)
    indices, weights = zip(*(priorities.sample(available, added, random) for _ in range(batches)), strict=True)
    return np.concatenate(indices), np.concatenate(weights)


def with_errors(sizes, **settings):
    priorities = Priorities(Config(buffer_size=8, batch_size=10, priority_alpha=0.5, **settings))
    available = range(len(sizes))
    draws(priorities, available, len(sizes))
    priorities.update([Errors(np.array(available), np.array(sizes))], available)
    return priorities


def test_chances_and_weights_worked_by_hand():
    # Errors 1, 4, 9 and 16 to the power 0.5 give chances 0.1, 0.2, 0.3 and 0.4: one draw from each tenth.
    indices, weights = draws(with_errors([1, 4, 9, 16], priority_beta=0.5), range(4), 4)
    assert indices.tolist() == [0, 1, 1, 2, 2, 2, 3, 3, 3, 3]
    # (4 P) ^ -0.5 is 1.581, 1.118, 0.913 and 0.791.
    assert weights[[0, 1, 3, 6]] == pytest.approx([1, 0.7071, 0.5774, 0.5], abs=1e-4)


@pytest.mark.parametrize(("steps", "weight"), [(0, 0.5), (8, 4**-0.75), (2, 0.25)])
def test_beta_rises_to_one(steps, weight):
    priorities = with_errors([1, 4, 9, 16], priority_beta=0.5, priority_beta_steps=steps)
    assert draws(priorities, range(4), 4)[1][-1] == pytest.approx(weight, abs=1e-4)


def test_a_new_transition_has_the_largest_priority_yet():
    priorities = with_errors([1, 16])
    priorities.update([Errors(np.array([1]), np.array([25]))], range(2))
    priorities.update([Errors(np.array([1]), np.array([16]))], range(2))
    assert np.bincount(draws(priorities, range(3), 3)[0]).tolist() == [1, 4, 5]


def test_an_error_of_zero_can_be_drawn_again():
    assert set(draws(with_errors([0, 0]), range(2), 2)[0]) == {0, 1}


def test_neither_the_overwritten_nor_those_that_wait_for_their_n_steps_are_drawn():
    priorities = with_errors([1] * 8)
    # 8 to 11 have replaced 0 to 3, and 10 and 11 are still waiting. Late news of 1 and 3 must not reach 9 and 11.
    draws(priorities, range(4, 10), 12)
    priorities.update([Errors(np.array([1, 3]), np.array([0.0, 1.0]))], range(4, 10))
    indices, _ = draws(priorities, range(4, 10), 12, 600)
    assert np.bincount(indices) / 6000 == pytest.approx([0] * 4 + [1 / 6] * 6, abs=0.02)
    assert set(indices) == set(range(4, 10))


@pytest.mark.parametrize("seed", range(12))
def test_the_tree_agrees_with_a_search_of_the_running_sum(seed):
    random = np.random.default_rng(seed)
    size = [1, 2, 32, 33, 1024, 40_000][seed % 6]
    tree, leaves = SumTree(size), np.zeros(size)
    for _ in range(5):
        places = random.choice(size, max(1, size // 3), replace=False)
        leaves[places] = random.exponential(size=len(places)) ** 4 * (np.arange(len(places)) % 2 == 0)
        tree.set(places, leaves[places])
        shares = random.random(200)
        assert tree.find(shares).tolist() == np.searchsorted(leaves.cumsum(), shares * leaves.sum(), "right").tolist()
        assert tree.find(np.array([0.0, 1.0])).tolist() == np.flatnonzero(leaves)[[0, -1]].tolist()
