"""Learning curves: a panel for each game, a line and a band for each variant, and published curves behind."""

import io
import math
import textwrap
import warnings
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from atari_dqn.errors import UserError
from atari_dqn.reports.logs import Logs
from atari_dqn.reports.published import FRAMES_PER_STEP, Agent, agents_for_presets, find_agents
from atari_dqn.reports.variants import Study, group_runs
from atari_dqn.reports.words import plural, show_count, show_game, show_span
from atari_dqn.runs.files import write_file
from atari_dqn.runs.folder import Run

BINS = 50  # training games are averaged over this many equal stretches of each run
FEWEST_GAMES = 10  # and over this many neighbours, as a stretch may hold just one long game
# Okabe and Ito's colours come first, as colour-blind readers can tell them apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255", "#999933", "#000000"]
PUBLISHED_LINES = ["-", "--", "-.", ":"]
Y_LABELS = {"training": "Training score", "evaluation": "Evaluation score", "values": "Discounted return"}
X_LABELS = {"steps": "Steps", "frames": "Frames", "episodes": "Training games"}
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # spares a search for room in every panel
    "axes.formatter.useoffset": False,
    "grid.color": "0.92",
    "text.parse_math": False,  # names may hold dollar signs
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "atari-dqn",  # the same runs give the same file
}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

type Series = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Plot:
    kind: str = "training"
    x: str = "steps"
    y_range: tuple[float, float] | None = None


def draw_curves(runs: list[Run], path: Path) -> None:
    """Save the runs' training curves as PNG, SVG or PDF, by the extension of `path`."""
    write_file(path, render_curves(group_runs(runs), path.suffix[1:].lower(), Plot(), [], []))


def render_curves(study: Study, file_type: str, plot: Plot, chosen: list[Agent], games: list[str]) -> bytes:
    """Each of `games` gets a panel, with or without a curve."""
    behind = _curves_behind(study, plot, chosen)
    published = {game for agent in behind for game in agent.curves}
    games = sorted({*study.games, *games} or published)
    if not study.variants and published.isdisjoint(games):
        raise UserError("there is nothing to draw: no published curve fits this choice. Name a folder of runs.")
    picture = io.BytesIO()
    # A bare Figure needs no display, and leaves pyplot's backend alone.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _draw(study, games, plot, behind)
        dpi = 200 if len(games) <= 9 else 110
        figure.savefig(picture, format=file_type, dpi=dpi, metadata=UNDATED.get(file_type))
    return picture.getvalue()


def _curves_behind(study: Study, plot: Plot, chosen: list[Agent]) -> list[Agent]:
    if plot.kind == "values" or plot.x == "episodes":
        return []
    if chosen:
        return [agent for agent in chosen if agent.curves]
    presets = {seeds[0].config.preset for by_game in study.variants.values() for seeds in by_game.values()}
    return [agent for agent in agents_for_presets(presets) if agent.curves] or find_agents(["dopamine/DQN"])


def _draw(study: Study, games: list[str], plot: Plot, behind: list[Agent]) -> Figure:
    across = len(games) if len(games) <= 3 else min(6, math.ceil(math.sqrt(len(games))))
    down = math.ceil(len(games) / across)
    width, height = (6.4, 3.6) if across == 1 else (3.8, 2.8) if across <= 3 else (2.8, 2.0)  # inches a panel
    figure = Figure((width * across, height * down))
    colours = dict(zip(study.variants, cycle(COLOURS)))
    counts: dict[str, list[int]] = {name: [] for name in study.variants}  # of the seeds drawn in each panel
    published_legend: dict[str, Line2D] = {}
    uneven = False
    for index, game in enumerate(games):
        axes = figure.add_subplot(down, across, index + 1, title=show_game(game))
        end = 0.0
        for name, by_game in study.variants.items():
            for column, line in [("predicted", "-"), ("realised", "--")] if plot.kind == "values" else [("score", "-")]:
                if seeds := [s for logs in by_game.get(game, []) if len((s := _series(logs, plot, column))[0])]:
                    uneven |= _draw_seeds(axes, seeds, colours[name], line)
                    end = max(end, *(x[-1] for x, _ in seeds))
                    counts[name].append(len(seeds))
        for agent, line in zip(behind, cycle(PUBLISHED_LINES)):
            if drawn := _draw_published(axes, agent, game, plot, end if study.variants else math.inf, line):
                kind = "training" if agent.protocol.measure == "training" else "evaluation"
                published_legend[f"{agent.name.replace('/', ' ')} (published: sticky actions, {kind} games)"] = drawn
        _label_axes(axes, plot, end, first_in_row=index % across == 0, last_in_column=index + across >= len(games))

    counts = {name: n for name, n in counts.items() if n}
    entries = {f"{name} ({_seed_count(n)})": Line2D([], [], color=colours[name], lw=2) for name, n in counts.items()}
    runs = [logs for by_game in study.variants.values() for seeds in by_game.values() for logs in seeds]
    applies = {
        "Solid: predicted. Dashed: realised.": plot.kind == "values",
        "Line: mean over seeds. Band: lowest to highest seed.": any(max(n) > 1 for n in counts.values()),
        "Thin line: stopped seeds keep their last value.": uneven,
        f"Smoothed over {FEWEST_GAMES} games, then {BINS} stretches a run.": any(_is_smoothed(x, plot) for x in runs),
    }
    _add_footer(figure, entries | published_legend, " ".join(filter(applies.get, applies)), across, down)
    return figure


def _seed_count(counts: list[int]) -> str:
    return plural(counts[0], "seed") if len(set(counts)) == 1 else f"{show_span(counts)} seeds"


def _is_smoothed(logs: Logs, plot: Plot) -> bool:
    return plot.kind == "training" and len(logs.episodes) > BINS


def _series(logs: Logs, plot: Plot, column: str) -> Series:
    table = logs.episodes if plot.kind == "training" else logs.periodic if plot.kind == "evaluation" else logs.values
    x, y = table["frames" if plot.x == "frames" else "step"].to_numpy(), table[column].to_numpy()
    if plot.x == "episodes":
        rows = np.arange(1, len(x) + 1) if plot.kind == "training" else logs.episodes["step"].searchsorted(x, "right")
        x = rows * logs.games_per_row
    if not _is_smoothed(logs, plot):
        return x, y
    y = pd.Series(y).rolling(FEWEST_GAMES, min_periods=1, center=True).mean().to_numpy()
    bins = np.ceil(x * BINS / max(1, x.max())).astype(int).clip(0)
    games = np.bincount(bins)
    middles, means = (np.bincount(bins, each)[games > 0] / games[games > 0] for each in (x, y))
    return np.append(middles, x.max()), np.append(means, means[-1])


def _draw_seeds(axes: Axes, seeds: list[Series], colour: str, line: str) -> bool:
    """Returns whether some seeds stopped early. They stay in the mean, or losing the best would bend it down."""
    ends = [x[-1] for x, _ in seeds]
    grid = np.unique(np.concatenate([x for x, _ in seeds]))
    ys = np.array([np.interp(grid, x, y) for x, y in seeds])
    uneven = bool(min(ends) < 0.95 * max(ends))
    together = grid <= (min(ends) if uneven else math.inf)
    marker = "o" if together.sum() == 1 else ""
    axes.plot(grid[together], ys.mean(0)[together], line, color=colour, linewidth=1.8, marker=marker, zorder=3)
    if uneven:
        axes.plot(grid[grid >= min(ends)], ys.mean(0)[grid >= min(ends)], line, color=colour, linewidth=0.9, zorder=3)
    if len(seeds) > 1:
        band = ys[:, grid <= min(ends)]
        axes.fill_between(grid[grid <= min(ends)], band.min(0), band.max(0), color=colour, alpha=0.12, lw=0, zorder=2)
    return uneven


def _draw_published(axes: Axes, agent: Agent, game: str, plot: Plot, end: float, line: str) -> Line2D | None:
    """Only as far as the runs go, so that 200M frames of someone else's scores do not flatten them."""
    if game not in agent.curves:
        return None
    points = np.array(agent.curves[game], float)
    # BTR has nothing between 10M and 200M frames, and a line across that gap would be made up.
    frames, mean, _, low, high = points[np.append(True, points[1:, 0] <= 2 * points[:-1, 0])].T
    x = frames / FRAMES_PER_STEP if plot.x == "steps" else frames
    if end < 0.9 * x[0]:
        return None
    grid = np.unique(np.minimum(x, max(end, x[0])))
    axes.fill_between(grid, np.interp(grid, x, low), np.interp(grid, x, high), color="0.5", alpha=0.12, linewidth=0)
    marker = "o" if len(grid) == 1 else ""
    return axes.plot(grid, np.interp(grid, x, mean), line, color="0.5", linewidth=1.2, marker=marker, zorder=1.5)[0]


def _label_axes(axes: Axes, plot: Plot, end: float, first_in_row: bool, last_in_column: bool) -> None:
    axes.set(xlabel=X_LABELS[plot.x] if last_in_column else "", ylabel=Y_LABELS[plot.kind] if first_in_row else "")
    if not axes.lines:
        axes.text(0.5, 0.5, "Nothing recorded", color="0.4", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    axes.set_xlim(0, 1.02 * max(end, axes.dataLim.x1, 1))
    if plot.y_range:
        axes.set_ylim(plot.y_range)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(lambda value, _: show_count(value))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def _add_footer(figure: Figure, entries: dict[str, Line2D], caption: str, across: int, down: int) -> None:
    """Margins are set in inches: a layout engine would double the time that 57 panels take."""
    width, height = figure.get_size_inches()
    characters = int(width * 14)  # that fit on a line
    labels = [textwrap.fill(label, characters - 8) for label in entries]
    columns = max(1, min(len(labels), characters // (max(map(len, labels), default=0) + 6)))
    legend_lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    caption_lines = textwrap.wrap(caption, int(width * 17))
    caption_height = 0.08 + 0.14 * len(caption_lines)
    footer = caption_height + 0.2 * legend_lines + 0.1
    figure.set_size_inches(width, total := height + footer)
    left, right, top, bottom, gap_across, gap_down = 0.8, 0.25, 0.35, 0.5, 0.72, 0.6
    figure.subplots_adjust(
        left=left / width,
        right=1 - right / width,
        top=1 - top / total,
        bottom=(footer + bottom) / total,
        wspace=gap_across * across / (width - left - right - gap_across * (across - 1)),
        hspace=gap_down * down / (height - top - bottom - gap_down * (down - 1)),
    )
    figure.text(0.5, 0.08 / total, "\n".join(caption_lines), ha="center", va="bottom", fontsize=7.5, color="0.35")
    if entries:
        anchor = (0.5, caption_height / total)
        figure.legend(entries.values(), labels, loc="lower center", bbox_to_anchor=anchor, ncols=columns, frameon=False)
