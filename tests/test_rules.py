import pytest
import torch

from atari_dqn import rules
from atari_dqn.exploration import epsilon_at, epsilon_greedy
from atari_dqn.optimizers import Adam, NatureRMSProp
from atari_dqn.seeding import Stream, generator
from atari_dqn.settings import Config

REWARDS, DISCOUNTS = torch.tensor([1.0, -1.0, 2.0]), torch.tensor([0.5, 0.9, 0.0])
NEXT_VALUES = torch.tensor([[2.0, 100.0], [-3.0, -5.0], [7.0, 8.0]])


def test_the_q_learning_target():
    assert rules.q_learning_target(REWARDS, DISCOUNTS, NEXT_VALUES).tolist() == pytest.approx([51, -3.7, 2])


def test_the_double_target_values_the_choosers_action():
    chooser = torch.tensor([[9.0, 0.0], [0.0, 9.0], [9.0, 0.0]])
    assert rules.double_q_target(REWARDS, DISCOUNTS, NEXT_VALUES, chooser).tolist() == pytest.approx([2, -5.5, 2])


@pytest.mark.parametrize(
    ("loss", "value", "slopes"), [("huber", (0.125 + 2.5) / 2, [0.25, -0.5]), ("squared", (0.25 + 9) / 2, [0.5, -3])]
)
def test_losses_and_their_slopes(loss, value, slopes):
    predicted = torch.tensor([1.5, 0.0], requires_grad=True)
    result = rules.LOSSES[loss](predicted, torch.tensor([1.0, 3.0]))
    result.backward()
    assert (result.item(), predicted.grad.tolist()) == (value, slopes)


def test_rmsprop_by_hand():
    weights = torch.zeros(1)
    optimizer = NatureRMSProp(weights, learning_rate=0.1, eps=0.01)
    optimizer.step(torch.tensor([2.0]))  # E[g] = 0.1, E[g^2] = 0.2
    first = -0.1 * 2 / (0.2 - 0.1**2 + 0.01) ** 0.5
    assert weights.item() == pytest.approx(first)
    optimizer.step(torch.tensor([-1.0]))  # E[g] = 0.045, E[g^2] = 0.24
    assert weights.item() == pytest.approx(first + 0.1 / (0.24 - 0.045**2 + 0.01) ** 0.5)


def test_rmsprop_on_a_mean_loss_takes_the_papers_step_on_a_summed_one():
    from atari_dqn import configure

    ours, papers = torch.zeros(50), torch.zeros(50)
    config = configure("Pong", preset="nature")
    optimizers = NatureRMSProp(ours, config.learning_rate, config.optimizer_eps), NatureRMSProp(papers, 2.5e-4, 0.01)
    for summed in torch.randn(20, 50, generator=torch.Generator().manual_seed(0)) * torch.logspace(-3, 1, 50):
        optimizers[0].step(summed / 32)
        optimizers[1].step(summed)
    torch.testing.assert_close(ours, papers, rtol=1e-5, atol=1e-9)


def test_adam_matches_torchs():
    ours, theirs = torch.ones(20), torch.ones(20, requires_grad=True)
    optimizer, reference = Adam(ours, 1e-2, 1e-4), torch.optim.Adam([theirs], 1e-2, eps=1e-4)
    for theirs.grad in torch.randn(30, 20, generator=torch.Generator().manual_seed(0)):
        optimizer.step(theirs.grad)
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("linear", [1, 0.9, 0.5, 0.1, 0.1]),
        ("exponential", [1, 0.9, 0.585225, 0.394304, 0.1]),
        ("constant", [1] + [0.1] * 4),
    ],
)
def test_epsilon_schedules(schedule, expected):
    config = Config(epsilon_schedule=schedule, random_steps=10, epsilon_start=0.9, epsilon_end=0.1, epsilon_steps=100)
    assert [epsilon_at(step, config) for step in (9, 10, 60, 110, 10**6)] == pytest.approx(expected, abs=1e-6)


def test_epsilon_greedy_explores_evenly():
    actions = epsilon_greedy(lambda: [2] * 10_000, 10_000, 4, 0.2, generator(0, Stream.EXPLORATION))
    assert [actions.count(action) for action in range(4)] == pytest.approx([500, 500, 8500, 500], abs=100)


def test_neighbouring_seeds_share_no_stream():
    streams = [generator(seed, stream, lane) for seed in range(8) for stream in Stream for lane in range(16)]
    draws = [number for stream in streams for number in stream.integers(2**62, size=20).tolist()]
    assert len(set(draws)) == len(draws)
