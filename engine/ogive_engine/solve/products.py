"""Sums of outer products of sparse vectors, from which information matrices are built."""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, kernel, split_evenly

# The most free parameters for which an information matrix is formed and inverted whole.
MOST_DENSE = 2_500
# A batch should stay in the cache, yet be deep enough for a matrix product to run at speed.
_ENTRIES_AT_ONCE, _LEAST_ROWS = 60_000, 64


def new_sums(n_rows: int, width: int, dense: bool) -> Floats:
    """Zeros as (rows, columns, rows, columns); unless `dense`, with only each row's own block."""
    return np.zeros((n_rows, width, n_rows if dense else 1, width))


def add_blocks(sums: Floats, blocks: Floats) -> None:
    """Adds (rows, columns, columns) to the diagonal."""
    rows = np.arange(len(sums))
    sums[rows, :, rows if sums.shape[2] > 1 else 0] += blocks


def as_matrix(sums: Floats) -> Floats:
    return sums.reshape(len(sums) * sums.shape[1], -1)


def sum_over_rows(term: Callable[[slice], Floats], n_rows: int, length: int) -> Floats:
    """Adds up a `term` of each batch of the rows of a matrix that is too large to form."""
    at_once = max(_ENTRIES_AT_ONCE // length, _LEAST_ROWS)

    def add_up(half: tuple[int, int]) -> Floats:
        first, last = half
        terms = (term(slice(at, min(at + at_once, last))) for at in range(first, last, at_once))
        return reduce(iadd, terms)

    halves = split_evenly(np.arange(n_rows + 1), max(at_once // 2, 1), most=2)
    return reduce(iadd, in_parallel(add_up, halves))


@kernel
def add_products(sums: Floats, vectors: Floats, rows: Ints, first_column: int) -> None:
    """Adds vᵀv for each of `vectors`, which hold the columns from `first_column` on of `rows`."""
    width = vectors.shape[1] // len(rows)
    if sums.shape[2] == 1:
        for position in range(len(rows)):
            for one in range(width):
                for other in range(one + 1):
                    product, at = 0.0, position * width
                    for vector in range(len(vectors)):
                        product += vectors[vector, at + one] * vectors[vector, at + other]
                    sums[rows[position], first_column + one, 0, first_column + other] += product
                    if other != one:
                        sums[rows[position], first_column + other, 0, first_column + one] += product
        return
    products, flat = vectors.T @ vectors, sums.reshape(len(sums) * sums.shape[1], -1)
    places = np.empty(len(products), np.uint64)
    for at in range(len(places)):
        places[at] = rows[at // width] * sums.shape[1] + first_column + at % width
    for one in range(len(places)):
        target, source = flat[places[one]], products[one]
        for other in range(len(places)):
            target[places[other]] += source[other]
