import os
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

from atari_dqn import Policy, UserError, load
from atari_dqn.environments import make_env

FIRE = 1


def test_raw_frames_give_the_game_that_the_wrapped_emulator_gives(breakout):
    wrapped = make_env(replace(breakout.config, noop_max=0))
    raw = gym.make("ALE/Breakout-v5", frameskip=1, repeat_action_probability=0)
    policy = Policy(breakout.model)
    for _ in range(2):  # a new game is noticed without a call of reset
        (stack, _), (frame, info) = wrapped.reset(seed=0), raw.reset(seed=0)
        serving, serves = True, 0
        while serves < 3:
            chosen = breakout.act(stack)
            for _ in range(4):
                action = policy.act(frame, info)
                assert action == (FIRE if serving else chosen)
                assert np.array_equal(policy.stack, stack)
                frame, *_, info = raw.step(action)
            serves += serving
            stack, *_, wrapped_info = wrapped.step(chosen)
            serving = wrapped_info["life_lost"]


@pytest.mark.parametrize(("frameskip", "told", "keys"), [(4, None, None), (2, None, None), (1, 1, 1), (4, None, 1)])
def test_a_step_is_four_frames_whatever_the_environment_skips(breakout, frameskip, told, keys):
    env, policy = gym.make("ALE/Breakout-v5", frameskip=frameskip), Policy(breakout.model)
    policy.reset(frameskip=told)
    frame, info = env.reset(seed=0)
    stacks = []
    for _ in range(24 // frameskip):
        frame, *_, info = env.step(policy.act(frame, {"lives": info["lives"]} if keys else info))
        if not stacks or policy.stack is not stacks[-1]:
            stacks.append(policy.stack)
    assert len(stacks) == 6
    assert np.array_equal(stacks[-1][:3], stacks[-2][1:])


def test_missing_lives_and_too_long_a_skip_are_pointed_out(breakout):
    policy, frame = Policy(breakout.model), np.zeros((210, 160, 3), np.uint8)
    with pytest.warns(UserWarning, match="lives"):
        policy.act(frame, {"episode_frame_number": 0})
    with pytest.raises(UserError, match="frameskip=1"):
        policy.act(frame, {"episode_frame_number": 5})


def test_batches_and_single_observations_agree(breakout, cartpole):
    random = np.random.default_rng(0)
    stacks = random.integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    for policy, batch in ((breakout, stacks), (cartpole, random.normal(size=(9, 4)))):
        assert (
            policy.act(batch).tolist() == [policy.act(one) for one in batch] == policy.act(torch.tensor(batch)).tolist()
        )
        assert type(policy.act(batch[0])) is int
        assert np.allclose(policy.values(batch)[1], policy.values(batch[1]), atol=1e-5)


def test_epsilon_is_seeded(cartpole):
    def draws():
        cartpole.reset(seed=1)
        return cartpole.act(np.zeros((50, 4)), epsilon=1).tolist()

    assert draws() == draws()
    assert set(draws()) == {0, 1}


def test_a_table_takes_the_numbers_of_states(untrained):
    policy = untrained("FrozenLake")
    policy.network.weights[:, 3, 2] = 1
    assert (policy.act(3), policy.act([0, 3]).tolist()) == (2, [0, 2])
    for state in (-1, 16, 0.5):
        with pytest.raises(UserError, match="from 0 to 15"):
            policy.act(state)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (np.zeros((4, 84, 84), np.float32), "uint8"),
        (np.zeros((84, 84, 4), np.uint8), "raw frame"),
        (np.zeros((84, 84), np.uint8), "raw frame"),
        (np.zeros((210, 160, 3)), "float64"),
        (np.zeros((3, 210, 160), np.uint8), "raw frame"),
        (np.zeros((0, 160, 3), np.uint8), "of shape"),
        (np.zeros((2, 210, 160, 3), np.uint8), "or a batch"),
        ((np.zeros((210, 160, 3), np.uint8), {}), "pass the first"),
        (None, "array of numbers"),
    ],
)
def test_wrong_observations_are_explained(breakout, observation, message):
    with pytest.raises(UserError, match=message):
        Policy(breakout.model).act(observation)


@pytest.mark.parametrize("shape", [(210, 160, 3), (4, 84, 84)])
def test_an_epsilon_in_the_place_of_info_is_refused(breakout, shape):
    with pytest.raises(UserError, match="pass epsilon="):
        breakout.act(np.zeros(shape, np.uint8), 0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_model_opens_from_a_folder_whose_name_is_not_utf8(cartpole, saved):
    policy = load(saved(cartpole).rename(os.fsdecode(b"caf\xe9")))
    assert policy.model.to_bytes() == cartpole.model.to_bytes()
