"""Published Atari scores, and how they were measured. SOURCES.md says where each number comes from."""

import csv
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from atari_dqn.errors import UserError, suggest

FRAMES_PER_STEP = 4
NATURE_CAP, STANDARD_CAP = 18_000, 108_000  # frames
NATURE_HUMAN = "Mnih et al. 2015, 5-minute games"
STANDARD_HUMAN = "Wang et al. 2016, 30-minute games"
GAME_SETS = ("atari57", "atari49", "atari100k", "atari5")


class Baseline(NamedTuple):
    random: float
    human: float

    def percent(self, score: float) -> float:
        return 100 * (score - self.random) / (self.human - self.random)


class Point(NamedTuple):
    """A published score. Its spread is over seeds, where the source gives one."""

    frames: int
    mean: float
    sd: float | None = None
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    measure: str  # best or last weights, or training games
    baseline: str = STANDARD_HUMAN


@dataclass
class Agent:
    name: str  # source/agent
    citation: str
    protocol: Protocol
    settings: dict[str, Any]  # only those that the source states
    scores: dict[str, Point]
    curves: dict[str, list[Point]]


def read_text(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


@cache
def _rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(read_text(name).splitlines()))


def _scores(source: str, agent: str) -> dict[str, float]:
    return {r["game"]: float(r["score"]) for r in _rows("scores.csv") if (r["source"], r["agent"]) == (source, agent)}


@cache
def baselines(name: str = STANDARD_HUMAN) -> dict[str, Baseline]:
    if name == NATURE_HUMAN:
        random, human = _scores("mnih2015", "Random"), _scores("mnih2015", "Human")
        return {game: Baseline(random[game], human[game]) for game in human}
    return {row["game"]: Baseline(float(row["random"]), float(row["human"])) for row in _rows("baselines.csv")}


def human_normalised(game: str, score: float, protocol: dict[str, Any]) -> tuple[float, str] | None:
    """Percent of the way from random to human play, and the baseline, if one has this cap, mode and difficulty."""
    name = {NATURE_CAP: NATURE_HUMAN, STANDARD_CAP: STANDARD_HUMAN}.get(protocol["max_frames"])
    if name is None or game not in baselines(name) or protocol["mode"] is not None or protocol["difficulty"]:
        return None
    return baselines(name)[game].percent(score), name


def game_sets() -> dict[str, list[str]]:
    atari5 = ["BattleZone", "DoubleDunk", "NameThisGame", "Phoenix", "Qbert"]  # Aitchison et al. 2023
    members: tuple[Iterable[str], ...] = (baselines(), baselines(NATURE_HUMAN), _scores("agarwal2021", "SPR"), atari5)
    return {name: sorted(games) for name, games in zip(GAME_SETS, members, strict=True)}


@cache
def agents() -> dict[str, Agent]:
    stated = tomllib.loads(read_text("protocols.toml"))
    found: dict[str, Agent] = {}
    for row in _rows("scores.csv"):
        if not row["frames"]:  # random and human play
            continue
        name, table = f"{row['source']}/{row['agent']}", stated["protocols"][row["protocol"]]
        if name not in found:
            baseline = NATURE_HUMAN if table["settings"].get("max_frames") == NATURE_CAP else STANDARD_HUMAN
            protocol = Protocol(row["protocol"], table["description"], table["measure"], baseline)
            settings = stated["everywhere"] | table["settings"] | stated["agents"].get(name, {})
            found[name] = Agent(name, stated["sources"][row["source"]], protocol, settings, {}, {})
        found[name].scores[row["game"]] = Point(int(row["frames"]), float(row["score"]))
    for row in _rows("curves.csv"):
        spread = (float(row[key]) if row[key] else None for key in ("sd", "min", "max"))
        point = Point(int(row["frames"]), float(row["mean"]), *spread)
        found[f"{row['source']}/{row['agent']}"].curves.setdefault(row["game"], []).append(point)
    return found


def find_agents(names: Iterable[str]) -> list[Agent]:
    """The agents that the names select. A name is an agent (`wang2016/DQN`), a source or a protocol."""
    known: dict[str, list[Agent]] = defaultdict(list)
    for agent in agents().values():
        for name in (agent.name, agent.name.partition("/")[0], agent.protocol.name):
            known[name.lower()].append(agent)
    chosen: dict[str, Agent] = {}
    for name in names:
        if name.lower() not in known:
            choices = ", ".join(each for each in known if "/" not in each)
            raise UserError(f"nothing published is called {name!r}. {suggest(name, known, f'Choose from {choices}.')}")
        chosen |= {agent.name: agent for agent in known[name.lower()]}
    return list(chosen.values())


def agents_for_presets(presets: Iterable[str]) -> list[Agent]:
    by_preset = tomllib.loads(read_text("protocols.toml"))["presets"]
    return find_agents(name for preset in presets for name in by_preset.get(preset, by_preset["dqn"]))
