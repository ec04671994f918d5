"""The Malik–Abraham logistic distribution in D dimensions, and mixtures of it.

    z = (x − location)/scale      T = 1 + Σ exp(−z)      p = exp(−z)/T      v = (D + 1) p − 1
    log f = log D! − Σ log scale − Σ z − (D + 1) log T

Each margin is of the same family, so a coordinate that is NaN is simply left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.compiled import kernel
from ogive_engine.schema.logistic_mixtures import Component, GivenComponent


class Terms(NamedTuple):
    """Everything that derivatives are made of, at n points. A gap has z = p = 0."""

    log_density: Floats  # (n,), of the mixture
    memberships: Floats  # (K, n)
    z: Floats  # (K, D, n)
    p: Floats  # (K, D, n)
    power: Floats  # (n,): D + 1, counting only the coordinates seen
    seen: Mask  # (D, n)

    @property
    def v(self) -> Floats:
        return self.power * self.p - self.seen


@dataclass(frozen=True)
class Mixture:
    weights: Floats  # (K,)
    locations: Floats  # (K, D)
    scales: Floats  # (K, D)

    @classmethod
    def of(cls, components: Sequence[Component | GivenComponent]) -> Self:
        weights = np.array([component.weight for component in components])
        return cls(
            weights / weights.sum(),
            np.array([component.location for component in components]),
            np.array([component.scale for component in components]),
        )

    def marginal(self, axes: Sequence[int]) -> "Mixture":
        return Mixture(self.weights, self.locations.take(axes, 1), self.scales.take(axes, 1))

    def rescaled(self, origin: Floats, unit: Floats) -> "Mixture":
        """The distribution of origin + unit · x."""
        return Mixture(self.weights, origin + unit * self.locations, unit * self.scales)

    def terms(self, points: Floats) -> Terms:
        """At points (n, D); fastest if they are stored by column."""
        x = np.ascontiguousarray(points.T, dtype=np.float64)
        size, n = len(self.weights), len(points)
        z, p = np.empty((2, size, *x.shape))
        terms = Terms(np.empty(n), np.empty((size, n)), z, p, np.empty(n), ~np.isnan(x))
        _fill_terms(x, np.log(self.weights), self.locations, self.scales, *terms[:5])
        return terms

    def log_density(self, points: Floats) -> Floats:
        return self.terms(points).log_density

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        component = rng.choice(len(self.weights), n, p=self.weights)
        gumbel = rng.gumbel(size=(n, self.locations.shape[1] + 1))
        return self.locations[component] + self.scales[component] * (gumbel[:, 1:] - gumbel[:, :1])


@kernel
def _fill_terms(
    x: Floats,
    log_weights: Floats,
    locations: Floats,
    scales: Floats,
    log_density: Floats,
    memberships: Floats,
    z: Floats,
    p: Floats,
    power: Floats,
) -> None:
    size, dimensions, n = z.shape
    log_scales, exponents = np.empty((size, dimensions)), np.empty(size)
    for i in range(size):
        for j in range(dimensions):
            log_scales[i, j] = np.log(scales[i, j])
    for t in range(n):
        # A density is an exponential, which may underflow, times a factor that cannot.
        n_seen, factorial, largest = 0, 1.0, -np.inf
        for j in range(dimensions):
            if not np.isnan(x[j, t]):
                n_seen += 1
                factorial *= n_seen
        for i in range(size):
            top, exponent = 0.0, log_weights[i]
            for j in range(dimensions):
                z[i, j, t] = p[i, j, t] = 0.0
                if not np.isnan(x[j, t]):
                    z[i, j, t] = (x[j, t] - locations[i, j]) / scales[i, j]
                    top = max(top, -z[i, j, t])
                    exponent -= z[i, j, t] + log_scales[i, j]
            total = np.exp(-top)
            for j in range(dimensions):
                if not np.isnan(x[j, t]):
                    p[i, j, t] = np.exp(-z[i, j, t] - top)
                    total += p[i, j, t]
            factor = share = 1 / total
            for j in range(dimensions):
                p[i, j, t] *= share
                if j < n_seen:
                    factor *= share
            exponents[i], memberships[i, t] = exponent - (n_seen + 1) * top, factor
            largest = max(largest, exponents[i])
        total = 0.0
        for i in range(size):
            memberships[i, t] *= np.exp(exponents[i] - largest)
            total += memberships[i, t]
        for i in range(size):
            memberships[i, t] /= total
        log_density[t], power[t] = largest + np.log(total * factorial), n_seen + 1
