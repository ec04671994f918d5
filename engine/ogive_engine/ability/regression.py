"""Normal factors whose means follow covariates: latent regression, and the base of richer models.

    factors_i ~ N((α + Γᵀx_i, 0), Ψ)        abilities_i = Z · factors_i

The first factors each have a scale, a mean and coefficients. Any others are effects with mean 0 in
the unit of the first. A `Structure` is just a choice of the loadings Z, and of the entries of Ψ
that are not 0, its *spreads*. The values are α, the spreads, and Γ as (covariates, scales).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ogive_engine.ability.base import (
    MOST_STRETCH,
    NARROWEST_SD,
    WIDEST_SD,
    Ability,
    Conditional,
    Expansion,
    Moments,
    NormalPriors,
    Populations,
    ScaleTerms,
)
from ogive_engine.arrays import Floats, Ints, Mask

# The maximum often lies where Ψ is singular: a correlation of 1, or an effect with SD 0. Adding so
# many times log det Ψ keeps it inside, by about that many standard errors, where steps stay smooth.
_BARRIER = 0.01
# No step takes more than this share of what variance is left in any direction.
_MOST_LOSS = 0.9
_LEAST_EIGENVALUE = 1e-6  # of Ψ, in the units of the scales


class Factors(NamedTuple):
    loadings: Floats  # Z: (dimensions, factors)
    n_scales: int
    start: Floats  # Ψ for scales of unit 1; an entry of 0 stays 0
    item_dimension: Ints | None = None


@dataclass(frozen=True, eq=False)
class Regression(Ability):
    factors: Factors
    entries: Ints  # (2, spreads): the row and column of each in Ψ, the variances first
    covariates: Floats  # (persons, n), with mean 0 and covariance I under the `mass`
    mass: Floats

    @classmethod
    def of(
        cls, factors: Factors, start: Populations, free: Mask, covariates: Floats, mass: Floats
    ) -> Self:
        """`start` and `free`, which is (2, scales), are of each scale's mean and residual SD."""
        n_scales, diagonal = factors.n_scales, np.arange(len(factors.start))
        entries = np.hstack([[diagonal, diagonal], np.nonzero(np.triu(factors.start, 1))])
        sd = start.sd[np.where(diagonal < n_scales, diagonal, 0)]
        spreads = (factors.start * np.outer(sd, sd))[*entries]
        values = np.concatenate([start.mean, spreads, np.zeros(covariates.shape[1] * n_scales)])
        estimated = np.append(free, np.ones(len(values) - free.size, np.bool_))
        everybody = np.zeros(len(mass), np.int32)
        return cls(values, estimated, everybody, factors, entries, covariates, mass)

    @property
    def n_scales(self) -> int:
        return self.factors.n_scales

    @property
    def item_dimension(self) -> Ints | None:
        return self.factors.item_dimension

    @property
    def item_scale(self) -> Ints | int:
        dimension = self.item_dimension
        return 0 if dimension is None or self.n_scales == 1 else dimension

    @property
    def _spread_places(self) -> slice:
        return slice(self.n_scales, self.n_scales + self.entries.shape[1])

    @property
    def intercepts(self) -> Floats:
        return self.values[: self.n_scales]

    @property
    def spreads(self) -> Floats:
        return self.values[self._spread_places]

    @property
    def coefficients(self) -> Floats:
        return self.values[self._spread_places.stop :].reshape(-1, self.n_scales)

    @cached_property
    def residual_covariance(self) -> Floats:
        """Ψ"""
        return self._as_matrix(self.spreads)

    @property
    def total_covariance(self) -> Floats:
        """Of the factors with a scale, over all persons."""
        own = self.residual_covariance[: self.n_scales, : self.n_scales]
        return own + self.coefficients.T @ self.coefficients

    @property
    def populations(self) -> Populations:
        return Populations(self.intercepts, np.sqrt(np.diag(self.total_covariance)))

    def _as_matrix(self, spreads: Floats) -> Floats:
        matrix = np.zeros(self.factors.start.shape)
        matrix[*self.entries] = matrix[*self.entries[::-1]] = spreads
        return matrix

    @property
    def _factor_scale(self) -> Ints:
        factor = np.arange(len(self.factors.start))
        return np.where(factor < self.n_scales, factor, 0)

    @property
    def _mean_loadings(self) -> Floats:
        return self.factors.loadings[:, : self.n_scales]

    @cached_property
    def _covariance(self) -> Floats:
        return self.factors.loadings @ self.residual_covariance @ self.factors.loadings.T

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self._covariance).astype(float)

    def priors(self) -> NormalPriors:
        mean, offset = self._mean_loadings @ self.intercepts, None
        if self.covariates.size or self.item_dimension is None:
            offset = self.covariates @ (self.coefficients @ self._mean_loadings.T)
        return NormalPriors(mean[None], self._covariance[None], offset)

    def scales_given_dimensions(self) -> Conditional:
        scales = slice(self.n_scales)
        cross = self.residual_covariance[scales] @ self.factors.loadings.T
        slopes = cross @ self._precision
        left = self.residual_covariance[scales, scales] - slopes @ cross.T
        return Conditional(self.intercepts + self.covariates @ self.coefficients, slopes, left)

    def union(self, sizes: Floats) -> tuple[Populations, Floats]:
        own, by_mean = self.populations, np.eye(self.n_scales, len(self.values))
        by_variance = np.roll(by_mean, self.n_scales, axis=1)
        of_coefficients = 2 * self.coefficients * np.eye(self.n_scales)[:, None]
        by_variance[:, self._spread_places.stop :] = of_coefficients.reshape(self.n_scales, -1)
        return own, np.stack([by_mean, by_variance / (2 * own.sd[:, None])])

    @property
    def spread_basis(self) -> tuple[Floats, Floats]:
        return self._basis(self.factors.loadings)

    def _basis(self, loadings: Floats) -> tuple[Floats, Floats]:
        row, column = self.entries
        return loadings.T[row], loadings.T[column] * np.where(row == column, 0.5, 1.0)[:, None]

    def maximized(self, moments: Moments, items: ScaleTerms | None, stretch: Mask) -> Expansion:
        """The scales move by EM. All else takes a scoring step on the marginal likelihood, since EM
        would take thousands for a correlation near 1 or an SD near 0."""
        assert moments.residual is not None
        size, first, second = float(moments.size[0]), moments.first[0], moments.second[0]
        weighted, loadings = moments.residual * self.mass[:, None] / size, self._mean_loadings
        precision = self._precision
        # What a person's answers tell of their prior mean: P − P·Var(θ | answers)·P, on average.
        observed = precision - precision @ (second - weighted.T @ moments.residual) @ precision
        observed = _at_least(observed, 1e-3 / self._covariance.max())
        by_coefficient = loadings.T @ precision @ (weighted.T @ self.covariates)
        step = np.linalg.solve(loadings.T @ observed @ loadings, by_coefficient).T

        own = items or ScaleTerms(np.zeros((2, self.n_scales)), np.zeros((2, self.n_scales) * 2))
        shift, moved = _expanded_step(
            _Quadratic(
                size * loadings.T @ precision @ first, size * loadings.T @ precision @ loadings
            ),
            np.eye(self.n_scales),
            self.free[: self.n_scales],
            _Quadratic(own.gradient[0], own.information[0, :, 0]),
        )
        offset = loadings @ (shift + moved)
        second = second - np.outer(first, offset) - np.outer(offset, first - offset)
        about_means = np.stack([-np.diag(self.intercepts), np.eye(self.n_scales)])[:, :, stretch]
        about_means = about_means.reshape(2 * self.n_scales, -1)
        of_items = _Quadratic(
            own.gradient.ravel() @ about_means,
            about_means.T @ own.information.reshape(len(about_means), -1) @ about_means,
        )
        by_covariance = size / 2 * (precision @ second @ precision - precision)
        unit, spreads = self._spread_step(
            by_covariance, size, precision, observed, of_items, stretch
        )
        coefficients = (self.coefficients + step) / unit
        values = np.concatenate([self.intercepts + moved / unit, spreads, coefficients.ravel()])
        return Expansion(self.at(values), shift + self.intercepts * (1 - unit), unit)

    def _spread_step(
        self,
        by_covariance: Floats,
        size: float,
        precision: Floats,
        observed: Floats,
        of_items: "_Quadratic",
        stretch: Mask,
    ) -> tuple[Floats, Floats]:
        """The new unit of each scale, and the spreads in those units."""
        basis, barrier = self.spread_basis, self._barrier()
        gradient = 2 * np.einsum("kd,de,ke->k", basis[0], by_covariance, basis[1])
        directions = -self.scale_directions()[1, stretch, self._spread_places].T
        free = self.free[self._spread_places]

        def step(metric: Floats) -> tuple[Floats, Floats]:
            information = size / 2 * traces(basis, metric, metric) + barrier.information
            quadratic = _Quadratic(gradient + barrier.gradient, information)
            return _expanded_step(quadratic, directions, free, of_items)

        def units(log_unit: Floats) -> Floats:
            unit = np.ones(self.n_scales)
            unit[stretch] = np.sqrt(np.clip(1 + 2 * log_unit, 1 / MOST_STRETCH, MOST_STRETCH))
            return unit

        log_unit, change = step(observed)
        # In the metric of Ψ itself, the step is limited in each direction on its own.
        root = np.linalg.cholesky(self.residual_covariance)
        whitener = np.linalg.inv(root)
        relative = whitener @ self._as_matrix(directions @ log_unit + change) @ whitener.T
        growth, axes = np.linalg.eigh(relative)
        grown = root @ axes * np.sqrt(1 + growth.clip(-_MOST_LOSS, MOST_STRETCH))
        expanded, unit = grown @ grown.T, units(log_unit)
        is_fixed = ~free[: self.n_scales]
        unit[is_fixed] = np.sqrt(np.diag(expanded) / np.diag(self.residual_covariance))[
            : self.n_scales
        ][is_fixed]
        spreads = expanded[*self.entries] / unit[self._factor_scale[self.entries]].prod(axis=0)
        return units(step(precision)[0]), spreads

    def log_prior(self) -> float:
        """The barrier, of Ψ in the units of the scales."""
        variances = np.diag(self.residual_covariance)[self._factor_scale]
        log_determinant = np.linalg.slogdet(self.residual_covariance)[1]
        return _BARRIER * float(log_determinant - np.log(variances).sum())

    def _barrier(self) -> "_Quadratic":
        inverse, scales = (
            np.linalg.inv(self.residual_covariance).astype(float),
            slice(self.n_scales),
        )
        basis = self._basis(np.eye(len(inverse)))
        gradient = 2 * np.einsum("kd,de,ke->k", basis[0], inverse, basis[1])
        gradient[scales] -= np.bincount(self._factor_scale) / self.spreads[scales]
        return _Quadratic(_BARRIER * gradient, _BARRIER * traces(basis, inverse, inverse))

    def confined(self, start: Self) -> Self:
        scales, sd = slice(self.n_scales), np.sqrt(start.spreads[: self.n_scales])
        moved = self.at(np.where(self.free, self.values, start.values))
        variances = moved.spreads[scales].clip((NARROWEST_SD * sd) ** 2, (WIDEST_SD * sd) ** 2)
        moved.spreads[scales] = variances
        unit = np.sqrt(variances)[self._factor_scale]
        standard = moved._as_matrix(moved.spreads) / np.outer(unit, unit)
        standard = _at_least(standard, _LEAST_EIGENVALUE)
        unit = (unit[scales] / np.sqrt(np.diag(standard)[scales]))[self._factor_scale]
        moved.spreads[:] = (standard * np.outer(unit, unit))[*self.entries]
        moved.intercepts[:] = moved.intercepts.clip(
            start.intercepts - WIDEST_SD * sd, start.intercepts + WIDEST_SD * sd
        )
        moved.coefficients[:] = moved.coefficients.clip(-WIDEST_SD * sd, WIDEST_SD * sd)
        return moved

    def rescaled(self, origin: Floats, unit: Floats) -> Self:
        values = self.values.copy()
        values[: self.n_scales] -= origin
        return self.at(values * self.rescaling_factors(unit))

    def rescaling_factors(self, unit: Floats) -> Floats:
        of_spreads = unit[self._factor_scale[self.entries]].prod(axis=0)
        return 1 / np.concatenate([unit, of_spreads, np.tile(unit, self.covariates.shape[1])])

    def scale_directions(self) -> Floats:
        own = np.eye(self.n_scales)
        of_spreads = own[:, self._factor_scale[self.entries]].sum(axis=1)
        powers = np.hstack([own, of_spreads, np.tile(own, self.covariates.shape[1])])
        return -np.stack([np.eye(self.n_scales, len(self.values)), powers * self.values])

    def chain(self, persons: Ints, by_mean: Floats, by_spread: Floats) -> tuple[Ints, Floats]:
        by_intercept = self._mean_loadings.T @ by_mean
        by_coefficient = self.covariates[persons, :, None, None] * by_intercept[:, None]
        parts = by_intercept, by_spread, by_coefficient.reshape(len(persons), -1, by_mean.shape[2])
        every = np.broadcast_to(np.arange(len(self.values)), (len(persons), len(self.values)))
        return every, np.concatenate(parts, axis=1)

    def complete_information(self, moments: Moments) -> tuple[Floats, Floats]:
        assert moments.residual is not None
        size, basis, spreads = float(moments.size[0]), self.spread_basis, self._spread_places
        precision = self._precision
        squares = size * precision @ moments.second[0] @ precision
        # Σ x·(P r)ᵀ, with a constant for the intercepts before the covariates.
        totals = self.covariates.T @ (moments.residual * self.mass[:, None])
        totals = np.vstack([size * moments.first[0], totals]) @ precision
        left, right = (half @ precision @ self._mean_loadings for half in basis)
        cross = np.einsum("xk,ks->xsk", totals @ basis[1].T, left)
        cross += np.einsum("xk,ks->xsk", totals @ basis[0].T, right)
        means = np.delete(np.arange(len(self.values)), spreads)
        gradient, information = np.empty(len(self.values)), np.empty((len(self.values),) * 2)
        gradient[means] = (totals @ self._mean_loadings).ravel()
        gradient[spreads] = np.einsum("kd,de,ke->k", basis[0], squares - size * precision, basis[1])
        own = size * self._mean_loadings.T @ precision @ self._mean_loadings
        information[np.ix_(means, means)] = np.kron(np.eye(len(totals)), own)
        information[means, spreads] = cross.reshape(len(means), -1)
        information[spreads, means] = information[means, spreads].T
        information[spreads, spreads] = traces(basis, precision, squares - size / 2 * precision)
        return gradient, information


class _Quadratic(NamedTuple):
    gradient: Floats
    information: Floats


def traces(basis: tuple[Floats, Floats], one: Floats, other: Floats) -> Floats:
    """tr(E_k · one · E_l · other) for symmetric matrices, where E_k = u_k v_kᵀ + v_k u_kᵀ."""
    pairs = basis, basis[::-1]
    terms = [(v @ one @ s.T) * (u @ other @ t.T) for u, v in pairs for s, t in pairs]
    return np.sum(terms, axis=0)  # type: ignore[no-any-return]


def _expanded_step(
    values: _Quadratic, directions: Floats, free: Mask, items: _Quadratic
) -> tuple[Floats, Floats]:
    """Newton's step in a move z of the scales and a change e of the `free` values, together.

    The values move by `directions` @ z + e, and the items by z. Gives z and e.
    """
    n_moves = directions.shape[1]
    basis = np.hstack([directions, np.eye(len(free))[:, free]])
    gradient, information = values.gradient @ basis, basis.T @ values.information @ basis
    gradient[:n_moves] += items.gradient
    information[:n_moves, :n_moves] += items.information
    information[np.diag_indices(len(gradient))] *= 1 + 1e-10
    step, change = np.linalg.solve(information, gradient), np.zeros(len(free))
    change[free] = step[n_moves:]
    return step[:n_moves], change


def _at_least(matrix: Floats, least: float) -> Floats:
    """With no eigenvalue below `least`."""
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= least else (vectors * np.maximum(values, least)) @ vectors.T
