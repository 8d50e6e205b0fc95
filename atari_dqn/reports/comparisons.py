"""The numbers of a report: one comparison for each published protocol, and one for games outside Atari."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

import gymnasium as gym

from atari_dqn.games import atari_roms
from atari_dqn.reports.aggregates import Estimate, aggregate
from atari_dqn.reports.logs import Logs
from atari_dqn.reports.measures import Target, measure, mismatches, same_frames
from atari_dqn.reports.published import Agent, Baseline, Protocol, agents, agents_for_presets, baselines
from atari_dqn.reports.variants import Study, Variants, games_of
from atari_dqn.reports.words import show_count, show_span

OWN_PROTOCOL = Protocol("own", "Last weights, under each run's own protocol.", "last", baseline="")


@dataclass
class Score:
    mean: float | None = None
    sd: float | None = None  # over seeds
    frames: int | None = None  # the median over seeds
    human_normalised: float | None = None
    runs: dict[str, float] = field(default_factory=dict)  # each seed's score, by folder
    episodes: dict[str, int] = field(default_factory=dict)  # the number of games behind each of those
    notes: list[str] = field(default_factory=list)


@dataclass
class Column:
    agent: str
    published: bool
    scores: dict[str, Score]  # by game
    training: dict[str, Score] = field(default_factory=dict)  # outside Atari, of the last training games


@dataclass
class Aggregate:
    agent: str
    published: bool
    games: list[str]
    frames: int  # the median over games
    estimates: dict[str, Estimate]
    notes: list[str]


@dataclass
class Comparison:
    protocol: Protocol
    games: list[str]
    baselines: dict[str, Baseline]
    columns: list[Column]
    aggregates: list[Aggregate]
    at_equal_frames: bool = False
    sources: list[str] = field(default_factory=list)
    thresholds: dict[str, float | None] = field(default_factory=dict)  # at which Gymnasium counts a game as solved


def compare(study: Study, chosen: list[Agent], games: list[str]) -> list[Comparison]:
    """Without `chosen` agents, the runs' presets choose. Each of `games` gets a row, with or without a score."""
    games = sorted({*study.games, *games})
    if not study.variants:
        groups = _by_protocol(chosen or list(agents().values()))
        return [_atari({}, group, games) for group in groups if not games or _covers(group, games)]
    comparisons = []
    if atari_games := [game for game in games if game in atari_roms()]:
        variants = _only(study.variants, atari_games)
        presets = [seeds[0].config.preset for by_game in variants.values() for seeds in by_game.values()]
        groups = _by_protocol(chosen or agents_for_presets(dict.fromkeys(presets or ["dqn"])))
        relevant = [group for group in groups if _covers(group, atari_games)]
        comparisons += [
            _atari(variants, group, atari_games) for group in (groups if chosen else relevant or groups[:1])
        ]
    if other_games := [game for game in games if game not in atari_roms()]:
        comparisons.append(_outside_atari(_only(study.variants, other_games), other_games))
    return comparisons


def _covers(group: tuple[Agent, ...], games: list[str]) -> bool:
    return any(game in agent.scores for agent in group for game in games)


def _only(variants: Variants, games: list[str]) -> Variants:
    """The variants that play any of these games. If none does, all stay, to be shown as missing."""
    kept = {name: {g: seeds for g, seeds in by_game.items() if g in games} for name, by_game in variants.items()}
    return {name: by_game for name, by_game in kept.items() if by_game} or kept


def _outside_atari(variants: Variants, games: list[str]) -> Comparison:
    unplayed: dict[str, list[Logs]] = {game: [] for game in set(games).difference(games_of(variants))}
    columns = []
    for name, by_game in variants.items():
        last, training = (
            _column(name, by_game | unplayed, dict.fromkeys(games, Target(way))).scores for way in ("last", "training")
        )
        columns.append(Column(name, False, last, training))
    thresholds = {game: gym.registry[game].reward_threshold if game in gym.registry else None for game in games}
    return Comparison(OWN_PROTOCOL, games, {}, columns, [], thresholds=thresholds)


def _by_protocol(chosen: list[Agent]) -> list[tuple[Agent, ...]]:
    protocols = dict.fromkeys(agent.protocol for agent in chosen)
    return [tuple(agent for agent in chosen if agent.protocol == protocol) for protocol in protocols]


def _atari(variants: Variants, group: tuple[Agent, ...], games: list[str]) -> Comparison:
    protocol = group[0].protocol
    games = games or sorted({game for agent in group for game in agent.scores})
    targets = {game: _target(game, variants, group) for game in games}
    columns = [_column(name, by_game, targets) for name, by_game in variants.items()]
    for agent in group:
        scores = {
            game: Score(point.mean, point.sd, point.frames)
            for game in agent.scores.keys() & games
            for point in agent.curves.get(game, [agent.scores[game]])
            if point.frames == targets[game].frames
        }
        columns.append(Column(agent.name, True, dict(sorted(scores.items()))))

    anchors = {game: baselines(protocol.baseline)[game] for game in games if game in baselines(protocol.baseline)}
    for column in columns:
        for game, score in column.scores.items():
            if game in anchors and score.mean is not None:
                score.human_normalised = anchors[game].percent(score.mean)
    at_equal_frames = bool(variants and group[0].curves)
    sources = list(dict.fromkeys(agent.citation for agent in group))
    return Comparison(protocol, games, anchors, columns, _aggregates(columns, anchors), at_equal_frames, sources)


def _target(game: str, variants: Variants, group: tuple[Agent, ...]) -> Target:
    """Where there are published curves, the last point of them that every run of the game has reached.

    For a game without a run, all the other runs decide.
    """
    first = group[0]  # the agents of one protocol share their budget and their curves' frames
    frames = next(iter(first.scores.values())).frames
    if first.curves and variants:
        points = [point.frames for point in next(iter(first.curves.values()))]
        played = games_of(variants)
        deciding = [game] if game in played else played
        reached = [logs.frames for by_game in variants.values() for each in deciding for logs in by_game.get(each, [])]
        least = min((each for each in reached if _reaches(each, points[0])), default=0)
        frames = max((point for point in points if _reaches(least, point)), default=points[0])
    return Target(first.protocol.measure, group, frames, bool(first.curves))


def _reaches(frames: int, point: int) -> bool:
    return frames >= point or same_frames(frames, point)


def _column(name: str, by_game: dict[str, list[Logs]], targets: dict[str, Target]) -> Column:
    """Differences in frames share one note for each published budget, or every game could have its own."""
    scores = {}
    unequal: dict[int, dict[str, list[int]]] = defaultdict(dict)
    for game, seeds in sorted(by_game.items()):
        scores[game], frames = _score_seeds(seeds, targets[game])
        wanted = targets[game].frames
        if wanted and not all(same_frames(each, wanted) for each in frames):
            unequal[wanted][game] = frames
    for wanted, frames_by_game in unequal.items():
        ours = show_span(each for frames in frames_by_game.values() for each in frames)
        for game in frames_by_game:
            scores[game].notes.insert(0, f"Training frames: {ours} here, published {show_count(wanted)}.")
    return Column(name, False, scores)


def _score_seeds(seeds: list[Logs], target: Target) -> tuple[Score, list[int]]:
    """The seeds' pooled score, and the frames at which each was measured."""
    score, frames = Score(), []
    for logs in seeds:
        if found := measure(logs, target):
            score.runs[str(logs.path)], score.episodes[str(logs.path)] = found.score, found.games
            frames.append(found.frames)
            score.notes += [*mismatches(found.settings, target.agents), *found.caveats]
            if logs.status != "finished":
                score.notes.append("Includes a run that has not finished.")
            if (
                not target.on_curve
                and same_frames(found.frames, target.frames)
                and not _reaches(found.frames, logs.frames)
            ):
                score.notes.append("Taken at the published budget, although training went on.")
        else:
            score.notes.append("A run with no score to show is left out.")
    score.notes = list(dict.fromkeys(score.notes))
    if values := list(score.runs.values()):
        score.mean, score.frames = statistics.fmean(values), round(statistics.median(frames))
        score.sd = statistics.stdev(values) if len(values) > 1 else None
    return score, frames


def _aggregates(columns: list[Column], anchors: dict[str, Baseline]) -> list[Aggregate]:
    """Over the games common to all the runs, and again over each part of those that a published agent has."""
    scored = [(c, {game for game, score in c.scores.items() if score.human_normalised is not None}) for c in columns]
    common = set(anchors).intersection(*(games for column, games in scored if not column.published and games))
    found = []
    for subset in sorted(
        {tuple(sorted(common & games)) for _, games in scored}, key=lambda games: (-len(games), games)
    ):
        for column in [column for column, games in scored if subset and games.issuperset(subset)]:
            scores = {game: column.scores[game] for game in subset}
            seeds = [[anchors[g].percent(x) for x in s.runs.values() or [s.mean or 0]] for g, s in scores.items()]
            estimates = aggregate(seeds)
            notes = list(dict.fromkeys(note for score in scores.values() for note in score.notes))
            if column.published:
                del estimates["iqm"]  # it needs each seed's score
            elif len(set(map(len, seeds))) > 1:
                notes.append("Games have unequal numbers of seeds, so those with more weigh more in the IQM.")
            frames = [score.frames or 0 for score in scores.values()]
            if not same_frames(min(frames), max(frames)):
                notes.append(f"Its games were scored at unequal frames, {show_span(frames)}.")
            median = round(statistics.median(frames))
            found.append(Aggregate(column.agent, column.published, list(subset), median, estimates, notes))
    return found
