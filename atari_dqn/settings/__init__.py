"""Every setting, and how a preset, a file and flags become one checked `Config`. Importing this is instant."""

from atari_dqn.settings.config import Config, Custom

__all__ = ["Config", "Custom"]
