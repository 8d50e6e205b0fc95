"""Matrix products that pick their rows by index, so that patches need not be copied out first.

Each sum is taken in one fixed order, in fp32. The widths of `b` and `c` are multiples of LANES.
"""

import numpy as np
from numba import njit

from atari_dqn.speed.lanes import LANES, load, multiply_add, pair, store, zeros

Array = np.ndarray
Rows = np.ndarray | None  # None stands for all of them
# Only numba calls these functions, and wrappers for Python are slow to compile.
_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[call-overload]


@_inner
def multiply(a: Array, a_rows: Rows, b: Array, b_rows: Rows, c: Array, c_rows: Rows, adding: bool) -> None:
    """c[c_rows] = a[a_rows] @ b[b_rows], or += if `adding`, with the sums of eight rows at a time in registers."""
    count = len(c) if c_rows is None else len(c_rows)
    for first in range(0, count, 8):
        i, j = _eight(a_rows, first, count), _eight(c_rows, first, count)
        for at in range(0, c.shape[1], LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zeros()
            if adding:
                s0, s1, s2, s3 = load(c, j[0], at), load(c, j[1], at), load(c, j[2], at), load(c, j[3], at)
                s4, s5, s6, s7 = load(c, j[4], at), load(c, j[5], at), load(c, j[6], at), load(c, j[7], at)
            for k in range(len(b) if b_rows is None else len(b_rows)):
                row = load(b, k if b_rows is None else b_rows[k], at)
                s0, s1 = multiply_add(a, i[0], k, row, s0), multiply_add(a, i[1], k, row, s1)
                s2, s3 = multiply_add(a, i[2], k, row, s2), multiply_add(a, i[3], k, row, s3)
                s4, s5 = multiply_add(a, i[4], k, row, s4), multiply_add(a, i[5], k, row, s5)
                s6, s7 = multiply_add(a, i[6], k, row, s6), multiply_add(a, i[7], k, row, s7)
            for index, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(c, j[index], at, total)


@_inner
def multiply_transposed(
    a: Array, b: Array, b_rows: Rows, c: Array, c_rows: Rows, adding: bool, pairs: Array | None
) -> None:
    """As `multiply`, with a.T for a. It works in bf16 if given `pairs`: room for each of the two operands."""
    if pairs is None:
        multiply(a.T, None, b, b_rows, c, c_rows, adding)
    else:
        multiply(_pair_rows(a, None, pairs[0]).T, None, _pair_rows(b, b_rows, pairs[1]), None, c, c_rows, adding)


@_inner
def pair_columns(matrix: Array, room: Array) -> Array:
    """The matrix in bf16, as the `a` of a product."""
    halves = room.view(np.int16)[: matrix.size].reshape(matrix.shape)
    for row in range(len(matrix)):
        for at in range(0, matrix.shape[1], LANES):
            store(halves, row, at, load(matrix, row, at))
    return halves.view(np.int32)


@_inner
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


@_inner
def _eight(rows: Rows, first: int, count: int) -> tuple[int, ...]:
    """Past the end, the last row is repeated: storing one result twice does no harm."""

    def row(offset: int) -> int:
        index = min(first + offset, count - 1)
        return index if rows is None else rows[np.uint64(index)]

    return row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
