"""The replay memory."""

from atari_dqn.replay.memory import ReplayMemory, Transition, Transitions

__all__ = ["ReplayMemory", "Transition", "Transitions"]
