"""The acting half of DQN: play epsilon-greedily, remember what happened, and sample batches to learn from."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from atari_dqn.environments import Spaces
from atari_dqn.exploration import epsilon_at, epsilon_greedy
from atari_dqn.replay import ReplayMemory
from atari_dqn.replay.batch import Batch
from atari_dqn.runs.archive import read_state, write_state
from atari_dqn.seeding import Stream, generator
from atari_dqn.settings import Config
from atari_dqn.speed.kernels import make_engine
from atari_dqn.speed.prefetch import Order, Prefetcher
from atari_dqn.training.player import Episode, Player


class Block(NamedTuple):
    step: int  # the total reached
    batches: list[Batch]
    episodes: list[Episode]


class Actor:
    """Always on the CPU, and for images in a process of its own."""

    def __init__(self, config: Config, spaces: Spaces, network: nn.Module, dtype: torch.dtype) -> None:
        self.config = config
        self.action_count = len(spaces.actions)
        self.players = [Player(config, lane) for lane in range(config.num_envs)]
        self.memory = ReplayMemory(config, spaces)
        self.engine = make_engine(network, torch.device("cpu"), dtype)
        self._prefetcher = Prefetcher(config, network, dtype)
        self._exploration = generator(config.seed, Stream.EXPLORATION)
        self._sampling = generator(config.seed, Stream.REPLAY)
        self._chosen: list[int] = []  # an action for each player

    def play(self, until: int, most_episodes: float, weights: list[np.ndarray], prefetch: Order | None) -> Block:
        """Play up to a total of `until` steps, or until `most_episodes` games have ended."""
        config, memory = self.config, self.memory
        self.engine.load(weights)
        batches: list[Batch] = []
        episodes: list[Episode] = []
        while memory.added < until and len(episodes) < most_episodes:
            step, lane = memory.added + 1, memory.added % config.num_envs
            if lane == 0:
                epsilon = epsilon_at(memory.added, config)
                self._chosen = epsilon_greedy(
                    self._greedy, config.num_envs, self.action_count, epsilon, self._exploration
                )
            transition, episode = self.players[lane].play(self._chosen[lane], step)
            memory.add(transition)
            if episode:
                episodes.append(episode)
            if step > config.learning_starts and step % config.train_every == 0 and memory.available():
                batches += [self._batch(step) for _ in range(config.gradient_steps)]
        return Block(memory.added, self._prefetcher.add_targets(batches, prefetch) if prefetch else batches, episodes)

    def _greedy(self) -> list[int]:
        observations = np.array([player.observation for player in self.players])
        return self.engine.values(self.engine.prepare(observations)).argmax(1).tolist()

    def _batch(self, step: int) -> Batch:
        if self.config.replay:
            drawn = self.memory.sample(self.config.batch_size, self._sampling)
        else:
            drawn = self.memory.read(np.array(self.memory.available()))
        observations, next_observations = map(self.engine.prepare, (drawn.observations, drawn.next_observations))
        return Batch(step, observations, drawn.actions, drawn.rewards, drawn.discounts, next_observations)

    def bytes_per_transition(self) -> float:
        return self.memory.bytes_per_transition()

    def save(self, path: Path) -> None:
        state: dict[str, Any] = {
            "players": [player.state() for player in self.players],
            "memory": self.memory.state(),
            "exploration": self._exploration.bit_generator.state,
            "sampling": self._sampling.bit_generator.state,
            "chosen": self._chosen,
        }
        write_state(path, state)

    def restore(self, path: Path) -> int:
        """Returns how many games could not be picked up where they were."""
        state = read_state(path)
        self.memory.restore(state["memory"])
        self._exploration.bit_generator.state = state["exploration"]
        self._sampling.bit_generator.state = state["sampling"]
        self._chosen = state["chosen"]
        return sum(not player.restore(saved) for player, saved in zip(self.players, state["players"], strict=True))

    def close(self) -> None:
        for player in self.players:
            player.env.close()
