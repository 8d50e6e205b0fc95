"""Decides which runs are seeds of one experiment."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from atari_dqn.reports.logs import Logs
from atari_dqn.reports.words import printable, show_count
from atari_dqn.runs.folder import Run
from atari_dqn.settings.config import IDENTIFYING
from atari_dqn.settings.values import parse_count, show

RECIPE = [name for name in IDENTIFYING if name not in ("game", "seed")]
BUDGET = ["steps", "episodes", "stop_score"]

type Variants = dict[str, dict[str, list[Logs]]]  # the seeds of each variant, by game


@dataclass
class Study:
    variants: Variants
    warnings: list[str]

    @property
    def games(self) -> list[str]:
        return games_of(self.variants)


def games_of(variants: Variants) -> list[str]:
    return sorted({game for by_game in variants.values() for game in by_game})


def group_runs(runs: list[Run]) -> Study:
    """Runs that share a name but not their settings or budget get names that say how they differ."""
    namesakes: dict[str, list[Logs]] = defaultdict(list)
    for logs in sorted(map(Logs, runs), key=lambda logs: (logs.name, logs.config.seed, -logs.steps)):
        namesakes[printable(logs.name)].append(logs)

    study = Study({}, [])
    for name, group in namesakes.items():
        differing = [key for key in RECIPE if len({getattr(logs.config, key) for logs in group}) > 1]
        # A budget may depend on the game. It splits a variant only if it differs among one game's seeds.
        game_count = len({logs.config.game for logs in group})
        differing += [
            key for key in BUDGET if len({(x.config.game, getattr(x.config, key)) for x in group}) > game_count
        ]
        for logs in group:
            details = ", ".join(f"{key} {_show(getattr(logs.config, key))}" for key in differing)
            label = f"{name} ({details})" if details else name
            seeds = study.variants.setdefault(label, {}).setdefault(logs.config.game, [])
            if seeds and seeds[-1].config.seed == logs.config.seed:
                warning = f"{logs.path} is left out: it repeats the settings and seed of {seeds[-1].path}."
                study.warnings.append(printable(warning))
            else:
                seeds.append(logs)
    return study


def _show(value: Any) -> str:
    """Never rounds, as two variants would then share a name."""
    is_round = type(value) is int and parse_count(show_count(value)) == value
    return show_count(value) if is_round else printable(show(value))
