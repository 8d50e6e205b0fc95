"""Gymnasium wrappers that turn RGB frames into what DQN sees, one named step each.

In the order that they are applied: NoopStart, Grey, FrameSkip, Resize, FrameStack, LifeLoss, Fire, ClipReward.
"""

from .episodes import ClipReward, Fire, LifeLoss, NoopStart
from .frames import ChannelsFirst, FrameSkip, FrameStack, Grey, Resize

__all__ = [
    "ChannelsFirst",
    "ClipReward",
    "Fire",
    "FrameSkip",
    "FrameStack",
    "Grey",
    "LifeLoss",
    "NoopStart",
    "Resize",
]
