"""Normal factors behind the abilities: abilities = Z · factors, whose covariance is Ψ.

The first factors each have a scale. Any others are effects with mean 0, in the unit of the first.
The entries of Ψ that are not 0 are its *spreads*.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import MOST_STRETCH, NARROWEST_SD, WIDEST_SD
from ogive_engine.arrays import Floats, Ints

# The maximum often lies where Ψ is singular: a correlation of 1, or an effect with SD 0. Adding so
# many times log det Ψ keeps it inside, by about that many standard errors, where steps stay smooth.
_BARRIER = 0.01
# No step takes more than this share of what variance is left in any direction.
_MOST_LOSS = 0.9
_LEAST_EIGENVALUE = 1e-6  # of Ψ, in the units of the scales


class Basis(NamedTuple):
    """The derivative of a covariance by spread k is E_k = u_k v_kᵀ + v_k u_kᵀ."""

    u: Floats  # (spreads, size)
    v: Floats

    def traces(self, matrix: Floats) -> Floats:
        """tr(E_k · matrix), for a symmetric one."""
        return 2 * np.einsum("kd,de,ke->k", self.u, matrix, self.v)  # type: ignore[no-any-return]

    def pair_traces(self, one: Floats, other: Floats) -> Floats:
        """tr(E_k · one · E_l · other), likewise."""
        pairs = (self.u, self.v), (self.v, self.u)
        terms = [(v @ one @ s.T) * (u @ other @ t.T) for u, v in pairs for s, t in pairs]
        return np.sum(terms, axis=0)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Factors:
    loadings: Floats  # Z: (dimensions, factors)
    n_scales: int
    start: Floats  # Ψ for scales of unit 1; an entry of 0 stays 0
    item_dimension: Ints | None = None

    @cached_property
    def entries(self) -> Ints:
        """The row and the column of each spread, the variances first: (2, spreads)."""
        diagonal = np.arange(len(self.start))
        return np.hstack([[diagonal, diagonal], np.nonzero(np.triu(self.start, 1))])

    @cached_property
    def scale(self) -> Ints:
        """Of each factor."""
        factor = np.arange(len(self.start))
        return np.where(factor < self.n_scales, factor, 0)

    @property
    def of_means(self) -> Floats:
        """The loadings of the factors that have a mean."""
        return self.loadings[:, : self.n_scales]

    def matrix(self, spreads: Floats) -> Floats:
        """Ψ"""
        matrix = np.zeros(self.start.shape)
        matrix[*self.entries] = matrix[*self.entries[::-1]] = spreads
        return matrix

    def spread_units(self, unit: Floats) -> Floats:
        """From each scale's unit to each spread's."""
        return unit[self.scale[self.entries]].prod(axis=0)  # type: ignore[no-any-return]

    def basis(self, loadings: Floats) -> Basis:
        """Of the covariance of `loadings` · factors."""
        row, column = self.entries
        return Basis(loadings.T[row], loadings.T[column] * np.where(row == column, 0.5, 1)[:, None])

    def barrier(self, spreads: Floats) -> float:
        """Of Ψ in the units of the scales, so that it does not resist a change of unit."""
        log_determinant = np.linalg.slogdet(self.matrix(spreads))[1]
        return _BARRIER * float(log_determinant - np.log(spreads[self.scale]).sum())

    def barrier_derivatives(self, spreads: Floats) -> tuple[Floats, Floats]:
        """Its gradient, and the information of its determinant."""
        inverse = np.linalg.inv(self.matrix(spreads)).astype(float)
        basis, scales = self.basis(np.eye(len(inverse))), slice(self.n_scales)
        gradient = basis.traces(inverse)
        gradient[scales] -= np.bincount(self.scale) / spreads[scales]
        return _BARRIER * gradient, _BARRIER * basis.pair_traces(inverse, inverse)

    def wall_information(self, spreads: Floats, gradient: Floats) -> Floats:
        """What a primal–dual method adds where the `gradient` presses toward a singular Ψ. The
        barrier's own curvature is felt only at the last moment, and steps would jam there."""
        root, is_variance = np.linalg.cholesky(self.matrix(spreads)), np.equal(*self.entries)
        slopes, axes = np.linalg.eigh(root.T @ self.matrix(gradient / (2 - is_variance)) @ root)
        back = np.linalg.solve(root.T, axes)
        pressure = back * np.maximum(-slopes, 0) @ back.T
        return self.basis(np.eye(len(root))).pair_traces(back @ back.T, pressure)

    def stepped(self, spreads: Floats, change: Floats) -> Floats:
        """In the metric of Ψ itself, the step is limited in each direction on its own."""
        root = np.linalg.cholesky(self.matrix(spreads))
        whitener = np.linalg.inv(root)
        growth, axes = np.linalg.eigh(whitener @ self.matrix(change) @ whitener.T)
        grown = root @ axes * np.sqrt(1 + growth.clip(-_MOST_LOSS, MOST_STRETCH))
        return (grown @ grown.T)[*self.entries]  # type: ignore[no-any-return]

    def confined(self, spreads: Floats, start_sd: Floats) -> Floats:
        """Positive definite, and with each variance within bounds."""
        spreads, scales = spreads.copy(), slice(self.n_scales)
        spreads[scales] = spreads[scales].clip(*np.outer([NARROWEST_SD, WIDEST_SD], start_sd) ** 2)
        effects = slice(self.n_scales, len(self.start))  # which one grid must hold with the scale
        spreads[effects] = np.minimum(spreads[effects], WIDEST_SD**2 * spreads[0])
        standard = self.matrix(spreads / self.spread_units(np.sqrt(spreads[scales])))
        standard = at_least(standard, _LEAST_EIGENVALUE)[*self.entries]
        return standard * self.spread_units(np.sqrt(spreads[scales] / standard[scales]))  # type: ignore[no-any-return]


def at_least(matrix: Floats, least: float) -> Floats:
    """With no eigenvalue below `least`."""
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= least else (vectors * np.maximum(values, least)) @ vectors.T
