"""Plays one training game after another, and can pick one up again in the middle."""

from array import array
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from atari_dqn.environments import Spaces, make_env, play_step
from atari_dqn.replay import Transition
from atari_dqn.seeding import Stream, draw_seed, generator
from atari_dqn.settings import Config


class Episode(NamedTuple):
    """A whole game, over all its lives."""

    step: int  # of the run, when it ended
    score: float
    length: int


class Player:
    """Emulators cannot be saved exactly, so a game is saved as its seed and its actions, and played again."""

    def __init__(self, config: Config, lane: int = 0) -> None:
        self.config = config
        self.env: gym.Env = make_env(config)
        self._seeds = generator(config.seed, Stream.GAMES, lane)
        self._begin(draw_seed(self._seeds))

    def _begin(self, seed: int) -> None:
        self._seed = seed
        self._actions = array("i")
        self._score = 0.0
        self.observation = np.array(self.env.reset(seed=seed)[0])

    def play(self, action: int, step: int) -> tuple[Transition, Episode | None]:
        """Take the run's step number `step`. If that ends the game, report it and start the next."""
        transition, over = self._take(action)
        if not over:
            return transition, None
        episode = Episode(step, self._score, len(self._actions))
        self._begin(draw_seed(self._seeds))
        return transition, episode

    def _take(self, action: int) -> tuple[Transition, bool]:
        outcome = play_step(self.env, action, self.config)
        first = not self._actions
        transition = Transition(self.observation, action, outcome.reward, outcome.observation, outcome.terminal, first)
        self._actions.append(action)
        self._score += outcome.points
        self.observation = outcome.observation
        return transition, outcome.over

    def state(self) -> dict[str, Any]:
        return {
            "seeds": self._seeds.bit_generator.state,
            "seed": self._seed,
            "actions": np.array(self._actions),
            "score": self._score,
            "observation": self.observation,
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """False if the game went differently this time, in which case it is cut off and a new one starts."""
        self._seeds.bit_generator.state = state["seeds"]
        self._begin(state["seed"])
        ended_early = any(self._take(action)[1] for action in state["actions"].tolist())
        if ended_early or self._score != state["score"] or not np.array_equal(self.observation, state["observation"]):
            self._begin(draw_seed(self._seeds))
            return False
        return True


def random_transitions(config: Config, count: int) -> list[Transition]:
    """A sample of random play that is no part of the run."""
    player = Player(config)
    with closing(player.env):
        actions = generator(config.seed, Stream.RANDOM_PLAY).integers(len(Spaces.of(player.env).actions), size=count)
        return [player.play(action, step)[0] for step, action in enumerate(actions.tolist())]
