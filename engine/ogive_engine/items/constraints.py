"""The directions in which item parameters may move.

Anchors and equalities are all linear in slopes and intercepts: holding a difficulty b, for one,
is c = −b·a. So each model is a starting point that obeys them and a basis of free directions.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask, any_along
from ogive_engine.compiled import inline, kernel


@dataclass(frozen=True, eq=False)
class Constraints:
    own: Floats  # (items, columns, columns): each item's own directions, as columns, or zeros
    shared: Floats  # (items, columns, n_shared): directions that move several items at once

    @cached_property
    def n_own(self) -> Ints:
        """Each item's own directions."""
        return self.own.any(axis=1).sum(axis=1)  # type: ignore[no-any-return]

    @cached_property
    def n_free(self) -> int:
        return int(self.own.any(axis=1).sum() + self.shared.shape[2])

    @property
    def onto_own(self) -> Floats:
        """The projection onto each item's own directions: (items, columns, columns)."""
        return self._projectors[0]

    @cached_property
    def movable(self) -> Mask:
        """(items, columns)"""
        return any_along(self.own) | any_along(self.shared)

    def take(self, chosen: Ints | Mask) -> "Constraints":
        shared = self.shared[chosen]
        return Constraints(self.own[chosen], shared.compress(shared.any(axis=(0, 1)), axis=2))

    def newton_step(self, gradient: Floats, information: Floats) -> Floats:
        """The free step that maximises a quadratic with a block of `information` per item."""
        found = self._eliminated(gradient, information)
        if not len(found.gradient):
            return found.step
        return found.step + found.response @ np.linalg.solve(found.information, found.gradient)

    def _eliminated(self, gradient: Floats, information: Floats) -> "_Eliminated":
        return _Eliminated(*_eliminate_own(self.own, self.shared, gradient, information))

    def project(self, change: Floats) -> Floats:
        """The nearest free change."""
        own, shared = self._projectors
        onto_shared = shared @ (change.ravel() @ shared)
        return np.einsum("jab,jb->ja", own, change) + onto_shared.reshape(change.shape)  # type: ignore[no-any-return]

    @cached_property
    def _projectors(self) -> tuple[Floats, Floats]:
        """Onto each item's own directions, and an orthonormal basis of the rest."""
        n_items, width = self.own.shape[:2]
        roots, shared = self.inverse_roots(np.tile(np.eye(width), (n_items, 1, 1)))
        return roots @ roots.transpose(0, 2, 1), shared.reshape(n_items * width, shared.shape[2])

    def inverse_roots(self, information: Floats) -> tuple[Floats, Floats]:
        """The inverse of a block-diagonal information, over the free directions, as two factors.

        It is each item's (columns, columns) times its transpose, plus the outer product of the
        part that the shared directions cause, which is (items, columns, n_shared).
        """
        nothing = np.zeros(information.shape[:2])
        found = self._eliminated(nothing, np.ascontiguousarray(information))
        values, vectors = np.linalg.eigh(found.information)
        return found.roots.transpose(0, 2, 1), found.response @ (vectors / np.sqrt(np.abs(values)))

    def own_covariance(self, information: Floats) -> Floats:
        """The inverse of each item's block, over its own directions."""
        roots = self.inverse_roots(information)[0]
        return roots @ roots.transpose(0, 2, 1)

    def with_blocks(self, own: Floats) -> "Constraints":
        """With further rows that have these `own` directions and share none."""
        padding = (0, len(own)), (0, 0), (0, 0)
        return Constraints(np.concatenate([self.own, own]), np.pad(self.shared, padding))

    def restrict(self, matrix: Floats) -> Floats:
        """BᵀMB for the basis B, of a square matrix over all items' columns."""
        return _restrict(matrix, *self._entries, self.n_free)

    def reduce(self, gradient: Floats) -> Floats:
        """Bᵀg, from (items, columns)."""
        rows, directions, weights = self._entries
        return np.bincount(directions, weights * gradient.ravel()[rows], self.n_free)  # type: ignore[return-value]

    def expand(self, free: Floats) -> Floats:
        """Bx, from (free directions, n) to (items, columns, n)."""
        n_items, width = self.own.shape[:2]
        full = _expand(np.ascontiguousarray(free), *self._entries, n_items * width)
        return full.reshape(n_items, width, free.shape[1])

    @cached_property
    def _entries(self) -> tuple[Ints, Ints, Floats]:
        """The basis as a sparse matrix: rows, columns and values."""
        n_items, width = self.own.shape[:2]
        number = np.cumsum(self.own.any(axis=1)).reshape(n_items, width) - 1
        item, column, own = np.nonzero(self.own)
        tied_item, tied_column, shared = np.nonzero(self.shared)
        return (
            np.concatenate([item * width + column, tied_item * width + tied_column]),
            np.concatenate([number[item, own], number[-1, -1] + 1 + shared]),
            np.concatenate([self.own[self.own != 0], self.shared[self.shared != 0]]),
        )


class _Eliminated(NamedTuple):
    """The Newton equations after solving for each item's own directions."""

    step: Floats  # (items, columns): with the shared directions at rest
    response: Floats  # (items, columns, n_shared): how the step changes with each of them
    gradient: Floats  # what remains for the shared directions
    information: Floats  # their Schur complement
    roots: Floats  # (items, directions, columns): own directions, orthonormal under the information


@kernel
def _eliminate_own(
    own: Floats, shared: Floats, gradient: Floats, information: Floats
) -> tuple[Floats, ...]:
    """Gives the fields of `_Eliminated`. numba is slow to hand back a named tuple."""
    n_items, width, n_shared = shared.shape
    step, response = np.zeros((n_items, width)), shared.copy()
    shared_gradient, shared_information = np.zeros(n_shared), 1e-12 * np.eye(n_shared)
    roots, images = np.zeros((n_items, width, width)), np.empty((width, width))
    weighted = np.empty(n_shared)
    for item in range(n_items):
        # Gram–Schmidt under the information, after which its inverse is a sum of outer products.
        for one in range(width):
            root, is_idle = roots[item, one], True
            for row in range(width):
                root[row] = own[item, row, one]
                is_idle &= root[row] == 0
                images[one, row] = 0.0
            if is_idle:
                continue
            for earlier in range(one):
                overlap = _dot(root, images[earlier])
                for row in range(width):
                    root[row] -= overlap * roots[item, earlier, row]
            for row in range(width):
                images[one, row] = _dot(information[item, row], root)
            # A thin item's observed information can be indefinite.
            square = _dot(root, images[one])
            scale = 1 / np.sqrt(max(abs(square), 1e-12))
            along = scale * scale * _dot(root, gradient[item])
            for row in range(width):
                step[item, row] += along * root[row]
                root[row] *= scale
                images[one, row] *= scale if square >= 0 else -scale
            for tie in range(n_shared):
                overlap = 0.0
                for row in range(width):
                    overlap += images[one, row] * shared[item, row, tie]
                for row in range(width):
                    response[item, row, tie] -= overlap * root[row]
        for row in range(width if n_shared else 0):
            weighted[:] = 0.0  # this row of the information times the response
            for column in range(width):
                for tie in range(n_shared):
                    weighted[tie] += information[item, row, column] * response[item, column, tie]
            for tie in range(n_shared):
                moved = response[item, row, tie]
                shared_gradient[tie] += moved * gradient[item, row]
                for other in range(n_shared if moved else 0):
                    shared_information[tie, other] += moved * weighted[other]
    return step, response, shared_gradient, shared_information, roots


@inline
def _dot(left: Floats, right: Floats) -> float:
    product = 0.0
    for at in range(len(left)):
        product += left[at] * right[at]
    return product


@kernel
def _restrict(matrix: Floats, rows: Ints, directions: Ints, weights: Floats, size: int) -> Floats:
    restricted, reduced = np.zeros((size, size)), np.empty(size)
    by_row = np.argsort(rows)
    for at, one in enumerate(by_row):
        if at == 0 or rows[one] != rows[by_row[at - 1]]:  # this row of MB serves all its entries
            reduced[:] = 0
            for other in range(len(rows)):
                reduced[directions[other]] += weights[other] * matrix[rows[one], rows[other]]
        for column in range(size):
            restricted[directions[one], column] += weights[one] * reduced[column]
    return restricted


@kernel
def _expand(free: Floats, rows: Ints, directions: Ints, weights: Floats, size: int) -> Floats:
    full = np.zeros((size, free.shape[1]))
    for entry in range(len(rows)):
        target, source = full[rows[entry]], free[directions[entry]]
        for column in range(len(source)):
            target[column] += weights[entry] * source[column]
    return full
