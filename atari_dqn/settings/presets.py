"""The presets in `configs/`, and which one a game gets by default."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from atari_dqn.errors import UserError, suggest
from atari_dqn.settings.values import parse_settings

BY_GAME = {"CartPole-v1": "cartpole", "LunarLander-v3": "lunarlander"}
BY_KIND = {"atari": "dqn", "screen": "pixels", "grid": "pixels", "vector": "vector", "discrete": "tabular"}


class Preset(NamedTuple):
    suits: list[str]  # kinds of observation
    settings: dict[str, Any]


def preset_names() -> list[str]:
    entries = files("atari_dqn.configs").iterdir()
    return sorted(entry.name.removesuffix(".toml") for entry in entries if entry.name.endswith(".toml"))


def default_preset(game: str, kind: str) -> str:
    return BY_GAME.get(game, BY_KIND[kind])


@cache
def read_preset(name: str) -> Preset:
    if name not in (names := preset_names()):
        raise UserError(f"unknown preset {name!r}. {suggest(name, names, 'Choose from ' + ', '.join(names) + '.')}")
    table = tomllib.loads(files("atari_dqn.configs").joinpath(f"{name}.toml").read_text(encoding="utf-8"))
    return Preset(table.pop("suits"), parse_settings(table))
