"""Compiles kernels with numba, and keeps the result on disk where there is a place to."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

Array = np.ndarray
# For functions that only numba calls: wrappers for Python are slow to compile.
inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[call-overload]


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package nor the home folder is writable, as in many containers
            return njit(**options)(function)

    return decorate
