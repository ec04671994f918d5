"""The directions in which item parameters may move.

Anchors and equalities are all linear in slopes and intercepts: holding a difficulty b, for one,
is c = −b·a. So each model is a starting point that obeys them and a basis of free directions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask, any_along
from ogive_engine.compiled import inline, kernel


@dataclass(frozen=True, eq=False)
class Constraints:
    own: Floats  # (items, columns, columns): each item's own directions, as columns, or zeros
    shared: Floats  # (items, columns, n_shared): directions that move several items at once

    @cached_property
    def n_free(self) -> int:
        return int(self.own.any(axis=1).sum() + self.shared.shape[2])

    @cached_property
    def movable(self) -> Mask:
        """(items, columns)"""
        return any_along(self.own) | any_along(self.shared)

    def take(self, chosen: Ints | Mask) -> "Constraints":
        shared = self.shared[chosen]
        return Constraints(self.own[chosen], shared.compress(shared.any(axis=(0, 1)), axis=2))

    def newton_step(self, gradient: Floats, information: Floats) -> Floats:
        """The free step that maximises a quadratic with a block of `information` per item."""
        step, response, pull, stiffness = _own_steps(self.own, self.shared, gradient, information)
        if len(pull):
            step += response @ np.linalg.solve(stiffness, pull)
        return step

    def project(self, change: Floats) -> Floats:
        """The nearest free change."""
        identity = np.tile(np.eye(change.shape[1]), (len(change), 1, 1))
        return self.newton_step(change, identity)

    def own_covariance(self, information: Floats) -> Floats:
        """The inverse of each item's block, over its own directions."""
        transposed = self.own.transpose(0, 2, 1)
        idle = np.where(any_along(self.own, 1), 1e-12, 1.0)[:, None, :] * np.eye(self.own.shape[1])
        return self.own @ np.linalg.solve(transposed @ information @ self.own + idle, transposed)

    def shared_spread(self, information: Floats) -> Floats:
        """A factor (items, columns, n_shared) of the covariance that shared directions cause."""
        nothing = np.zeros(information.shape[:2])
        _, response, _, stiffness = _own_steps(self.own, self.shared, nothing, information)
        return response @ np.linalg.cholesky(np.linalg.inv(stiffness))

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


@kernel
def _own_steps(
    own: Floats, shared: Floats, gradient: Floats, information: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Eliminates each item's own directions from the Newton equations.

    Gives the step with the shared directions at rest, how it changes with each of them, and the
    gradient and information that remain for them.
    """
    n_items, width, n_shared = shared.shape
    step, response = np.zeros((n_items, width)), shared.copy()
    pull, stiffness = np.zeros(n_shared), np.zeros((n_shared, n_shared))
    basis, pushed = np.empty((width, width)), np.empty((width, width))
    for item in range(n_items):
        # Gram–Schmidt under the information, after which its inverse is a sum of outer products.
        for one in range(width):
            for row in range(width):
                basis[one, row] = own[item, row, one]
            for earlier in range(one):
                overlap = _dot(basis[one], pushed[earlier])
                for row in range(width):
                    basis[one, row] -= overlap * basis[earlier, row]
            for row in range(width):
                pushed[one, row] = _dot(information[item, row], basis[one])
            scale = 1 / np.sqrt(max(_dot(basis[one], pushed[one]), 1e-12))
            along = scale * scale * _dot(basis[one], gradient[item])
            for row in range(width):
                step[item, row] += along * basis[one, row]
                basis[one, row] *= scale
                pushed[one, row] *= scale
            for tie in range(n_shared):
                overlap = 0.0
                for row in range(width):
                    overlap += pushed[one, row] * shared[item, row, tie]
                for row in range(width):
                    response[item, row, tie] -= overlap * basis[one, row]
        for tie in range(n_shared):
            for row in range(width):
                moved = response[item, row, tie]
                pull[tie] += moved * gradient[item, row]
                for column in range(width):
                    for other in range(n_shared):
                        joint = information[item, row, column] * response[item, column, other]
                        stiffness[tie, other] += moved * joint
    for tie in range(n_shared):
        stiffness[tie, tie] += 1e-12
    return step, response, pull, stiffness


@inline
def _dot(left: Floats, right: Floats) -> float:
    product = 0.0
    for at in range(len(left)):
        product += left[at] * right[at]
    return product


@kernel
def _restrict(matrix: Floats, rows: Ints, directions: Ints, weights: Floats, size: int) -> Floats:
    restricted = np.zeros((size, size))
    for one in range(len(rows)):
        for other in range(len(rows)):
            entry = weights[one] * weights[other] * matrix[rows[one], rows[other]]
            restricted[directions[one], directions[other]] += entry
    return restricted


@kernel
def _expand(free: Floats, rows: Ints, directions: Ints, weights: Floats, size: int) -> Floats:
    full = np.zeros((size, free.shape[1]))
    for entry in range(len(rows)):
        target, source = full[rows[entry]], free[directions[entry]]
        for column in range(len(source)):
            target[column] += weights[entry] * source[column]
    return full
