"""An evaluation: some games, their statistics, and the protocol that they were played under."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from atari_dqn.evaluation.games import Game, play_games
from atari_dqn.runs.models import Model
from atari_dqn.seeding import Stream, draw_seed, generator
from atari_dqn.settings.protocol import evaluation_protocol


@dataclass(frozen=True)
class Evaluation:
    model: Model
    seed: int
    games: list[Game]

    @property
    def scores(self) -> list[float]:
        return [game.score for game in self.games]

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def standard_error(self) -> float | None:
        """Of the mean. One game gives none."""
        return stdev(self.scores) / math.sqrt(len(self.games)) if len(self.games) > 1 else None

    @property
    def predicted(self) -> float:
        return fmean(game.predicted for game in self.games)

    @property
    def realised(self) -> float:
        return fmean(game.realised for game in self.games)

    @property
    def protocol(self) -> dict[str, Any]:
        return evaluation_protocol(self.model.config)

    def to_dict(self) -> dict[str, Any]:
        return {
            "game": self.model.config.game,
            "weights": self.model.weights,
            "step": self.model.step,
            "frames": self.model.step * self.model.config.frame_skip,
            "seed": self.seed,
            "scores": self.scores,
            "lengths": [len(game.actions) for game in self.games],
            "truncated": [game.truncated for game in self.games],
            "mean": self.mean,
            "standard_error": self.standard_error,
            "min": min(self.scores),
            "max": max(self.scores),
            "predicted": self.predicted,
            "realised": self.realised,
            "protocol": self.protocol,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1) + "\n"

    def __repr__(self) -> str:
        return f"Evaluation({self.model.config.game}, mean {self.mean:.1f} over {len(self.games)} games)"


def score(
    model: Model, episodes: int, seed: int, stream: Stream, cores: int, advance: Callable[[int], None] | None = None
) -> Evaluation:
    """The games of one stream are not those of another, so weights are never judged on the games that chose them."""
    random = generator(seed, stream, 0 if stream == Stream.FRESH_EVALUATION else model.step)
    return Evaluation(model, seed, play_games(model, [draw_seed(random) for _ in range(episodes)], cores, advance))
