"""The information in a logistic mixture: standard errors, and how well it is conditioned.

Matrices run over a basis of the changes of weight that sum to 0, then each component's (a, b).
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite

import numpy as np
from scipy.linalg import block_diag, eigvalsh, helmert
from scipy.special import expit, log_expit

from ogive_engine.arrays import Floats, Mask
from ogive_engine.mixtures.logistic.distribution import Mixture, Terms
from ogive_engine.mixtures.logistic.em import BLOCK, moments
from ogive_engine.schema.logistic_mixtures import Conditioning

# An eigenvalue of the EM-equivalent Hessian below this is rounding error.
_SINGULAR = 1e-13
# Steps of the trapezoidal rule in one and two dimensions, over ±_REACH scales.
_SPACING = {1: 0.02, 2: 0.35}
_REACH = 18


@dataclass(frozen=True)
class Information:
    mixture: Mixture
    actual: Floats  # Minus the Hessian of the log likelihood.
    complete: Floats  # The same if memberships were known: the inverse of EM's preconditioner.
    score_variance: Floats

    def conditioning(self) -> Conditioning:
        """The ratios of the extreme absolute eigenvalues of EᵀHE and of EᵀPHE.

        H is the Hessian, P turns the gradient into EM's step, and E is this module's basis.
        """
        # Scaled to a unit diagonal, so that the extreme eigenvalues hold in any units.
        unit = 1 / np.sqrt(np.diag(self.complete) + 1e-300)
        actual, complete = (m * np.outer(unit, unit) for m in (self.actual, self.complete))
        retained = np.abs(eigvalsh(actual, complete + 1e-12 * np.eye(len(unit))))
        if retained.min() < _SINGULAR * max(retained.max(), 1):
            return Conditioning(constrained=None, em_equivalent=None, em_rate=1)
        scales = self.mixture.scales
        unit *= np.append(np.ones(len(scales) - 1), np.hstack([-scales, scales]))
        largest = np.abs(eigvalsh(actual / np.outer(unit, unit))).max()
        inverse_smallest = np.abs(eigvalsh(np.linalg.inv(actual) * np.outer(unit, unit))).max()
        constrained = float(largest) * float(inverse_smallest)
        return Conditioning(
            constrained=constrained if isfinite(constrained) else None,
            em_equivalent=retained.max() / retained.min(),
            em_rate=max(1 - retained.min(), 0),
        )

    def standard_errors(self, at_floor: Mask, sandwich: bool) -> Mixture | None:
        """Each parameter's error in its place, NaN if held; None away from a proper maximum."""
        size, scales = len(self.mixture.weights), self.mixture.scales
        free = np.append(np.ones(size - 1, bool), np.hstack([~at_floor, np.ones_like(at_floor)]))
        block = np.ix_(free, free)
        try:
            root = np.linalg.inv(np.linalg.cholesky(self.actual[block]))
        except np.linalg.LinAlgError:
            return None
        covariance = root.T @ root
        if sandwich:
            covariance = covariance @ self.score_variance[block] @ covariance
        basis = helmert(size)
        of_weights = np.diag(basis.T @ covariance[: size - 1, : size - 1] @ basis)
        variances = np.full(len(free), np.nan)
        variances[free] = np.diag(covariance)
        a, b = np.hsplit(np.sqrt(variances[size - 1 :]).reshape(size, -1), 2)
        return Mixture(np.sqrt(of_weights), b * scales, a * scales)


def observed_information(
    mixture: Mixture,
    points: Floats,
    weights: Floats,
    squared_weights: Floats,
    report: Callable[[float], None] = lambda done: None,
) -> Information:
    """By Louis's identity: the complete information, less the variance of the complete score."""
    size, width = len(mixture.weights), 2 * points.shape[1] + 1
    curvature, spread = np.zeros((2, size, width, width))
    products, score_variance = np.zeros((2, size * width, size * width))
    for first in range(0, len(points), BLOCK):
        report(first / len(points))
        rows = slice(first, first + BLOCK)
        terms = mixture.terms(points[rows])
        sums = moments(terms, weights[rows])
        curvature[:, 0, 0] += sums.members / mixture.weights**2
        curvature[:, 1:, 1:] += sums.curvature
        within, score = _scores(mixture, terms, weights[rows])
        spread += within
        products += (score * weights[rows]) @ score.T
        score_variance += (score * squared_weights[rows]) @ score.T
    complete = block_diag(*curvature)
    actual = complete - block_diag(*spread) + products
    return Information(mixture, *(_constrain(m, size) for m in (actual, complete, score_variance)))


def expected_information(mixture: Mixture) -> Information:
    """Per observation, as the variance of the score: no cancellation spoils small eigenvalues."""
    size, dimensions = mixture.locations.shape
    nodes, masses = _quadrature(dimensions)
    width = 2 * dimensions + 1
    spread, products = np.zeros((size, width, width)), np.zeros((size * width, size * width))
    for i in range(size):
        terms = mixture.terms(mixture.locations[i] + mixture.scales[i] * nodes)
        weights = mixture.weights[i] * masses
        within, score = _scores(mixture, terms, weights)
        rooted = score * np.sqrt(weights)
        spread += within
        products += rooted @ rooted.T
    actual = _constrain(products, size)
    return Information(mixture, actual, _constrain(block_diag(*spread), size), actual)


def _scores(mixture: Mixture, terms: Terms, weights: Floats) -> tuple[Floats, Floats]:
    """Each component's summed squares of complete scores, and the mixture's scores (·, n)."""
    v = terms.v
    by_weight = np.broadcast_to(1 / mixture.weights[:, None, None], v[:, :1].shape)
    complete = np.concatenate([by_weight, terms.seen + v * terms.z, -v], axis=1)
    score = complete * terms.memberships[:, None]
    return (score * weights) @ complete.transpose(0, 2, 1), score.reshape(-1, len(weights))


def _constrain(matrix: Floats, size: int) -> Floats:
    """From (weight, a, b) of each component in turn, to this module's order."""
    identity = np.eye(len(matrix))
    is_weight = np.arange(len(matrix)) % (len(matrix) // size) == 0
    basis = np.vstack([helmert(size) @ identity[is_weight], identity[~is_weight]])
    constrained: Floats = basis @ matrix @ basis.T
    return constrained


def _quadrature(dimensions: int) -> tuple[Floats, Floats]:
    """Nodes (n, D) and masses for one standard component.

    Given the earlier coordinates, z_j has the distribution function (T_{j−1}/T_j)^j. Inverting it
    maps the unit cube to the distribution; the cube is covered by a grid or a Sobol' sequence.
    """
    if dimensions in _SPACING:
        axis = np.arange(-_REACH, _REACH, _SPACING[dimensions])
        logits = np.stack(np.meshgrid(*[axis] * dimensions)).reshape(dimensions, -1)
        log_cube, masses = log_expit(logits), (expit(logits) * expit(-logits)).prod(axis=0)
    else:
        from scipy.stats import qmc  # Slow to import, and rarely needed.

        cube = qmc.Sobol(dimensions, rng=0).random_base2(13 if dimensions <= 6 else 11)
        log_cube, masses = np.log(cube.T.clip(1e-12)), np.ones(len(cube))
    growth = -log_cube / np.arange(1, dimensions + 1)[:, None]  # log(T_j/T_{j−1})
    nodes = growth - growth.cumsum(axis=0) - np.log(np.expm1(growth))
    return nodes.T, masses / masses.sum()
