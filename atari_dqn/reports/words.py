"""Numbers and names as a report shows them."""

from collections.abc import Iterable

from atari_dqn.settings.naming import CUSTOM

MISSING = "\N{EN DASH}"


def show_count(count: float) -> str:
    """`250k` or `12.5M`, as counts are typed."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.3g}"


def show_span(counts: Iterable[float]) -> str:
    shown = [show_count(count) for count in sorted(counts)]
    if not shown:
        return MISSING
    return shown[0] if shown[0] == shown[-1] else f"{shown[0]} to {shown[-1]}"


def show_score(mean: float | None, sd: float | None = None, small_decimals: int = 1) -> str:
    if mean is None:
        return MISSING
    size = max(abs(mean), sd or 0)
    decimals = 0 if size >= 1000 else 1 if size >= 10 else small_decimals
    return " ± ".join(f"{number:z,.{decimals}f}" for number in (mean, sd) if number is not None)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def printable(name: str) -> str:
    """Line breaks would split a table's row, and escape codes would drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in name)


def show_game(game: str) -> str:
    return printable(game.removeprefix(CUSTOM))
