"""Loading and evaluating as users call them."""

import glob
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from atari_dqn.errors import UserError, suggest
from atari_dqn.evaluation.policy import Policy
from atari_dqn.evaluation.progress import progress_bar
from atari_dqn.evaluation.scores import Evaluation, score
from atari_dqn.evaluation.video import check_video, record
from atari_dqn.games import atari_roms
from atari_dqn.machine import usable_cores
from atari_dqn.runs.folder import WEIGHTS, Run, user_path
from atari_dqn.runs.models import read_model
from atari_dqn.seeding import Stream
from atari_dqn.settings import Config, Custom
from atari_dqn.settings.checks import check_settings
from atari_dqn.settings.config import DEFAULT_EPISODES
from atari_dqn.settings.protocol import time_limit
from atari_dqn.settings.resolve import with_custom
from atari_dqn.settings.values import parse_setting

# What an evaluation may change, and the setting that each one is.
CHANGEABLE = {"epsilon": "eval_epsilon", "max_frames": "eval_max_frames"} | {
    name: name for name in ("noop_max", "sticky_actions", "mode", "difficulty")
}


def load(
    path: str | Path | Run,
    weights: str | None = None,
    *,
    network: Callable[..., Any] | None = None,
    env: Callable[..., gym.Env] | None = None,
) -> Policy:
    """The policy in a run's folder (its "best" weights, or its "last"), a model file or an exported folder."""
    path = path.path if isinstance(path, Run) else user_path(path)
    if weights not in (None, *WEIGHTS):
        raise UserError(f"weights must be best or last, not {weights!r}.")
    if isinstance(env, gym.Env):
        raise UserError("an evaluation needs several copies of its environment. Pass a function or class for one.")
    is_run = Run(path).exists()
    file = path / WEIGHTS[(weights or "best") if is_run else "last"] if os.path.isdir(path) else path  # noqa: PTH112
    if not os.path.isfile(file):  # noqa: PTH113 (these two never raise)
        if is_run:
            raise UserError(f"{path} has no {file.name} yet. Wait for its first checkpoint, or train it further.")
        raise UserError(_explain_no_model(path))
    model = read_model(file, Custom(env=env, network=network))
    if not is_run and weights not in (None, model.weights):
        raise UserError(f"{path} holds only a run's {model.weights} weights. For the {weights}, name the run's folder.")
    if env and model.config.game in atari_roms():
        raise UserError(f"env= would have no effect on {model.config.game}, an Atari game. Leave it out.")
    return Policy(model)


def _explain_no_model(path: Path) -> str:
    is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
    folder = path if is_folder else path.parent
    cause = f"{path} is neither a run nor an export." if is_folder else f"there is no file or folder {path.absolute()}."
    models = sorted(glob.glob("*.safetensors", root_dir=folder))  # noqa: PTH207 (never raises)
    if models:
        return f"{cause} Did you mean {' or '.join(str(folder / name) for name in models[:3])}?"
    return f"{cause} Name a run's folder, such as runs/dqn/Breakout/seed0, or a .safetensors file."


def evaluate(
    policy: str | Path | Run | Policy,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    *,
    weights: str | None = None,
    cores: int = 0,
    video: str | Path | None = None,
    inspect: bool = False,
    on_scored: Callable[[Evaluation], None] | None = None,
    **protocol: Any,
) -> Evaluation:
    """Play whole seeded games, and record the first if `video` names a file.

    The protocol is the run's own, but for any of epsilon, max_frames, noop_max, sticky_actions, mode and difficulty.
    `on_scored` is given the result before recording starts, so that a failure there cannot lose it.
    """
    episodes = parse_setting("eval_episodes", episodes, "episodes")
    seed, cores = parse_setting("seed", seed), parse_setting("cores", cores)
    if inspect and video is None:
        raise UserError("--inspect draws into a video. Add --video FILE.mp4.")
    if not isinstance(policy, Policy):
        policy = load(policy, weights)
    elif weights:
        raise UserError("a loaded policy has its weights already. Choose them in load(..., weights=...).")
    config = with_custom(policy.config, policy.config.custom, needed=("env",))
    model = replace(policy.model, config=_with_protocol(config, protocol))
    if video is not None:
        check_video(user_path(video), model.config)
    with progress_bar("playing", episodes) as advance:
        result = score(model, episodes, seed, Stream.FRESH_EVALUATION, usable_cores(cores), advance)
    if on_scored:
        on_scored(result)
    if video is not None:
        record(model, result.games[0], user_path(video), inspect)
    return result


def _with_protocol(config: Config, changes: dict[str, Any]) -> Config:
    if unknown := changes.keys() - CHANGEABLE.keys():
        name = min(unknown)
        raise UserError(f"an evaluation has no {name!r}. {suggest(name, CHANGEABLE, 'See docs/evaluation.md.')}")
    # A model stores no budget, and training's frame cap plays no part here: neither should trip the checks.
    own = replace(config, steps=1, max_frames=0)
    changed = replace(own, **{CHANGEABLE[key]: parse_setting(CHANGEABLE[key], v, key) for key, v in changes.items()})
    kind = "atari" if config.game in atari_roms() else "discrete" if config.learner == "tabular" else "vector"
    check_settings(changed, own, kind)
    limit, cap = time_limit(config), changed.eval_max_frames
    if limit and cap > limit and cap != own.eval_max_frames:
        raise UserError(f"{config.game} ends its own games after {limit} frames. Set --max-frames to that or less.")
    return changed
