"""Plays seeded games to their end. A game depends on its seed alone, never on what is played beside it."""

import copy
from collections import deque
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import torch

from atari_dqn.environments import Spaces, make_env, play_step, portable
from atari_dqn.errors import UserError
from atari_dqn.exploration import epsilon_greedy
from atari_dqn.runs.models import Model
from atari_dqn.seeding import Stream, generator
from atari_dqn.settings import Config
from atari_dqn.speed.hardware import tuned_threads
from atari_dqn.speed.worker import Worker

NEGLIGIBLE = 0.05  # the weight that a return may put on what lies beyond a time limit


@dataclass(frozen=True)
class Game:
    seed: int
    actions: list[int]  # as chosen: with the seed, enough to play it again
    score: float
    truncated: bool
    predicted: float  # the mean over its states of the chosen action's value
    realised: float  # the mean of the discounted returns that followed them


def evaluation_config(config: Config) -> Config:
    return replace(config, max_frames=config.eval_max_frames)


def play_games(model: Model, seeds: list[int], cores: int) -> list[Game]:
    model = replace(model, config=portable(evaluation_config(model.config)))
    # A process takes seconds to start, which a few games cannot repay.
    least_each = 4 if len(model.spaces.shape) == 3 else 200
    shares = max(1, min(cores, len(seeds) // least_each))
    with tuned_threads(1), ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(Arcade, model))) for _ in range(1, shares)]
        for share, worker in enumerate(workers, 1):
            worker.start("play", seeds[share::shares])
        games = Arcade(model).play(seeds[::shares])
        for worker in workers:
            games += worker.finish()
    by_seed = {game.seed: game for game in games}
    return [by_seed[seed] for seed in seeds]


class Arcade:
    """Several games at once, with one pass of the network a step."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.network = copy.deepcopy(model.network).eval()
        images = len(model.spaces.shape) == 3
        if images and model.config.network == "auto":
            self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # The batch never changes size, even when rows fall idle, because its size changes how values are rounded.
        self.batch = np.zeros((4 if images else 32, *model.spaces.shape), model.spaces.dtype)

    def play(self, seeds: list[int]) -> list[Game]:
        waiting = deque(seeds)
        finished = []
        with ExitStack() as stack, torch.inference_mode():
            rows = range(min(len(self.batch), len(seeds)))
            playing = {row: _Playing(stack.enter_context(self._env()), waiting.popleft(), self.model) for row in rows}
            while playing:
                for row, game in playing.items():
                    self.batch[row] = game.observation
                values = self.network(torch.from_numpy(self.batch)).tolist()
                for row, game in list(playing.items()):
                    if result := game.advance(values[row]):
                        finished.append(result)
                        del playing[row]
                        if waiting:
                            playing[row] = _Playing(game.env, waiting.popleft(), self.model)
        return finished

    def _env(self) -> gym.Env:
        env = make_env(self.model.config)
        found, trained = Spaces.of(env), self.model.spaces
        if (found.shape, len(found.actions)) != (trained.shape, len(trained.actions)):
            raise UserError(
                f"the model takes {trained.shape} and has {len(trained.actions)} actions, but the environment gives "
                f"{found.shape} and has {len(found.actions)}. Use the environment that it was trained on."
            )
        return env


class _Playing:
    def __init__(self, env: gym.Env, seed: int, model: Model) -> None:
        self.env, self.seed, self.config = env, seed, model.config
        self.observation = env.reset(seed=seed)[0]
        self._random = generator(seed, Stream.EXPLORATION)
        self._actions: list[int] = []
        self._predicted: list[float] = []
        self._rewards: list[float] = []
        self._discounts: list[float] = []
        self._score = 0.0
        self._cut_off = False

    def advance(self, values: list[float]) -> Game | None:
        """Act on the values of the current observation. Returns the game once it is over."""
        best = max(values)
        if self._cut_off:  # it waited one more pass, for the value of its last observation
            return self._result(best)
        (action,) = epsilon_greedy(lambda: [values.index(best)], 1, len(values), self.config.eval_epsilon, self._random)
        outcome = play_step(self.env, action, self.config)
        self.observation = outcome.observation
        self._actions.append(action)
        self._predicted.append(values[action])
        self._rewards.append(outcome.reward)
        self._discounts.append(0.0 if outcome.terminal else self.config.gamma)
        self._score += outcome.points
        self._cut_off = outcome.truncated
        return self._result(None) if outcome.over and not outcome.truncated else None

    def _result(self, value_at_cut: float | None) -> Game:
        predicted, realised = compare_values(self._predicted, self._rewards, self._discounts, value_at_cut)
        return Game(self.seed, self._actions, self._score, self._cut_off, predicted, realised)


def compare_values(
    predicted: list[float], rewards: list[float], discounts: list[float], value_at_cut: float | None
) -> tuple[float, float]:
    """The means of the predicted values and of the returns that followed, in the units that training uses.

    After a time limit the rewards are unknown, not zero. The agent's own estimate stands in for them, and states
    whose return would rest on it more than negligibly are left out, except the first.
    """
    following, guessed = (0.0, 0.0) if value_at_cut is None else (value_at_cut, 1.0)
    pairs = []
    for index in reversed(range(len(rewards))):
        following = rewards[index] + discounts[index] * following
        guessed *= discounts[index]
        if guessed <= NEGLIGIBLE or index == 0:
            pairs.append((predicted[index], following))
    mean_predicted, mean_realised = np.mean(pairs, axis=0).tolist()
    return mean_predicted, mean_realised
