"""Posterior covariances of scores under expectation propagation (Opper and Winther 2005).

Dimensions act on one another only through T = (z, (z² − 1)/√2), for their standardised abilities z.
Under the normal posterior, with correlations R, T has the covariance C = diag(R, R∘R). On its own
grid, dimension d has T = J·(p₁, p₂) for its orthonormal polynomials. Differentiating the fixed
point gives these polynomials the joint precision Jᵀ(C⁻¹ − I)J + I.

With P the prior's precision, r the residual and E_k the basis of its covariance, the prior's own
complete-data scores are P·r for the means and (rᵀP·E_k·P·r − tr P·E_k)/2 for the spreads.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import Ability
from ogive_engine.arrays import Floats, matrix_root
from ogive_engine.integrate.scores import Shapes


class LinearResponse(NamedTuple):
    """Loadings on 2 × dimensions independent standard variables of each person."""

    linear: Floats  # of p₁: (persons × dimensions, variables)
    square: Floats  # of p₂
    by_mean: Floats  # of the prior's scores: (persons, dimensions, variables)
    by_spread: Floats  # (persons, spreads, variables)
    left_over: Floats  # a root of what T leaves unexplained of those, summed: (spreads, spreads)


def prior_scores(ability: Ability, residual: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """Their posterior means, for each person."""
    precision, (left, right) = np.linalg.inv(ability.priors().covariance[0]), ability.spread_basis
    by_mean, lost = residual @ precision, precision @ covariances @ precision - precision
    own = (by_mean @ left.T) * (by_mean @ right.T)
    return by_mean, own + ((left @ lost) * right).sum(axis=2)


def linear_response(
    ability: Ability, residual: Floats, covariances: Floats, shapes: Shapes, scale: Floats
) -> LinearResponse:
    """The prior's scores are multiplied by each person's `scale`."""
    n_persons, size = residual.shape
    precision, (left, right) = np.linalg.inv(ability.priors().covariance[0]), ability.spread_basis
    sd = np.sqrt(covariances.diagonal(0, 1, 2))
    correlations = covariances / (sd[:, :, None] * sd[:, None])
    of_linear, of_square = np.linalg.inv(correlations), np.linalg.inv(correlations**2)

    # J has the rows (1, 0) and (skew, curvature)/√2.
    skew, curvature = (
        part.reshape(n_persons, size, 1) / np.sqrt(2) for part in (shapes.skew, shapes.curvature)
    )
    lower = np.concatenate([skew * np.eye(size), curvature * np.eye(size)], axis=2)
    joint = lower.transpose(0, 2, 1) @ (of_square - np.eye(size)) @ lower
    joint[:, :size, :size] += of_linear
    joint[:, size:, size:] += np.eye(size)
    root = _inverse_root(joint)
    linear, square = root[:, :size], root[:, size:]

    # The prior's scores are regressed on T. `with_z` is Cov(P·r, z), column by dimension.
    with_z = precision @ covariances / sd[:, None] * scale[:, None, None]
    on_left, on_right, by_mean = left @ with_z, right @ with_z, residual @ precision
    with_linear = (by_mean @ right.T)[:, :, None] * on_left
    with_linear += (by_mean @ left.T)[:, :, None] * on_right
    with_square = np.sqrt(2) * on_left * on_right / scale[:, None, None]
    through_linear, explained = of_linear @ linear, with_square @ of_square
    by_spread = with_linear @ through_linear + explained @ (skew * linear + curvature * square)

    # The quadratic parts have the covariance tr(E_k·N·E_l·N)/2, where N = P·Var(θ)·P.
    flat = (precision @ covariances @ precision).reshape(n_persons, -1) * scale[:, None]
    products = (flat.T @ flat).reshape((size,) * 4).transpose(0, 2, 1, 3).reshape(size**2, -1)
    basis = left[:, :, None] * right[:, None]
    basis = (basis + basis.transpose(0, 2, 1)).reshape(len(basis), -1)
    left_over = basis @ products @ basis.T / 2
    left_over -= np.tensordot(explained, with_square, ([0, 2], [0, 2]))
    return LinearResponse(
        linear.reshape(n_persons * size, -1),
        square.reshape(n_persons * size, -1),
        with_z @ through_linear,
        by_spread,
        matrix_root(left_over),
    )


def _inverse_root(precisions: Floats) -> Floats:
    """U with UUᵀ the inverse, for each matrix."""
    try:
        return np.linalg.inv(np.linalg.cholesky(precisions)).transpose(0, 2, 1)
    except np.linalg.LinAlgError:  # a posterior so far from normal that the formula breaks down
        values, vectors = np.linalg.eigh(precisions)
        return vectors / np.sqrt(np.maximum(values, 1 / precisions.shape[1]))[:, None]  # type: ignore[no-any-return]
