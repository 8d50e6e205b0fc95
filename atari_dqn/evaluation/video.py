"""Records a game by playing its seed and actions again, so that recording cannot change a score."""

import math
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from atari_dqn.environments import make_game, play_step, portable, wrap
from atari_dqn.errors import UserError
from atari_dqn.evaluation.encoding import FORMATS, is_gif, video_file
from atari_dqn.evaluation.games import Game, evaluation_config
from atari_dqn.evaluation.inspection import Inspector
from atari_dqn.evaluation.progress import progress_bar
from atari_dqn.evaluation.raw_frames import action_played
from atari_dqn.evaluation.scores import score
from atari_dqn.runs.files import require_folder, writing
from atari_dqn.runs.folder import VIDEO, WEIGHTS
from atari_dqn.runs.models import Model, read_model
from atari_dqn.seeding import Stream
from atari_dqn.settings import Config
from atari_dqn.speed.hardware import tuned_threads

LONGEST_SIDE = {"mp4": 840, "gif": 420}  # pixels, up to which a small picture is enlarged
SAMPLE_FRAMES = 18_000  # five minutes of Atari
IDLE_SECONDS = 20


class CannotDraw(UserError):
    """The environment gives no pictures."""


def record_run(path: Path, config: Config) -> None:
    """Leave a video of a run's best weights in its folder."""
    record_sample(read_model(path / WEIGHTS["best"], config.custom), path / VIDEO)


def record_sample(model: Model, path: Path) -> None:
    """The first game that `evaluate` would play, cut short if it is very long or the agent idles."""
    check_video(path, model.config)
    cap = min(model.config.eval_max_frames, SAMPLE_FRAMES)
    model = replace(model, config=replace(model.config, eval_max_frames=cap))
    (game,) = score(model, 1, 0, Stream.FRESH_EVALUATION, cores=1).games
    record(model, game, path, patience=IDLE_SECONDS if game.truncated else math.inf)


def check_video(path: Path, config: Config) -> None:
    """Refuse now what would fail after the games."""
    if path.suffix.lower() not in FORMATS or os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise UserError(f"cannot write a video to {path}. Name a file that ends in .mp4 or .gif.")
    require_folder(path.parent, "--video")
    with _drawn_game(config) as game:
        game.reset(seed=0)
        _picture(game, config)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.NamedTemporaryFile(prefix=".", suffix=path.name, dir=path.parent).close()


def record(model: Model, game: Game, path: Path, inspect: bool = False, patience: float = math.inf) -> None:
    """Every frame at real speed. The video ends early after `patience` seconds without a point."""
    config = evaluation_config(model.config)
    inspector = Inspector(model) if inspect else None
    longest_side = LONGEST_SIDE["gif" if is_gif(path) else "mp4"]

    def draw() -> np.ndarray:
        picture = _picture(bare, config)
        if inspector:
            return inspector.beside(picture)
        zoom = max(1, longest_side // max(picture.shape))
        return cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)

    with tuned_threads(1), _drawn_game(config) as bare:
        rate = bare.metadata.get("render_fps") or 30
        with video_file(path, rate) as add, progress_bar("recording", len(game.actions)) as advance:
            env = wrap(_OnEveryFrame(bare, lambda: add(draw)), config)
            observation, points, last_scored = env.reset(seed=game.seed)[0], 0.0, 0
            for step, action in enumerate(game.actions):
                if inspector:
                    inspector.look(observation, action_played(env, action), points)
                outcome = play_step(env, action, config)
                observation, points = outcome.observation, points + outcome.points
                advance(1)
                last_scored = step if outcome.points else last_scored
                if outcome.over or (step - last_scored) * config.frame_skip / rate > patience:
                    break
    if points != game.score and patience == math.inf:
        advice = "Make the environment draw its random numbers from self.np_random."
        print(f"The video scores {points:g}, and the same game scored {game.score:g} before. {advice}", file=sys.stderr)


class _OnEveryFrame(gym.Wrapper):
    def __init__(self, env: gym.Env, call: Callable[[], None]) -> None:
        super().__init__(env)
        self._call = call

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._call()
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._call()
        return result


def _drawn_game(config: Config) -> gym.Env:
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # or pygame swallows SIGTERM
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or it prints errors while it looks for a display
    config = portable(evaluation_config(config))
    factory: Any = config.custom.env
    game = make_game(config)
    if game.render_mode == "rgb_array" or "rgb_array" not in game.metadata.get("render_modes", ()):
        return game
    try:
        drawn = make_game(replace(config, custom=replace(config.custom, env=lambda: factory(render_mode="rgb_array"))))
    except TypeError:  # a function without arguments; most environments read the mode only when they draw
        game.unwrapped.render_mode = "rgb_array"
        return game
    game.close()
    return drawn


def _picture(game: gym.Env, config: Config) -> np.ndarray:
    try:
        picture: Any = game.render() if game.render_mode == "rgb_array" else None
    except (NotImplementedError, gym.error.Error):
        picture = None
    if not isinstance(picture, np.ndarray) or picture.dtype != np.uint8 or picture.shape[2:] != (3,):
        raise CannotDraw(
            f"{config.game} cannot be drawn, so there is no video. It needs 'rgb_array' in metadata['render_modes'], "
            "and a render() that returns a uint8 array of shape (height, width, 3)."
        )
    return np.ascontiguousarray(picture)
