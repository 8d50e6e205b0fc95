"""Wrappers that change how a game starts, ends and pays."""

from typing import Any

import gymnasium as gym

from .frames import Step

NOOP = 0


class NoopStart(gym.Wrapper):
    """Start each game after 1 to `noop_max` frames of doing nothing, so that no two need be the same."""

    def __init__(self, env: gym.Env, noop_max: int = 30) -> None:
        super().__init__(env)
        self.noop_max = noop_max

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.np_random.integers(1, self.noop_max + 1)):
            observation, _, terminated, truncated, info = self.env.step(NOOP)
            if terminated or truncated:
                observation, info = self.env.reset(options=options)
        return observation, info


class LifeLoss(gym.Wrapper):
    """Set `info["life_lost"]` when `info["lives"]` drops. The game goes on; a learner may stop bootstrapping there."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._lives = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._lives = info.get("lives", 0)
        return observation, info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # The counter can rise, and reads 0 throughout some games, so only a drop means anything.
        lives = info.get("lives", 0)
        info["life_lost"] = lives < self._lives
        self._lives = lives
        return observation, float(reward), terminated, truncated, info


class Fire(gym.Wrapper):
    """Serve for the agent: the first action of a game, or of a life, is replaced by FIRE.

    No step is added or hidden. Games without a FIRE action are unchanged. `after_life` needs `LifeLoss` inside.
    """

    def __init__(self, env: gym.Env, on_reset: bool = True, after_life: bool = True) -> None:
        super().__init__(env)
        self.on_reset = on_reset
        self.after_life = after_life
        meanings: list[str] = getattr(env.unwrapped, "get_action_meanings", list)()
        self._fire = meanings.index("FIRE") if "FIRE" in meanings else None
        self._serving = False

    def action_played(self, action: int) -> int:
        """What the next `step` will press if the agent chooses `action`."""
        return self._fire if self._serving and self._fire is not None else action

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._serving = self.on_reset
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(self.action_played(action))
        self._serving = self.after_life and info["life_lost"]
        return observation, float(reward), terminated, truncated, info


class ClipReward(gym.Wrapper):
    """Clip a step's reward to [-1, 1]. `info["raw_reward"]` keeps the points, from which scores are summed."""

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info["raw_reward"] = points = float(reward)
        return observation, max(-1.0, min(1.0, points)), terminated, truncated, info
