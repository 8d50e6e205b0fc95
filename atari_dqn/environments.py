"""Builds a game with the wrappers that its settings call for. Training, evaluation and videos all start here."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import FlattenObservation, TimeLimit, TransformAction, TransformObservation

from atari_dqn import wrappers
from atari_dqn.emulator import Emulator
from atari_dqn.errors import UserError
from atari_dqn.games import atari_roms, find_game, kind_of_space, make_registered
from atari_dqn.settings import Config


@dataclass(frozen=True)
class Spaces:
    """What a network takes and gives."""

    shape: tuple[int, ...]  # (channels, height, width), (size,), or () for a state's number
    dtype: str
    high: int  # the brightest pixel or the last state; 1 for floats
    actions: tuple[str, ...]

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @classmethod
    def of(cls, env: gym.Env) -> "Spaces":
        space: Any = env.observation_space
        count = int(env.action_space.n)  # type: ignore[attr-defined]
        names: list[str] = getattr(env.unwrapped, "get_action_meanings", list)()
        if isinstance(space, gym.spaces.Discrete):
            high = int(space.n) - 1
        else:
            high = int(space.high.max()) if space.dtype == np.uint8 else 1
        return cls(space.shape, str(space.dtype), high, tuple(names if len(names) == count else map(str, range(count))))


class Outcome(NamedTuple):
    observation: np.ndarray
    reward: float  # as it is learned from
    points: float  # as they are scored
    terminal: bool  # bootstrapping ends: a game over or, if so set, a lost life
    over: bool  # the game ends: a game over or a time limit
    truncated: bool  # by a time limit alone


def play_step(env: gym.Env, action: int, config: Config) -> Outcome:
    observation, reward, terminated, truncated, info = env.step(action)
    points = info["raw_reward"] if config.clip_rewards else float(reward)
    if not math.isfinite(points):
        raise UserError(f"{config.game} gave a reward of {points}. Mend the environment: rewards must be finite.")
    return Outcome(
        np.array(observation),  # a copy, since some environments write every observation into one array
        float(reward),
        points,
        bool(terminated or (config.terminal_on_life_loss and info["life_lost"])),
        bool(terminated or truncated),
        bool(truncated and not terminated),
    )


def spaces_of(config: Config) -> Spaces:
    with closing(make_env(config)) as env:
        return Spaces.of(env)


def make_env(config: Config) -> gym.Env:
    return wrap(make_game(config), config)


def make_game(config: Config) -> gym.Env:
    """The bare game: one frame a step, cut off at the frame cap."""
    if config.game in atari_roms():
        rom = atari_roms()[config.game]
        return Emulator(rom, config.sticky_actions, config.max_frames, config.mode, config.difficulty)
    env = _factory(config)()
    return TimeLimit(env, config.max_frames) if config.max_frames else env


def wrap(env: gym.Env, config: Config) -> gym.Env:
    kind = kind_of_space(env.observation_space)
    env = _numbered_from_zero(env)
    if config.noop_max:
        env = wrappers.NoopStart(env, config.noop_max)
    if kind == "screen" and len(env.observation_space.shape or ()) == 3:
        env = wrappers.Grey(env)
    if config.frame_skip > 1:
        env = wrappers.FrameSkip(env, config.frame_skip, pool=kind == "screen")
    if kind == "screen":
        env = wrappers.FrameStack(wrappers.Resize(env, 84), config.frame_stack)
    elif kind == "grid":
        env = wrappers.FrameStack(wrappers.ChannelsFirst(env), config.frame_stack)
    elif config.learner != "tabular":
        env = _as_float_vector(env)
    if config.terminal_on_life_loss or config.fire_after_life:
        env = wrappers.LifeLoss(env)
    if config.fire_on_reset or config.fire_after_life:
        env = wrappers.Fire(env, config.fire_on_reset, config.fire_after_life)
    return wrappers.ClipReward(env) if config.clip_rewards else env


def portable(config: Config) -> Config:
    """The same settings, fit for another process, where this one's `gym.register` calls never happened."""
    if config.game in atari_roms():
        return config
    return replace(config, custom=replace(config.custom, env=_factory(config)))


def _factory(config: Config) -> Callable[[], gym.Env]:
    return config.custom.env or partial(make_registered, gym.spec(find_game(config.game).name))


def _numbered_from_zero(env: gym.Env) -> gym.Env:
    actions: Any = env.action_space
    if actions.start:
        env = TransformAction(env, lambda action: action + actions.start, gym.spaces.Discrete(actions.n))
    states = env.observation_space
    if isinstance(states, gym.spaces.Discrete) and states.start:
        env = TransformObservation(env, lambda state: state - states.start, gym.spaces.Discrete(states.n))
    return env


def _as_float_vector(env: gym.Env) -> gym.Env:
    if not isinstance(env.observation_space, gym.spaces.Box) or len(env.observation_space.shape) != 1:
        env = FlattenObservation(env)
    if env.observation_space.dtype == np.float32:
        return env
    unbounded = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float32)
    return TransformObservation(env, lambda vector: np.asarray(vector, np.float32), unbounded)
