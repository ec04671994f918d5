"""Pieces from which information matrices are built."""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.compiled import in_parallel, split_evenly

# The most free parameters for which an information matrix is formed and inverted whole.
MOST_DENSE = 2_500
# A batch should stay in the cache, yet be deep enough for a matrix product to run at speed.
_ENTRIES_AT_ONCE, _LEAST_ROWS = 60_000, 64


class LowRank(NamedTuple):
    """left·rightᵀ + right·leftᵀ"""

    left: Floats
    right: Floats

    def times(self, vectors: Floats) -> Floats:
        return self.left @ (self.right.T @ vectors) + self.right @ (self.left.T @ vectors)

    def add_to(self, matrix: Floats) -> None:
        matrix += np.hstack(self) @ np.hstack(self[::-1]).T


def add_diagonal_blocks(matrix: Floats, blocks: Floats) -> None:
    places = np.arange(len(blocks) * blocks.shape[1]).reshape(len(blocks), -1)
    matrix[places[:, :, None], places[:, None]] += blocks


def blocks_times(blocks: Floats, vectors: Floats) -> Floats:
    """The product of a block-diagonal matrix, which is 0 beyond its blocks."""
    n_blocks, width, n_vectors = len(blocks), blocks.shape[1], vectors.shape[1]
    image, size = np.zeros(vectors.shape), n_blocks * width
    own = blocks @ vectors[:size].reshape(n_blocks, width, n_vectors)
    image[:size] = own.reshape(size, n_vectors)
    return image


def sum_over_rows(term: Callable[[slice], Floats], n_rows: int, length: int) -> Floats:
    """Adds up a `term` of each batch of the rows of a matrix that is too large to form."""
    at_once = max(_ENTRIES_AT_ONCE // length, _LEAST_ROWS)

    def add_up(half: tuple[int, int]) -> Floats:
        first, last = half
        terms = (term(slice(at, min(at + at_once, last))) for at in range(first, last, at_once))
        return reduce(iadd, terms)

    halves = split_evenly(np.arange(n_rows + 1), max(at_once // 2, 1), most=2)
    return reduce(iadd, in_parallel(add_up, halves))
