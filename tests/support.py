"""Shared by the tests."""

import csv
import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from atari_dqn.training.preflight import plan_run
from atari_dqn.training.start import make_trainer

ROOT = Path(__file__).parent.parent
# Enough to pass the start of learning, several target copies and the ring's wrap within a few hundred steps.
SMALL_ATARI = {
    "num_envs": 2, "block_steps": 8, "learning_starts": 40, "buffer_size": 150, "target_every": 50, "batch_size": 4,
    "epsilon_steps": 100, "hidden": 32, "max_frames": 400, "eval_every": 0, "eval_max_frames": 200, "log_every": 20,
    "video": False,
}  # fmt: skip
SMALL_VECTOR = {
    "learning_starts": 40, "buffer_size": 150, "target_every": 50, "batch_size": 8, "epsilon_steps": 100,
    "hidden": "32,32", "eval_every": 100, "eval_episodes": 2, "eval_max_frames": 100, "log_every": 20, "video": False,
}  # fmt: skip


class Corridor(gym.Env):
    """Shows its step count, pays 1 a step, and ends after `length` steps: by a game over, or else by a time limit."""

    observation_space = gym.spaces.Box(0, 1000, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=3, game_over=True):
        self.length, self.game_over = length, game_over

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = np.zeros(1, np.float32)
        return self.position, {}

    def step(self, action):
        self.position += 1  # in place, as careless environments do
        end = bool(self.position[0] == self.length)
        return self.position, 1.0, end and self.game_over, end and not self.game_over, {}


@contextmanager
def trainer_for(config):
    with closing(make_trainer(config, plan_run(config))) as trainer:
        yield trainer


def never_pause(step, episodes):
    return False


def flags(settings):
    def one(name, value):
        name = name.replace("_", "-")
        return [f"--{'' if value else 'no-'}{name}"] if isinstance(value, bool) else [f"--{name}", str(value)]

    return [word for name, value in settings.items() for word in one(name, value)]


def start_training(settings, run_dir):
    command = [sys.executable, "-m", "atari_dqn", "train", "--run-dir", str(run_dir), *flags(settings)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def wait_for(condition, process=None):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def summary(run_dir):
    return json.loads(Path(run_dir, "summary.json").read_text())


def points(run_dir):
    (events,) = Path(run_dir).glob("events.*")
    loaded = LegacyEventFileLoader(str(events)).Load()
    return [(value.tag, event.step, value.simple_value) for event in loaded for value in event.summary.value]


def outcome(run_dir):
    """All that a run leaves, less what depends on the clock."""
    run_dir = Path(run_dir)
    files = ["model.safetensors", "best.safetensors", "evaluations.csv", "values.csv", "final_evaluation.json"]
    return {
        **{name: (run_dir / name).read_bytes() for name in files if (run_dir / name).exists()},
        "episodes": [row | {"seconds": None} for row in rows(run_dir / "episodes.csv")],
        "points": [(tag, step, tag == "charts/SPS" or value) for tag, step, value in points(run_dir)],
        "counts": [summary(run_dir)[key] for key in ("status", "steps", "updates", "episodes", "best")],
    }
