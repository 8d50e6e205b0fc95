"""Measure this project beside Stable-Baselines3, in one run. Close other programs first."""

import argparse
import json
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from atari_dqn.commands.flags import add_setting_flags, count, given_settings
from atari_dqn.errors import UserError
from atari_dqn.settings import Config
from atari_dqn.settings.values import show

GAMES = {"speed": ["Breakout", "Pong"], "solving": ["CartPole", "LunarLander"], "replay": ["atari57"]}
# Settings that the peer is given too, or that leave its work as it is.
SETTINGS = (
    "preset seed double optimizer batch_size train_every gradient_steps buffer_size target_every tau hidden "
    "epsilon_end sticky_actions num_envs block_steps actor_lag precision device cores"
)
FREE_UNDER_WEIGHTS = ("precision", "double", "epsilon_end")
SHAPE_OF_REPLAY = ("buffer_size", "frame_stack", "num_envs", "block_steps", "actor_lag")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [speed|solving|evaluating|replay] [--games NAME... | --run RUN] [options]"
    parser.add_argument(
        "task",
        nargs="?",
        default="speed",
        choices=["speed", "solving", "evaluating", "replay"],
        help="steps a second in training (the default) or evaluation, seconds to solve a game, or bytes of replay",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--games", "--game", nargs="+", metavar="NAME", help="games, or a set such as atari57")
    source.add_argument(
        "--run", metavar="RUN", help="read this run's agent and replay; with another --preset, its replay"
    )
    parser.add_argument("--rounds", type=count, default=3, metavar="N", help="turns a side, or seeds to solve (3)")
    parser.add_argument("--seconds", type=float, default=5.0, metavar="X", help="length of a turn (5)")
    parser.add_argument("--fill", type=count, default=30_000, metavar="N", help="random steps before timing (30k)")
    parser.add_argument("--episodes", type=count, default=30, metavar="N", help="games to evaluate (30)")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each result")
    add_setting_flags(parser, SETTINGS.split())


def run(arguments: argparse.Namespace) -> None:
    if not (0 < arguments.seconds <= 3600 and arguments.rounds and arguments.fill and arguments.episodes):
        raise UserError("--seconds must be above 0 and at most 3600, and --rounds, --fill and --episodes at least 1.")
    if not find_spec("stable_baselines3"):
        raise UserError("the benchmark needs Stable-Baselines3. Run: pip install stable-baselines3")
    if arguments.task != "speed" and bool(arguments.run) != (arguments.task == "evaluating"):
        raise UserError("evaluating needs --run RUN, and solving and replay take --games instead.")
    for result, line in _results(arguments):
        print(json.dumps(result) if arguments.json else line, flush=True)


def _results(arguments: argparse.Namespace) -> Iterator[tuple[dict[str, Any], str]]:
    from dataclasses import replace

    from atari_dqn.machine import usable_cores
    from atari_dqn.reports.published import game_sets
    from atari_dqn.runs import folder
    from atari_dqn.settings.resolve import configure

    settings = given_settings(arguments)
    if stored := arguments.run and folder.Run.open(arguments.run):
        configs = [_settings_for(stored.config, settings)]
    else:
        names = arguments.games or GAMES[arguments.task]
        configs = [configure(game, **settings) for name in names for game in game_sets().get(name, [name])]

    from atari_dqn.benchmark import evaluating, replay, solving, speed
    from atari_dqn.runs.models import read_model

    for config in configs:
        if arguments.task == "speed":
            result = speed.compare_speed(config, stored, arguments.fill, arguments.seconds, arguments.rounds)
            yield result, _speed_line(result)
        elif arguments.task == "solving":
            for seed in range(config.seed, config.seed + arguments.rounds):
                result = solving.compare_solving(replace(config, seed=seed))
                yield result, _solving_line(result)
        elif arguments.task == "replay":
            result = replay.replay_size(config)
            yield result, "{game}: {bytes_per_transition:,.0f} bytes a transition".format(**result)
        else:
            model = read_model(stored.path / folder.WEIGHTS["best"], config.custom)
            result = evaluating.compare_evaluating(model, arguments.episodes, usable_cores(config.cores))
            yield result, f"{_ratio(result)}; {result['ratio_to_one_env']:.1f}x its speed with one environment"


def _settings_for(stored: Config, settings: dict[str, Any]) -> Config:
    from atari_dqn.settings.resolve import configure, reconfigure

    if settings.get("preset", stored.preset).lower() == stored.preset:
        config = reconfigure(stored, settings)
        clashes = [name for name in config.differences(stored) if name not in FREE_UNDER_WEIGHTS]
    elif stored.learner != "deep" or not stored.replay:
        raise UserError("this run has no replay to lend to another preset. Use --games instead.")
    else:
        config = configure(stored.game, **settings)
        clashes = [name for name in config.differences(stored) if name in SHAPE_OF_REPLAY]
    if clashes:
        needed = ", ".join(f"{name} {show(getattr(stored, name))}" for name in clashes)
        raise UserError(f"this run can be measured only with its own {needed}. Set that, or use --games instead.")
    return config


def _ratio(result: dict[str, Any]) -> str:
    return (
        "{game}: {ratio:.1f}x. {steps_per_second:,.0f} steps/s against Stable-Baselines3's "
        "{peer_steps_per_second:,.0f} (environments {peer_envs}, threads {peer_threads})"
    ).format(**result)


def _speed_line(result: dict[str, Any]) -> str:
    return (
        f"{_ratio(result)}\n  rounds {', '.join(f'{ratio:.1f}x' for ratio in result['ratios'])}; "
        "{processor}, {device}, cores {cores}, {precision} against {peer_precision}; "
        "{transitions:,} transitions of {bytes_per_transition:.0f} bytes; ".format(**result)
        + f"{result['memory_bytes'] / 1e6:,.0f} MB in all"
    )


def _solving_line(result: dict[str, Any]) -> str:
    ours, peer = (
        f"{'solved in' if result[side + 'solved'] else 'not solved after'} {result[side + 'seconds']:.1f} s "
        f"and {result[side + 'steps']:,} steps"
        for side in ("", "peer_")
    )
    return f"{result['game']}, seed {result['seed']}: {ours}. Stable-Baselines3: {peer}"
