"""The M-step: a Newton step for the items, new populations, and a move of the scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Mask
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import kernel
from ogive_engine.estimate.marginal.expectation import Expectation
from ogive_engine.items.families import SLOPE
from ogive_engine.items.parameters import Items, Populations
from ogive_engine.items.priors import Prior, Quadratic, log_prior
from ogive_engine.items.specification import Specification

# Beyond these, in units of the population's SD, an estimate counts as infinite.
STEEPEST_SLOPE = 12.0
_FARTHEST_INTERCEPT = 40.0
_FARTHEST_EXTRA = 12.0
_NARROWEST, _WIDEST = 0.05, 30.0
# No step moves a logit further, within two SDs of the mean.
LONGEST_STEP = 2.5
# Longer steps than these are checked. Fisher's information is exact only in exponential families.
_SAFE_NEWTON_STEP, _SAFE_SCORING_STEP = 1.0, 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be maximised, and over what."""

    specification: Specification
    free: Mask  # (2, populations): which means and which SDs are estimated
    priors: Sequence[Prior] = ()
    is_shrinking: bool = False  # whether the last prior was learned from these items

    @classmethod
    def of(
        cls, specification: Specification, n_populations: int = 1, priors: Sequence[Prior] = ()
    ) -> "Problem":
        """The first population sets whatever part of the scale the items leave open."""
        free = np.ones((2, n_populations), np.bool_)
        free[:, 0] = specification.origin_is_fixed, specification.unit_is_fixed
        return cls(specification, free, priors)

    def starting_populations(self) -> Populations:
        given = self.specification
        # Anchors on the usual scale leave a population that cannot be estimated at N(0, 1).
        mean = np.where(self.free[0] | (given.spread != 1), given.center, 0.0)
        return Populations(mean, np.full(len(mean), given.spread))

    def pack(self, items: Items, populations: Populations) -> Floats:
        return np.concatenate([items.values.ravel(), *populations])

    def unpack(self, point: Floats) -> tuple[Items, Populations]:
        start, size = self.specification.start, self.free.shape[1]
        values = point[: -2 * size].reshape(len(start), -1)
        return start.at(values), Populations(point[-2 * size : -size], point[-size:])

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest packed point."""
        given = self.specification
        reach = np.full(given.start.values.shape, _FARTHEST_EXTRA)
        reach[:, SLOPE] = STEEPEST_SLOPE / given.spread
        reach[:, given.start.steps] = _FARTHEST_INTERCEPT + reach[0, SLOPE] * abs(given.center)
        reach[given.located, given.start.steps] = np.inf
        reach[~given.constraints.movable] = np.inf
        unit = np.where(self.free, given.spread, np.inf)
        means, sds = given.center + np.outer([-_WIDEST, _WIDEST], unit[0]), unit[1]
        low = np.concatenate([-reach.ravel(), means[0], _NARROWEST * self.free[1] * given.spread])
        return low, np.concatenate([reach.ravel(), means[1], _WIDEST * sds])

    def at_bounds(self, items: Items) -> Mask:
        """(items, columns)"""
        return np.abs(items.values) >= self._near_bounds

    @cached_property
    def _near_bounds(self) -> Floats:
        return 0.98 * self.unpack(self.bounds[1])[0].values

    def holding(self, items: Items, gradient: Floats) -> Floats:
        """An information so large that each value which presses on its bound stays there."""
        pressing = self.at_bounds(items) & (items.values * gradient > 0)
        return 1e12 * pressing[:, None, :] * np.eye(pressing.shape[1])

    def confine(self, point: Floats) -> Floats:
        """The nearest point that is within bounds and obeys the constraints."""
        point = np.minimum(np.maximum(point, self.bounds[0]), self.bounds[1])
        items, given = self.unpack(point)[0], self.specification
        items.values[:] = items.family.admissible(items.values, items.n_categories)
        if self.has_ties:
            start = given.start.values
            items.values[:] = start + given.constraints.project(items.values - start)
        return point

    @cached_property
    def has_ties(self) -> bool:
        """Whether rescaling or clipping the items could break a constraint."""
        given = self.specification
        movable = given.constraints.movable[:, given.start.steps]
        return bool(given.anchored.any() or (movable != given.start.has_step).any()) or (
            given.constraints.shared[:, given.start.steps].any()  # type: ignore[return-value]
        )


def complete_data_likelihood(found: Expectation) -> Quadratic:
    """Each item's expected log likelihood, with Fisher's information."""
    return Quadratic(*_summed(found.counts, *found.curves))


def maximize(problem: Problem, found: Expectation) -> tuple[float, Floats]:
    """The log posterior at the point of `found`, and the packed point that EM moves to."""
    items, likelihood = found.items, complete_data_likelihood(found)
    objective, posterior = found.log_likelihood, likelihood
    if problem.priors:
        prior = log_prior(problem.priors, items)
        objective += float(prior.value.sum())
        posterior = Quadratic(*map(np.add, likelihood, prior))
    step = _item_step(problem, found, posterior)
    stepped = items.at(items.values + step)

    size, first, second = found.grid.powers @ found.occupancy.T
    first, second = first / size, second / size
    reference = float(size[0]), float(first[0]), float(second[0])
    origin, unit = _scale_step(problem, stepped, step, likelihood, *reference)
    mean, sd = found.populations
    if problem.free.any():
        first, variance = (first - origin) / unit, np.maximum(second - first**2, 1e-12) / unit**2
        mean = np.where(problem.free[0], first, mean)
        sd = np.where(problem.free[1], np.sqrt(variance + (first - mean) ** 2), sd)
    point = problem.pack(stepped.rescaled(origin, unit), Populations(mean, sd))
    return objective, problem.confine(point)


def step_lengths(problem: Problem, step: Floats) -> Floats:
    """How far a step moves each item's logits, within two SDs of the mean."""
    given, change = problem.specification, np.abs(step)
    change[:, given.start.steps] = np.abs(step[:, given.start.steps] + step[:, :1] * given.center)
    return 2 * given.spread * change[:, SLOPE] + change[:, 1:].max(axis=1)  # type: ignore[no-any-return]


def _item_step(problem: Problem, found: Expectation, posterior: Quadratic) -> Floats:
    items, given = found.items, problem.specification
    information = posterior.information
    if problem.at_bounds(items).any():
        information = information + problem.holding(items, posterior.gradient)
    step = given.constraints.newton_step(posterior.gradient, information)
    safe = _SAFE_NEWTON_STEP if items.family.is_exponential else _SAFE_SCORING_STEP
    if np.abs(step).max() * (1 + 2 * given.spread + abs(given.center)) < safe:
        return step

    length = step_lengths(problem, step)
    if given.constraints.shared.size:  # tied items can only shorten their steps together
        return step * min(1.0, LONGEST_STEP / float(length.max()))
    step *= (LONGEST_STEP / np.maximum(length, LONGEST_STEP))[:, None]
    doubtful = np.flatnonzero(length > safe)
    for _ in range(8):
        if not len(doubtful):
            break
        tried = items.at(items.family.admissible(items.values + step, items.n_categories))
        log_p = tried.take(doubtful).curves(found.grid.nodes).log_p
        value = np.einsum("jkq,jkq->j", found.counts[doubtful], log_p)
        value += log_prior(problem.priors, tried).value[doubtful]
        doubtful = doubtful[~(value >= posterior.value[doubtful])]
        step[doubtful] /= 2
    return step


def scale_resistance(
    problem: Problem, items: Items, gradient: Floats, information: Floats
) -> tuple[Floats, Floats]:
    """How priors and anchors answer a shift and a stretch of the scale: gradient and information.

    Free items follow such a move at no cost. The arguments are the items' complete-data likelihood.
    """
    pull, stiffness = np.zeros(2), np.zeros((2, 2))
    moved = wanted = items.scale_directions()
    terms = []
    if problem.has_ties:
        moved = np.stack([problem.specification.constraints.project(way) for way in wanted])
        terms.append((moved - wanted, gradient, information))
    if problem.priors:
        terms.append((moved, *log_prior(problem.priors, items)[1:]))
    for ways, slope, curvature in terms:
        pull += ways.reshape(2, -1) @ slope.ravel()
        pushed = np.einsum("jab,ujb->uja", curvature, ways)
        stiffness += ways.reshape(2, -1) @ pushed.reshape(2, -1).T
    return pull, stiffness


def _scale_step(
    problem: Problem,
    items: Items,
    step: Floats,
    likelihood: Quadratic,
    size: float,
    first: float,
    second: float,
) -> tuple[float, float]:
    """Parameter expansion: the origin and unit to which the scale moves, with all that is free.

    Plain EM crawls in these two directions. The reference population, where it is fixed, pulls the
    scale toward its posterior moments; priors and anchors resist, so the fixed point stays put.
    """
    given, gradient = problem.specification, likelihood.gradient
    mean_is_free, sd_is_free = problem.free[:, 0].tolist()
    if not (problem.priors or problem.has_ties):
        return first, 1.0 if sd_is_free else math.sqrt(min(max(second - first**2, 0.25), 4.0))
    if problem.has_ties:
        gradient = gradient - np.einsum("jab,jb->ja", likelihood.information, step)
    pull, stiffness = scale_resistance(problem, items, gradient, likelihood.information)
    can_stretch = given.constraints.movable[:, SLOPE].any()
    if mean_is_free:  # stretching about the population's mean is all but independent of shifting
        pivot = np.array([-first, 1.0])
        origin = float(np.clip(pull[0] / (stiffness[0, 0] + 1e-9), -given.spread, given.spread))
        force, curvature, variance = pull @ pivot, pivot @ stiffness @ pivot, second - first**2
    else:
        precision = size / (max(second, 1e-6) if sd_is_free else 1.0)
        origin = (precision * first + pull[0]) / (precision + stiffness[0, 0])
        force, curvature = pull[1], stiffness[1, 1]
        variance = second - 2 * origin * first + origin**2
    if not sd_is_free:
        force, curvature = force + size * (variance - 1), curvature + 2 * size
    unit = np.sqrt(np.clip(1 + 2 * force / (curvature + 1e-9), 0.25, 4.0)) if can_stretch else 1.0
    return origin + mean_is_free * first * (1 - unit), float(unit)


@kernel
def _summed(
    counts: Floats, p: Floats, log_p: Floats, gradient: Floats
) -> tuple[Floats, Floats, Floats]:
    n_items, n_categories, width, n_nodes = gradient.shape
    value, slope = np.empty(n_items), np.empty((n_items, width))
    information, expected = np.empty((n_items, width, width)), np.empty((n_categories, n_nodes))
    for item in range(n_items):
        summed = filled(0.0)
        for at in range(0, n_nodes, WIDTH):
            exposure = filled(0.0)
            for x in range(n_categories):
                exposure = exposure + load(counts, (item, x, at))
                summed = summed + load(counts, (item, x, at)) * load(log_p, (item, x, at))
            for x in range(n_categories):
                store(expected, (x, at), exposure * load(p, (item, x, at)))
        value[item] = blocks.total(summed)
        for one in range(width):
            summed = filled(0.0)
            for x in range(n_categories):
                for at in range(0, n_nodes, WIDTH):
                    summed = summed + load(counts, (item, x, at)) * load(
                        gradient, (item, x, one, at)
                    )
            slope[item, one] = blocks.total(summed)
            for other in range(one + 1):
                summed = filled(0.0)
                for x in range(n_categories):
                    for at in range(0, n_nodes, WIDTH):
                        both = load(gradient, (item, x, one, at)) * load(
                            gradient, (item, x, other, at)
                        )
                        summed = summed + both * load(expected, (x, at))
                information[item, one, other] = information[item, other, one] = blocks.total(summed)
    return value, slope, information
