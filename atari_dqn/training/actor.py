"""The acting half of DQN: play epsilon-greedily, remember what happened, and sample batches to learn from."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from atari_dqn.environments import Spaces
from atari_dqn.exploration import epsilon_at, epsilon_greedy, held_at_random, is_searching
from atari_dqn.replay import ReplayMemory
from atari_dqn.replay.batch import Batch
from atari_dqn.replay.priorities import Errors, Priorities
from atari_dqn.runs.archive import read_state, write_state
from atari_dqn.seeding import Stream, generator
from atari_dqn.settings import Config
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.hardware import Placement
from atari_dqn.speed.kernels import make_engine
from atari_dqn.speed.prefetch import Order, Prefetcher
from atari_dqn.training.player import Episode, Player

BACKGROUND_STEPS = 2000  # at most


class Block(NamedTuple):
    step: int  # the total reached
    batches: list[Batch]
    episodes: list[Episode]
    searching: bool


class Actor:
    """Always on the CPU, and for images in a process of its own."""

    def __init__(self, config: Config, spaces: Spaces, network: nn.Module, placement: Placement) -> None:
        self.config = config
        self.action_count = len(spaces.actions)
        self.players = [Player(config, lane) for lane in range(config.num_envs)]
        self.memory = ReplayMemory(config, spaces)
        self.priorities = Priorities(config) if config.uses_priorities else None
        cpu = torch.device("cpu")
        self.engine = make_engine(network, cpu, placement.dtype)
        # Batches take the form that the learner's engine reads, which on a GPU is plain torch's.
        self._preparer = self.engine if placement.device == cpu else Engine(network, cpu, torch.float32)
        self._prefetcher = Prefetcher(config, network, placement.dtype)
        self._exploration = generator(config.seed, Stream.EXPLORATION)
        self._sampling = generator(config.seed, Stream.REPLAY)
        self._chosen: list[int] = []  # an action for each player
        self._last_reward_step = 0

    def play(
        self, until: int, most_episodes: float, weights: list[np.ndarray], errors: list[Errors], prefetch: Order | None
    ) -> Block:
        """Play up to a total of `until` steps, or until `most_episodes` games have ended."""
        config, memory = self.config, self.memory
        for engine in {self.engine, self._preparer}:
            engine.load(weights)
        if self.priorities and errors:
            self.priorities.update(errors, memory.available())
        batches: list[Batch] = []
        episodes: list[Episode] = []
        while memory.added < until and len(episodes) < most_episodes:
            step, lane = memory.added + 1, memory.added % config.num_envs
            if lane == 0:
                self._chosen = self._choose(memory.added)
            transition, episode = self.players[lane].play(self._chosen[lane], step)
            memory.add(transition)
            if transition.reward:
                self._last_reward_step = step
            if episode:
                episodes.append(episode)
            if step > config.learning_starts and step % config.train_every == 0 and memory.available():
                batches += [self._batch(step) for _ in range(config.gradient_steps)]
        if prefetch:
            batches = self._prefetcher.add_targets(batches, prefetch)
        return Block(memory.added, batches, episodes, is_searching(memory.added, self._last_reward_step, config))

    def _choose(self, step: int) -> list[int]:
        config, random = self.config, self._exploration
        if is_searching(step, self._last_reward_step, config):
            return held_at_random(self._chosen, self.action_count, random)
        return epsilon_greedy(self._greedy, config.num_envs, self.action_count, epsilon_at(step, config), random)

    def _greedy(self) -> list[int]:
        observations = np.array([player.observation for player in self.players])
        return self.engine.values(self.engine.prepare(observations)).argmax(1).tolist()

    def _batch(self, step: int) -> Batch:
        indices = importance = None
        if self.priorities:
            indices, importance = self.priorities.sample(self.memory.available(), step, self._sampling)
            drawn = self.memory.read(indices)
        elif self.config.replay:
            drawn = self.memory.sample(self.config.batch_size, self._sampling)
        else:
            drawn = self.memory.read(np.array(self.memory.available()))
        before, after = self._varied(drawn.observations), self._preparer.prepare(drawn.next_observations)
        return Batch(step, before, drawn.actions, drawn.rewards, drawn.discounts, after, indices, importance)

    def _varied(self, observations: np.ndarray) -> Any:
        """Random shifts (Kostrikov et al. 2020), on half the batches and never under a target (Hansen et al. 2021).

        A whole batch moves as one, so that its screens still have most of their patches in common.
        """
        if not self.config.shift or self._sampling.random() < 0.5:
            return self._preparer.prepare(observations)
        down, right = self._sampling.integers(-self.config.shift, self.config.shift + 1, 2).tolist()
        return self._preparer.prepare_shifted(observations, (down, right))

    def background(self) -> np.ndarray:
        """Each pixel's median over the run's first steps, which are random.

        Those steps are rehearsed here and then taken back, so the agent sees nothing that the run does not count.
        """
        config = self.config
        beginnings, random = [player.state() for player in self.players], copy.deepcopy(self._exploration)
        screens = []
        for step in range(min(config.random_steps, BACKGROUND_STEPS)):
            lane = step % config.num_envs
            if lane == 0:
                chosen = epsilon_greedy(self._greedy, config.num_envs, self.action_count, 1.0, random)
            screens.append(self.players[lane].play(chosen[lane], step)[0].next_observation[-1].copy())
        for player, beginning in zip(self.players, beginnings, strict=True):
            player.restore(beginning)
        return np.quantile(screens, 0.5, axis=0, method="lower")

    def bytes_per_transition(self) -> float:
        return self.memory.bytes_per_transition() + (Priorities.BYTES if self.priorities else 0)

    def save(self, path: Path) -> None:
        state: dict[str, Any] = {
            "players": [player.state() for player in self.players],
            "memory": self.memory.state(),
            "priorities": self.priorities and self.priorities.state(),
            "exploration": self._exploration.bit_generator.state,
            "sampling": self._sampling.bit_generator.state,
            "chosen": self._chosen,
            "last_reward_step": self._last_reward_step,
        }
        write_state(path, state)

    def restore(self, path: Path) -> int:
        """Returns how many games could not be picked up where they were."""
        state = read_state(path)
        self.memory.restore(state["memory"])
        if self.priorities:
            self.priorities.restore(state["priorities"])
        self._exploration.bit_generator.state = state["exploration"]
        self._sampling.bit_generator.state = state["sampling"]
        self._chosen = state["chosen"]
        self._last_reward_step = state.get("last_reward_step", 0)  # a run stored by 0.1 has none
        return sum(not player.restore(saved) for player, saved in zip(self.players, state["players"], strict=True))

    def close(self) -> None:
        for player in self.players:
            player.env.close()
