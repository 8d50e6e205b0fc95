"""Preset, then file, then flags: builds the `Config` of a run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from atari_dqn.errors import UserError
from atari_dqn.games import Game, Kind, atari_roms, find_game, kind_of, make_registered
from atari_dqn.settings.checks import check_settings
from atari_dqn.settings.config import IDENTIFYING, Config, Custom, flag
from atari_dqn.settings.naming import CUSTOM, custom_name
from atari_dqn.settings.presets import default_preset, read_preset
from atari_dqn.settings.values import parse_settings, read_settings, show

BUILT_IN = {"network": ("auto",), "loss": ("huber", "squared")}
NO_BUDGET = {"steps": 0, "episodes": 0, "stop_score": None}


def configure(
    game: str | Callable[[], gym.Env] | None = None, *, file: str | Path | None = None, **settings: Any
) -> Config:
    """Resolve and check the settings of a run.

    `game`, `network` and `loss` may each be a name, or your own function or class: see docs/python.md.
    """
    if isinstance(game, gym.Env):
        raise UserError("a run needs several copies of its environment. Pass a function or class that makes one.")
    given = settings if game is None else {"game": game, **settings}
    code = {key: given[key] for key in ("game", "network", "loss") if callable(given.get(key))}
    custom = Custom(code.get("game"), code.get("network"), code.get("loss"))
    layers = [read_settings(Path(file))] if file else []
    layers.append(parse_settings(given | {key: custom_name(part) for key, part in code.items()}))

    chosen = {key: value for layer in layers for key, value in layer.items()}
    if not chosen.get("game"):
        raise UserError("no game was named. Add --game Breakout, for example.")
    for key, part in (("network", custom.network), ("loss", custom.loss)):
        if part is None and chosen.get(key, BUILT_IN[key][0]) not in BUILT_IN[key]:
            raise UserError(
                f"{key} must be {' or '.join(BUILT_IN[key])}, not {chosen[key]!r}. "
                f"Your own is passed from Python: configure(..., {key}=...)."
            )
    found = Game(chosen["game"]) if custom.env else find_game(chosen["game"])
    kind = _kind(found.name, custom)
    base = _preset_config(chosen.get("preset", "").lower() or default_preset(found.name, kind), found.name, kind)

    config = base
    for layer in layers:
        # What an id implies stands beside the id: it beats earlier layers, and yields to its own.
        implied = found.implied_settings if layer.get("game") == chosen["game"] else {}
        config = override(config, implied | layer)
    implied_holds = all(getattr(config, key) == value for key, value in found.implied_settings.items())
    notes = (found.note,) if found.note and implied_holds else ()
    config = replace(config, game=base.game, preset=base.preset, custom=custom, notes=notes)
    check_settings(config, base, kind)
    return config


def override(config: Config, settings: dict[str, Any]) -> Config:
    """A total of steps or episodes replaces the whole earlier budget, so `--steps 1M` means 1M steps."""
    cleared: dict[str, Any] = NO_BUDGET if {"steps", "episodes"} & settings.keys() else {}
    return replace(config, **cleared | settings)


def reconfigure(stored: Config, settings: dict[str, Any]) -> Config:
    """The settings for continuing a stored run, of which only the free ones can change."""
    settings = parse_settings(settings)
    if "game" in settings:
        found = find_game(settings["game"])
        settings = found.implied_settings | settings | {"game": found.name}
    config = with_custom(override(stored, settings), Custom())
    if not config.differences(stored):
        check_settings(config, stored, _kind(config.game, config.custom))
    return config


def with_custom(config: Config, custom: Custom, needed: tuple[str, ...] = ("env", "network", "loss")) -> Config:
    """Attach the caller's code to stored settings, and name whatever is missing. Nothing is imported by name."""
    for part in needed:
        name = getattr(config, "game" if part == "env" else part)
        if name.startswith(CUSTOM) and getattr(custom, part) is None:
            raise UserError(
                f"this run was made with its own {part}, {name.removeprefix(CUSTOM)}, which is not stored in it. "
                f"From Python, pass it as load(..., {part}=...) or run the script that trained it."
            )
    return replace(config, custom=custom)


def _kind(game: str, custom: Custom) -> Kind:
    if game in atari_roms():
        return "atari"
    return kind_of(custom.env or partial(make_registered, gym.spec(find_game(game).name)), game)


def _preset_config(name: str, game: str, kind: Kind) -> Config:
    preset = read_preset(name)
    if kind not in preset.suits:
        raise UserError(
            f"preset {name} is for {' or '.join(preset.suits)} observations, and {game} has {kind} ones. "
            f"Use {flag('preset')} {default_preset(game, kind)}."
        )
    return Config(game=game, preset=name, **preset.settings)


def variant_name(config: Config) -> str:
    """The preset and what was changed, as in `dqn-double` or `cartpole-gamma0.9-no_replay`."""
    base = Config(**read_preset(config.preset).settings)
    parts = [config.preset]
    for name in IDENTIFYING:
        value = getattr(config, name)
        if name in ("game", "preset", "seed") or value == getattr(base, name):
            continue
        if isinstance(value, bool):
            parts.append(name if value else f"no_{name}")
        else:
            parts.append(f"{name}_{value.removeprefix(CUSTOM)}" if isinstance(value, str) else name + show(value))
    return "-".join(parts)
