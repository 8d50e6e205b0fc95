"""Layers, forward and backward, over the distinct inputs, terms and patches of a plan: see patches.py.

`x` and `y` are a layer's input and output, and `dx` is d loss / dx. `terms`, `columns` and `pairs` are room to work in.
Channels come in multiples of LANES.
"""

import numpy as np

from atari_dqn.speed.compiling import Array, compiled
from atari_dqn.speed.lanes import LANES, add, load, store, where_positive, zeros
from atari_dqn.speed.products import multiply, multiply_transposed, pair_columns
from atari_dqn.speed.sparse import SPARSE, WIDTH, multiply_sparse, multiply_sparse_backward

TERMS = 64  # a block whose gradients stay in the first-level cache while they are used twice
UNITS = 32  # rows of a dense layer that are read side by side: a processor prefetches only so many streams
COLUMNS = 784 if LANES == 16 else 3136  # of the wide layer at a time: without AVX-512, second-level caches are small


@compiled()
def convolve(
    x: Array, weights: Array, bias: Array, inputs: Array, starts: Array, patches: Array, terms: Array, y: Array
) -> None:
    """y = ReLU(convolution of x), with weights as (taps, in, out)."""
    for tap in range(len(weights)):
        start, stop = starts[tap], starts[tap + 1]
        if SPARSE and y.shape[1] == WIDTH:  # not the first layer, whose pixels may be too many, and all lit
            multiply_sparse(x, inputs[start:stop], weights[tap], terms[start:stop], False)
        else:
            multiply(x, inputs[start:stop], weights[tap], None, terms[start:stop], None, False)
    for patch in range(len(patches)):
        for at in range(0, y.shape[1], LANES):
            total = load(bias, 0, at)
            for tap in range(len(weights)):
                total = add(total, load(terms, patches[patch, tap], at))
            store(y, patch, at, where_positive(total, total))


@compiled()
def convolve_backward(
    x: Array, weights: Array, inputs: Array, starts: Array, patches: Array, dy: Array,
    terms: Array, pairs: Array | None, dweights: Array, dx: Array,
) -> None:  # fmt: skip
    """Adds to dweights, and to dx unless that is empty. Here weights are (taps, out, in)."""
    for tap in range(len(dweights)):
        start, count = starts[tap], starts[tap + 1] - starts[tap]
        terms[:count] = 0
        for patch in range(len(patches)):
            term = patches[patch, tap] - start
            for at in range(0, dy.shape[1], LANES):
                store(terms, term, at, add(load(terms, term, at), load(dy, patch, at)))
        if SPARSE and len(dx):
            multiply_sparse_backward(terms, x, inputs[start : start + count], weights[tap], dweights[tap], dx)
            continue
        for first in range(0, count, TERMS):
            last = min(first + TERMS, count)
            dterms, rows = terms[first:last], inputs[start + first : start + last]
            multiply_transposed(dterms, x, rows, dweights[tap], None, True, pairs)
            if not len(dx):
                continue
            if pairs is None:
                multiply(dterms, None, weights[tap], None, dx, rows, True)
            else:
                multiply(pair_columns(dterms, pairs[0]), None, weights[tap], None, dx, rows, True)


@compiled()
def relu_backward(y: Array, dy: Array, dbias: Array) -> None:
    """Takes dy back through the ReLU, in place, and sums it."""
    for at in range(0, y.shape[1], LANES):
        total = zeros()
        for row in range(len(y)):
            passed = where_positive(load(y, row, at), load(dy, row, at))
            store(dy, row, at, passed)
            total = add(total, passed)
        store(dbias, 0, at, total)


@compiled()
def connect(x: Array, places: Array, weights: Array, columns: Array, y: Array) -> None:
    """A dense layer over x[places], with a column of y for each sample: that way, the weights are read as they lie."""
    width = x.shape[1]
    for place in range(places.shape[1]):
        block = columns[place * width : (place + 1) * width]
        for sample in range(len(places)):
            row = x[places[sample, place]]
            for channel in range(width):
                block[channel, sample] = row[channel]
    multiply(weights, None, columns, None, y, None, False)


@compiled()
def connect_sparse(x: Array, places: Array, weights: Array, y: Array) -> None:
    """As `connect`, with weights as (block of units, place, channel, unit) and y as (block, sample, unit)."""
    for block in range(len(weights)):
        for place in range(places.shape[1]):
            multiply_sparse(x, places[:, place], weights[block, place], y[block], place > 0)


@compiled()
def connect_backward(
    x: Array, weights: Array, dy: Array, pairs: Array | None, dweights: Array, idle: Array, dx: Array
) -> None:
    """Sets dweights and adds to dx, skipping the many units that ReLU shut off for the whole batch.

    `idle` marks the rows of dweights that are zero, before and after.
    """
    batch, units = dy.shape
    live, count = np.empty(units, np.int32), 0
    for unit in range(units):
        sample = 0
        while sample < batch and dy[sample, unit] == 0:
            sample += 1
        if sample < batch:
            live[count] = unit
            count += 1
        elif not idle[unit]:
            dweights[unit] = 0
        idle[unit] = sample == batch
    by_unit = np.empty((count, batch + -batch % LANES), np.float32)
    by_sample = np.empty((batch, count + -count % LANES), np.float32)
    for sample in range(batch):
        for index in range(count):
            by_unit[index, sample] = by_sample[sample, index] = dy[sample, live[index]]
    for at in range(0, x.shape[1], COLUMNS):
        part = slice(at, at + COLUMNS)
        multiply_transposed(by_sample, x[:, part], None, dweights[:, part], live[:count], False, pairs)
        for first in range(0, count, UNITS):
            last = min(first + UNITS, count)
            multiply_transposed(by_unit[first:last], weights[:, part], live[first:last], dx[:, part], None, True, pairs)


@compiled()
def add_rows(source: Array, rows: Array, target: Array) -> None:
    for index, row in enumerate(rows):
        for at in range(0, source.shape[1], LANES):
            store(target, row, at, add(load(target, row, at), load(source, index, at)))


@compiled()
def gather(source: Array, order: Array, target: Array) -> None:
    """`np.take`, without its check of each index."""
    for index in range(len(order)):
        target[index] = source[order[index]]
