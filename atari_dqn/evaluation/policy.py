"""A trained network that chooses actions, with no environment or replay behind it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from atari_dqn.errors import UserError
from atari_dqn.evaluation.raw_frames import RawFrames
from atari_dqn.exploration import epsilon_greedy
from atari_dqn.games import short_name
from atari_dqn.runs.models import Model
from atari_dqn.settings.values import parse_setting

ACTION_NAMES = {  # from Gymnasium's documentation, as these environments do not give them
    "CartPole": ("LEFT", "RIGHT"),
    "FrozenLake": ("LEFT", "DOWN", "RIGHT", "UP"),
    "LunarLander": ("NOOP", "LEFT ENGINE", "MAIN ENGINE", "RIGHT ENGINE"),
}


def action_names(model: Model) -> tuple[str, ...]:
    return ACTION_NAMES.get(short_name(model.config.game), model.spaces.actions)


class Policy:
    """Acts on what the network takes (a stack, a vector or a state's number), on batches of that, or on raw frames.

    Only raw frames leave state behind, so a policy follows one game of them at a time.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.config, self.network = model.config, model.network
        self.observation_shape, self.action_names = model.spaces.shape, action_names(model)
        self._random = np.random.default_rng()
        self._frameskip: int | None = None
        self._raw: RawFrames | None = None
        self._held = 0

    def reset(self, *, frameskip: int | None = None, seed: int | None = None) -> None:
        """Start a new game. `frameskip` is how many frames pass between calls of `act`; `seed` is for its epsilon."""
        if frameskip is not None:
            self._frameskip = parse_setting("frame_skip", frameskip)
        if seed is not None:
            self._random = np.random.default_rng(parse_setting("seed", seed))
        self._raw = None

    def act(self, observation: Any, info: Mapping[str, Any] | None = None, *, epsilon: float = 0.0) -> Any:
        """An action's number, or an array of them for a batch. With a raw frame, pass the environment's `info`."""
        if info is not None and not isinstance(info, Mapping):
            raise UserError(f"info must be the environment's dict, not {info!r:.40}. To explore, pass epsilon=...")
        if not 0 <= epsilon <= 1:
            raise UserError(f"epsilon must be between 0 and 1, not {epsilon}.")
        array = _as_array(observation)
        is_image = array.ndim in (2, 3) and array.size
        if is_image and self.model.spaces.is_image and array.shape != self.observation_shape:
            return self._act_on_frame(array, info or {}, epsilon)
        best = self.values(array).argmax(-1)
        if epsilon and best.size:
            chosen = epsilon_greedy(best.ravel().tolist, best.size, len(self.action_names), epsilon, self._random)
            best = np.reshape(chosen, best.shape)
        return best if best.ndim else int(best)

    def values(self, observation: Any) -> np.ndarray:
        """Each action's Q-value: (actions,), or (batch, actions). After a raw frame, ask for `values(policy.stack)`."""
        array = self._checked(_as_array(observation))
        single = array.shape == self.observation_shape
        with torch.no_grad():
            values = self.network(torch.from_numpy(array[None] if single else array)).numpy()
        return values[0] if single else values

    @property
    def stack(self) -> np.ndarray:
        """What the wrappers have made of the raw frames so far."""
        if self._raw is None:
            raise UserError("this game has had no raw frame yet. Call act(frame, info) first.")
        return self._raw.stack

    def _act_on_frame(self, frame: np.ndarray, info: Mapping[str, Any], epsilon: float) -> int:
        if self._raw is None or self._raw.has_restarted(info):
            self._raw = RawFrames(self.model, frame, info, self._frameskip)
            if self.config.fire_after_life and "FIRE" in self.action_names and "lives" not in info:
                advice = "this policy serves when info['lives'] drops, and may stall without it. Use act(frame, info)."
                warnings.warn(advice, stacklevel=3)
        elif not self._raw.add(frame, info):
            return self._held
        self._held = self._raw.action_played(self.act(self._raw.stack, epsilon=epsilon))
        return self._held

    def _checked(self, array: np.ndarray) -> np.ndarray:
        spaces = self.model.spaces
        if spaces.shape not in (array.shape, array.shape[1:]):
            raise UserError(f"this policy takes observations of shape {spaces.shape}, or a batch, not {array.shape}.")
        if spaces.dtype == "uint8" and array.dtype != np.uint8 and (array.dtype != bool or spaces.high > 1):
            raise UserError(f"this policy takes uint8 images from 0 to {spaces.high}, not {array.dtype}. Do not scale.")
        if not spaces.shape and (array.dtype.kind not in "iu" or ((array < 0) | (array > spaces.high)).any()):
            raise UserError(f"this policy takes a state's number, a whole number from 0 to {spaces.high}.")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise UserError("the observation holds NaN or infinity. Check where it came from.")
        return np.array(array, spaces.dtype, order="C")

    def __repr__(self) -> str:
        return f"Policy({self.config.game}, {self.model.weights} weights of step {self.model.step:,})"


def _as_array(observation: Any) -> np.ndarray:
    try:
        array = observation.numpy(force=True) if isinstance(observation, torch.Tensor) else np.asarray(observation)
        if array.dtype.kind in "biuf":
            return array
    except ValueError:
        pass
    raise UserError(
        f"an observation must be an array of numbers, and this {type(observation).__name__} is not. env.reset() gives "
        "(observation, info): pass the first. Flatten a Dict or Tuple with gymnasium.spaces.flatten."
    )
