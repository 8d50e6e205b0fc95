"""A plain, sequential DQN that shares only the environment and the random streams with the loop."""

import copy

import numpy as np
import torch
from torch.nn import functional

from atari_dqn import configure
from atari_dqn.environments import make_env
from atari_dqn.seeding import Stream, draw_seed, generator
from support import SMALL_ATARI, never_pause, trainer_for


def textbook_dqn(config, network, steps):
    online, target = copy.deepcopy(network), copy.deepcopy(network)
    optimizer = torch.optim.Adam(online.parameters(), config.learning_rate, eps=config.optimizer_eps)
    envs = [make_env(config) for _ in range(config.num_envs)]
    seeds = [generator(config.seed, Stream.GAMES, lane) for lane in range(config.num_envs)]
    states = [env.reset(seed=draw_seed(stream))[0] for env, stream in zip(envs, seeds, strict=True)]
    exploring, sampling = generator(config.seed, Stream.EXPLORATION), generator(config.seed, Stream.REPLAY)
    memory, at_block_start = [], []
    priorities, largest, found_in_block = [], 1.0, []
    for step in range(1, steps + 1):
        if (step - 1) % config.block_steps == 0:
            at_block_start = [*at_block_start, copy.deepcopy(online)][-1 - config.actor_lag :]
            found_in_block.append([])
            for index, error in found_in_block.pop(0) if len(found_in_block) > 1 + config.actor_lag else ():
                priorities[index] = (error + 1e-6) ** config.priority_alpha
                largest = max(largest, priorities[index])
        lane = (step - 1) % len(envs)
        if lane == 0:
            epsilon = np.interp(step - 1, [0, config.epsilon_steps], [config.epsilon_start, config.epsilon_end])
            greedy = at_block_start[0](torch.tensor(np.array(states))).argmax(1).tolist()
            explores = exploring.random(len(envs)) < epsilon
            actions = [
                exploring.integers(envs[0].action_space.n) if e else g for e, g in zip(explores, greedy, strict=True)
            ]
        following, reward, terminated, truncated, info = envs[lane].step(actions[lane])
        memory.append(
            (states[lane], actions[lane], np.float32(reward), following, terminated or info.get("life_lost", False))
        )
        states[lane] = envs[lane].reset(seed=draw_seed(seeds[lane]))[0] if terminated or truncated else following

        due = step > config.learning_starts and step % config.train_every == 0
        for _ in range(config.gradient_steps * due):
            importance, oldest = 1, max(0, step - config.buffer_size)
            if config.prioritized:
                priorities += [largest] * (step - len(priorities))
                held = np.array(sorted(range(oldest, step), key=lambda index: index % config.buffer_size))
                chances = np.array(priorities)[held] / sum(priorities[oldest:])
                shares = (np.arange(config.batch_size) + sampling.random(config.batch_size)) / config.batch_size
                drawn = np.searchsorted(chances.cumsum(), shares)
                beta = np.interp(step, [0, config.priority_beta_steps], [config.priority_beta, 1])
                importance = torch.tensor((len(held) * chances[drawn]) ** -beta).float()
                importance /= importance.max()
                batch = [memory[i] for i in held[drawn]]
            elif config.replay:
                batch = [memory[i] for i in sampling.integers(oldest, step, config.batch_size)]
            else:
                batch = memory[-config.train_every :]
            s, a, r, s2, done = (torch.tensor(np.array(column)) for column in zip(*batch, strict=True))
            everyone = torch.arange(len(batch))
            with torch.no_grad():
                judged = (target if config.target_network else online)(s2)
                best = (online(s2) if config.double else judged).argmax(1)
                y = r + config.gamma * ~done * judged[everyone, best]
            loss = {"huber": functional.smooth_l1_loss, "squared": functional.mse_loss}[config.loss]
            optimizer.zero_grad()
            predicted = online(s)[everyone, a]
            (importance * loss(predicted, y, reduction="none")).mean().backward()
            if config.prioritized:
                found_in_block[-1] += zip(held[drawn], (y - predicted).abs().tolist(), strict=True)
            if config.max_grad_norm:
                torch.nn.utils.clip_grad_norm_(online.parameters(), config.max_grad_norm)
            optimizer.step()
            for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
                slow.data = (1 - config.tau) * slow.data + config.tau * fast.data
        if not config.tau and step % config.target_every == 0:
            target = copy.deepcopy(online)
    return online


def flat(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach().clone()


def distance_from_textbook(config, steps, reference=None):
    """As a share of how far the weights moved."""
    with trainer_for(config) as trainer:
        initial = copy.deepcopy(trainer.network())
        trainer.train(steps, never_pause)
        ours = flat(trainer.network())
    expected = flat(textbook_dqn(reference or config, initial, steps))
    return float((ours - expected).norm() / (expected - flat(initial)).norm())


def linear_network(shape, actions):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(shape), actions))


def small_breakout(**settings):
    learning = {"precision": "fp32", "learning_rate": 1e-3, "optimizer_eps": 1e-3, "target_every": 28}
    return configure("Breakout", **SMALL_ATARI | learning | settings)
