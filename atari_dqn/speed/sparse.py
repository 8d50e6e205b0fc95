"""Products that skip the zeros which ReLU leaves: in a trained network, 70 to 90% of a map and of its gradient.

They add the other terms in the order of products.py, and so give its bits while all are finite.
The sparse operand has at most 64 columns, in a multiple of LANES.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from atari_dqn.speed.compiling import Array, inner
from atari_dqn.speed.lanes import LANES, load, nonzero_bits, scale_add, store, zeros

WIDTH = 4 * LANES  # of a row of sums that fits in registers
# With AVX-512 no convolution is that wide, and dense products run two to four times as fast.
SPARSE = WIDTH == 64


@inner
def multiply_sparse(a: Array, a_rows: Array, b: Array, c: Array, adding: bool) -> None:
    """c = a[a_rows] @ b, or += if `adding`. `a` is sparse, and `b` and `c` have WIDTH columns."""
    for i in range(len(a_rows)):
        row = np.uint64(a_rows[i])
        first = second = third = fourth = zeros()
        if adding:
            first, second = load(c, i, 0), load(c, i, LANES)
            third, fourth = load(c, i, 2 * LANES), load(c, i, 3 * LANES)
        left = _nonzero_columns(a, row)
        while left:
            k, left = _take_lowest(left)
            first = scale_add(a[row, k], load(b, k, 0), first)
            second = scale_add(a[row, k], load(b, k, LANES), second)
            third = scale_add(a[row, k], load(b, k, 2 * LANES), third)
            fourth = scale_add(a[row, k], load(b, k, 3 * LANES), fourth)
        for index, total in enumerate((first, second, third, fourth)):
            store(c, i, index * LANES, total)


@inner
def multiply_sparse_backward(dc: Array, a: Array, a_rows: Array, b: Array, db: Array, da: Array) -> None:
    """For c = a[a_rows] @ b.T, adds to db and da. `dc` is sparse, and `a` has a multiple of 2 * LANES columns."""
    for i in range(len(a_rows)):
        row, columns = np.uint64(a_rows[i]), _nonzero_columns(dc, i)
        for low in range(0, a.shape[1], 2 * LANES):
            high, left = low + LANES, columns
            a_low, a_high = load(a, row, low), load(a, row, high)
            da_low, da_high = load(da, row, low), load(da, row, high)
            while left:
                k, left = _take_lowest(left)
                slope = dc[i, k]
                da_low = scale_add(slope, load(b, k, low), da_low)
                da_high = scale_add(slope, load(b, k, high), da_high)
                store(db, k, low, scale_add(slope, a_low, load(db, k, low)))
                store(db, k, high, scale_add(slope, a_high, load(db, k, high)))
            store(da, row, low, da_low)
            store(da, row, high, da_high)


@inner
def _nonzero_columns(matrix: Array, row: int) -> np.uint64:
    bits = np.uint64(0)
    for at in range(0, matrix.shape[1], LANES):
        bits |= nonzero_bits(load(matrix, row, at)) << np.uint64(at)
    return bits


@inner
def _take_lowest(bits: np.uint64) -> tuple[int, np.uint64]:
    return trailing_zeros(bits), bits & (bits - np.uint64(1))  # type: ignore[call-arg]
