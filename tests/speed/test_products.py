import platform
import re

import numpy as np
import pytest
from numba import njit

from atari_dqn.speed.lanes import LANES, ROWS
from atari_dqn.speed.layers import connect
from atari_dqn.speed.products import multiply


@njit
def product(a, a_rows, b, c, c_rows, adding):
    multiply(a, a_rows, b, None, c, c_rows, adding)


def operands(count):
    """Small whole numbers, whose sums are exact in any order."""
    rng = np.random.default_rng(count)
    a, b, c = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((30, 7), (7, 2 * LANES), (30, 2 * LANES)))
    return a, rng.integers(0, 30, count), b, c, rng.permutation(30)[:count]


@pytest.mark.parametrize("adding", [False, True])
def test_a_product_of_any_height_matches_numpy_and_leaves_other_rows_alone(adding):
    for count in range(2 * ROWS + 2):
        a, a_rows, b, c, c_rows = operands(count)
        expected = c.copy()
        expected[c_rows] = a[a_rows] @ b + adding * c[c_rows]
        product(a, a_rows, b, c, c_rows, adding)
        assert np.array_equal(c, expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 machine code")
def test_a_products_sums_stay_in_registers():
    signature = "(f4[:, ::1], i4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])"
    (code,) = njit(signature)(connect.py_func).inspect_asm().values()  # numba cannot show code from its cache
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1\n", code, re.MULTILINE)
    hot = [line for _, body in loops if "vfmadd" in body for line in body.splitlines()]
    if "vfmadd" not in code:
        pytest.skip("this processor has no fused multiply-add")
    assert hot
    assert [line for line in hot if "%rsp" in line and "mm" in line] == []
