"""The covariance under sampling weights or clusters, from that without them."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, matrix_root
from ogive_engine.integrate.rows import Rows, whole_of
from ogive_engine.solve.covariance import Covariance, orthonormalizer
from ogive_engine.solve.products import MOST_DENSE, LowRank, blocks_times

_ENTRIES_AT_ONCE = 4_000_000
_DENSE_SPEED = 20  # how many times as quick a dense product is as a sparse one, entry for entry


def sandwich(
    covariance: Covariance, scores: csr_array, prior: Floats, more: LowRank | None = None
) -> Covariance:
    """C·M·C for M = SᵀS + prior, from the inverse information C, the `scores` S of the independent
    units, and the prior's blocks and any `more` of it.

    For C = B + FFᵀ, with RRᵀ = FᵀMF and H = BMF·R⁻ᵀ, that is (FR + H)(FR + H)ᵀ + BMB − HHᵀ. Only
    the diagonal blocks of the last two terms are kept.
    """
    whole, (n_rows, width, _) = covariance.whole_factor, covariance.factor.shape
    image = _meat_times(scores, whole)
    if prior.any():
        image += blocks_times(prior, whole)
    if more:
        image += more.times(whole)
    blocks, factor, further, method = covariance
    if method != "blockwise":
        root = _any_root(whole.T @ image)
        return Covariance(blocks, np.tensordot(factor, root, 1), further @ root, "sandwich")
    half = prior / 2
    if more:
        left, right = (own[: n_rows * width].reshape(n_rows, width, -1) for own in more)
        half += left @ right.transpose(0, 2, 1)
    Rows.from_matrix(scores[:, : n_rows * width]).add_blocks(half)
    middle = whole.T @ image
    mix = orthonormalizer(middle)  # R⁻ᵀ
    across = blocks @ (image[: n_rows * width] @ mix).reshape(n_rows, width, mix.shape[1])
    own = blocks @ (half + half.transpose(0, 2, 1)) @ blocks - across @ across.transpose(0, 2, 1)
    root = middle @ mix
    return Covariance(
        own, np.tensordot(factor, root, 1) + across, further @ root, "blockwise-sandwich"
    )


def _meat_times(scores: csr_array, vectors: Floats) -> Floats:
    """SᵀS·`vectors`, multiplied in whichever order is quicker."""
    (n_units, size), n_vectors = scores.shape, vectors.shape[1]
    is_dense = _DENSE_SPEED * scores.nnz > n_units * size
    apart = 2 * n_vectors * min(scores.nnz, n_units * size / _DENSE_SPEED)
    squares = float((np.diff(scores.indptr) ** 2.0).sum())
    joined = min(squares, n_units * size**2 / _DENSE_SPEED) / 2 + size**2 * n_vectors / _DENSE_SPEED
    if joined < apart and size <= max(MOST_DENSE, 2 * n_vectors):
        half, at_once = np.zeros((size, size)), max(1, _ENTRIES_AT_ONCE // size)
        for first in range(0, n_units, at_once):
            Rows.from_matrix(scores[first : first + at_once]).add_products(half)
        return whole_of(half) @ vectors
    image = np.zeros(vectors.shape)
    at_once = max(1, _ENTRIES_AT_ONCE // max(size if is_dense else n_vectors, 1))
    for first in range(0, n_units, at_once):
        some = scores[first : first + at_once]
        part = some.toarray() if is_dense else some
        image += part.T @ (part @ vectors)
    return image


def _any_root(matrix: Floats) -> Floats:
    """As `matrix_root`, but far quicker where the matrix is semidefinite but for rounding."""
    if not len(matrix):
        return matrix
    lower, failed = lapack.dpotrf(matrix + np.diag(1e-12 * matrix.diagonal()), lower=True)
    return matrix_root(matrix) if failed else lower
