"""Skipping zeros must give the bits of the dense products: a run may change between the two at any pass."""

import numpy as np
import pytest
from numba import njit

from atari_dqn.speed.lanes import LANES
from atari_dqn.speed.products import multiply
from atari_dqn.speed.sparse import WIDTH, multiply_sparse, multiply_sparse_backward

DENSITIES = [0, 0.02, 0.3, 1]


def numbers(rng, shape, density=1):
    return (rng.standard_normal(shape) * (rng.random(shape) < density)).astype(np.float32)


@njit
def forward_both_ways(a, rows, b, sparse, dense, adding):
    multiply_sparse(a, rows, b, sparse, adding)
    multiply(a, rows, b, None, dense, None, adding)


@njit
def backward_both_ways(dc, a, rows, b, sparse, dense):
    multiply_sparse_backward(dc, a, rows, b, sparse[0], sparse[1])
    multiply(dc.T, None, a, rows, dense[0], None, True)
    multiply(dc, None, b, None, dense[1], rows, True)


@pytest.mark.parametrize("density", DENSITIES)
def test_a_sparse_product_matches_numpy_and_the_dense_ones_bits(density):
    rng = np.random.default_rng(0)
    for inputs, adding in (32, False), (64, False), (64, True):
        a, b, start = numbers(rng, (20, inputs), density), numbers(rng, (inputs, WIDTH)), numbers(rng, (13, WIDTH))
        rows, sparse, dense = rng.integers(0, 20, 13), start.copy(), start.copy()
        forward_both_ways(a, rows, b, sparse, dense, adding)
        assert np.allclose(sparse, a[rows] @ b + adding * start, atol=1e-4)
        assert sparse.tobytes() == dense.tobytes()


@pytest.mark.parametrize("density", DENSITIES)
def test_its_gradients_match_numpy_and_the_dense_ones_bits(density):
    rng = np.random.default_rng(1)
    for inputs in 2 * LANES, 4 * LANES:
        dc, a, b = numbers(rng, (13, 64), density), numbers(rng, (20, inputs)), numbers(rng, (64, inputs))
        rows, db, da = rng.permutation(20)[:13], numbers(rng, b.shape), numbers(rng, a.shape)
        sparse, dense = (db.copy(), da.copy()), (db.copy(), da.copy())
        backward_both_ways(dc, a, rows, b, sparse, dense)
        db += dc.T @ a[rows]
        da[rows] += dc @ b
        for mine, expected, bits in zip(sparse, (db, da), dense, strict=True):
            assert np.allclose(mine, expected, atol=1e-4) and mine.tobytes() == bits.tobytes()
