"""Passes frames from someone else's game through the wrappers that training uses."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from atari_dqn.environments import Spaces, wrap
from atari_dqn.errors import UserError
from atari_dqn.games import atari_roms
from atari_dqn.runs.models import Model

FRAME_COUNTER = "episode_frame_number"  # in the info of ale-py's environments
ATARI_WIDTH = 160


def action_played(env: gym.Env, action: int) -> int:
    """The action, or FIRE if the wrappers are about to serve."""
    return env.get_wrapper_attr("action_played")(action) if env.has_wrapper_attr("action_played") else action


class RawFrames:
    """One game. Wrappers pull frames and a caller pushes them, so frames wait here until they make a whole step."""

    def __init__(self, model: Model, frame: np.ndarray, info: Mapping[str, Any], frameskip: int | None) -> None:
        self._step_frames, self._frameskip = model.config.frame_skip, frameskip
        self._counter = info.get(FRAME_COUNTER)
        self._feed = _Feed(frame, model.spaces)
        self._env = wrap(self._feed, replace(model.config, noop_max=0))  # how a game starts is up to the caller
        made, atari = self._env.observation_space, model.config.game in atari_roms()
        fits = (made.shape, str(made.dtype)) == (model.spaces.shape, model.spaces.dtype)
        if not fits or (atari and frame.shape[1] != ATARI_WIDTH):
            raise UserError(
                f"this policy takes a raw frame{', uint8 (210, 160, 3),' if atari else ' as in training,'} or a stack, "
                f"{model.spaces.dtype} {model.spaces.shape}. It was given {frame.dtype} {frame.shape}."
            )
        self._feed.add(frame, info, 1)
        self.stack: np.ndarray = self._env.reset()[0]

    def has_restarted(self, info: Mapping[str, Any]) -> bool:
        return self._counter is not None and info.get(FRAME_COUNTER, self._counter) < self._counter

    def add(self, frame: np.ndarray, info: Mapping[str, Any]) -> bool:
        """Whether this frame completes a step, and so makes a new stack."""
        before, self._counter = self._counter, info.get(FRAME_COUNTER)
        counted = self._step_frames if before is None or self._counter is None else self._counter - before
        passed = self._frameskip or counted
        if passed > self._step_frames:
            raise UserError(
                f"{passed} frames passed since the last call, and this policy acts every {self._step_frames}. "
                "Make the environment with frameskip=1, and call act on every frame."
            )
        self._feed.add(frame, info, passed)  # it stands in for the frames that were skipped
        if len(self._feed.waiting) < self._step_frames:
            return False
        self.stack = self._env.step(0)[0]
        return True

    def action_played(self, action: int) -> int:
        return action_played(self._env, action)


class _Feed(gym.Env):
    def __init__(self, frame: np.ndarray, spaces: Spaces) -> None:
        high = spaces.high if frame.dtype == np.uint8 else 1
        self.observation_space = gym.spaces.Box(0, high, frame.shape, frame.dtype.type)
        self.action_space = gym.spaces.Discrete(len(spaces.actions))
        self.waiting: deque[tuple[np.ndarray, int]] = deque()
        self._names = spaces.actions

    def add(self, frame: np.ndarray, info: Mapping[str, Any], times: int) -> None:
        space = self.observation_space
        if (frame.shape, frame.dtype) != (space.shape, space.dtype):
            raise UserError(f"this game's frames are {space.dtype} {space.shape}, not {frame.dtype} {frame.shape}.")
        self.waiting += [(frame.copy(), info.get("lives", 0))] * times

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        frame, lives = self.waiting.popleft()
        return frame, {"lives": lives}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        frame, info = self.reset()
        return frame, 0.0, False, False, info

    def get_action_meanings(self) -> list[str]:
        return list(self._names)
