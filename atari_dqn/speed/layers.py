"""The arithmetic of a layer whose work is a list of distinct terms: see patches.py. Widths are multiples of LANES."""

import numpy as np
from numba import njit

from atari_dqn.speed.lanes import LANES, add, load, multiply_add, store, where_positive, zeros

Array = np.ndarray
BLOCK = 64  # terms whose gradients stay in the first-level cache while they are used twice
UNITS = 16  # rows of a dense layer that are read side by side: the processor prefetches only so many streams


@njit(cache=True)
def convolve(
    x: Array, weights: Array, bias: Array, inputs: Array, starts: Array, patches: Array, terms: Array, y: Array
) -> None:
    """y = ReLU(convolution of x). `weights` is (taps, in, out), and `terms` is room to work in."""
    for tap in range(len(weights)):
        start, stop = starts[tap], starts[tap + 1]
        _multiply(x, inputs[start:stop], weights[tap], None, terms[start:stop], None, False)
    for patch in range(len(patches)):
        for column in range(0, y.shape[1], LANES):
            total = load(bias, 0, column)
            for tap in range(len(weights)):
                total = add(total, load(terms, patches[patch, tap], column))
            store(y, patch, column, where_positive(total, total))


@njit(cache=True)
def convolve_backward(
    x: Array, weights: Array, inputs: Array, starts: Array, patches: Array, terms: Array,
    dy: Array, dweights: Array, dx: Array,
) -> None:  # fmt: skip
    """Adds to dweights, and to dx unless that is empty. Here weights are (taps, out, in)."""
    for tap in range(len(dweights)):
        start, count = starts[tap], starts[tap + 1] - starts[tap]
        terms[:count] = 0
        for patch in range(len(patches)):
            term = patches[patch, tap] - start
            for column in range(0, dy.shape[1], LANES):
                store(terms, term, column, add(load(terms, term, column), load(dy, patch, column)))
        for first in range(0, count, BLOCK):
            last = min(first + BLOCK, count)
            dterms, rows = terms[first:last], inputs[start + first : start + last]
            _multiply(dterms.T, None, x, rows, dweights[tap], None, True)
            if len(dx):
                _multiply(dterms, None, weights[tap], None, dx, rows, True)


@njit(cache=True)
def connect(x: Array, places: Array, weights: Array, columns: Array, y: Array) -> None:
    """y = weights @ (x[places], flattened to one column a sample). That way round, the weights are read as they lie."""
    width = x.shape[1]
    for place in range(places.shape[1]):
        block = columns[place * width : (place + 1) * width]
        for sample in range(len(places)):
            row = x[places[sample, place]]
            for channel in range(width):
                block[channel, sample] = row[channel]
    _multiply(weights, None, columns, None, y, None, False)


@njit(cache=True)
def connect_backward(x: Array, weights: Array, dy: Array, dweights: Array, dx: Array) -> None:
    """Sets dweights and dx for a dense layer, skipping the many units that ReLU shut off for the whole batch."""
    live = np.empty(len(weights), np.int32)
    dlive = np.empty((len(weights), len(dy)), np.float32)
    count = 0
    for unit in range(len(weights)):
        live[count], shut = unit, True
        for sample in range(len(dy)):
            dlive[count, sample] = dy[sample, unit]
            shut &= dy[sample, unit] == 0
        if shut:
            dweights[unit] = 0
        count += not shut
    dx[:] = 0
    for first in range(0, count, UNITS):
        last = min(first + UNITS, count)
        _multiply(dlive[first:last], None, x, None, dweights, live[first:last], False)
        _multiply(dlive[first:last].T, None, weights, live[first:last], dx, None, True)


@njit(cache=True)
def relu_backward(y: Array, dy: Array, dbias: Array) -> None:
    """Takes dy back through the ReLU, in place, and sums it."""
    for column in range(0, y.shape[1], LANES):
        total = zeros()
        for row in range(len(y)):
            passed = where_positive(load(y, row, column), load(dy, row, column))
            store(dy, row, column, passed)
            total = add(total, passed)
        store(dbias, 0, column, total)


@njit(cache=True)
def gather(source: Array, order: Array, target: Array) -> None:
    """Three times as fast as `np.take`, which checks each index."""
    for index in range(len(order)):
        target[index] = source[order[index]]


@njit(cache=True)
def add_rows(source: Array, rows: Array, target: Array) -> None:
    for index, row in enumerate(rows):
        for column in range(0, source.shape[1], LANES):
            store(target, row, column, add(load(target, row, column), load(source, index, column)))


@njit(cache=True)
def _multiply(
    a: Array, a_rows: Array | None, b: Array, b_rows: Array | None, c: Array, c_rows: Array | None, adding: bool
) -> None:
    """c[c_rows] = a[a_rows] @ b[b_rows], or += if `adding`, eight rows at a time. None stands for all rows."""
    count = len(a) if a_rows is None else len(a_rows)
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


@njit(cache=True)
def _eight(rows: Array | None, first: int, count: int) -> tuple[int, ...]:
    """Past the end, the last row is repeated: storing one result twice does no harm."""

    def row(offset: int) -> int:
        index = min(first + offset, count - 1)
        return index if rows is None else rows[np.uint64(index)]

    return row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
