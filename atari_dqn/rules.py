"""The learning rules, as pure functions of batches. Every learner, from the table to Double DQN, uses these.

A discount is gamma, or 0 where the game ended, so no rule needs a branch for terminal states.
"""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

type Loss = Callable[[Tensor, Tensor], Tensor]


def q_learning_target(rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """y = r + gamma max_a Q(s', a)  (Watkins 1989; Mnih et al. 2015)."""
    return rewards + discounts * next_values.amax(1)


def double_q_target(rewards: Tensor, discounts: Tensor, next_values: Tensor, chooser_values: Tensor) -> Tensor:
    """y = r + gamma Q(s', argmax_a Q_chooser(s', a))  (van Hasselt 2010; van Hasselt et al. 2016)."""
    best_actions = chooser_values.argmax(1, keepdim=True)
    return rewards + discounts * next_values.gather(1, best_actions).squeeze(1)


def huber_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """The mean of e^2 / 2 where the error e is within 1, and of |e| - 1/2 beyond: the paper's error clipping."""
    return functional.huber_loss(predicted, targets)


def squared_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """The mean of e^2."""
    return functional.mse_loss(predicted, targets)


LOSSES: dict[str, Loss] = {"huber": huber_loss, "squared": squared_loss}
