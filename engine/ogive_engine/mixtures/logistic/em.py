"""EM for logistic mixtures, with one Newton step as the M-step.

A component's parameters are its log weight, τ = 1/scale and ν = location/scale, in which its
expected log likelihood is strictly concave. Derivatives are taken in (a, b), the change that
turns z into (1 + a) z − b: that is linear in (τ, ν), and well scaled for any component.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # loads `optimize`, which is slow to import, on first use

from ogive_engine.arrays import Floats, Mask
from ogive_engine.compiled import in_parallel, kernel
from ogive_engine.mixtures.climb import LEAST_WEIGHT
from ogive_engine.mixtures.logistic.distribution import Mixture, Terms

BLOCK = 4_096  # Points at a time, so that their terms stay in the cache.
_MAX_STRETCH = 4.0  # Of a scale, in one step.
_MAX_SHIFT = 4.0  # Of a location, in scales: in the tails the curvature vanishes.


class Moments(NamedTuple):
    """Sums over the points, weighted by membership."""

    members: Floats  # (K,)
    gradient: Floats  # (K, 2D), in (a, b)
    curvature: Floats  # (K, 2D, 2D): minus the Hessian


def moments(terms: Terms, weights: Floats) -> Moments:
    size, dimensions, _ = terms.z.shape
    held = terms.memberships * weights
    gradient = np.empty((size, 2 * dimensions))
    curvature = np.empty((size, 2 * dimensions, 2 * dimensions))
    _fill_moments(held, terms.z, terms.p, terms.power, terms.seen, gradient, curvature)
    return Moments(held.sum(axis=1), gradient, curvature)


def as_mixture(parameters: Floats) -> Mixture:
    tau, nu = np.hsplit(parameters[:, 1:], 2)
    return Mixture(np.exp(parameters[:, 0]), nu / tau, 1 / tau)


def as_parameters(mixture: Mixture) -> Floats:
    tau = 1 / mixture.scales
    return np.column_stack([np.log(mixture.weights), tau, tau * mixture.locations])


@dataclass(frozen=True)
class LogisticProblem:
    points: Floats  # (n, D), standardised
    weights: Floats  # (n,)
    floor: Floats  # (D,), on the scales

    @cached_property
    def n_persons(self) -> float:
        return float(self.weights.sum())

    @property
    def least_members(self) -> float:
        return self.n_parameters(1) + 1

    @property
    def capacity(self) -> float:
        return self.n_persons

    def n_parameters(self, size: int) -> int:
        return size * (2 * len(self.floor) + 1) - 1

    def start(self, size: int, rng: np.random.Generator) -> Floats:
        """Moments of the cells around random centres; half the time, centres that lie apart."""
        points = np.nan_to_num(self.points).clip(-100, 100)
        repulsion = rng.integers(2)
        distances = np.empty((size, len(points)))
        chances = self.weights
        for i in range(size):
            centre = points[rng.choice(len(points), p=chances / chances.sum())]
            distances[i] = np.square(points - centre).sum(axis=1)
            chances = self.weights * (distances[: i + 1].min(axis=0) + 1e-12) ** repulsion
        held = (distances.argmin(axis=0) == np.arange(size)[:, None]) * self.weights + 1e-9
        members = held.sum(axis=1, keepdims=True)
        locations = held @ points / members
        deviations = np.einsum("in,ind->id", held, np.abs(points - locations[:, None]))
        # The mean absolute deviation is log 4 scales. The ones keep a small cell from collapsing.
        scales = np.maximum((deviations + 1) / (members + 1) / np.log(4), self.floor)
        return as_parameters(Mixture(members[:, 0] / members.sum(), locations, scales))

    def step(self, parameters: Floats) -> tuple[float, Floats]:
        mixture = as_mixture(parameters)

        def sums(first: int) -> tuple[float, Floats, Floats, Floats]:
            weights = self.weights[first : first + BLOCK]
            terms = mixture.terms(self.points[first : first + BLOCK])
            return float(weights @ terms.log_density), *moments(terms, weights)

        parts = in_parallel(sums, range(0, len(self.weights), BLOCK))
        log_likelihood, members, gradient, curvature = (
            np.sum(part, axis=0) for part in zip(*parts, strict=True)
        )
        a, b = np.hsplit(_newton_step(gradient, curvature, mixture.scales / self.floor - 1), 2)
        tau, nu = np.hsplit(parameters[:, 1:], 2)
        log_weights = np.log(members / self.n_persons + LEAST_WEIGHT)
        return log_likelihood, np.column_stack([log_weights, (1 + a) * tau, (1 + a) * nu + b])

    def log_prior(self, parameters: Floats) -> float:
        return 0.0

    def confine(self, parameters: Floats) -> Floats:
        tau = parameters[:, 1 : 1 + len(self.floor)]
        np.clip(tau, 1e-12, 1 / self.floor, out=tau)
        return parameters


def _newton_step(gradient: Floats, curvature: Floats, room: Floats) -> Floats:
    """The top of each component's quadratic, subject to a ≤ room."""
    dimensions = room.shape[1]
    ridge = 1e-12 * curvature.diagonal(axis1=1, axis2=2) + 1e-12
    curvature = curvature + ridge[:, None] * np.eye(2 * dimensions)
    step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
    for i in np.flatnonzero((step[:, :dimensions] > room).any(axis=1)):
        values, vectors = np.linalg.eigh(curvature[i])
        roots = np.sqrt(np.maximum(values, 1e-14 * values[-1]))
        bounds = (-np.inf, np.append(room[i], np.full(dimensions, np.inf)))
        target = gradient[i] @ vectors / roots
        step[i] = scipy.optimize.lsq_linear((vectors * roots).T, target, bounds, method="bvls").x
    a, b = np.hsplit(step, 2)
    excess = np.maximum(-a / (1 - 1 / _MAX_STRETCH), np.abs(b) / _MAX_SHIFT)
    shortened: Floats = step / np.maximum(excess.max(axis=1, keepdims=True), 1)
    return shortened


@kernel
def _fill_moments(
    held: Floats,
    z: Floats,
    p: Floats,
    power: Floats,
    seen: Mask,
    gradient: Floats,
    curvature: Floats,
) -> None:
    size, dimensions, n = z.shape
    for i in range(size):
        for j in range(dimensions):
            count = by_a = by_b = 0.0
            for t in range(n):
                v = power[t] * p[i, j, t] - seen[j, t]
                count += held[i, t] * seen[j, t]
                by_a += held[i, t] * v * z[i, j, t]
                by_b -= held[i, t] * v
            gradient[i, j], gradient[i, dimensions + j] = count + by_a, by_b
            for k in range(dimensions):
                same = 1.0 if j == k else 0.0
                aa, ab, bb = same * count, 0.0, 0.0
                for t in range(n):
                    c = held[i, t] * power[t] * p[i, j, t] * (same - p[i, k, t])
                    aa += c * z[i, j, t] * z[i, k, t]
                    ab -= c * z[i, j, t]
                    bb += c
                curvature[i, j, k], curvature[i, dimensions + j, dimensions + k] = aa, bb
                curvature[i, j, dimensions + k] = curvature[i, dimensions + k, j] = ab
