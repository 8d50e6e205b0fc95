"""Reads what a run has recorded, whether it is finished, still going, or kept with thinned logs."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from atari_dqn.errors import UserError
from atari_dqn.runs.folder import EPISODES, EVALUATED, EVALUATIONS, FINAL_EVALUATION, SUMMARY, VALUES, Run, read_json
from atari_dqn.settings.protocol import evaluation_protocol


@dataclass(frozen=True)
class StoredEvaluation:
    weights: str
    step: int
    frames: int
    mean: float
    games: int
    settings: dict[str, Any]
    closing: bool


class Logs:
    def __init__(self, run: Run) -> None:
        self.path, self.config, summary = run.path, run.config, run.summary
        try:
            self.name, self.status = str(summary["name"]), str(summary["status"])
            self.steps, self.frames = int(summary["steps"]), int(summary["frames"])
            self.games_played = int(summary.get("episodes", 0))
            best = summary.get("best")
            self.best = (int(best["step"]), float(best["mean"])) if best else None
        except (KeyError, TypeError, ValueError) as error:
            raise self._damaged(SUMMARY, error) from None

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return self._read_table(EPISODES, ["step", "frames", "score"])

    @cached_property
    def periodic(self) -> pd.DataFrame:
        """The mean score of each periodic evaluation, and its number of games."""
        games = self._read_table(EVALUATIONS, ["step", "frames", "score"])
        return games.groupby(["step", "frames"], as_index=False).agg(score=("score", "mean"), games=("score", "size"))

    @cached_property
    def values(self) -> pd.DataFrame:
        return self._read_table(VALUES, ["step", "frames", "predicted", "realised"])

    @cached_property
    def evaluations(self) -> list[StoredEvaluation]:
        """Those made by `evaluate`, then the closing one."""
        found = []
        for path in [*sorted(self.path.glob(f"{EVALUATED}/[!.]*.json")), *self.path.glob(FINAL_EVALUATION)]:
            stored, closing = read_json(path), path.parent == self.path
            try:
                numbers = int(stored["step"]), int(stored["frames"]), float(stored["mean"]), len(stored["scores"])
                settings = self.settings() if closing else self.settings(**stored["protocol"])
                found.append(StoredEvaluation(stored["weights"], *numbers, settings, closing))
            except (KeyError, TypeError, ValueError) as error:
                raise self._damaged(str(path.relative_to(self.path)), error) from None
        return found

    @property
    def games_per_row(self) -> float:
        """Above 1 if episodes.csv was thinned. A live run's summary may merely be ahead of its log."""
        return max(1, self.games_played / max(1, len(self.episodes))) if self.status == "finished" else 1

    def settings(self, **changed: Any) -> dict[str, Any]:
        """The protocol of the run's own evaluations, with any changes."""
        settings = evaluation_protocol(self.config, **changed)
        return {name: "default" if value is None else value for name, value in settings.items()}

    def _read_table(self, name: str, columns: list[str]) -> pd.DataFrame:
        try:
            content = (self.path / name).read_bytes() if (self.path / name).exists() else b""
            whole_lines = content[: content.rfind(b"\n") + 1] or ",".join(columns).encode()
            table = pd.read_csv(io.BytesIO(whole_lines), usecols=columns, dtype=float)
        except (OSError, ValueError) as error:
            raise self._damaged(name, error) from None
        return table[np.isfinite(table.to_numpy()).all(axis=1)]

    def _damaged(self, name: str, error: Exception) -> UserError:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).strip()
        return UserError(f"cannot read {self.path / name}: {cause}. Restore it from a copy, or leave this run out.")
