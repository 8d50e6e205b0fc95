"""Q-learning before deep networks: a table or a linear function, moved towards its target after every step."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from atari_dqn.environments import Spaces
from atari_dqn.exploration import epsilon_at, epsilon_greedy
from atari_dqn.networks import LinearQ, QTable
from atari_dqn.replay import Transition
from atari_dqn.rules import double_q_target, q_learning_target
from atari_dqn.seeding import Stream, generator
from atari_dqn.settings import Config
from atari_dqn.training.player import Player, random_transitions
from atari_dqn.training.trainer import Trainer, Watcher

SPREAD_STEPS = 2000  # of random play, from which the linear learner takes the scale of each state variable


class OnlineTrainer(Trainer):
    _network: QTable | LinearQ

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.action_count = len(spaces.actions)
        self.player = Player(config)
        self._random = generator(config.seed, Stream.EXPLORATION)
        self._latest = (0.0, 0.0)
        if isinstance(self._network, LinearQ):
            spread = np.std([transition.observation for transition in random_transitions(config, SPREAD_STEPS)], 0)
            self._network.spread.copy_(torch.from_numpy(np.where(spread > 0, spread, 1)))

    def train(self, until: int, watch: Watcher) -> None:
        pause = False
        while self.step < until and self.episodes_left() > 0 and not pause:
            epsilon = epsilon_at(self.step, self.config)
            (action,) = epsilon_greedy(self._greedy, 1, self.action_count, epsilon, self._random)
            self.step += 1
            transition, episode = self.player.play(action, self.step)
            self.update(transition)
            self.episodes += episode is not None
            pause = watch(self.step, [episode] if episode else [])

    def _greedy(self) -> list[int]:
        """Ties are broken at random: values start out equal, and would otherwise always pick action 0."""
        values = self._network(torch.from_numpy(self.player.observation[None])).numpy()[0]
        best = np.flatnonzero(~(values < values.max()))
        return [int(best[self._random.integers(len(best))])]

    def update(self, transition: Transition) -> None:
        """Q(s, a) <- Q(s, a) + alpha (target - Q(s, a)), which is (1 - alpha) Q(s, a) + alpha target."""
        states = torch.from_numpy(np.array([transition.observation, transition.next_observation]))
        values, next_values = self._network.estimates(states).split(1, dim=1)
        reward = torch.tensor([transition.reward])
        discount = torch.tensor([0.0 if transition.terminal else self.config.gamma])
        if self.config.double:
            # A coin picks the estimator to update. That one chooses the next action, and the other values it.
            updated = int(self._random.integers(2))
            target = double_q_target(reward, discount, next_values[1 - updated], next_values[updated])
        else:
            updated = 0
            target = q_learning_target(reward, discount, next_values[0])
        predicted = values[updated, 0, transition.action].item()
        error = target.item() - predicted
        self.require_finite(error)
        self._network.move(updated, states[0], transition.action, self.config.learning_rate * error)
        self.updates += 1
        self._latest = (error * error, predicted)

    def latest_update(self) -> tuple[float, float]:
        return self._latest

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {
            "network": dict(self._network.state_dict()),
            "player": self.player.state(),
            "random": self._random.bit_generator.state,
        }

    def restore(self, state: dict[str, Any], folder: Path) -> int:
        super().restore(state, folder)
        self._network.load_state_dict(state["network"])
        self._random.bit_generator.state = state["random"]
        return int(not self.player.restore(state["player"]))

    def close(self) -> None:
        self.player.env.close()
