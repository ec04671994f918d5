"""Latent regression: `Factors` whose means follow covariates, as N(α + Γᵀx, Ψ)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ogive_engine.ability.base import (
    MOST_STRETCH,
    WIDEST_SD,
    Ability,
    Conditional,
    Expansion,
    Moments,
    NormalPriors,
    Populations,
    ScaleTerms,
)
from ogive_engine.ability.factors import Basis, Factors, at_least
from ogive_engine.arrays import Floats, Ints, Mask


class _Quadratic(NamedTuple):
    gradient: Floats
    information: Floats


@dataclass(frozen=True, eq=False)
class Regression(Ability):
    """The values are the intercepts α, the spreads of Ψ, and Γ as (covariates, scales)."""

    factors: Factors
    covariates: Floats  # (persons, n), with mean 0 and covariance I under the `mass`
    mass: Floats

    @classmethod
    def of(
        cls, factors: Factors, start: Populations, free: Mask, covariates: Floats, mass: Floats
    ) -> Self:
        """`start` and `free`, which is (2, scales), are of each scale's mean and residual SD."""
        spreads = factors.start[*factors.entries] * factors.spread_units(start.sd)
        coefficients = np.zeros(covariates.shape[1] * factors.n_scales)
        values = np.concatenate([start.mean, spreads, coefficients])
        estimated = np.append(free, np.ones(len(values) - free.size, np.bool_))
        return cls(values, estimated, np.zeros(len(mass), np.int32), factors, covariates, mass)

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
        return slice(self.n_scales, self.n_scales + self.factors.entries.shape[1])

    @property
    def intercepts(self) -> Floats:
        return self.values[: self.n_scales]

    @property
    def spreads(self) -> Floats:
        return self.values[self._spread_places]

    @property
    def coefficients(self) -> Floats:
        return self.values[self._spread_places.stop :].reshape(-1, self.n_scales)

    @property
    def total_covariance(self) -> Floats:
        """Of the factors with a scale, over all persons."""
        own = self.factors.matrix(self.spreads)[: self.n_scales, : self.n_scales]
        return own + self.coefficients.T @ self.coefficients

    @property
    def populations(self) -> Populations:
        return Populations(self.intercepts, np.sqrt(np.diag(self.total_covariance)))

    @cached_property
    def _covariance(self) -> Floats:
        """Of the dimensions, given the covariates."""
        return self.factors.loadings @ self.factors.matrix(self.spreads) @ self.factors.loadings.T

    @cached_property
    def _precision(self) -> Floats:
        return np.linalg.inv(self._covariance).astype(float)

    @property
    def spread_basis(self) -> Basis:
        return self.factors.basis(self.factors.loadings)

    def priors(self) -> NormalPriors:
        mean, offset = self.factors.of_means @ self.intercepts, None
        if self.covariates.size or self.item_dimension is None:
            offset = self.covariates @ (self.coefficients @ self.factors.of_means.T)
        return NormalPriors(mean[None], self._covariance[None], offset)

    def log_prior(self) -> float:
        return self.factors.barrier(self.spreads)

    def scales_given_dimensions(self) -> Conditional:
        own = self.factors.matrix(self.spreads)[: self.n_scales]
        cross = own @ self.factors.loadings.T
        slopes = cross @ self._precision
        left = own[:, : self.n_scales] - slopes @ cross.T
        return Conditional(self.intercepts + self.covariates @ self.coefficients, slopes, left)

    def union(self, sizes: Floats) -> tuple[Populations, Floats]:
        own, by_mean = self.populations, np.eye(self.n_scales, len(self.values))
        by_variance = np.roll(by_mean, self.n_scales, axis=1)
        of_coefficients = 2 * self.coefficients * np.eye(self.n_scales)[:, None]
        by_variance[:, self._spread_places.stop :] = of_coefficients.reshape(self.n_scales, -1)
        return own, np.stack([by_mean, by_variance / (2 * own.sd[:, None])])

    def maximized(self, moments: Moments, items: ScaleTerms | None, stretch: Mask) -> Expansion:
        """The scales move by EM. All else takes a scoring step on the marginal likelihood, since EM
        would take thousands for a correlation near 1 or an SD near 0."""
        assert moments.residual is not None
        size, first, second = float(moments.size[0]), moments.first[0], moments.second[0]
        weighted, n_scales = moments.residual * self.mass[:, None] / size, self.n_scales
        loadings, precision = self.factors.of_means, self._precision
        items = items or ScaleTerms(np.zeros((2, n_scales)), np.zeros((2, n_scales, 2, n_scales)))
        # What a person's answers tell of their prior mean: P − P·Var(θ | answers)·P, on average.
        observed = precision - precision @ (second - weighted.T @ moments.residual) @ precision
        observed = at_least(observed, 1e-3 / self._covariance.max())
        by_coefficient = loadings.T @ precision @ (weighted.T @ self.covariates)
        step = np.linalg.solve(loadings.T @ observed @ loadings, by_coefficient).T

        on_means = size * loadings.T @ precision
        shift, moved = _expanded_step(
            _Quadratic(on_means @ first, on_means @ loadings),
            np.eye(n_scales),
            self.free[:n_scales],
            _Quadratic(items.gradient[0], items.information[0, :, 0]),
        )
        offset = loadings @ (shift + moved)
        second = second - np.outer(first, offset) - np.outer(offset, first - offset)
        unit, spreads = self._spread_step(size, second, observed, items, stretch)
        coefficients = (self.coefficients + step) / unit
        values = np.concatenate([self.intercepts + moved / unit, spreads, coefficients.ravel()])
        return Expansion(self.at(values), shift + self.intercepts * (1 - unit), unit)

    def _spread_step(
        self, size: float, second: Floats, observed: Floats, items: ScaleTerms, stretch: Mask
    ) -> tuple[Floats, Floats]:
        """The new unit of each scale, which stretches about its mean, and the new spreads."""
        basis, precision, scales = self.spread_basis, self._precision, slice(self.n_scales)
        gradient, barrier_information = self.factors.barrier_derivatives(self.spreads)
        gradient += size / 2 * basis.traces(precision @ second @ precision - precision)
        directions = -self.scale_directions()[1, stretch, self._spread_places].T
        free = self.free[self._spread_places]
        about_means = np.vstack([-np.diag(self.intercepts), np.eye(self.n_scales)])[:, stretch]
        of_items = _Quadratic(
            items.gradient.ravel() @ about_means,
            about_means.T @ items.information.reshape(len(about_means), -1) @ about_means,
        )

        def step(metric: Floats, added: Floats | float = 0.0) -> tuple[Floats, Floats]:
            information = size / 2 * basis.pair_traces(metric, metric) + barrier_information + added
            return _expanded_step(_Quadratic(gradient, information), directions, free, of_items)

        def units(log_unit: Floats) -> Floats:
            unit = np.ones(self.n_scales)
            unit[stretch] = np.sqrt(np.clip(1 + 2 * log_unit, 1 / MOST_STRETCH, MOST_STRETCH))
            return unit

        log_unit, change = step(observed, self.factors.wall_information(self.spreads, gradient))
        expanded = self.factors.stepped(self.spreads, directions @ log_unit + change)
        restored = np.sqrt(expanded[scales] / self.spreads[scales])
        unit = np.where(free[scales], units(log_unit), restored)
        return units(step(precision)[0]), expanded / self.factors.spread_units(unit)

    def confined(self, start: Self) -> Self:
        moved = self.at(np.where(self.free, self.values, start.values))
        sd = np.sqrt(start.spreads[: self.n_scales])
        reach = WIDEST_SD * sd
        intercepts = moved.intercepts.clip(start.intercepts - reach, start.intercepts + reach)
        spreads = self.factors.confined(moved.spreads, sd)
        return self.at(
            np.concatenate([intercepts, spreads, *moved.coefficients.clip(-reach, reach)])
        )

    def rescaled(self, origin: Floats, unit: Floats) -> Self:
        values = self.values.copy()
        values[: self.n_scales] -= origin
        return self.at(values * self.rescaling_factors(unit))

    def rescaling_factors(self, unit: Floats) -> Floats:
        of_coefficients = np.tile(unit, self.covariates.shape[1])
        return 1 / np.concatenate([unit, self.factors.spread_units(unit), of_coefficients])

    def scale_directions(self) -> Floats:
        own = np.eye(self.n_scales)
        of_spreads = own[:, self.factors.scale[self.factors.entries]].sum(axis=1)
        powers = np.hstack([own, of_spreads, np.tile(own, self.covariates.shape[1])])
        return -np.stack([np.eye(self.n_scales, len(self.values)), powers * self.values])

    def chain(self, persons: Ints, by_mean: Floats, by_spread: Floats) -> tuple[Ints, Floats]:
        by_intercept = self.factors.of_means.T @ by_mean
        by_coefficient = self.covariates[persons, :, None, None] * by_intercept[:, None]
        parts = by_intercept, by_spread, by_coefficient.reshape(len(persons), -1, by_mean.shape[2])
        every = np.broadcast_to(np.arange(len(self.values)), (len(persons), len(self.values)))
        return every, np.concatenate(parts, axis=1)

    def complete_information(self, moments: Moments) -> tuple[Floats, Floats]:
        assert moments.residual is not None
        size, basis, spreads = float(moments.size[0]), self.spread_basis, self._spread_places
        precision, loadings = self._precision, self.factors.of_means
        squares = size * precision @ moments.second[0] @ precision
        # Σ x·(P r)ᵀ, with a constant for the intercepts before the covariates.
        totals = self.covariates.T @ (moments.residual * self.mass[:, None])
        totals = np.vstack([size * moments.first[0], totals]) @ precision
        cross = np.einsum("xk,ks->xsk", totals @ basis.v.T, basis.u @ precision @ loadings)
        cross += np.einsum("xk,ks->xsk", totals @ basis.u.T, basis.v @ precision @ loadings)
        means = np.delete(np.arange(len(self.values)), spreads)
        gradient, information = np.empty(len(self.values)), np.empty((len(self.values),) * 2)
        gradient[means] = (totals @ loadings).ravel()
        gradient[spreads] = basis.traces(squares - size * precision) / 2
        own = size * loadings.T @ precision @ loadings
        information[np.ix_(means, means)] = np.kron(np.eye(len(totals)), own)
        information[means, spreads] = cross.reshape(len(means), -1)
        information[spreads, means] = information[means, spreads].T
        information[spreads, spreads] = basis.pair_traces(precision, squares - size / 2 * precision)
        return gradient, information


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
