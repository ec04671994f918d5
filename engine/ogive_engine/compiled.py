"""Compiles kernels, and runs them on threads."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from math import ceil
from typing import Any, TypeVar, cast

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that `quiet_blas` finds it)
from threadpoolctl import ThreadpoolController

from ogive_engine import cgroups
from ogive_engine.arrays import Ints
from ogive_engine.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "_nrt": True,  # else it is inherited from whichever caller is compiled first
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


def kernel(function: F) -> F:
    """Compiles a function that does only arithmetic on arrays. It releases the GIL."""
    return _compiled(function)


def inline(function: F) -> F:
    """Compiles a helper of kernels, to be merged into their loops."""
    return _compiled(function, forceinline=True)


def bare(function: F) -> F:
    """Compiles a helper that makes no array, without counting references to those it is given.

    numba cannot always drop those counts, which are atomic, from a loop that passes arrays on.
    """
    return _compiled(function, forceinline=True, _nrt=False)


def bare_kernel(function: F) -> F:
    """The same for a function that is too large to merge into its callers."""
    return _compiled(function, _nrt=False)


def _compiled(function: F, **options: bool) -> F:
    dispatcher = numba.njit(**_OPTIONS | options)(function)
    dispatcher._cache = KernelCache(function)  # what `cache=True` does, with numba's own class
    return cast(F, dispatcher)


def thread_count() -> int:
    """`OGIVE_THREADS`, else the cores that this process may use."""
    return int(os.environ.get("OGIVE_THREADS") or _n_cores())


@cache
def _n_cores() -> int:
    return ceil(min(cgroups.cores(), int(numba.config.NUMBA_DEFAULT_NUM_THREADS)))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # One per process: a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="ogive-kernel")


def in_parallel(work: Callable[[T], R], chunks: Sequence[T]) -> Iterator[R]:
    """Does `work` on each chunk, and yields the results in order. Calls must not nest."""
    if len(chunks) < 2 or thread_count() < 2:
        return map(work, chunks)
    return _pool(os.getpid()).map(work, chunks)


def split_evenly(start: Ints, least: int, most: int = 8) -> list[tuple[int, int]]:
    """Cuts the rows with these offsets into ranges of equal work, at least `least` each.

    The cuts depend on the data alone, so sums come out the same for any number of threads.
    """
    n_rows, work = len(start) - 1, int(start[-1] - start[0])
    n_chunks = min(most, work // least)
    if n_chunks < 2:
        return [(0, n_rows)]
    n_chunks = 1 << (n_chunks.bit_length() - 1)
    cuts = np.searchsorted(start, start[0] + work * np.arange(1, n_chunks) // n_chunks).tolist()
    return list(zip([0, *cuts], [*cuts, n_rows], strict=True))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def quiet_blas() -> AbstractContextManager[object]:
    """Keeps BLAS on one thread: its spinning threads would take the kernels' cores."""
    return cast(AbstractContextManager[object], _blas().limit(limits=1))


@contextmanager
def without_collections() -> Iterator[None]:
    """Thousands of new item records would set off full collections, each as long as a fit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
