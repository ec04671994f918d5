"""Short names for array types."""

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


def finite_or_none(value: float) -> float | None:
    """As a result reports it."""
    return float(value) if np.isfinite(value) else None


# Casts for kernels. numba need not check an unsigned index for being negative.
as_index: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
as_whole: Callable[[Any], int] = np.int64  # type: ignore[assignment]
