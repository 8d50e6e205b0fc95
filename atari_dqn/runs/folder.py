"""Where a run lives, and reading it. docs/runs.md describes the files. Nothing here imports torch."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from atari_dqn.errors import UserError
from atari_dqn.settings import Config
from atari_dqn.settings.naming import CUSTOM
from atari_dqn.settings.values import read_settings

FORMAT = 1

CONFIG = "config.toml"
SUMMARY = "summary.json"
EPISODES = "episodes.csv"
EVALUATIONS = "evaluations.csv"
VALUES = "values.csv"
FINAL_EVALUATION = "final_evaluation.json"
EVALUATED = "evaluated"
WEIGHTS = {"last": "model.safetensors", "best": "best.safetensors"}
VIDEO = "video.mp4"
CURVE = "curve.png"
CHECKPOINTS = "checkpoint"

LONGEST_NAME = 100


@dataclass
class Run:
    path: Path

    @classmethod
    def open(cls, path: str | Path, to_train: bool = False) -> "Run":
        """Training writes the summary anew from a checkpoint, so `to_train` lets it be lost."""
        run = cls(user_path(path))
        if not run.exists():
            raise UserError(f"{path} is not a run. Name a folder like runs/dqn/Breakout/seed0, with its {CONFIG}.")
        try:
            summary = run.summary
        except UserError:
            if not (to_train and (run.path / CHECKPOINTS).is_dir()):
                raise
            summary = run.summary = {}
        check_format(summary.get("format", FORMAT), run.path)
        return run

    def exists(self) -> bool:
        config, *records = (os.path.exists(self.path / name) for name in (CONFIG, SUMMARY, CHECKPOINTS))  # noqa: PTH110 (never raises)
        return config and any(records)

    @cached_property
    def config(self) -> Config:
        return Config(**read_settings(self.path / CONFIG))

    @cached_property
    def summary(self) -> dict[str, Any]:
        return read_json(self.path / SUMMARY)

    def has_finished(self, config: Config) -> bool:
        """Whether the budget of `config` leaves nothing to do."""
        summary = self.summary
        return summary.get("status") == "finished" and budget_reached(
            config, summary.get("steps", 0), summary.get("episodes", 0), summary.get("evaluation_score")
        )


def user_path(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on an unknown user)


def budget_reached(config: Config, steps: int, episodes: int, evaluation_score: float | None) -> bool:
    scored = config.stop_score is not None and evaluation_score is not None and evaluation_score >= config.stop_score
    return scored or 0 < config.steps <= steps or 0 < config.episodes <= episodes


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"cannot read {path}: {error}. Restore it from a copy.") from None


def check_format(version: Any, path: Path) -> None:
    if version != FORMAT:
        raise UserError(f"{path} is in format {version}, and this atari-dqn reads format {FORMAT}. Upgrade atari-dqn.")


def find_runs(paths: Iterable[str | Path]) -> list[Run]:
    """Every run at or below the given folders, once each. Hidden folders, as `--fresh` makes, are passed over."""
    found: dict[Path, Path] = {}
    for top in paths:
        runs, seen = [], set()
        for folder, subfolders, _ in os.walk(top, followlinks=True):
            is_run, real = Run(Path(folder)).exists(), os.path.realpath(folder)
            visible = sorted(name for name in subfolders if not name.startswith("."))
            subfolders[:] = [] if is_run or real in seen else visible  # links can form a loop
            seen.add(real)
            runs += [Path(folder)] if is_run else []
        if not runs:
            raise UserError(f"there is no run in {top}. Name a run's folder, or a folder above it.")
        found |= {path.resolve(): path for path in runs}
    return [Run.open(path) for path in found.values()]


def run_path(root: str | Path, variant: str, config: Config) -> Path:
    return Path(root, _folder_name(variant), _folder_name(config.game.removeprefix(CUSTOM)), f"seed{config.seed}")


def _folder_name(name: str) -> str:
    """Names that had to be altered get a digest, so that different runs keep different folders."""
    safe = re.sub(r"[^\w.,+=-]+", "_", name).lstrip(".")
    if safe == name and len(name) <= LONGEST_NAME:
        return name
    return f"{safe[:LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
