"""A ring of transitions from several games, which take turns: transition t belongs to lane t % num_envs."""

from typing import Any, NamedTuple

import numpy as np

from atari_dqn.environments import Spaces
from atari_dqn.replay.observations import ArrayStore, FrameStore
from atari_dqn.settings import Config


class Transition(NamedTuple):
    observation: Any
    action: int
    reward: float
    next_observation: Any  # the game's true last one, where it ended here
    terminal: bool  # nothing follows to bootstrap from: a game over or a lost life, but never a time limit
    first: bool  # of its game


class Transitions(NamedTuple):
    """A batch. With n-step returns, the reward is a discounted sum and the next observation is up to n steps on."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_observations: np.ndarray


class ReplayMemory:
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.capacity = config.buffer_size if config.replay else config.train_every
        self.lanes = config.num_envs
        self.n_step = config.n_step if config.replay else 1
        self._n_step_later, self._n_step_until = min(self.n_step, config.n_step_later), config.n_step_until
        self.gamma = np.float32(config.gamma)
        self.added = 0
        self._actions = np.zeros(self.capacity, np.int32)
        self._rewards = np.zeros(self.capacity, np.float32)
        self._terminal = np.zeros(self.capacity, bool)
        self._first = np.zeros(self.capacity, bool)
        self._observations: ArrayStore | FrameStore
        if spaces.is_image and spaces.dtype == "uint8":
            self._observations = FrameStore(self.capacity, self.lanes, spaces.shape, config.frame_stack)
        else:
            self._observations = ArrayStore(self.capacity, spaces.shape, spaces.dtype)

    def add(self, transition: Transition) -> None:
        slot = self.added % self.capacity
        self._actions[slot] = transition.action
        self._rewards[slot] = transition.reward
        self._terminal[slot] = transition.terminal
        self._first[slot] = transition.first
        self._observations.add(self.added, transition.observation, transition.next_observation, transition.first)
        self.added += 1

    def available(self) -> range:
        """The transitions that can be read: not yet overwritten, and with n steps after them."""
        return range(max(0, self.added - self.capacity), self.added - (self.n_step - 1) * self.lanes)

    def sample(self, count: int, random: np.random.Generator) -> Transitions:
        """Uniformly, with replacement."""
        available = self.available()
        return self.read(random.integers(available.start, available.stop, count))

    def read(self, indices: np.ndarray) -> Transitions:
        slots = indices % self.capacity
        rewards = self._rewards[slots]
        discounts = self.gamma * ~self._terminal[slots]
        last = indices
        is_later = self._n_step_later and self.added > self._n_step_until
        for _ in range((self._n_step_later if is_later else self.n_step) - 1):
            following = (last + self.lanes) % self.capacity
            goes_on = ~(self._terminal[last % self.capacity] | self._first[following])
            rewards += goes_on * discounts * self._rewards[following]
            discounts = np.where(goes_on, discounts * self.gamma * ~self._terminal[following], discounts)
            last = last + goes_on * self.lanes
        observations, next_observations = self._observations.read(indices, last)
        return Transitions(observations, self._actions[slots].astype(np.int64), rewards, discounts, next_observations)

    def bytes_per_transition(self) -> float:
        """With all bookkeeping."""
        held = min(self.added, self.capacity)
        return sum(array.itemsize for array in self._arrays().values()) + self._observations.size(held) / max(held, 1)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {"actions": self._actions, "rewards": self._rewards, "terminal": self._terminal, "first": self._first}

    def state(self) -> dict[str, Any]:
        arrays = {name: array[: self.added] for name, array in self._arrays().items()}
        return {"added": self.added, "observations": self._observations.state(self.added), **arrays}

    def restore(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        for name, array in self._arrays().items():
            array[: self.added] = state[name]
        self._observations.restore(state["observations"], self.added)
