"""Lays comparisons out as tables of plain text with footnotes, ready for any format."""

import re
from dataclasses import dataclass, field
from itertools import groupby

from atari_dqn.reports.aggregates import STATISTICS, Estimate
from atari_dqn.reports.comparisons import OWN_PROTOCOL, Column, Comparison, Score
from atari_dqn.reports.measures import LAST_GAMES
from atari_dqn.reports.variants import Study
from atari_dqn.reports.words import MISSING, plural, show_count, show_game, show_score, show_span

MOST_GAMES_NAMED = 10
NARROWEST_HEADING = 8  # characters
MOST_GAME_COUNTS = 3  # footnotes of that kind in one column
PINBALL_NOTE = "Random play on VideoPinball counts as 16,256.9. Papers that take it as 0 print other means."


@dataclass
class Cell:
    text: str
    marks: str = ""  # the numbers of its footnotes


@dataclass
class Table:
    title: str
    caption: str
    name_columns: int = 1  # these come first, and the rest hold numbers
    header: list[Cell] = field(default_factory=list)
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def noted(self, text: str, notes: list[str]) -> Cell:
        self.notes += [note for note in notes if note not in self.notes]
        numbers = sorted(self.notes.index(note) + 1 for note in notes)
        stretches = [[str(n) for _, n in each] for _, each in groupby(enumerate(numbers), lambda x: x[1] - x[0])]
        return Cell(text, ",".join(f"{ns[0]}-{ns[-1]}" if len(ns) > 2 else ",".join(ns) for ns in stretches))

    def heading_lines(self, index: int) -> list[str]:
        """A heading breaks at spaces and at the joins in a variant's name, so that it seldom widens its column."""
        words = re.split(r"(?<= )|(?<=\w{3}_)|(?<=\w-)(?=[A-Za-z])", self.header[index].text)
        width = max(NARROWEST_HEADING, *map(len, [*words, *(row[index].text for row in self.rows)]))
        lines = [""]
        for word in words:
            if len(lines[-1] + word) > width:
                lines.append("")
            lines[-1] += word
        return [line.strip() for line in lines]


def lay_out(comparisons: list[Comparison], study: Study) -> list[Table]:
    tables = []
    for each in comparisons:
        if each.protocol is OWN_PROTOCOL:
            tables.append(_other_games(each, study))
        else:
            tables.append(_scores(each))
            # One seed of one game would only repeat its score.
            if any(len(row.games) > 1 or row.estimates["mean"].low is not None for row in each.aggregates):
                tables.append(_aggregates(each))
    return tables


def _scores(comparison: Comparison) -> Table:
    protocol, games, columns = comparison.protocol, comparison.games, comparison.columns
    caption = [protocol.description]
    budgets = [score.frames or 0 for column in columns if column.published for score in column.scores.values()]
    if budgets and not comparison.at_equal_frames:
        caption.append(f"Published agents trained for {show_span(budgets)} frames.")
    if not columns[0].published:
        caption.append("Runs: mean ± standard deviation (seeds). HNS: human-normalised score, in percent.")
    elif any(score.sd is not None for score in columns[0].scores.values()):
        caption.append("Mean ± standard deviation over seeds.")
    caption.append(f"Random and human: {protocol.baseline}. Published: {'; '.join(comparison.sources)}.")
    if not comparison.aggregates:
        caption.append("No game has a human-normalised score from every variant, so there are no aggregates.")
    table = Table(f"Scores, {protocol.name} protocol", " ".join(caption))

    cells = [[Cell(text) for text in ["Game", *games]]]
    for index, name in enumerate(["Random", "Human"]):
        anchors = (comparison.baselines[game][index] if game in comparison.baselines else None for game in games)
        cells.append([Cell(name), *(Cell(show_score(anchor)) for anchor in anchors)])
    if comparison.at_equal_frames:
        frames = [_frames_compared(game, columns) for game in games]
        cells.append([Cell(text) for text in ["Frames", *frames]])
    for column in columns:
        scores, notes = [column.scores.get(game, Score()) for game in games], _notes(column.scores)
        shared = [note for note in next(iter(notes.values()), []) if all(note in each for each in notes.values())]
        own = [[note for note in notes.get(game, []) if note not in shared] for game in games]
        heading = table.noted(column.agent.replace("/", " ") if column.published else column.agent, shared)
        cells.append([heading, *map(table.noted, map(_with_seeds, scores), own)])
        if not column.published:
            cells.append([Cell("HNS"), *(Cell(show_score(score.human_normalised)) for score in scores)])
    table.header, *table.rows = map(list, zip(*cells, strict=True))
    return table


def _notes(scores: dict[str, Score]) -> dict[str, list[str]]:
    """Each game's notes, with the number of games behind its score. Many different numbers share one note."""
    spans = {game: show_span(score.episodes.values()) for game, score in scores.items() if score.episodes}
    if len(set(spans.values())) > MOST_GAME_COUNTS:
        spans = dict.fromkeys(spans, show_span(n for score in scores.values() for n in score.episodes.values()))
    counts = {game: [f"Games behind each seed's score: {span}."] for game, span in spans.items()}
    return {game: score.notes + counts.get(game, []) for game, score in scores.items()}


def _frames_compared(game: str, columns: list[Column]) -> str:
    """The published columns come last, and decide."""
    frames = [frames for column in columns if (frames := column.scores.get(game, Score()).frames)]
    return show_count(frames[-1]) if frames else MISSING


def _with_seeds(score: Score, small_decimals: int = 1) -> str:
    return show_score(score.mean, score.sd, small_decimals) + (f" ({len(score.runs)})" if score.runs else "")


def _aggregates(comparison: Comparison) -> Table:
    caption = f"Human-normalised score in percent. Random and human: {comparison.protocol.baseline}."
    caption += " Only rows over the same games can be compared."
    if comparison.at_equal_frames:
        caption += " Published agents are read from their learning curves at the frames shown."
    has_runs = not comparison.columns[0].published
    if has_runs:
        caption += " Brackets: 95% stratified bootstrap interval, given two or more seeds of every game."
    names = STATISTICS if has_runs else STATISTICS[:2]
    table = Table(f"Aggregates, {comparison.protocol.name} protocol", caption, name_columns=2)
    table.header = [Cell(text) for text in ["Games", "Agent", "Frames", "Median", "Mean", "IQM"][: 3 + len(names)]]
    scores = {column.agent: column.scores for column in comparison.columns}
    for games, rows in groupby(comparison.aggregates, key=lambda row: row.games):
        notes = _which_games(games, comparison.games)
        if "VideoPinball" in games:
            notes.append(PINBALL_NOTE)
        label = table.noted(plural(len(games), "game"), notes)
        for row in rows:
            agent = table.noted(row.agent.replace("/", " ") if row.published else row.agent, row.notes)
            frames = show_span(scores[row.agent][game].frames or 0 for game in games)
            numbers = [frames, *(_with_interval(row.estimates.get(name)) for name in names)]
            table.rows.append([label, agent, *map(Cell, numbers)])
            label = Cell("")
    return table


def _which_games(games: list[str], every_game: list[str]) -> list[str]:
    absent = [game for game in every_game if game not in games]
    if absent and len(games) <= max(MOST_GAMES_NAMED, len(absent)):
        return [f"{', '.join(games)}."]
    return [f"Without {', '.join(absent)}."] if absent else []


def _with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return MISSING
    interval = "" if estimate.low is None else f" [{estimate.low:z.1f}, {estimate.high:z.1f}]"
    return f"{estimate.value:z.1f}{interval}"


def _other_games(comparison: Comparison, study: Study) -> Table:
    caption = (
        f"Mean ± standard deviation (seeds). Evaluation: the last weights, under each run's own protocol. Training: "
        f"the last {LAST_GAMES} training games. Threshold: the score at which Gymnasium counts the game as solved."
    )
    table = Table("Scores outside Atari", caption, name_columns=2)
    table.header = [Cell(text) for text in ("Game", "Variant", "Steps", "Evaluation", "Training", "Threshold")]
    for game in comparison.games:
        threshold = comparison.thresholds[game]
        for column in [column for column in comparison.columns if game in column.scores]:
            seeds = study.variants[column.agent].get(game, [])
            names = [show_game(game), column.agent, show_span(logs.steps for logs in seeds)]
            both = column.scores, column.training
            noted = [table.noted(_with_seeds(each[game], small_decimals=2), _notes(each)[game]) for each in both]
            table.rows.append([*map(Cell, names), *noted, Cell(MISSING if threshold is None else f"{threshold:g}")])
    return table
