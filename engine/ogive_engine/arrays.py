"""Short names for array types, and a few helpers."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def any_along(values: NDArray[Any], axis: int = -1) -> Mask:
    """`any`, typed as the array that it gives here."""
    return cast(Mask, values.any(axis=axis))


def renumbered(codes: Ints) -> tuple[Ints, Ints]:
    """The codes that occur, and each entry's position among them."""
    if codes.max(initial=0) > 8 * len(codes):  # too scattered to count
        present, position = np.unique(codes, return_inverse=True)
        return present.astype(np.intp), position.astype(np.int32)
    occurs = np.bincount(codes) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).astype(np.int32)[codes]


def read_only(array: Any) -> Any:
    """A view that is like a dataset's columns, so that a kernel is compiled once for both."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned_zeros(*shape: int) -> Floats:
    """They start on a cache line, so that a SIMD block lies on one and not two."""
    buffer = np.zeros(math.prod(shape) + 8)
    skip = -buffer.ctypes.data % 64 // 8
    return buffer[skip : skip + math.prod(shape)].reshape(shape)


def finite_or_none(value: float) -> float | None:
    """As a result reports it."""
    return float(value) if np.isfinite(value) else None


# Casts for kernels. numba need not check an unsigned index for being negative.
as_index: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
as_whole: Callable[[Any], int] = np.int64  # type: ignore[assignment]


def matrix_root(matrix: Floats) -> Floats:
    """R with RRᵀ the nearest positive semidefinite matrix, from its lower triangle."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]  # type: ignore[no-any-return]
