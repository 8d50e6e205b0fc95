"""Turns the lists that were typed into the checked runs of a sweep."""

import re
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from atari_dqn.errors import UserError
from atari_dqn.reports.published import game_sets
from atari_dqn.runs.claim import existing_run, require_same_settings
from atari_dqn.runs.folder import run_path
from atari_dqn.settings.config import IDENTIFYING, SETTINGS, flag
from atari_dqn.settings.resolve import configure, variant_name
from atari_dqn.settings.values import parse_setting, show
from atari_dqn.sweeps import LISTED
from atari_dqn.sweeps.member import Member

MOST_RUNS = 10_000
VARY_EXAMPLE = "as in --vary gamma=0.9,0.99 or --vary hidden=64x64,128x128"

type Axes = dict[str, list[Any]]


def read_axes(games: list[str], presets: list[str], seeds: list[str], varied: list[str]) -> Axes:
    """The values of each setting that differs between runs."""
    sets = game_sets()
    axes: Axes = {
        "preset": _split(presets),
        "game": [game for name in _split(games) for game in sets.get(name.lower(), [name])],
        "seed": _read_seeds(_split(seeds)),
    }
    for text in varied:
        name, values = _read_variation(text)
        if name in axes:
            raise UserError(f"{name} is varied twice. Give all its values at once, {VARY_EXAMPLE}.")
        axes[name] = values
    axes = {name: list(dict.fromkeys(values)) for name, values in axes.items() if values}
    _limit(prod(map(len, axes.values())))
    return axes


def _limit(count: int) -> None:
    if count > MOST_RUNS:
        raise UserError(f"this makes {count:,} runs or more, and a sweep takes {MOST_RUNS:,} at most. Split it up.")


def _split(typed: list[str]) -> list[str]:
    items = [item.strip() for text in typed for item in text.split(",") if item.strip()]
    if typed and not items:
        raise UserError("one of the lists is empty. Give it a value, or leave its flag out.")
    return items


def _read_seeds(typed: list[str]) -> list[int]:
    seeds: list[int] = []
    for text in " ".join(typed).split():
        ends = re.fullmatch(r"(\d+)(?:-|\.\.)(\d+)", text)
        first, last = (parse_setting("seed", end) for end in (ends.groups() if ends else (text, text)))
        if first > last:
            raise UserError(f"the seeds {text} run backwards. Write {last}-{first}.")
        _limit(len(seeds) + last - first + 1)
        seeds += range(first, last + 1)
    return seeds


def _read_variation(text: str) -> tuple[str, list[Any]]:
    name, _, listed = text.partition("=")
    name = name.strip().lstrip("-").replace("-", "_")
    if name in LISTED:
        raise UserError(f"{name}s have a flag of their own. Use --{name}s instead of --vary.")
    # Commas part the variants, so a list of layers is written 64x64 or [64,64].
    items = [item.strip("[] ") for item in re.findall(r"\s*\[[^]]*\]|[^,]+", listed)]
    if not items:
        raise UserError(f"--vary {text!r:.60} has no values. Name a setting and its values, {VARY_EXAMPLE}.")
    values = [parse_setting(name, item.replace("x", ",") if name == "hidden" else item) for item in items]
    if name not in IDENTIFYING:
        raise UserError(
            f"runs that differ only in {name} share a folder, so it cannot be varied. "
            f"Sweep once for each {flag(name)}, each with its own --runs-dir."
        )
    if len(set(values)) < len(values):
        raise UserError(f"--vary {name} repeats a value. Commas part the variants, {VARY_EXAMPLE}.")
    return name, values


def combine(axes: Axes, settings: dict[str, Any], file: Path | None, runs_dir: Path) -> list[Member]:
    """Every combination, or an error that names the first one that cannot run."""
    if doubled := axes.keys() & settings.keys():
        name = min(doubled)
        raise UserError(f"{name} is both set and varied. Leave out {flag(name)} or its --vary.")
    recipes = {name: values for name, values in axes.items() if name != "seed"}
    members: dict[Path, Member] = {}
    for values in product(*recipes.values()):
        chosen = dict(zip(recipes, values, strict=True))
        try:
            config = configure(file=file, **settings, **chosen)
        except UserError as error:
            differing = [f"{name} {show(chosen[name])}" for name in SETTINGS if len(recipes.get(name, ())) > 1]
            message = re.sub(f"--({'|'.join(LISTED)}) ", r"--\1s ", str(error))  # it names the flags of `train`
            raise UserError(f"with {', '.join(differing)}: {message}" if differing else message) from None
        for seed in axes.get("seed", [config.seed]):
            seeded = replace(config, seed=seed)
            path = run_path(runs_dir, variant_name(config), seeded)
            members[path] = Member(path, seeded)
    for member in members.values():
        _check_folder(member)
    return list(members.values())


def _check_folder(member: Member) -> None:
    try:
        if earlier := existing_run(member.path):
            require_same_settings(earlier, member.config)
    except UserError as error:
        cause = str(error).partition(". ")[0]  # the cure that follows it is for `train`
        raise UserError(f"{cause}. Move that away, or choose another --runs-dir.") from None
