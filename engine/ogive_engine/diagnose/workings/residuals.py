"""Observed against expected categories in cells of like ability, and what follows from them.

A cell is an item in one raw-score group, or at one node of the persons' posteriors. The second
kind holds in any design, since each sum over such cells is the score of some wider model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import bare, in_parallel, kernel
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.solve.clusters import squared_mass

_N_LEVELS = 64
_LEAST_VARIANCE = 1e-12  # of a score, for its cell to count toward mean squares

# The `item`, `counts`, `chances`, `place` and `inflation` of `Residuals`, as kernels take them.
Cells = tuple[Ints, Floats, Floats, Ints, Floats]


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
    counts: Floats  # (cells, categories)
    chances: Floats
    place: Ints  # each cell's entry in the next three, which a raw-score group's cells share
    level: Ints  # ascends with ability
    ability: Floats
    inflation: Floats  # the mean sampling weight of the mass there

    @classmethod
    def by_raw_score(cls, groups: ScoreGroups, ability: Floats, chances: Floats) -> "Residuals":
        """`ability` is each group's."""
        responses, inflation = groups.responses, np.ones(len(groups))
        if responses.weight is not None:
            squares = np.bincount(groups.person_group + 1, squared_mass(responses))
            inflation = squares[1:] / groups.mass
        level = np.rint((ability - ability.min()) * (_N_LEVELS - 1) / (np.ptp(ability) + 1e-3))
        by_cell = groups.item, groups.counts, chances, groups.cell_group
        return cls(responses.n_items, *by_cell, level.astype(np.int32), ability, inflation)

    def joined(self, whole: Ints) -> "Residuals":
        """With the cells of item j counted toward `whole[j]`."""
        return replace(self, n_items=int(whole.max()) + 1, item=whole[self.item].astype(np.int32))

    @cached_property
    def levels(self) -> Levels:
        shape = self.n_items, int(self.level.max()) + 1
        return Levels(*self._summed(_add_by_level, self.level, self.ability, shape))

    def plain_mean_squares(self) -> Floats:
        """Infit and outfit: (2, items)."""
        excess, scale = self._covariances[:, :2, :2].T
        return 1 + excess / scale  # type: ignore[no-any-return]

    def mean_squares(self, directions: Floats) -> MeanSquares:
        """Their z is of the part that refitting an item could not take away, and allows for skew.

        `directions` (items, categories, n) are the changes in log odds that each item is free for.
        """
        with_category, of_categories = self._covariances[:, :2, 2:], self._covariances[:, 2:, 2:]
        transposed = directions.transpose(0, 2, 1)
        information = transposed @ of_categories @ directions + 1e-12 * np.eye(directions.shape[2])
        slopes = np.linalg.solve(information, transposed @ with_category.transpose(0, 2, 1))
        explained = np.ascontiguousarray((directions @ slopes).transpose(0, 2, 1))
        total, variance, third = self._summed(_add_moments, explained).T
        sd = np.sqrt(np.where(variance > 1e-9, variance, np.nan))
        skew = np.maximum(third / sd**3, 1e-4)
        z = 6 / skew * (np.cbrt(1 + skew * total / sd / 2) - 1) + skew / 6  # Wilson–Hilferty
        return MeanSquares(self.plain_mean_squares(), z)

    @cached_property
    def _covariances(self) -> Floats:
        return self._summed(_add_covariances, self.n_items)

    def _summed(self, add: Callable[..., Floats], *more: object) -> Floats:
        cells, size = (
            (self.item, self.counts, self.chances, self.place, self.inflation),
            len(self.item),
        )
        halves = (
            [(0, size // 2), (size // 2, size)]
            if size > max(50_000, 100 * self.n_items)
            else [(0, size)]
        )
        return reduce(iadd, in_parallel(lambda half: add(cells, *more, *half), halves))


@kernel
def _add_by_level(
    cells: Cells, level: Ints, ability: Floats, shape: tuple[int, int], first: int, last: int
) -> Floats:
    item, counts, chances, place, inflation = cells
    sums = np.zeros((shape[1], shape[0], 6))
    for cell in range(np.uint64(first), np.uint64(last)):
        mass, mean, variance = _moments(counts, chances, cell, counts.shape[1])
        observed = 0.0
        for x in range(1, counts.shape[1]):
            observed += x * counts[cell, x]
        j, own = np.uint32(item[cell]), np.uint32(place[cell])
        at = np.uint32(level[own])
        sums[at, j, 0] += mass
        sums[at, j, 1] += mass * ability[own]
        sums[at, j, 2] += observed
        sums[at, j, 3] += mass * mean
        sums[at, j, 4] += mass * variance
        sums[at, j, 5] += mass * variance * inflation[own]
    return sums.T


@kernel
def _add_covariances(cells: Cells, n_items: int, first: int, last: int) -> Floats:
    """For each item a square of 2 + categories. Rows 0 and 1 are of the terms of infit and outfit:
    their sum, its scale, and their covariances with the categories. Then the categories' own."""
    size = cells[1].shape[1]
    sums = np.zeros((n_items, 2 + size, 2 + size))
    for cell in range(np.uint64(first), np.uint64(last)):
        if size == 2:  # with a constant, the loops over categories are unrolled
            _add_cell_covariances(cells, cell, 2, sums)
        else:
            _add_cell_covariances(cells, cell, size, sums)
    return sums


@kernel
def _add_moments(cells: Cells, explained: Floats, first: int, last: int) -> Floats:
    """Of the terms of infit and outfit, less what is `explained` (items, 2, categories): their sum,
    and its second and third moment, as (items, 2, 3)."""
    size, sums = cells[1].shape[1], np.zeros((len(explained), 2, 3))
    for cell in range(np.uint64(first), np.uint64(last)):
        if size == 2:
            _add_cell_moments(cells, cell, 2, explained, sums)
        else:
            _add_cell_moments(cells, cell, size, explained, sums)
    return sums


@bare
def _moments(counts: Floats, chances: Floats, cell: int, size: int) -> tuple[float, float, float]:
    """A cell's mass, and the mean and variance of a score in it."""
    mass, mean, variance = 0.0, 0.0, 0.0
    for x in range(size):
        mass, mean = mass + counts[cell, x], mean + x * chances[cell, x]
    for x in range(size):
        variance += chances[cell, x] * (x - mean) ** 2
    return mass, mean, variance


@bare
def _add_cell_covariances(cells: Cells, cell: int, size: int, sums: Floats) -> None:
    item, counts, chances, _, _ = cells
    j, (mass, mean, variance) = np.uint32(item[cell]), _moments(counts, chances, cell, size)
    for x in range(size):
        for y in range(size):
            sums[j, 2 + x, 2 + y] += mass * chances[cell, x] * ((x == y) - chances[cell, y])
    if variance < _LEAST_VARIANCE:
        return
    for kind in range(2):
        unit = 1 / variance if kind else 1.0
        sums[j, kind, 1] += mass * variance * unit
        for x in range(size):
            term = ((x - mean) ** 2 - variance) * unit
            sums[j, kind, 0] += counts[cell, x] * term
            sums[j, kind, 2 + x] += mass * chances[cell, x] * term


@bare
def _add_cell_moments(cells: Cells, cell: int, size: int, explained: Floats, sums: Floats) -> None:
    item, counts, chances, place, inflation = cells
    j, (mass, mean, variance) = np.uint32(item[cell]), _moments(counts, chances, cell, size)
    if variance < _LEAST_VARIANCE:
        return
    weight = inflation[np.uint32(place[cell])]
    for kind in range(2):
        unit, centre, total, second, third = 1 / variance if kind else 1.0, 0.0, 0.0, 0.0, 0.0
        for x in range(size):
            centre += chances[cell, x] * explained[j, kind, x]
        for x in range(size):
            term = ((x - mean) ** 2 - variance) * unit - explained[j, kind, x] + centre
            square = chances[cell, x] * term * term
            total, second, third = (
                total + counts[cell, x] * term,
                second + square,
                third + square * term,
            )
        sums[j, kind, 0] += total
        sums[j, kind, 1] += mass * second * weight
        sums[j, kind, 2] += mass * third * weight * weight
