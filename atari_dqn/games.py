"""Finds the game that a user means, and what kind of observations it gives."""

import re
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from ale_py import roms
from gymnasium.envs.registration import EnvSpec, parse_env_id

from atari_dqn.errors import UserError, suggest

type Kind = Literal["atari", "screen", "grid", "vector", "discrete"]
SMALLEST_SCREEN = 36  # pixels a side: the least that the Nature network's convolutions accept


@dataclass(frozen=True)
class Game:
    name: str
    implied_settings: dict[str, Any] = field(default_factory=dict)
    note: str = ""


@cache
def atari_roms() -> dict[str, str]:
    """ROM ids by game name: `MsPacman` is `ms_pacman`."""
    every_rom = {rom.title().replace("_", ""): rom for rom in roms.get_all_rom_ids()}
    # Two-player cartridges are shipped but cannot be played alone, and so are not registered.
    return {name: rom for name, rom in every_rom.items() if f"ALE/{name}-v5" in gym.registry}


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _is_atari(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("ale_py")


def find_game(typed: str) -> Game:
    """`Ms. Pac-Man`, `space_invaders`, `CartPole` or any registered id. Never imports anything that it is told to."""
    wanted = _letters(typed)
    atari = {_letters(name): name for name in atari_roms()}
    atari["montezumasrevenge"] = "MontezumaRevenge"
    specs = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    latest = {_letters(f"{spec.namespace or ''}{spec.name}"): spec for spec in specs}
    by_id = {_letters(spec.id): spec for spec in specs}

    spec = gym.registry.get(typed)
    if spec is None and wanted in atari and (wanted not in latest or _is_atari(latest[wanted])):
        return Game(atari[wanted])
    if spec := spec or by_id.get(wanted) or latest.get(wanted):
        return _atari_id(spec) if _is_atari(spec) else Game(spec.id)

    versioned = re.fullmatch(r"(.+)v(\d+)", wanted)
    newer = latest.get(versioned[1]) if versioned else None
    if versioned and newer and not _is_atari(newer) and int(versioned[2]) < (newer.version or 0):
        return Game(newer.id, note=f"Gymnasium has retired {typed}, so this runs {newer.id}.")
    names = [*atari_roms(), *(spec.name for spec in specs if not _is_atari(spec))]
    stem = re.sub(r"^ALE/|(NoFrameskip|Deterministic)?-v\d+$", "", typed)
    raise UserError(f"unknown game {typed!r}. {suggest(stem, names, 'Try Breakout, Pong or CartPole.')}")


def _atari_id(spec: EnvSpec) -> Game:
    name = spec.name.removesuffix("NoFrameskip")
    if not isinstance(spec.kwargs["frameskip"], int):
        raise UserError(f"{spec.id} skips a random number of frames, which DQN does not. Use --game {name}.")
    sticky = spec.kwargs["repeat_action_probability"]
    return Game(name, {"sticky_actions": sticky}, f"{spec.id} implies sticky actions {sticky:g}.")


def short_name(game: str) -> str:
    """`CartPole` for `CartPole-v1`."""
    return parse_env_id(game)[1] if game in gym.registry else game


def make_registered(spec: EnvSpec, **arguments: Any) -> gym.Env:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "builtin type")  # Box2D crashes on import if this is an error
            return gym.make(spec, disable_env_checker=True, **arguments)
    except (gym.error.Error, ImportError) as error:
        raise UserError(f"{spec.id} cannot be started here: {error}") from error


def kind_of(make_env: Callable[[], gym.Env], name: str) -> Kind:
    with closing(make_env()) as env:
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise UserError(
                f"{name} has {type(env.action_space).__name__} actions, and DQN needs discrete ones, not continuous "
                "or compound. Choose a game with a Discrete action space, such as CartPole or LunarLander."
            )
        if not env.observation_space.is_np_flattenable:
            raise UserError(f"{name}'s observations have no fixed size. Wrap it to give a Box or a Discrete.")
        return kind_of_space(env.observation_space)


def kind_of_space(space: gym.Space) -> Kind:
    if isinstance(space, gym.spaces.Discrete):
        return "discrete"
    if not isinstance(space, gym.spaces.Box) or len(space.shape) not in (2, 3):
        return "vector"
    is_picture = space.dtype == np.uint8 and space.shape[2:] in ((), (3,)) and space.high.max() > 1
    return "screen" if is_picture and min(space.shape[:2]) >= SMALLEST_SCREEN else "grid"
