"""The DQN training loop, for images and vectors, on CPU and GPU."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from atari_dqn.environments import Spaces, portable
from atari_dqn.replay.priorities import Errors
from atari_dqn.settings import Config
from atari_dqn.speed.hardware import Placement
from atari_dqn.speed.prefetch import Balancer, Order
from atari_dqn.speed.worker import Host, InProcess, Worker
from atari_dqn.training.actor import Actor, Block
from atari_dqn.training.learner import Learner
from atari_dqn.training.trainer import Trainer, Watcher

ACTOR_FILE = "actor.zip"


class DeepTrainer(Trainer):
    """The actor plays a block of steps and samples its batches; the learner makes their updates.

    With `actor_lag = 1`, block k + 1 is played while block k is learned from, with the weights that block k - 1 left.
    With one game, blocks of one step and no lag, this is the textbook algorithm.
    """

    def __init__(self, config: Config, spaces: Spaces, placement: Placement) -> None:
        super().__init__(config, spaces)
        host = Worker if placement.actor_process else InProcess
        self.actor: Host = host(Actor, portable(config), spaces, self._network, placement)
        if config.uses_background:
            self.actor.start("background")
            self._network.get_buffer("background").copy_(torch.from_numpy(self.actor.finish()))
        self.learner = Learner(config, self._network, placement.device, placement.dtype)
        self._weights_for_block = dict.fromkeys(range(config.actor_lag + 1), self.learner.online.snapshot())
        self._errors_for_block: dict[int, list[Errors]] = {}
        prefetch = placement.streams_are_alike and config.target_network and not config.tau
        self._balancer = Balancer(config) if prefetch else None

    def train(self, until: int, watch: Watcher) -> None:
        config = self.config
        unlearned: list[Block] = []
        pause = False
        while self.step < until and self.episodes_left() > 0 and not pause:
            number = self.step // config.block_steps
            end = min(until, (number + 1) * config.block_steps)
            weights, errors = self._weights_for_block[number], self._errors_for_block.pop(number, [])
            self.actor.start("play", end, self.episodes_left(), weights, errors, self._prefetch())
            if unlearned:
                pause = self._learn(unlearned.pop(), watch)
            block: Block = self.actor.finish()
            self.step = block.step
            self.episodes += len(block.episodes)
            if config.actor_lag:
                unlearned.append(block)
            else:
                pause = self._learn(block, watch)
        if unlearned:
            self._learn(unlearned.pop(), watch)

    def _learn(self, block: Block, watch: Watcher) -> bool:
        config, learner = self.config, self.learner
        number = (block.step - 1) // config.block_steps
        served = number + 1 + config.actor_lag  # the first block that is played with what this one teaches
        for batch in block.batches:
            errors = learner.update(batch)
            if batch.indices is not None:
                found = Errors(batch.indices.copy(), errors.abs().cpu().numpy())  # a block's memory is soon reused
                self._errors_for_block.setdefault(served, []).append(found)
        self.updates += len(block.batches)
        self.searching = block.searching
        self.require_finite(learner.loss.item())
        if block.step % config.block_steps == 0:
            learner.update_average(block.step)
            self._weights_for_block[served] = learner.online.snapshot()
            del self._weights_for_block[number]
        return watch(block.step, block.episodes)

    def _prefetch(self) -> Order | None:
        if self._balancer is None:
            return None
        return self._balancer.order(self.learner.target, self.learner.target_copies, self.actor.was_late)

    def latest_update(self) -> tuple[float, float]:
        return self.learner.loss.item(), self.learner.predicted.mean().item()

    def network(self) -> nn.Module:
        has_averaged = self.step - self.step % self.config.block_steps > self.config.learning_starts
        (self.learner.average if has_averaged else self.learner.online).write_to(self._network)
        return super().network()

    def save(self, folder: Path) -> dict[str, Any]:
        self.actor.start("save", folder / ACTOR_FILE)
        self.actor.finish()
        acting = {str(number): weights for number, weights in self._weights_for_block.items()}
        errors = {str(number): list(map(list, found)) for number, found in self._errors_for_block.items()}
        state: dict[str, Any] = {
            "learner": self.learner.state(),
            "weights_for_block": acting,
            "errors_for_block": errors,
        }
        if self.learner.online.device.type == "cuda":  # a user's network may have dropout
            state["cuda"] = torch.cuda.get_rng_state(self.learner.online.device)
        return super().save(folder) | state

    def restore(self, state: dict[str, Any], folder: Path) -> int:
        self.actor.start("restore", folder / ACTOR_FILE)
        super().restore(state, folder)
        self.learner.restore(state["learner"])
        if "cuda" in state and self.learner.online.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"], self.learner.online.device)
        self._weights_for_block = {int(number): weights for number, weights in state["weights_for_block"].items()}
        errors = state.get("errors_for_block", {})  # a run stored by 0.1 has none
        self._errors_for_block = {int(number): [Errors(*each) for each in found] for number, found in errors.items()}
        return self.actor.finish()

    def close(self) -> None:
        self.actor.close()
