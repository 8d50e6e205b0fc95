"""The learning half of DQN: one gradient update, and the target network that it bootstraps from."""

from typing import Any

import torch
from torch import Tensor, nn

from atari_dqn.optimizers import OPTIMIZERS
from atari_dqn.replay.batch import Batch
from atari_dqn.rules import LOSSES, double_q_target, q_learning_target
from atari_dqn.settings import Config
from atari_dqn.speed.engine import Engine
from atari_dqn.speed.kernels import make_engine
from atari_dqn.training.resets import Resets


class Learner:
    def __init__(self, config: Config, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        self.config = config
        self.online = make_engine(network, device, dtype)
        self.target = make_engine(network, device, dtype) if config.target_network else self.online
        self.average = Engine(network, device, torch.float32) if config.average_steps else self.online
        self.target_copies = 0
        self._resets = Resets(config, self.online)
        self.optimizer = OPTIMIZERS[config.optimizer](self.online.weights, config.learning_rate, config.optimizer_eps)
        self.loss_function = config.custom.loss or LOSSES[config.loss]
        self.loss = self.predicted = torch.zeros(())  # of the latest update

    def update(self, batch: Batch) -> Tensor:
        """Returns each transition's error."""
        config = self.config
        self._resets.catch_up(batch.step)
        if config.target_network and not config.tau and batch.target_copies(config) > self.target_copies:
            self.target.follow(self.online)
            self.target_copies = batch.target_copies(config)

        targets = self.targets(batch)
        values = self.online.forward(batch.observations)
        actions = self.online.to_device(batch.actions[:, None])
        predicted = values.gather(1, actions).view(-1).requires_grad_()
        loss = self.loss_function(predicted, targets)
        (slopes,) = torch.autograd.grad(loss, predicted)
        if batch.importance is not None:
            slopes = slopes * self.online.to_device(batch.importance)
        self.online.backward(torch.zeros_like(values).scatter_(1, actions, slopes[:, None]))
        self.online.apply(self.optimizer, config.max_grad_norm)
        self.loss, self.predicted = loss.detach(), predicted.detach()

        if config.target_network and config.tau:
            self.target.follow(self.online, config.tau)
        return targets - self.predicted

    def targets(self, batch: Batch) -> Tensor:
        rewards, discounts = self.online.to_device(batch.rewards), self.online.to_device(batch.discounts)
        if batch.next_values is None:
            next_values = self.target.values(batch.next_observations)
        else:
            next_values = self.online.to_device(batch.next_values)
        if self.config.double:
            return double_q_target(rewards, discounts, next_values, self.online.values(batch.next_observations))
        return q_learning_target(rewards, discounts, next_values)

    def update_average(self, step: int) -> None:
        """After each whole block. A plain mean at first, and an exponential one once it spans `average_steps`."""
        config = self.config
        if config.average_steps and step > config.learning_starts:
            span = min(step - config.learning_starts, config.average_steps)
            self.average.follow(self.online, config.block_steps / span)

    def state(self) -> dict[str, Any]:
        return {
            "online": self.online.snapshot(),
            "target": self.target.snapshot(),
            "average": self.average.snapshot() if self.config.average_steps else None,
            "target_copies": self.target_copies,
            "resets": self._resets.state(),
            "optimizer": self.optimizer.state(),
            "loss": self.loss,
            "predicted": self.predicted,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.online.load(state["online"])
        self.target.load(state["target"])
        if self.config.average_steps:
            self.average.load(state["average"])
        self.target_copies = state["target_copies"]
        if "resets" in state:  # a run stored by 0.4 has none
            self._resets.restore(state["resets"])
        self.optimizer.restore(state["optimizer"])
        self.loss, self.predicted = state["loss"], state["predicted"]
