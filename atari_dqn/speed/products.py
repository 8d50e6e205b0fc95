"""Matrix products that pick their rows by index, so that patches need not be copied out first.

Each sum is taken in one fixed order, in fp32. The widths of `b` and `c` are multiples of LANES.
"""

import numpy as np

from atari_dqn.speed.compiling import Array, inner
from atari_dqn.speed.lanes import LANES, ROWS, load, load_tile, multiply_add, pair, store, zero_tile, zeros

type Rows = np.ndarray | None  # None stands for all of them


@inner
def multiply(a: Array, a_rows: Rows, b: Array, b_rows: Rows, c: Array, c_rows: Rows, adding: bool) -> None:
    """c[c_rows] = a[a_rows] @ b[b_rows], or += if `adding`, with a tile of sums at a time in registers."""
    count = len(c) if c_rows is None else len(c_rows)
    for first in range(0, count, ROWS):
        i, j = _eight(a_rows, first, count), _eight(c_rows, first, count)
        for at in range(0, c.shape[1], LANES):
            sums = load_tile(c, j, at) if adding else zero_tile()
            for k in range(len(b) if b_rows is None else len(b_rows)):
                sums = multiply_add(a, i, k, load(b, k if b_rows is None else b_rows[k], at), sums)
            for index, total in enumerate(sums):
                store(c, j[index], at, total)


@inner
def multiply_transposed(
    a: Array, b: Array, b_rows: Rows, c: Array, c_rows: Rows, adding: bool, pairs: Array | None
) -> None:
    """As `multiply`, with a.T for a. It works in bf16 if given `pairs`: room for each of the two operands."""
    if pairs is None:
        multiply(a.T, None, b, b_rows, c, c_rows, adding)
    else:
        multiply(_pair_rows(a, None, pairs[0]).T, None, _pair_rows(b, b_rows, pairs[1]), None, c, c_rows, adding)


@inner
def pair_columns(matrix: Array, room: Array) -> Array:
    """The matrix in bf16, as the `a` of a product."""
    halves = room.view(np.int16)[: matrix.size].reshape(matrix.shape)
    for row in range(len(matrix)):
        for at in range(0, matrix.shape[1], LANES):
            store(halves, row, at, load(matrix, row, at))
    return halves.view(np.int32)


@inner
def _pair_rows(matrix: Array, rows: Rows, room: Array) -> Array:
    """matrix[rows] in bf16, as the `b` of a product. An odd row out is paired with zeros."""
    count, width = len(matrix) if rows is None else len(rows), matrix.shape[1]
    height = (count + 1) // 2
    pairs = room[: height * width].reshape((height, width))
    for i in range(0, count, 2):
        j = min(i + 1, count - 1)
        first, second = (i, j) if rows is None else (rows[i], rows[j])
        for at in range(0, width, LANES):
            store(pairs, i // 2, at, pair(load(matrix, first, at), load(matrix, second, at) if j > i else zeros()))
    return pairs


@inner
def _eight(rows: Rows, first: int, count: int) -> tuple[int, ...]:
    """Enough for the tallest tile. Past the end, the last row is repeated: storing one result twice does no harm."""

    def row(offset: int) -> int:
        index = min(first + offset, count - 1)
        return index if rows is None else rows[np.uint64(index)]

    return row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
