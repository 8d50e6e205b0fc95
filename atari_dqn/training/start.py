"""Starts or continues a run. Whatever can be refused is refused before the folder is touched."""

from contextlib import ExitStack, closing
from pathlib import Path

import torch

from atari_dqn.runs.claim import existing_run, lock, move_aside, require_same_settings
from atari_dqn.settings import Config
from atari_dqn.signals import StopRequest
from atari_dqn.speed.hardware import tuned_threads
from atari_dqn.training.loop import DeepTrainer
from atari_dqn.training.online import OnlineTrainer
from atari_dqn.training.preflight import Plan, describe, plan_run
from atari_dqn.training.progress import Display, say
from atari_dqn.training.session import Session
from atari_dqn.training.trainer import Trainer


def make_trainer(config: Config, plan: Plan) -> Trainer:
    if config.learner == "deep":
        return DeepTrainer(config, plan.spaces, plan.placement)
    return OnlineTrainer(config, plan.spaces)


def train_in(path: Path, config: Config, name: str, fresh: bool) -> None:
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))  # the caller's own streams are left as they were
        plan = plan_run(config)
        if plan.placement.device.type == "cuda":
            stack.enter_context(torch.random.fork_rng([plan.placement.device]))
        stack.enter_context(tuned_threads(plan.placement.learner_threads))
        trainer = stack.enter_context(closing(make_trainer(config, plan)))
        if fresh and existing_run(path):
            say(f"The earlier run is now in {move_aside(path)}.")
        stack.callback(lock(path).release)
        if run := existing_run(path):  # looked at again, now that nobody else can be writing it
            require_same_settings(run, config)
        stop = stack.enter_context(StopRequest())
        say(describe(config, name, plan, path))
        Session(trainer, plan, path, name, stop, stack.enter_context(closing(Display()))).run()
