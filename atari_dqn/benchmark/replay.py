"""What the replay memory takes for each transition of random play."""

from typing import Any

from atari_dqn.environments import spaces_of
from atari_dqn.settings import Config
from atari_dqn.training.preflight import measure_replay

STEPS = 4096


def replay_size(config: Config) -> dict[str, Any]:
    return {"game": config.game, "bytes_per_transition": measure_replay(config, spaces_of(config), STEPS)}
