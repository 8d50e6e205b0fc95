"""Plays seeded games to their end. A game depends on its seed alone, never on what is played beside it."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from queue import SimpleQueue
from threading import Thread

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
from atari_dqn.speed.inference import for_playing
from atari_dqn.speed.worker import Host, InProcess, Worker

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


def play_games(model: Model, seeds: list[int], cores: int, advance: Callable[[int], None] | None = None) -> list[Game]:
    """Each process takes another seed when it has room, so none waits for a slow start or another's long games."""
    model = replace(model, config=portable(evaluation_config(model.config)))
    # A process takes a second to start, which a few games cannot repay. A wide batch of images idles too much.
    width, least_each = (4, 2) if model.spaces.is_image else (32, 200)
    processes = max(1, min(cores, len(seeds) // least_each))
    room = min(width, -(-len(seeds) // processes))
    waiting = deque(seeds)
    from_workers: SimpleQueue[list[Game] | Exception] = SimpleQueue()
    games: list[Game] = []
    with tuned_threads(1), ExitStack() as stack:
        for _ in range(1, processes):
            worker = stack.enter_context(closing(Worker(Arcade, model, width)))
            Thread(target=_relay, args=(_rounds(worker, waiting, room), from_workers), daemon=True).start()
        own = _rounds(stack.enter_context(closing(InProcess(Arcade, model, width))), waiting, room)
        while len(games) < len(seeds):
            mine = next(own, None) if from_workers.empty() else None
            result = from_workers.get() if mine is None else mine
            if isinstance(result, Exception):
                raise result
            games += result
            if advance:
                advance(len(result))
    by_seed = {game.seed: game for game in games}
    return [by_seed[seed] for seed in seeds]


def _rounds(arcade: Host, waiting: deque[int], room: int) -> Iterator[list[Game]]:
    """Keeps an arcade supplied, and gives its games as they end. It takes no seed until it has answered once."""
    seeds: list[int] = []
    held = 0
    while True:
        arcade.start("play", seeds)
        finished = arcade.finish()
        yield finished
        held -= len(finished)
        seeds = []
        with suppress(IndexError):  # another thread may take the last one
            while held < room:
                seeds.append(waiting.popleft())
                held += 1
        if not held:
            return


def _relay(rounds: Iterator[list[Game]], results: SimpleQueue[list[Game] | Exception]) -> None:
    try:
        for finished in rounds:
            results.put(finished)
    except Exception as error:
        results.put(error)


class Arcade:
    """Up to `width` games at once, with one pass of the network a step."""

    def __init__(self, model: Model, width: int) -> None:
        self.model = model
        self.network = for_playing(model.network, width)
        # The batch never changes size, even when rows fall idle, because its size changes how values are rounded.
        self.batch = np.zeros((width, *model.spaces.shape), model.spaces.dtype)
        self._envs: dict[int, gym.Env] = {}
        self._playing: dict[int, _Playing] = {}

    def play(self, seeds: list[int]) -> list[Game]:
        """Start these games beside those in progress, and play until one ends."""
        playing, finished = self._playing, []
        for seed in seeds:
            row = min(set(range(len(self.batch))) - playing.keys())
            if row not in self._envs:
                self._envs[row] = make_env(self.model.config)
                _require_fit(Spaces.of(self._envs[row]), self.model.spaces)
            playing[row] = _Playing(self._envs[row], seed, self.model)
        with torch.inference_mode():
            while playing:
                for row, game in playing.items():
                    self.batch[row] = game.observation
                values = self.network(torch.from_numpy(self.batch)).tolist()
                for row, game in list(playing.items()):
                    if result := game.advance(values[row]):
                        finished.append(result)
                        del playing[row]
                if finished:
                    break
        return finished

    def close(self) -> None:
        for env in self._envs.values():
            env.close()


def _require_fit(found: Spaces, trained: Spaces) -> None:
    if (found.shape, len(found.actions)) != (trained.shape, len(trained.actions)):
        raise UserError(
            f"the model takes {trained.shape} and has {len(trained.actions)} actions, but the environment gives "
            f"{found.shape} and has {len(found.actions)}. Use the environment that it was trained on."
        )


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

    After a time limit the rewards are unknown, not zero, so what the agent expected from there on is taken off its
    prediction. States for which that is more than a negligible share are left out, except the first.
    """
    realised, beyond = 0.0, 0.0 if value_at_cut is None else 1.0
    pairs = []
    for index in reversed(range(len(rewards))):
        realised = rewards[index] + discounts[index] * realised
        beyond *= discounts[index]
        if beyond <= NEGLIGIBLE or index == 0:
            pairs.append((predicted[index] - beyond * (value_at_cut or 0.0), realised))
    mean_predicted, mean_realised = np.mean(pairs, axis=0).tolist()
    return mean_predicted, mean_realised
