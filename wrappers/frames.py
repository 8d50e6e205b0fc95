"""Wrappers that change what the agent sees."""

from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

type Step = tuple[Any, float, bool, bool, dict[str, Any]]


def _image_space(env: gym.Env) -> Box:
    if not isinstance(env.observation_space, Box):
        raise TypeError(f"this wrapper needs Box observations, not {env.observation_space}")
    return env.observation_space


class Grey(gym.ObservationWrapper):
    """(height, width, 3) RGB to (height, width) luminance."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = Box(0, 255, _image_space(env).shape[:2], np.uint8)

    def observation(self, observation: np.ndarray | None) -> np.ndarray | None:
        if observation is None:  # a frame that `FrameSkip` had left undrawn
            return None
        return cv2.cvtColor(observation, cv2.COLOR_RGB2GRAY)


class FrameSkip(gym.Wrapper):
    """Repeat an action, sum the rewards and, with `pool`, show the maximum of the last two frames.

    Atari games draw some sprites on alternate frames only, which pooling brings back.
    An environment with a `leave_undrawn(frames)` method is told which frames will not be looked at.
    """

    def __init__(self, env: gym.Env, frames: int = 4, pool: bool = True) -> None:
        super().__init__(env)
        self.frames = frames
        self.pool = pool
        self._leave_undrawn = getattr(env.unwrapped, "leave_undrawn", lambda frames: None)

    def step(self, action: Any) -> Step:
        self._leave_undrawn(self.frames - 2)
        total = 0.0
        latest = None
        for _ in range(self.frames):
            previous = latest
            latest, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        if self.pool and previous is not None:
            latest = np.maximum(previous, latest)
        return latest, total, terminated, truncated, info


class Resize(gym.ObservationWrapper):
    """Shrink a frame to size x size by averaging areas."""

    def __init__(self, env: gym.Env, size: int = 84) -> None:
        super().__init__(env)
        self.size = size
        self.observation_space = Box(0, 255, (size, size, *_image_space(env).shape[2:]), np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return cv2.resize(observation, (self.size, self.size), interpolation=cv2.INTER_AREA)


class ChannelsFirst(gym.ObservationWrapper):
    """Any image to (channels, height, width): bytes if it is bytes or booleans, else float32.

    The channel axis is the shorter of the first and the last.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = _image_space(env)
        self._dtype: type[Any] = np.uint8 if space.dtype in (np.uint8, np.bool_) else np.float32
        self.observation_space = Box(self.observation(space.low), self.observation(space.high), dtype=self._dtype)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        if observation.ndim == 2:
            observation = observation[None]
        elif observation.shape[2] <= observation.shape[0]:
            observation = observation.transpose(2, 0, 1)
        return np.array(observation, self._dtype, order="C")


class FrameStack(gym.Wrapper):
    """The last few frames along the first axis, oldest first. A game's first frame fills the whole stack.

    Frames are (height, width) or (channels, height, width).
    """

    def __init__(self, env: gym.Env, frames: int = 4) -> None:
        super().__init__(env)
        self.frames = frames
        space = _image_space(env)
        self._stack = self._filled_with(space.low)
        self.observation_space = Box(self._stack, self._filled_with(space.high), dtype=self._stack.dtype.type)

    def _filled_with(self, frame: np.ndarray) -> np.ndarray:
        return np.tile(frame, (self.frames, 1, 1))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        frame, info = self.env.reset(seed=seed, options=options)
        self._stack = self._filled_with(frame)
        return self._stack, info

    def step(self, action: Any) -> Step:
        frame, reward, terminated, truncated, info = self.env.step(action)
        channels = frame.reshape(-1, *frame.shape[-2:])
        self._stack = np.concatenate([self._stack[len(channels) :], channels])
        return self._stack, float(reward), terminated, truncated, info
