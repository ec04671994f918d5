"""Sparse vectors, a few for each person, and the sums of their outer products."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import inline, kernel

# Above this share of entries that are not 0, a matrix product is quicker than scattering.
_DENSE = 0.15
_LEAST_BATCH, _ENTRIES_AT_ONCE = 10_000, 200_000
_TILE = 32


class Rows(NamedTuple):
    """Row r has `depth` vectors that share their entries: those from start[r] to start[r + 1]."""

    start: Ints
    columns: Ints  # int32
    values: Floats  # (entries, depth)

    @classmethod
    def of(cls, columns: Ints, values: Floats) -> "Rows":
        """From (rows, m) and (rows, m, depth)."""
        start = np.arange(len(columns) + 1) * columns.shape[1]
        flat = np.ascontiguousarray(values).reshape(columns.size, values.shape[2])
        return cls(start, columns.astype(np.int32).ravel(), flat)

    @classmethod
    def empty(cls, n_rows: int, depth: int) -> "Rows":
        return cls.of(np.empty((n_rows, 0), np.int32), np.empty((n_rows, 0, depth)))

    @classmethod
    def from_matrix(cls, matrix: csr_array) -> "Rows":
        matrix.sum_duplicates()
        start, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        return cls(start, columns, np.ascontiguousarray(matrix.data[:, None]))

    def of_depths(self, chosen: slice) -> "Rows":
        """With only these of each row's vectors."""
        return self._replace(values=np.ascontiguousarray(self.values[:, chosen]))

    def as_matrix(self, n_columns: int) -> csr_array:
        """Of each row's first vector."""
        parts = self.values[:, 0], self.columns, self.start
        return csr_array(parts, shape=(len(self.start) - 1, n_columns))

    def beside(self, other: "Rows", offset: int) -> "Rows":
        """With the entries of the `other`, whose columns count from `offset`."""
        if not len(other.columns):
            return self
        return Rows(self.start + other.start, *_joined(self, other, offset))

    def add_products(self, matrix: Floats) -> None:
        """Adds half of Σ vvᵀ, in such a way that `matrix` plus its transpose is the whole."""
        used = np.flatnonzero(np.bincount(self.columns))
        if len(self.columns) <= _DENSE * len(used) * (len(self.start) - 1):
            _scatter_products(self, matrix)
            return
        place = np.zeros(used[-1] + 1, np.int32)
        place[used] = np.arange(len(used))
        dense = _densified(self, place, len(used))
        _add_at(matrix, used.astype(np.int32), dense @ dense.T, 0.5)

    def products(self, size: int, form: Ints) -> Floats:
        """Σ vvᵀ, for vectors of this `size`. Rows of one `form` share their columns, and adjoin."""
        half = np.zeros((size, size))
        if len(form) and form[0] == form[-1] and self.values.shape[1] == 1:  # dense as they stand
            dense = self.values.reshape(len(form), -1)
            _add_at(half, self.columns[: dense.shape[1]], dense.T @ dense, 1.0)
            return half
        runs = np.flatnonzero(np.diff(form, prepend=-1, append=-1))
        large = np.flatnonzero(np.diff(self.start[runs]) >= _LEAST_BATCH)
        # Each batch adds to all its columns' part of the matrix, so a large form is one by itself.
        at_once = max(_ENTRIES_AT_ONCE, half.size // 4)
        even = np.searchsorted(self.start, np.arange(0, self.start[-1], at_once))
        cuts = np.concatenate([even, runs[large], runs[large + 1], runs[-1:]])
        for first, last in pairwise(np.unique(cuts).tolist()):
            start = self.start[first : last + 1]
            own = slice(start[0], start[-1])
            Rows(start - start[0], self.columns[own], self.values[own]).add_products(half)
        return whole_of(half)

    def add_blocks(self, blocks: Floats) -> None:
        """The same for just the diagonal blocks, whose entries must lie together in each row."""
        _scatter_blocks(self, blocks)

    def add_image(self, vectors: Floats, image: Floats) -> None:
        """Adds (Σ vvᵀ) @ `vectors`, which are a whole number of SIMD blocks wide."""
        _add_image(self, vectors, image)


@kernel
def whole_of(half: Floats) -> Floats:
    """Adds its transpose to a matrix, in place and in tiles that stay in the cache."""
    for top in range(0, len(half), _TILE):
        for left in range(0, top + 1, _TILE):
            for row in range(top, min(top + _TILE, len(half))):
                for column in range(left, min(left + _TILE, row + 1)):
                    half[row, column] = half[column, row] = half[row, column] + half[column, row]
    return half


@kernel
def _add_at(matrix: Floats, columns: Ints, part: Floats, factor: float) -> None:
    for one in range(len(columns)):
        target = matrix[columns[one]]
        for other in range(len(columns)):
            target[np.uint32(columns[other])] += factor * part[one, other]


@inline
def _product(values: Floats, one: int, other: int) -> float:
    product = 0.0
    for vector in range(values.shape[1]):
        product += values[np.uint64(one), vector] * values[np.uint64(other), vector]
    return 0.5 * product if one == other else product


@kernel
def _scatter_products(rows: Rows, matrix: Floats) -> None:
    for row in range(len(rows.start) - 1):
        for one in range(rows.start[row], rows.start[row + 1]):
            target = matrix[rows.columns[one]]
            for other in range(rows.start[row], one + 1):
                column = np.uint32(rows.columns[np.uint64(other)])
                target[column] += _product(rows.values, one, other)


@kernel
def _scatter_blocks(rows: Rows, blocks: Floats) -> None:
    width = blocks.shape[1]
    flat = blocks.reshape(-1, width)
    for row in range(len(rows.start) - 1):
        first, origin = 0, -width
        for one in range(rows.start[row], rows.start[row + 1]):
            column = rows.columns[np.uint64(one)]
            if not origin <= column < origin + width:
                first, origin = one, column - np.int32(np.uint32(column) % np.uint32(width))
            for other in range(first, one + 1):
                place = np.uint32(column), np.uint32(rows.columns[np.uint64(other)] - origin)
                flat[place] += _product(rows.values, one, other)


@kernel
def _densified(rows: Rows, place: Ints, n_columns: int) -> Floats:
    """(columns, vectors)"""
    n_rows, depth = len(rows.start) - 1, rows.values.shape[1]
    dense = np.zeros((n_columns, n_rows * depth))
    for row in range(n_rows):
        for entry in range(np.uint64(rows.start[row]), np.uint64(rows.start[row + 1])):
            column = np.uint32(place[np.uint32(rows.columns[entry])])
            for vector in range(depth):
                dense[column, np.uint64(row * depth + vector)] += rows.values[entry, vector]
    return dense


@kernel
def _joined(left: Rows, right: Rows, offset: int) -> tuple[Ints, Floats]:
    size, depth = len(left.columns) + len(right.columns), left.values.shape[1]
    columns, values, at = np.empty(size, np.int32), np.empty((size, depth)), np.uint64(0)
    for row in range(len(left.start) - 1):
        for part, shift in (left, 0), (right, offset):
            for entry in range(np.uint64(part.start[row]), np.uint64(part.start[row + 1])):
                columns[at] = part.columns[entry] + shift
                for vector in range(depth):
                    values[at, vector] = part.values[entry, vector]
                at += np.uint64(1)
    return columns, values


@kernel
def _add_image(rows: Rows, vectors: Floats, image: Floats) -> None:
    depth = rows.values.shape[1]
    along = np.empty((depth, WIDTH))
    for at in range(0, vectors.shape[1], WIDTH):
        for row in range(len(rows.start) - 1):
            first, last = np.uint64(rows.start[row]), np.uint64(rows.start[row + 1])
            for vector in range(depth):
                summed = filled(0.0)
                for entry in range(first, last):
                    own = load(vectors, (rows.columns[entry], at))
                    summed = summed + own * rows.values[entry, vector]
                store(along, (vector, 0), summed)
            for entry in range(first, last):
                summed = filled(0.0)
                for vector in range(depth):
                    summed = summed + load(along, (vector, 0)) * rows.values[entry, vector]
                add_to(image, (rows.columns[entry], at), summed)
