"""Sums of outer products of sparse vectors, from which information matrices are built."""

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel

# The most free parameters for which an information matrix is formed and inverted whole.
MOST_DENSE = 2_500


def new_sums(n_rows: int, width: int, dense: bool) -> Floats:
    """Zeros as (rows, columns, rows, columns); unless `dense`, with only each row's own block."""
    return np.zeros((n_rows, width, n_rows if dense else 1, width))


def add_blocks(sums: Floats, blocks: Floats) -> None:
    """Adds (rows, columns, columns) to the diagonal."""
    rows = np.arange(len(sums))
    sums[rows, :, rows if sums.shape[2] > 1 else 0] += blocks


def as_matrix(sums: Floats) -> Floats:
    return sums.reshape(len(sums) * sums.shape[1], -1)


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
