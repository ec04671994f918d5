"""From an information to the covariance of the estimates, under every method.

The coordinates are a row of values for each item (and rater), then any further values. A small
information is inverted whole. A large one is never formed: each row's own block is inverted, and
the few directions in which that is far from the truth are found by the block Lanczos method. They
are the scale itself, and weak links, as along a chain of booklets or in an adaptive log.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ogive_engine.arrays import Floats, Mask, matrix_root
from ogive_engine.blocks import WIDTH
from ogive_engine.items.constraints import Constraints

# The search ends once a step adds less than this share to every variance.
_SETTLED = 0.01
_LOOK_AGAIN = 1.2  # after so many times the steps, since a look soon costs more than a step
# A chain takes about two steps a link. The second limit is on the entries of the basis.
_MOST_STEPS, _MOST_ENTRIES = 100, 30_000_000
# A direction that adds less than this share to its own variance is left out.
_LEAST_EXCESS = 0.02
_NEXT_TO_NONE = 1e-10  # the information of a direction that has none


class Covariance(NamedTuple):
    """Block-diagonal `blocks` over the rows, plus the outer product of a factor over all values."""

    blocks: Floats  # (rows, columns, columns)
    factor: Floats  # (rows, columns, rank)
    further: Floats  # (further values, rank)
    method: str

    @classmethod
    def from_factor(
        cls, factor: Floats, method: str, further: Floats | None = None
    ) -> "Covariance":
        further = np.empty((0, factor.shape[2])) if further is None else further
        return cls(np.zeros((*factor.shape[:2], factor.shape[1])), factor, further, method)

    def within_rows(self) -> Floats:
        """(rows, columns, columns)"""
        return self.blocks + self.factor @ self.factor.transpose(0, 2, 1)

    @property
    def whole_factor(self) -> Floats:
        """(coordinates, rank)"""
        n_rows, width, rank = self.factor.shape
        return np.vstack([self.factor.reshape(n_rows * width, rank), self.further])

    def times(self, gradient: Floats) -> Floats:
        whole, shape = self.whole_factor, self.factor.shape[:2]
        image, size = whole @ (gradient @ whole), shape[0] * shape[1]
        image[:size] += np.einsum("jab,jb->ja", self.blocks, gradient[:size].reshape(shape)).ravel()
        return image


class Free(NamedTuple):
    """The directions in which the estimates can move."""

    rows: Constraints
    further: Mask

    @property
    def n_of_rows(self) -> int:
        return self.rows.movable.size

    def part_of(self, vectors: Floats) -> Floats:
        """The free part of each column."""
        shape, size = self.rows.own.shape[:2], self.n_of_rows
        of_rows = [self.rows.project(own.reshape(shape).copy()) for own in vectors[:size].T]
        of_further = vectors[size:] * self.further[:, None]
        return np.ascontiguousarray(np.vstack([np.reshape(of_rows, (-1, size)).T, of_further]))


def inverse_factor(information: Floats, meat: Floats | None = None) -> Floats:
    """U with UUᵀ = I⁻¹, or I⁻¹·meat·I⁻¹. A direction without information gets a huge variance."""
    if meat is not None:
        factor = inverse_factor(information)
        return factor @ matrix_root(factor.T @ meat @ factor)
    if not len(information):
        return information
    upper, failed = lapack.dpotrf(information)
    if failed:  # mostly by rounding alone, which spares the far slower eigenvectors
        upper, failed = lapack.dpotrf(information + _NEXT_TO_NONE * np.eye(len(information)))
    if failed:
        values, vectors = np.linalg.eigh(information)
        return vectors / np.sqrt(np.maximum(np.abs(values), _NEXT_TO_NONE))  # type: ignore[no-any-return]
    return lapack.dtrtri(upper)[0]  # type: ignore[no-any-return]


def full_covariance(information: Floats, free: Free) -> Covariance:
    n_of_rows, n_free = free.n_of_rows, free.rows.n_free
    further = n_of_rows + np.flatnonzero(free.further)
    restricted = np.empty((n_free + len(further),) * 2)
    restricted[:n_free, :n_free] = free.rows.restrict(information)
    for at, row in enumerate(information[further], n_free):
        restricted[at] = restricted[:, at] = np.append(free.rows.reduce(row), row[further])
    factor, of_further = inverse_factor(restricted), np.zeros((len(free.further), len(restricted)))
    of_further[free.further] = factor[n_free:]
    return Covariance.from_factor(free.rows.expand(factor[:n_free]), "full", of_further)


def probes(directions: Floats) -> Floats:
    """Where the search starts: these (coordinates, n), and random ones, to fill SIMD blocks."""
    n_random = 4 + -(directions.shape[1] + 4) % WIDTH
    return np.hstack(
        [directions, np.random.default_rng(0).normal(size=(len(directions), n_random))]
    )


def blockwise_covariance(
    blocks: Floats,
    of_further: Floats,
    free: Free,
    times: Callable[[Floats], Floats],
    start: Floats,
    image: Floats,
    most_steps: int = _MOST_STEPS,
) -> Covariance:
    """From the information's diagonal blocks, its product with vectors, and the `image` of the free
    vectors at which to `start`.

    In coordinates that make the blocks the identity, an eigenvalue λ with its vector v adds
    (1/λ − 1)·vvᵀ to the covariance.
    """
    whitening = _Whitening.of(blocks, of_further, free)
    vectors, images = whitening.coordinates(start), whitening.transposed(image)
    n_steps = max(min(most_steps, _MOST_ENTRIES // max(vectors.size, 1)), 1)
    room = n_steps * (vectors.shape[1] + -vectors.shape[1] % WIDTH)
    basis, projected = np.empty((room, len(vectors))), np.zeros((room, room))
    size, variance, last_look = 0, np.inf, 0
    for step in range(1, n_steps + 1):
        mix = orthonormalizer(vectors.T @ vectors)
        new, size = slice(size, size + mix.shape[1]), size + mix.shape[1]
        basis[new], vectors = (vectors @ mix).T, images @ mix
        projected[new, :size] = (overlaps := basis[:size] @ vectors).T
        vectors -= basis[:size].T @ overlaps
        vectors -= basis[:size].T @ (basis[:size] @ vectors)
        # Where nothing is left, the basis spans all that is free.
        is_last = step == n_steps or np.abs(vectors).max(initial=0) < 1e-6
        if is_last or step >= _LOOK_AGAIN * last_look:
            factor = _excess(basis[:size], projected[:size, :size])
            before, variance = variance, 1 + np.einsum("ik,ik->i", factor, factor)
            growth = np.abs(before / variance - 1).max(initial=0) / (step - last_look)
            if is_last or growth < _SETTLED:
                break
            last_look = step
        vectors = vectors @ orthonormalizer(vectors.T @ vectors)
        vectors = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % WIDTH)))
        images = whitening.transposed(times(whitening.times(vectors)))
    whole = np.hstack([whitening.times(factor), whitening.dense])
    of_rows = whole[: free.n_of_rows].reshape(*blocks.shape[:2], whole.shape[1])
    own = whitening.own @ whitening.own.transpose(0, 2, 1)
    return Covariance(own, of_rows, whole[free.n_of_rows :], "blockwise")


def _excess(basis: Floats, projected: Floats) -> Floats:
    """The factor of what the directions in the rows of the `basis` add, from the lower triangle of
    the information on them."""
    values, ritz = np.linalg.eigh(projected)
    excess = 1 / np.maximum(np.abs(values), _NEXT_TO_NONE) - 1
    kept = excess > _LEAST_EXCESS
    return basis.T @ (ritz[:, kept] * np.sqrt(excess[kept]))  # type: ignore[no-any-return]


class _Whitening(NamedTuple):
    """W, from free coordinates in which the diagonal blocks are the identity, to all."""

    own: Floats  # (rows, columns, directions)
    dense: Floats  # (coordinates, n): the shared directions, and the further values
    blocks: Floats
    of_further: Floats

    @classmethod
    def of(cls, blocks: Floats, of_further: Floats, free: Free) -> "_Whitening":
        own, shared = free.rows.inverse_roots(blocks)
        n_shared, n_further = shared.shape[2], int(free.further.sum())
        dense = np.zeros((free.n_of_rows + len(free.further), n_shared + n_further))
        dense[: free.n_of_rows, :n_shared] = shared.reshape(free.n_of_rows, n_shared)
        further = free.n_of_rows + np.flatnonzero(free.further)
        dense[further, n_shared:] = inverse_factor(of_further[np.ix_(free.further, free.further)])
        return cls(own, dense, blocks, of_further)

    def _by_row(self, matrices: Floats, vectors: Floats) -> Floats:
        n_rows, width, n_vectors = len(matrices), matrices.shape[1], vectors.shape[1]
        image = matrices @ vectors[: n_rows * width].reshape(n_rows, width, n_vectors)
        return image.reshape(n_rows * width, n_vectors)

    def times(self, vectors: Floats) -> Floats:
        own = self._by_row(self.own, vectors)
        image = self.dense @ vectors[len(own) :]
        image[: len(own)] += own
        return image

    def transposed(self, vectors: Floats) -> Floats:
        return np.vstack(
            [self._by_row(self.own.transpose(0, 2, 1), vectors), self.dense.T @ vectors]
        )

    def coordinates(self, vectors: Floats) -> Floats:
        """The inverse of `times`, for free vectors."""
        own = self._by_row(self.blocks, vectors)
        found = self.transposed(np.vstack([own, self.of_further @ vectors[len(own) :]]))
        # That is WᵀDW times the answer, where WᵀDW is the identity but for the signs of any
        # indefinite blocks.
        signs = np.einsum("jau,jau->ju", self.own, self.blocks @ self.own).ravel()
        found[: len(own)] *= np.where(signs < 0, -1, 1)[:, None]
        return found


def orthonormalizer(gram: Floats) -> Floats:
    """M such that V·M is an orthonormal basis of the span of V, given the products VᵀV."""
    scale = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-12 * gram.max(initial=0) + 1e-300))
    values, axes = np.linalg.eigh(gram * np.outer(scale, scale))
    return scale[:, None] * axes[:, values > 1e-9] / np.sqrt(values[values > 1e-9])  # type: ignore[no-any-return]
