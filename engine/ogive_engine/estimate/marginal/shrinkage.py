"""Learns the distribution of the items' slopes and intercepts, toward which thin items shrink."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Mask, any_along
from ogive_engine.estimate.marginal.climb import climb_by_em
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
_TARGETED = 0.04  # about 0.4 in an adaptive test, 0 where items are drawn at random
# The SD of intercepts in a nearly free fit, and where that fit stops.
_WIDE_SD, _ROUGHLY, _MOST_FREE_ITERATIONS = 10.0, 1e-4, 200


class ItemDistribution(NamedTuple):
    """Independent normal distributions of each item's slope and of its logits at its `focus`."""

    mean: Floats  # (items, columns)
    sd: Floats  # (columns,)
    # The mean ability of each item's takers where items are targeted; else 0, for intercepts.
    focus: Floats

    @classmethod
    def vague(cls, items: Items, spread: float, focus: Floats | None = None) -> "ItemDistribution":
        """What is assumed before learning, for abilities with this SD."""
        focus = np.zeros(len(items)) if focus is None else focus
        values = _shifted(items, items.values, focus)
        mean, sd = values.mean(axis=0), np.full(values.shape[1], 1.5)
        mean[items.steps] = values[:, items.steps].mean(axis=0, where=items.has_step)
        sd[SLOPE] = 0.5 / spread
        return cls(np.tile(mean, (len(items), 1)), sd, focus)

    def prior(self, items: Items, applies: Mask) -> GaussianPrior:
        """As a prior on the entries marked in (items, columns)."""
        precision = (applies / self.sd**2)[:, None, :] * np.eye(len(self.sd))
        if not self.focus.any():
            return GaussianPrior(self.mean, precision)
        shift = _shift_matrices(items, self.focus)
        precision = shift.transpose(0, 2, 1) @ precision @ shift
        return GaussianPrior(_shifted(items, self.mean, -self.focus), precision)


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

    def with_prior(distribution: ItemDistribution) -> Problem:
        prior = distribution.prior(given.start, varies & shrunk[:, None])
        return replace(problem, priors=[*problem.priors, prior], is_shrinking=True)

    found, spent = posteriors.expect(*problem.unpack(point)), 0
    vague = ItemDistribution.vague(given.start, given.spread)
    if _are_targeted(found, posteriors):
        # Stretching such items together with their takers costs the likelihood almost nothing, so
        # a common prior would squash the scale. A nearly free fit finds where each item belongs.
        wide = np.where(np.arange(len(vague.sd)) == SLOPE, vague.sd, _WIDE_SD)
        summit = climb_by_em(
            with_prior(vague._replace(sd=wide)),
            posteriors,
            point,
            _MOST_FREE_ITERATIONS,
            _ROUGHLY,
            progress,
        )
        found, spent = summit.step.state, summit.iterations
        vague = ItemDistribution.vague(found.items, given.spread, _takers(found)[1])

    learned, uncertainty = vague, np.zeros(varies.shape)
    for rounds in range(1, _MOST_ROUNDS + 1):
        progress("learning the items' distribution", rounds / _MOST_ROUNDS)
        before = learned
        if rounds > 1 or spent:
            likelihood = _averaged_likelihood(found, uncertainty, given.spread)
            away, uncertainty = _posteriors(learned, found.items, likelihood, varies)
            learned = _refined(learned, vague, away, (1 - uncertainty / learned.sd**2) * varies)
        point = maximize(with_prior(learned), found)[1]
        if not (given.anchored.any() or problem.free[0, 0]):
            point, learned = _restandardized(problem, found, point, learned)
        moved = np.maximum(
            np.abs(learned.mean - before.mean).mean(axis=0), abs(learned.sd - before.sd)
        )
        posteriors.adapt(found)
        if rounds > 2 and (moved < _SETTLED * learned.sd).all():
            break
        found = posteriors.expect(*problem.unpack(point))
    return with_prior(learned), point, spent + rounds


def _takers(found: Expectation) -> tuple[Floats, Floats]:
    """The mass and the mean ability of each item's takers."""
    size, first = found.grid.powers[:2] @ found.counts.sum(axis=1).T
    return size, first / size


def _are_targeted(found: Expectation, posteriors: Posteriors) -> bool:
    """Whether the item explains a material share of the variance of its takers' scores."""
    size, mean = _takers(found)
    between = float(np.mean(size * (mean - np.average(mean, weights=size)) ** 2))
    # Chance alone gives the scores' variance. That needs a pass, which most data can spare.
    spread = found.populations.pooled(found.occupancy.sum(axis=1))[1]
    by_share = 1 + _TARGETED * size.mean()
    if between < 0.1 * spread**2 * by_share:
        return False
    scores = posteriors.abilities(found.items, found.populations).mean
    weights = posteriors.responses.mass * posteriors.responses.lengths
    return bool(between > np.cov(scores, aweights=weights, bias=True) * by_share)


def _shifted(items: Items, values: Floats, focus: Floats) -> Floats:
    """With the logits at each item's `focus` in place of its intercepts."""
    shifted = values.copy()
    shifted[:, items.steps] += (values[:, SLOPE] * focus)[:, None] * items.has_step
    return shifted


def _shift_matrices(items: Items, focus: Floats) -> Floats:
    """`_shifted` as a matrix for each item."""
    matrices = np.tile(np.eye(items.values.shape[1]), (len(items), 1, 1))
    matrices[:, items.steps, SLOPE] = focus[:, None] * items.has_step
    return matrices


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
    learned: ItemDistribution, items: Items, likelihood: Quadratic, varies: Mask
) -> tuple[Floats, Floats]:
    """Each value's posterior mean, less the distribution's, and variance, were all shrunk."""
    away, (_, gradient, information) = items.values - learned.mean, likelihood
    if learned.focus.any():
        back = _shift_matrices(items, -learned.focus)
        away = _shifted(items, items.values, learned.focus) - learned.mean
        gradient = np.einsum("jab,ja->jb", back, gradient)
        information = back.transpose(0, 2, 1) @ information @ back
    pull = (gradient - away / learned.sd**2) * varies
    both = varies[:, :, None] & varies[:, None, :]
    covariance = _inverse(information * both + np.diag(learned.sd**-2))
    away += np.einsum("jab,jb->ja", covariance, pull)
    return away * varies, np.einsum("jaa->ja", covariance) * varies


def _refined(
    learned: ItemDistribution, vague: ItemDistribution, away: Floats, reliability: Floats
) -> ItemDistribution:
    """A scoring step on the items' marginal likelihood. EM would need hundreds of steps for the
    spread, when most items say little about their own slope."""
    variance, weight = learned.sd**2, reliability.sum(axis=0)
    held = 0.25 * variance / vague.sd**2
    pulled = away.sum(axis=0) + held * (vague.mean - learned.mean).mean(axis=0)
    shift = np.tile(pulled / (weight + held), (len(away), 1))
    if learned.focus.any():  # the mean logit may follow the focus
        centred = learned.focus[:, None] - learned.focus @ reliability / (weight + held)
        trend = (centred * (away - reliability * shift)).sum(axis=0)
        trend /= (centred**2 * reliability).sum(axis=0) + learned.focus.var()
        shift[:, 1:] += (trend * centred)[:, 1:]
    imaginary = _IMAGINARY_ITEMS * vague.sd**2 / variance
    squares = ((away - reliability * shift) ** 2).sum(axis=0) / variance + imaginary
    excess = squares - weight - _IMAGINARY_ITEMS
    growth = 1 + excess / ((reliability**2).sum(axis=0) + np.maximum(imaginary, _IMAGINARY_ITEMS))
    sd = np.sqrt(variance * np.clip(growth, 0.4, 2.5))
    return ItemDistribution(learned.mean + shift, sd, learned.focus)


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
    mean, sd = items.at(learned.mean).rescaled(origin, unit).values, learned.sd.copy()
    sd[SLOPE] *= unit
    return problem.pack(items.rescaled(origin, unit), moved), learned._replace(mean=mean, sd=sd)


def _inverse(matrices: Floats) -> Floats:
    if matrices.shape[1] > 2:
        return np.linalg.inv(matrices).astype(float)
    # LAPACK's overhead on thousands of 2 × 2 matrices is thirty times this arithmetic.
    a, b, _, d = matrices.reshape(-1, 4).T
    inverse: Floats = np.stack([d, -b, -b, a], axis=1) / (a * d - b * b)[:, None]
    return inverse.reshape(-1, 2, 2)
