"""Observed against expected categories in cells of like ability, and what follows from them.

A cell is an item in one raw-score group, or at one node of the persons' posteriors. The second
kind holds in any design, since each sum over such cells is the score of some wider model.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.cohorts import cohorts_of, only, outside
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.integrate.grid import Grid
from ogive_engine.models.fitting import Fitted

_N_LEVELS = 64


class Levels(NamedTuple):
    """Sums over each item's cells at each level of ability: (items, levels)."""

    n: Floats
    ability: Floats
    observed: Floats
    expected: Floats
    information: Floats  # the variance of the scores
    variance: Floats  # that of `observed`, which sampling weights make larger


class MeanSquares(NamedTuple):
    value: Floats  # (2, items): infit and outfit
    z: Floats


@dataclass(frozen=True, eq=False)
class Residuals:
    n_items: int
    item: Ints  # (cells,)
    level: Ints  # ascends with ability
    ability: Floats
    counts: Floats  # (cells, categories)
    chances: Floats
    inflation: Floats  # (cells,): the mean sampling weight of the mass there

    @classmethod
    def by_raw_score(cls, groups: ScoreGroups, ability: Floats, chances: Floats) -> "Residuals":
        """`ability` is each group's."""
        responses, inflation = groups.responses, np.ones(len(groups))
        if responses.weight is not None:
            squares = np.bincount(groups.person_group + 1, responses.mass * responses.weight)
            inflation = squares[1:] / groups.mass
        level = np.rint((ability - ability.min()) * (_N_LEVELS - 1) / (np.ptp(ability) + 1e-3))
        level, ability, inflation = (v.repeat(groups.lengths) for v in (level, ability, inflation))
        by_cell = groups.item, level.astype(np.int32), ability, groups.counts, chances, inflation
        return cls(responses.n_items, *by_cell)

    def joined(self, whole: Ints) -> "Residuals":
        """With the cells of item j counted toward `whole[j]`."""
        return replace(self, n_items=int(whole.max()) + 1, item=whole[self.item].astype(np.int32))

    @cached_property
    def levels(self) -> Levels:
        given = self.item, self.level, self.ability, self.counts, self.chances, self.inflation
        return Levels(*_add_by_level(*given, self.n_items, int(self.level.max()) + 1))

    def mean_squares(self, directions: Floats) -> MeanSquares:
        """Their z is of the part that refitting an item could not take away, and allows for skew.

        `directions` (items, categories, n) are the changes in log odds that each item is free for.
        """
        given = self.item, self.counts, self.chances, self.inflation
        nothing = np.zeros((self.n_items, 2, self.counts.shape[1]))
        moments, with_category, of_categories = _add_squares(*given, nothing)
        transposed = directions.transpose(0, 2, 1)
        information = transposed @ of_categories @ directions + 1e-12 * np.eye(directions.shape[2])
        slopes = np.linalg.solve(information, transposed @ with_category.transpose(0, 2, 1))
        explained = np.ascontiguousarray((directions @ slopes).transpose(0, 2, 1))
        total, _, variance, third = _add_squares(*given, explained)[0]
        sd = np.sqrt(np.where(variance > 1e-9, variance, np.nan))
        skew = np.maximum(third / sd**3, 1e-4)
        z = 6 / skew * (np.cbrt(1 + skew * total / sd / 2) - 1) + skew / 6  # Wilson–Hilferty
        return MeanSquares(1 + moments[0] / moments[1], z)


def posterior_residuals(fitted: Fitted) -> Residuals:
    """With raters, of each pair of item and rater, at the ability less the severity."""
    responses, parameters = fitted.pairs.responses, fitted.estimate.parameters
    grid = Grid.covering(parameters.answered, parameters.ability.priors().extent())
    masses = [responses.mass] + (
        [] if responses.weight is None else [responses.mass * responses.weight]
    )
    counts, *squares = _posterior_counts(responses, parameters, grid, masses)
    mass, nodes = counts.sum(axis=1), grid.nodes
    # Far out in a tail, where a cell has next to no mass, the counts are only quadrature error.
    item, node = np.nonzero(np.abs(mass) > 1e-7 * mass.sum(axis=1, keepdims=True))
    inflation = np.ones(len(item))
    if responses.weight is not None:
        inflation = (squares[0].sum(axis=1)[item, node] / mass[item, node]).clip(
            0, responses.weight.max()
        )
    by_cell = counts[item, :, node], parameters.answered.curves(nodes).p[item, :, node], inflation
    ability = nodes[node]
    if raters := parameters.raters:
        ability = ability - raters.severity[raters.rater[item]]
        node = np.rint((ability - ability.min()) / (nodes[1] - nodes[0]))
    return Residuals(len(mass), item.astype(np.int32), node.astype(np.int32), ability, *by_cell)


def _posterior_counts(
    responses: Responses, parameters: Parameters, grid: Grid, masses: list[Floats]
) -> Floats:
    """Of each answer at the nodes, under each of these weights: (n, items, categories, nodes)."""
    cohorts, size = cohorts_of(responses, parameters, grid), parameters.answered.steps.stop
    counts = np.zeros((len(masses), responses.n_items, size, grid.size))
    for cohort in cohorts:
        on_nodes = cohort.posterior @ cohort.from_nodes
        for own, mass in zip(counts, masses, strict=True):
            own[cohort.items] += cohort.by_answer(mass[cohort.persons], on_nodes, size)
    if (is_left := outside(cohorts, responses.n_persons)).any():
        responses, parameters = only(responses, parameters, is_left)
        integration = integration_for(responses, parameters, shortcut=False)
        integration.grid = grid
        for own, mass in zip(counts, masses, strict=True):
            own += integration.expect(parameters, mass[is_left]).counts_by_item
    return counts


@kernel
def _add_by_level(
    item: Ints,
    level: Ints,
    ability: Floats,
    counts: Floats,
    chances: Floats,
    inflation: Floats,
    n_items: int,
    n_levels: int,
) -> Floats:
    sums = np.zeros((6, n_items, n_levels))
    for cell in range(len(item)):
        mass, observed, mean, square = 0.0, 0.0, 0.0, 0.0
        for x in range(counts.shape[1]):
            mass, observed = mass + counts[cell, x], observed + x * counts[cell, x]
            mean, square = mean + x * chances[cell, x], square + x * x * chances[cell, x]
        j, at, information = item[cell], level[cell], mass * (square - mean * mean)
        sums[0, j, at] += mass
        sums[1, j, at] += mass * ability[cell]
        sums[2, j, at] += observed
        sums[3, j, at] += mass * mean
        sums[4, j, at] += information
        sums[5, j, at] += information * inflation[cell]
    return sums


@kernel
def _add_squares(
    item: Ints, counts: Floats, chances: Floats, inflation: Floats, explained: Floats
) -> tuple[Floats, Floats, Floats]:
    """For the terms of infit and outfit, less what is `explained` (items, 2, categories).

    Gives (4, 2, items): their centred sum, its scale, and its second and third moment. Then their
    covariances with the categories, and those of the categories.
    """
    n_items, _, size = explained.shape
    moments, with_category = np.zeros((4, 2, n_items)), np.zeros((n_items, 2, size))
    of_categories = np.zeros((n_items, size, size))
    for cell in range(len(item)):
        j, mass, mean, variance = item[cell], 0.0, 0.0, 0.0
        for x in range(size):
            mass, mean = mass + counts[cell, x], mean + x * chances[cell, x]
        for x in range(size):
            variance += chances[cell, x] * (x - mean) ** 2
            for y in range(size):
                of_categories[j, x, y] += mass * chances[cell, x] * ((x == y) - chances[cell, y])
        if variance < 1e-12:
            continue
        for kind in range(2):
            unit, centre = 1 / variance if kind else 1.0, 0.0
            for x in range(size):
                centre += chances[cell, x] * explained[j, kind, x]
            moments[1, kind, j] += mass * variance * unit
            for x in range(size):
                term = ((x - mean) ** 2 - variance) * unit - explained[j, kind, x] + centre
                expected = mass * chances[cell, x] * term
                with_category[j, kind, x] += expected
                moments[0, kind, j] += counts[cell, x] * term
                moments[2, kind, j] += expected * term * inflation[cell]
                moments[3, kind, j] += expected * (term * inflation[cell]) ** 2
    return moments, with_category, of_categories
