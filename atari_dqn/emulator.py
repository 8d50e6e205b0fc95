"""An Atari console as a Gymnasium environment: one frame a step, (210, 160, 3) RGB."""

from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms

from atari_dqn.errors import UserError

FRAMES_PER_SECOND = 60


class Emulator(gym.Env):
    """A game is a pure function of its seed and its actions, which is what lets a run resume in mid-game.

    ale-py's own environment has that property only if it reloads the ROM for every seed, which takes 20 times as
    long as a reset. This one restores the console as it was at power-on, and draws sticky actions itself.
    """

    render_mode = "rgb_array"

    def __init__(
        self, rom: str, sticky_actions: float = 0.0, max_frames: int = 0, mode: int | None = None, difficulty: int = 0
    ) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.ale = ALEInterface()
        self.ale.setInt("random_seed", 0)
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.setInt("max_num_frames_per_episode", max_frames)
        if not (path := roms.get_rom_path(rom)):
            raise UserError(f"ale-py has no ROM for {rom}. Install ale-py again.")
        self.ale.loadROM(path)
        if mode is not None:
            self.ale.setMode(_checked("mode", mode, self.ale.getAvailableModes(), rom))
        if difficulty:
            self.ale.setDifficulty(_checked("difficulty", difficulty, self.ale.getAvailableDifficulties(), rom))
        self._power_on = self.ale.cloneState(include_rng=True)
        self._buttons = self.ale.getMinimalActionSet()
        self._held = Action.NOOP
        self._undrawn = 0
        self.sticky_actions = sticky_actions
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": FRAMES_PER_SECOND}
        self.action_space = gym.spaces.Discrete(len(self._buttons))
        self.observation_space = gym.spaces.Box(0, 255, (*self.ale.getScreenDims(), 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.ale.restoreState(self._power_on)
        self.ale.reset_game()
        self._held, self._undrawn = Action.NOOP, 0
        return self.ale.getScreenRGB(), {"lives": self.ale.lives()}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        # Sticky actions (Machado et al. 2018): on each frame the console may keep the previous input.
        if not self.sticky_actions or self.np_random.random() >= self.sticky_actions:
            self._held = self._buttons[action]
        ale = self.ale
        reward = ale.act(self._held)
        terminated, truncated = ale.game_over(with_truncation=False), ale.game_truncated()
        self._undrawn -= 1
        screen = ale.getScreenRGB() if self._undrawn < 0 or terminated or truncated else None
        return screen, reward, terminated, truncated, {"lives": ale.lives()}

    def leave_undrawn(self, frames: int) -> None:
        """Give None for the next frames, unless the game ends on one. Copying a screen costs a third of playing it."""
        self._undrawn = frames

    def render(self) -> Any:
        return self.ale.getScreenRGB()

    def get_action_meanings(self) -> list[str]:
        return [button.name for button in self._buttons]


def _checked(setting: str, value: int, available: list[int], rom: str) -> int:
    if value not in available:
        raise UserError(f"{rom} has no {setting} {value}. Choose one of {', '.join(map(str, available))}.")
    return value
