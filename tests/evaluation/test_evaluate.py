import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from atari_dqn import UserError, evaluate, load
from atari_dqn.commands import main
from atari_dqn.environments import make_env, spaces_of
from atari_dqn.evaluation.games import compare_values, evaluation_config, play_games
from atari_dqn.networks import make_network
from atari_dqn.runs import models
from support import Corridor


def test_importing_the_package_imports_nothing_slow():
    code = "import sys, atari_dqn; atari_dqn.Config, atari_dqn.UserError; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_scores_are_those_of_a_plain_gymnasium_loop(cartpole):
    env = gym.make("CartPole-v1")
    for game in evaluate(cartpole, 40, epsilon=0).games:
        observation, points, over = env.reset(seed=game.seed)[0], 0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(cartpole.act(observation))
            points, over = points + reward, terminated or truncated
        assert points == game.score


def test_fewer_episodes_are_the_first_of_more(breakout):
    protocol = {"epsilon": 0.3, "sticky_actions": 0.25, "cores": 1}
    games = evaluate(breakout, 6, **protocol).games
    assert evaluate(breakout, 2, **protocol).games == games[:2]
    assert len({tuple(game.actions) for game in games}) == 6
    assert evaluate(breakout, 1, seed=1, **protocol).games[0] not in games


def test_games_are_the_same_in_a_worker(untrained):
    parent, folder = os.getpid(), Path.cwd()

    class Noise(gym.Env):
        """While `wait` exists, the parent plays on only once a worker has joined in."""

        observation_space, action_space = gym.spaces.Box(0, 255, (40, 40), np.uint8), gym.spaces.Discrete(4)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.np_random.integers(256, size=(40, 40), dtype=np.uint8), {}

        def step(self, action):
            if os.getpid() != parent:
                (folder / "wait").unlink(missing_ok=True)
            while (folder / "wait").exists():
                time.sleep(0.02)
            return self.reset()[0], action, self.np_random.random() < 0.1, False, {}

    model = untrained(Noise, hidden=16).model
    alone = play_games(model, list(range(11)), cores=1)
    (folder / "wait").touch()
    assert play_games(model, list(range(11)), cores=2) == alone


def test_a_policy_that_never_serves_is_truncated(untrained):
    idle = untrained("Breakout", hidden=8, fire_on_reset=False, fire_after_life=False)
    idle.network.output.bias.data[0] = 1e6
    facts = evaluate(idle, 2, epsilon=0, noop_max=0, max_frames=200, cores=1).to_dict()
    assert (facts["scores"], facts["lengths"], facts["truncated"]) == ([0, 0], [50, 50], [True, True])


def test_realised_values_are_discounted_returns():
    assert compare_values([4, 2], [1, 2], [0.5, 0], None) == (3, 2)  # returns 1 + 0.5 * 2, and 2
    assert compare_values([4, 2], [1, 2], [0.5, 0.5], 8) == (2, 2)  # 4 - 0.25 * 8 and 1 + 0.5 * 2, alone


def test_right_values_equal_realised_ones_under_a_time_limit():
    predicted, realised = compare_values([100] * 500, [1] * 500, [0.99] * 500, 100)
    assert 95 < realised < 100
    assert predicted == pytest.approx(realised)


def test_values_are_in_the_units_of_training(breakout):
    """Rewards are clipped and stop at a lost life, while the score is raw and whole."""
    config = replace(breakout.config, game="SpaceInvaders", gamma=1.0, eval_epsilon=1.0, eval_max_frames=10_000)
    spaces = spaces_of(config)
    model = replace(breakout.model, config=config, spaces=spaces, network=make_network(config, spaces))
    (game,) = play_games(model, [0], cores=1)
    env, lives = make_env(evaluation_config(config)), [[]]
    env.reset(seed=0)
    for action in game.actions:
        _, reward, _, _, info = env.step(action)
        lives[-1].append(reward)
        lives += [[]] if info["life_lost"] else []
    returns = [sum(life[step:]) for life in lives for step in range(len(life))]
    assert game.realised == pytest.approx(sum(returns) / len(returns))
    assert game.score > sum(map(sum, lives)) > 0


def test_evaluating_leaves_the_callers_random_stream_alone(cartpole, saved):
    run, before = saved(cartpole), torch.get_rng_state()
    evaluate(run, 2)
    assert torch.equal(before, torch.get_rng_state())


def test_the_command_prints_and_stores_its_result(breakout, saved, capsys):
    run = saved(breakout)
    flags = ["--episodes", "2", "--epsilon", "1", "--max-frames", "18000", "--cores", "1", "--json"]
    assert main(["evaluate", "run", *flags]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["weights"], facts["step"], facts["protocol"]["epsilon"]) == ("best", 100, 1)
    assert facts["human_normalised"] == pytest.approx(100 * (statistics.mean(facts["scores"]) - 1.7) / (31.8 - 1.7))
    (stored,) = (run / "evaluated").iterdir()
    assert json.loads(stored.read_text()).items() <= facts.items()


def test_a_score_that_no_baseline_covers_is_not_normalised(breakout, saved, capsys):
    saved(breakout)
    assert main(["evaluate", "run", "--episodes", "1", "--max-frames", "400", "--mode", "4"]) == 0
    out = capsys.readouterr().out
    assert "no baseline covers" in out
    assert "%" not in out


def test_outside_atari_the_protocol_has_only_what_applies(cartpole):
    assert evaluate(cartpole, 1, epsilon=0).protocol == {"epsilon": 0, "max_frames": 500, "frame_skip": 1}
    protocol = evaluate(cartpole, 1, max_frames=50, noop_max=2).protocol
    assert (protocol["max_frames"], protocol["noop_max"]) == (50, 2)


def test_each_protocol_is_stored_apart(cartpole, saved, capsys):
    run = saved(cartpole)
    for flags in ([], [], ["--weights", "last"], ["--epsilon", "0.5"], ["--seed", "1"], ["--episodes", "1"]):
        assert main(["evaluate", "run", *flags]) == 0
    assert len(list((run / "evaluated").iterdir())) == 5
    scores = evaluate(cartpole).scores
    assert f"{np.mean(scores):.2f} +/- {np.std(scores, ddof=1) / 30**0.5:.2f}" in capsys.readouterr().out


def test_a_folder_that_cannot_be_written_still_gets_its_result(cartpole, saved, capsys):
    (saved(cartpole) / "evaluated").touch()
    assert main(["evaluate", "run", "--json"]) == 0
    out, err = capsys.readouterr()
    assert len(json.loads(out)["scores"]) == 30
    assert "not stored" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "nowhere. Name a run's folder"),
        ("~nouser/x", "there is no file or folder"),
        pytest.param("x" * 300, "there is no file or folder", id="too long a name"),
        (".", "neither a run nor an export"),
        ("run/bets", f"Did you mean {Path('run/best.safetensors')} or {Path('run/model.safetensors')}?"),
        ("run --game Pong", "unknown flag --game. See"),
        ("run -epsilon 0", "Did you mean --epsilon"),
        ("run/config.toml", "not an atari-dqn model"),
        ("run/best.safetensors --weights last", "only a run's best weights"),
        ("run --episodes 0", "episodes must be between 1"),
        ("run --epsilon 2", "error: epsilon must be between 0 and 1"),
        ("run --seed -1", "seed must be"),
        ("run --sticky-actions 0.25", "no effect outside Atari"),
        ("run --mode 1", "no effect outside Atari"),
        ("run --max-frames 501", "after 500 frames"),
        ("run --noop-max 30 --max-frames 20", "during their 30 no-ops"),
        ("run --inspect", "Add --video"),
        ("run --video a.avi", ".mp4 or .gif"),
        ("run --video run/config.toml/a.mp4", "config.toml is a file, not a folder"),
    ],
)
def test_bad_input_is_refused_before_any_game(cartpole, saved, capsys, arguments, message):
    run = saved(cartpole)
    assert main(["evaluate", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert not out and not (run / "evaluated").exists()


@pytest.mark.skipif(os.name != "posix", reason="replaces an open file")
def test_a_model_that_training_replaces_while_it_is_read_still_opens(cartpole, saved, monkeypatch):
    run = saved(cartpole)
    monkeypatch.setattr(
        models, "check_format", lambda *_: (run / "model.safetensors").replace(run / "best.safetensors")
    )
    (run / "model.safetensors").write_bytes(replace(cartpole.model, network=torch.nn.Linear(1, 1)).to_bytes())
    assert load(run).model.step == 100


def test_own_code_must_come_from_the_caller(untrained, saved):
    def Line(shape, actions):
        return torch.nn.Linear(shape[0], actions)

    run = saved(untrained(partial(Corridor, 5), network=Line))
    with pytest.raises(UserError, match="its own network, Line"):
        load(run)
    with pytest.raises(UserError, match="its own env, Corridor"):
        evaluate(load(run, network=Line))
    with pytest.raises(UserError, match="environment that it was trained on"):
        evaluate(load(run, network=Line, env=partial(gym.make, "CartPole-v1")))
    assert evaluate(load(run, network=Line, env=partial(Corridor, 5)), 2).scores == [5, 5]
