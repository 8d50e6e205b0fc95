"""The conditions that an evaluation is played under, as results, model cards and reports state them."""

from typing import Any

import gymnasium as gym

from atari_dqn.games import atari_roms
from atari_dqn.settings.config import Config

AS_IN_TRAINING = ("sticky_actions", "noop_max", "mode", "difficulty", "frame_skip", "fire_on_reset", "fire_after_life")


def evaluation_protocol(config: Config, **changed: Any) -> dict[str, Any]:
    """Outside Atari, the cap is the one that ends games first, and what is switched off is left out."""
    protocol = {"epsilon": config.eval_epsilon, "max_frames": config.eval_max_frames}
    protocol |= {name: getattr(config, name) for name in AS_IN_TRAINING} | changed
    if config.game in atari_roms():
        return protocol
    if limit := time_limit(config):
        protocol["max_frames"] = min(limit, protocol["max_frames"] or limit)
    return {name: value for name, value in protocol.items() if value or name not in AS_IN_TRAINING}


def time_limit(config: Config) -> int | None:
    """The frames after which a registered environment ends its own games."""
    spec = None if config.custom.env else gym.registry.get(config.game)
    return spec.max_episode_steps if spec else None
