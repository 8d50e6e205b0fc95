"""52 kills at random moments. It takes minutes, so it runs only when asked: python scripts/test.py -m soak"""

import os
import random
import signal
import time
from pathlib import Path

import pytest

from atari_dqn import configure, train
from support import SMALL_ATARI, SMALL_VECTOR, outcome, start_training, summary, wait_for

ATARI = SMALL_ATARI | {"eval_every": 400, "eval_episodes": 1}
CASES = {
    "Breakout": ATARI,
    "Qbert": ATARI | {"sticky_actions": 0.25, "double": True},
    "CartPole": SMALL_VECTOR,
    "LunarLander": SMALL_VECTOR,
}


@pytest.mark.soak
@pytest.mark.parametrize("game", CASES)
def test_random_kills_change_nothing(game):
    settings = CASES[game] | {"game": game}
    chance, path, inside_checkpoints = random.Random(game), Path("run"), 0
    for _ in range(13):
        earlier = max((int(each.name) for each in path.glob("checkpoint/0*")), default=0)
        process = start_training(settings | {"steps": "1M", "checkpoint_seconds": 0.01}, path)
        if chance.random() < 0.8:
            wait_for((path / "checkpoint" / f"{earlier + 3:08d}").exists, process)  # well into training
            time.sleep(chance.uniform(0, 0.7))
        else:
            time.sleep(chance.uniform(0.3, 3))  # while it starts or resumes
        number = chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL])
        chance.choice([os.kill, os.killpg])(process.pid, number)
        error = process.communicate()[1]  # which also waits for any worker, as that shares the pipe
        assert process.returncode in (-number, 128 + number) and "Traceback" not in error, error
        inside_checkpoints += (path / "checkpoint" / "partial").exists()

    config = configure(**settings, steps=summary(path)["steps"] + 2000)
    assert outcome(train(config, path).path) == outcome(train(config, "straight").path)
    print(f"{game}: {inside_checkpoints} kills inside a checkpoint, identical at step {config.steps}")
