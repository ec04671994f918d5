"""Priors on item parameters: those that a user names, and the one learned from the items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from ogive_engine.arrays import Floats, Mask
from ogive_engine.items.families import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.schema.models import BetaPrior, ItemModel, LogNormalPrior, NormalPrior, Priors

DEFAULT_PRIORS = Priors(guessing=BetaPrior(alpha=5, beta=17), upper=BetaPrior(alpha=19, beta=2))


class Quadratic(NamedTuple):
    """A function of each item's parameters near their present values."""

    value: Floats  # (items,)
    gradient: Floats  # (items, columns)
    information: Floats  # (items, columns, columns), never negative definite


# Adds its log density, gradient and information at these items to the three arrays.
Prior = Callable[[Items, Quadratic], None]


def log_prior(priors: Sequence[Prior], items: Items) -> Quadratic:
    n_items, width = shape = items.values.shape
    sums = Quadratic(np.zeros(n_items), np.zeros(shape), np.zeros((n_items, width, width)))
    for prior in priors:
        prior(items, sums)
    return sums


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """A normal density on each item's row. An item with precision 0 has no prior."""

    mean: Floats  # (items, columns)
    precision: Floats  # (items, columns, columns)

    def __call__(self, items: Items, sums: Quadratic) -> None:
        away = items.values - self.mean
        pull = np.einsum("jab,jb->ja", self.precision, away)
        sums.value[:] -= 0.5 * np.einsum("ja,ja->j", away, pull)
        sums.gradient[:] -= pull
        sums.information[:] += self.precision


def named_priors(model: ItemModel, extras: Sequence[str]) -> list[Prior]:
    """The priors that the options name or imply, apart from the learned one."""
    if model.priors == "none":
        return []
    named = DEFAULT_PRIORS if model.priors == "auto" else model.priors
    priors: list[Prior] = [
        partial(_beta, density, column)
        for column, name in enumerate(extras, -len(extras))
        if (density := getattr(named, name))
    ]
    if named.discrimination:
        priors.append(partial(_on_slope, named.discrimination, model.type == "1pl"))
    if named.intercept:
        priors.append(partial(_on_steps, named.intercept, False))
    if named.difficulty:
        priors.append(partial(_on_steps, named.difficulty, True))
    return priors


def _beta(density: BetaPrior, column: int, items: Items, sums: Quadratic) -> None:
    logit, above, below = items.values[:, column], density.alpha - 1, density.beta - 1
    chance = expit(logit)
    sums.value[:] += (above + below) * log_expit(logit) - below * logit
    sums.gradient[:, column] += above - (above + below) * chance
    sums.information[:, column, column] += (above + below) * chance * (1 - chance)


def _on_slope(
    density: NormalPrior | LogNormalPrior, is_shared: bool, items: Items, sums: Quadratic
) -> None:
    share = 1 / len(items) if is_shared else 1.0  # one slope has its prior once
    if isinstance(density, NormalPrior):
        z = (items.slopes - density.mean) / density.sd
        value, gradient, information = -0.5 * z * z, -z / density.sd, density.sd**-2 + 0 * z
    else:
        slope = np.maximum(items.slopes, 1e-6)
        z = (np.log(slope) - density.meanlog) / density.sdlog
        value, gradient = -0.5 * z * z - np.log(slope), -(z / density.sdlog + 1) / slope
        fisher = (density.sdlog * slope) ** -2
        information = np.maximum(fisher + gradient / slope, 0.1 * fisher)
    sums.value[:] += share * value
    sums.gradient[:, SLOPE] += share * gradient
    sums.information[:, SLOPE, SLOPE] += share * information


def _on_steps(density: NormalPrior, as_threshold: bool, items: Items, sums: Quadratic) -> None:
    factor = -1 / items.slopes[:, None] if as_threshold else np.ones((len(items), 1))
    value = items.intercepts * factor
    z = (value - density.mean) / density.sd * items.has_step
    change = np.zeros((*z.shape, items.values.shape[1]))  # ∂z / ∂ column
    change[:, :, items.steps] = factor[:, :, None] * np.eye(z.shape[1])
    change[:, :, SLOPE] = value * factor * as_threshold
    change *= items.has_step[:, :, None] / density.sd
    sums.value[:] -= 0.5 * (z * z).sum(axis=1)
    sums.gradient[:] -= np.einsum("jk,jka->ja", z, change)
    sums.information[:] += np.einsum("jka,jkb->jab", change, change)


class ItemDistribution(NamedTuple):
    """Independent normal distributions of the items' slopes and step intercepts."""

    mean: Floats  # (columns,)
    sd: Floats

    @classmethod
    def vague(cls, items: Items, spread: float) -> "ItemDistribution":
        """What is assumed before learning, for abilities with this SD."""
        mean, sd = np.median(items.values, axis=0), np.full(items.values.shape[1], 1.5)
        for k, has_step in enumerate(items.has_step.T, 1):
            mean[k] = items.values[has_step, k].mean()
        sd[SLOPE] = 0.5 / spread
        return cls(mean, sd)

    def prior(self, applies: Mask) -> GaussianPrior:
        """As a prior on the entries marked in (items, columns)."""
        precision = (applies / self.sd**2)[:, None, :] * np.eye(len(self.sd))
        return GaussianPrior(np.broadcast_to(self.mean, applies.shape), precision)

    def refined(
        self, vague: "ItemDistribution", values: Floats, likelihood: Quadratic, varies: Mask
    ) -> "ItemDistribution":
        """Toward the maximum of the items' marginal likelihood, each item's taken as Gaussian.

        These are scoring steps. EM on the same problem would need hundreds, when most items say
        little about their own slope. A few imaginary items at `vague` keep a short test from
        learning a spread of 0.
        """
        imaginary = 3.0
        columns = np.flatnonzero(varies.any(axis=0))
        prior = self.prior(varies)
        pull = (likelihood.gradient - (values - self.mean) / self.sd**2) * varies
        both = varies[:, :, None] & varies[:, None, :]
        precision = likelihood.information * both + prior.precision
        covariance = _inverse(precision + ~varies[:, None, :] * np.eye(varies.shape[1]))
        away = (values + np.einsum("jab,jb->ja", covariance, pull) - self.mean) * varies
        reliability = (1 - np.einsum("jaa->ja", covariance) / self.sd**2) * varies
        away, reliability = away[:, columns], np.maximum(reliability[:, columns], 0)

        mean, variance = self.mean.copy(), self.sd**2
        held = 0.25 * variance[columns] / vague.sd[columns] ** 2
        offset = held * (vague.mean - mean)[columns]
        shift = (away.sum(axis=0) + offset) / (reliability.sum(axis=0) + held)
        mean[columns] += shift
        squares = ((away - reliability * shift) ** 2).sum(axis=0) + imaginary * vague.sd[
            columns
        ] ** 2
        excess = squares / variance[columns] - reliability.sum(axis=0) - imaginary
        change = excess / ((reliability**2).sum(axis=0) + imaginary)
        variance[columns] *= np.clip(1 + change, 0.5, 2.0)
        return ItemDistribution(mean, np.sqrt(variance))


def _inverse(matrices: Floats) -> Floats:
    if matrices.shape[1] > 2:
        return np.linalg.inv(matrices)  # type: ignore[return-value]
    # LAPACK's overhead on thousands of 2 × 2 matrices is thirty times this arithmetic.
    a, b, _, d = matrices.reshape(-1, 4).T
    return (np.stack([d, -b, -b, a], axis=1) / (a * d - b * b)[:, None]).reshape(-1, 2, 2)
