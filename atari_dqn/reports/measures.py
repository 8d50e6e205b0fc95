"""Takes from a run the one score that is most like a published one, and says how it still differs."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from atari_dqn.reports.logs import Logs, StoredEvaluation
from atari_dqn.reports.published import Agent
from atari_dqn.reports.words import show_count
from atari_dqn.settings.config import DEFAULT_EPISODES
from atari_dqn.settings.values import show

LAST_GAMES = 100
CURVE_WINDOW = 1_000_000  # frames behind each point of a published training curve
FRAME_TOLERANCE = 0.02  # runs stop at the end of a block, and the published curves at 199M frames
SETTING_NAMES = {
    "epsilon": "Epsilon",
    "max_frames": "Frame cap",
    "sticky_actions": "Sticky actions",
    "noop_max": "No-op starts up to",
    "mode": "Game mode",
    "difficulty": "Difficulty",
    "frame_skip": "Frame skip",
    "fire_on_reset": "FIRE on reset",
    "fire_after_life": "FIRE after a lost life",
}


@dataclass(frozen=True)
class Target:
    """The kind of score wanted."""

    measure: str
    agents: tuple[Agent, ...] = ()
    frames: int | None = None
    on_curve: bool = False  # take the score at `frames`, even if the run went on


@dataclass(frozen=True)
class Measurement:
    score: float
    frames: int
    games: int
    settings: dict[str, Any]
    caveats: tuple[str, ...] = ()


def same_frames(ours: float, theirs: float | None) -> bool:
    return theirs is not None and math.isclose(ours, theirs, rel_tol=FRAME_TOLERANCE)


def measure(logs: Logs, target: Target) -> Measurement | None:
    """Falls back from best weights to last weights to training games, and says so."""
    ways = {"best": _best_weights, "last": _last_weights, "training": _training_games}
    words = {"best": "best weights", "last": "last weights", "training": "training games"}
    for way in list(ways)[list(ways).index(target.measure) :]:
        found = ways[way](logs, target)
        if found and math.isfinite(found.score):
            caveat = f"Score of {words[way]}: the {words[target.measure]} have not been evaluated."
            return found if way == target.measure else replace(found, caveats=(*found.caveats, caveat))
    return None


def mismatches(settings: dict[str, Any], agents: tuple[Agent, ...]) -> list[str]:
    found = []
    for key, label in SETTING_NAMES.items():
        others = defaultdict(list)
        for agent in agents:
            if agent.settings.get(key, settings[key]) != settings[key]:
                others[agent.settings[key]].append(agent.name)
        theirs = [
            _show(key, value) + ("" if len(names) == len(agents) else f" ({', '.join(names)})")
            for value, names in others.items()
        ]
        if theirs:
            found.append(f"{label}: {_show(key, settings[key])} here, published {' and '.join(theirs)}.")
    return found


def _show(key: str, value: Any) -> str:
    if key == "max_frames":
        return f"{value:,}" if value else "none"
    return ("yes" if value else "no") if isinstance(value, bool) else show(value)


def _usable(logs: Logs, target: Target) -> list[StoredEvaluation]:
    """Likest first. One of few games, or with a setting that is neither the run's nor the target's, was a trial."""
    allowed = [logs.settings(), *(agent.settings for agent in target.agents)]
    usable = [
        each
        for each in logs.evaluations
        if each.games >= min(logs.config.eval_episodes, DEFAULT_EPISODES)
        and all(any(settings.get(key) == each.settings.get(key) for settings in allowed) for key in SETTING_NAMES)
    ]
    return sorted(usable, key=lambda each: (len(mismatches(each.settings, target.agents)), -each.games))


def _best_weights(logs: Logs, target: Target) -> Measurement | None:
    """The games that chose the best weights are no retest of them."""
    if logs.best is None:
        return None
    step, highest = logs.best
    chooser = next((x for x in logs.evaluations if x.closing and (x.step, x.mean) == logs.best), None)
    for each in _usable(logs, target):
        if each is not chooser and (each.step == step or (each.weights == "best" and each.step > step)):
            return Measurement(each.mean, logs.frames, each.games, each.settings)
    games = chooser.games if chooser else int(logs.periodic["games"][logs.periodic["step"] == step].sum())
    caveat = "Highest evaluation in training, which is biased upward. The evaluate command retests the best weights."
    return Measurement(highest, logs.frames, games or logs.config.eval_episodes, logs.settings(), (caveat,))


def _last_weights(logs: Logs, target: Target) -> Measurement | None:
    fresh = [Measurement(x.mean, x.frames, x.games, x.settings) for x in _usable(logs, target) if x.weights == "last"]
    own, rows = logs.settings(), logs.periodic[["score", "frames", "games"]].to_numpy().tolist()
    periodic = [Measurement(score, int(frames), int(games), own) for score, frames, games in rows]
    wanted = target.frames
    if wanted and (alike := [each for each in fresh + periodic if same_frames(each.frames, wanted)]):
        return min(alike, key=lambda each: abs(each.frames - wanted))
    aim = wanted if wanted and target.on_curve else logs.frames
    return min(fresh + periodic, key=lambda each: abs(each.frames - aim), default=None)


def _training_games(logs: Logs, target: Target) -> Measurement | None:
    games = logs.episodes
    end = min(logs.frames, target.frames or logs.frames)
    if end < logs.frames:
        games = games[games["frames"] <= end]
    if target.on_curve:
        games = games[games["frames"] > end - CURVE_WINDOW]
    else:
        games = games.tail(math.ceil(LAST_GAMES / logs.games_per_row))
    if games.empty:
        return None
    config = logs.config
    caveats = []
    if logs.games_per_row > 1.1:
        caveats.append("The log of training games was thinned, so this is a sample of them.")
    steps = logs.steps * end / max(1, logs.frames)
    if config.epsilon_schedule == "linear" and steps < config.random_steps + config.epsilon_steps:
        caveats.append(f"Epsilon was still falling: it takes {show_count(config.epsilon_steps)} steps to settle.")
    settings = logs.settings(epsilon=config.epsilon_end, max_frames=config.max_frames)
    return Measurement(float(games["score"].mean()), end, len(games), settings, tuple(caveats))
