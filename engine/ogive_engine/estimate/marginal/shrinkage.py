"""Learns the distribution of the items' slopes and intercepts, toward which thin items shrink."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Mask, any_along
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.maximization import Problem, complete_data_likelihood, maximize
from ogive_engine.items.families import SLOPE
from ogive_engine.items.parameters import Items, Populations
from ogive_engine.items.priors import GaussianPrior, Quadratic
from ogive_engine.items.specification import Specification
from ogive_engine.progress import Progress

# The distribution is settled once a round moves it by less than this share of its SD.
_SETTLED = 0.02
_MOST_ROUNDS = 40
# Imaginary items at the vague distribution keep a short test from learning a spread of 0.
_IMAGINARY_ITEMS = 3.0


class ItemDistribution(NamedTuple):
    """Independent normal distributions, one for each column of the items' values."""

    mean: Floats
    sd: Floats

    @classmethod
    def vague(cls, items: Items, spread: float) -> "ItemDistribution":
        """What is assumed before learning, for abilities with this SD."""
        mean, sd = items.values.mean(axis=0), np.full(items.values.shape[1], 1.5)
        mean[items.steps] = items.intercepts.mean(axis=0, where=items.has_step)
        sd[SLOPE] = 0.5 / spread
        return cls(mean, sd)

    def prior(self, applies: Mask) -> GaussianPrior:
        """As a prior on the entries marked in (items, columns)."""
        precision = (applies / self.sd**2)[:, None, :] * np.eye(len(self.sd))
        return GaussianPrior(np.broadcast_to(self.mean, applies.shape), precision)


def shrinkable(specification: Specification) -> Mask:
    """The slopes and intercepts that each item has for itself: (items, columns)."""
    varies = any_along(specification.constraints.own)
    varies[:, specification.start.steps.stop :] = False
    varies[specification.located, specification.start.steps] = False
    return varies


def learn_prior(
    problem: Problem, posteriors: Posteriors, shrunk: Mask, point: Floats, progress: Progress
) -> tuple[Problem, Floats, int]:
    """Settles the distribution in a few EM rounds, so that it can then be held as a prior.

    Gives the problem with that prior on the `shrunk` items, the point reached, and the rounds.
    """
    given, varies = problem.specification, shrinkable(problem.specification)
    learned = vague = ItemDistribution.vague(given.start, given.spread)
    uncertainty = np.zeros(varies.shape)

    def with_prior() -> Problem:
        prior = learned.prior(varies & shrunk[:, None])
        return replace(problem, priors=[*problem.priors, prior], is_shrinking=True)

    for rounds in range(1, _MOST_ROUNDS + 1):
        progress("learning the items' distribution", rounds / _MOST_ROUNDS)
        found, before = posteriors.expect(*problem.unpack(point)), learned
        posteriors.adapt(found)
        if rounds > 1:
            likelihood = _averaged_likelihood(found, uncertainty, given.spread)
            away, uncertainty = _posteriors(learned, found.items.values, likelihood, varies)
            learned = _refined(learned, vague, away, (1 - uncertainty / learned.sd**2) * varies)
        point = maximize(with_prior(), found)[1]
        if not (given.anchored.any() or problem.free[0, 0]):
            point, learned = _restandardized(problem, found, point, learned)
        if rounds > 2 and (np.abs(np.subtract(learned, before)) < _SETTLED * learned.sd).all():
            break
    return with_prior(), point, rounds


def _averaged_likelihood(found: Expectation, uncertainty: Floats, spread: float) -> Quadratic:
    """Each item's gradient and information, averaged over the variances of its own parameters.

    Taken at the mode alone, they would make the items seem more alike than they are. A logistic
    curve averaged over a normal error of variance v is flatter by 1/√(1 + πv/8).
    """
    items = found.items
    variance = uncertainty[:, SLOPE] * spread**2 + uncertainty[:, 1]
    flatter = 1 / np.sqrt(1 + np.pi / 8 * variance)[:, None]
    values = items.values.copy()
    values[:, : items.steps.stop] *= flatter
    likelihood = complete_data_likelihood(
        replace(found, curves=items.at(values).curves(found.grid.nodes))
    )
    return likelihood._replace(information=likelihood.information * flatter[:, :, None])


def _posteriors(
    learned: ItemDistribution, values: Floats, likelihood: Quadratic, varies: Mask
) -> tuple[Floats, Floats]:
    """Each value's posterior mean, less the distribution's, and variance, were all shrunk."""
    pull = (likelihood.gradient - (values - learned.mean) / learned.sd**2) * varies
    both = varies[:, :, None] & varies[:, None, :]
    covariance = _inverse(likelihood.information * both + np.diag(learned.sd**-2))
    away = values + np.einsum("jab,jb->ja", covariance, pull) - learned.mean
    return away * varies, np.einsum("jaa->ja", covariance) * varies


def _refined(
    learned: ItemDistribution, vague: ItemDistribution, away: Floats, reliability: Floats
) -> ItemDistribution:
    """A scoring step on the items' marginal likelihood. EM would need hundreds of steps for the
    spread, when most items say little about their own slope."""
    variance, weight = learned.sd**2, reliability.sum(axis=0)
    held = 0.25 * variance / vague.sd**2
    shift = (away.sum(axis=0) + held * (vague.mean - learned.mean)) / (weight + held)
    squares = ((away - reliability * shift) ** 2).sum(axis=0) + _IMAGINARY_ITEMS * vague.sd**2
    excess = squares / variance - weight - _IMAGINARY_ITEMS
    growth = 1 + excess / ((reliability**2).sum(axis=0) + _IMAGINARY_ITEMS)
    return ItemDistribution(learned.mean + shift, np.sqrt(variance * np.clip(growth, 0.4, 2.5)))


def _restandardized(
    problem: Problem, found: Expectation, point: Floats, learned: ItemDistribution
) -> tuple[Floats, ItemDistribution]:
    """While it is learned, the prior moves with the scale and does not resist it. Otherwise
    thousands of thin items would pull the slopes down, and abilities spread out to make up."""
    share = found.occupancy[0] / found.occupancy[0].sum()
    origin = float(share @ found.grid.nodes)
    unit = 1.0 if problem.free[1, 0] else float(np.sqrt(share @ (found.grid.nodes - origin) ** 2))
    items, populations = problem.unpack(point)
    moved = Populations(*np.where(problem.free, populations.rescaled(origin, unit), populations))
    mean, sd = learned.mean.copy(), learned.sd.copy()
    mean[items.steps] += origin * mean[SLOPE]
    mean[SLOPE], sd[SLOPE] = unit * mean[SLOPE], unit * sd[SLOPE]
    return problem.pack(items.rescaled(origin, unit), moved), ItemDistribution(mean, sd)


def _inverse(matrices: Floats) -> Floats:
    if matrices.shape[1] > 2:
        return np.linalg.inv(matrices).astype(float)
    # LAPACK's overhead on thousands of 2 × 2 matrices is thirty times this arithmetic.
    a, b, _, d = matrices.reshape(-1, 4).T
    inverse: Floats = np.stack([d, -b, -b, a], axis=1) / (a * d - b * b)[:, None]
    return inverse.reshape(-1, 2, 2)
