"""The likelihood given each raw score, by whichever way is quickest for each score group.

Groups with one form share the sweeps of `sweeps.py`. One that has a wide sweep nearly to itself
takes `contour.py`, or on a very long test `saddlepoint.py`.
"""

from functools import reduce
from operator import iadd

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.conditional.groups import GroupArrays, ScoreGroups
from ogive_engine.conditional.joint import cell_rows, centred_odds, expected_totals, profile
from ogive_engine.conditional.saddlepoint import LEAST_ITEMS
from ogive_engine.conditional.sweeps import both_reached, swept_chances, swept_totals
from ogive_engine.items.parameters import Items

_BAND = 160  # scores; the least likely of them then stays far above underflow
_CONTOUR_COST = 50  # of a group, as the width in scores of a sweep that takes as long
_LEAST_GAP = 1e-7  # logits; too little to matter, yet far above rounding error


class Conditional:
    """The conditional likelihood of some score groups."""

    def __init__(self, groups: ScoreGroups) -> None:
        self.groups = groups
        self._bands, self._work, self._widths = _bands_of(groups.arrays, groups.counts.shape[1])
        self._chunks = split_evenly(self._work, 500_000)
        self._is_long = groups.lengths.max() > LEAST_ITEMS
        self._by_contour = self._widths[0] > _CONTOUR_COST
        self._is_swept = not (self._is_long or self._by_contour.any())

    @property
    def information_cost(self) -> float:
        """About how many multiplications `information` takes."""
        steps = self.groups.lengths[self._bands[:-1]] * (self.groups.counts.shape[1] - 1)
        return float(np.diff(self._work).astype(float) @ steps)

    def expected(self, items: Items, ability: Floats) -> tuple[float, Floats]:
        """Σ mass · log γ, and the expected totals. `ability` is each group's, roughly."""
        if self._is_swept:
            return self._expected_exactly(items, ability)
        groups = self.groups
        ability, expected, log_gamma = expected_totals(groups, items, ability, self._by_contour)
        total, is_left = float(groups.mass @ np.nan_to_num(log_gamma)), np.isnan(log_gamma)
        if not is_left.any():
            return total, expected
        exact = Conditional(groups.subset(is_left))._expected_exactly(items, ability[is_left])
        return total + exact[0], expected + exact[1]

    def _expected_exactly(self, items: Items, ability: Floats) -> tuple[float, Floats]:
        given, centre = self._given(items, ability)
        parts = list(in_parallel(lambda chunk: swept_totals(*given, *chunk), self._chunks))
        log_gamma = sum(part[0] for part in parts) + centre * (self.groups.mass @ self.groups.score)
        return float(log_gamma), sum((part[1] for part in parts[1:]), parts[0][1])

    def by_group(self, items: Items, ability: Floats) -> tuple[Floats, Floats]:
        """Each group's log γ, and P(category | raw score) as (cells, categories)."""
        by_contour = self._widths[1] > _CONTOUR_COST
        if not (self._is_long or by_contour.any()):
            return self._exactly(items, ability)
        groups = self.groups
        ability, chances, log_gamma = profile(groups, items, ability, by_contour)
        if (is_left := np.isnan(log_gamma)).any():
            exact = Conditional(groups.subset(is_left))._exactly(items, ability[is_left])
            log_gamma[is_left], chances[is_left.repeat(groups.lengths)] = exact
        return log_gamma, chances

    def _exactly(self, items: Items, ability: Floats) -> tuple[Floats, Floats]:
        given, centre = self._given(items, ability)
        log_gamma, chances = np.empty(len(self.groups)), np.zeros(self.groups.counts.shape)
        list(in_parallel(lambda c: swept_chances(*given, log_gamma, chances, *c), self._chunks))
        return log_gamma + centre * self.groups.score, chances

    def information(self, items: Items, ability: Floats, chances: Floats) -> Floats:
        """Σ mass · Cov(reaching each step | raw score): (items, columns, items, columns)."""
        groups, shape, size = self.groups, items.values.shape * 2, items.values.size
        if shape[1] == 2 and (apart := _untied(items)) is not items:
            items, chances = apart, self.by_group(apart, ability)[1]
        reached = steps_reached(chances)
        reached *= np.sqrt(groups.mass).repeat(groups.lengths)[:, None]
        # Column 0, the slope's, is reached by all, and so sums over those who have an item.
        of_means = (
            cell_rows(reached, groups.item, groups.start, shape[1])
            .products(size, groups.form)
            .reshape(shape)
        )
        if shape[1] == 2:
            both = np.zeros(shape)
            both[:, 1, :, 1] = _both_passed(centred_odds(items)[0][:, 1], of_means[:, 1, :, 0])
        else:
            given, most = self._given(items, ability)[0], 2 if size < 1_000 else 1
            halves = split_evenly(self._work, 50_000, most)
            both = reduce(iadd, in_parallel(lambda half: both_reached(*given, *half), halves))
        both[:, 1:, :, 1:] -= of_means[:, 1:, :, 1:]
        return both

    def _given(
        self, items: Items, ability: Floats
    ) -> tuple[tuple[GroupArrays, Ints, Floats, Floats], float]:
        odds, centre = centred_odds(items)
        return (self.groups.arrays, self._bands, odds, ability + centre), centre


@kernel
def _bands_of(groups: GroupArrays, n_categories: int) -> tuple[Ints, Ints, Floats]:
    """Each band's first group, and the work before it. Then each group's mean width of sweep: its
    share of the one that gives a band's totals, and the whole one that gives its own chances.

    These are 0 where the score rules out a category, since the contour gives no exact 0.
    """
    start, items, sizes, form, score, _ = groups
    bands, work = np.zeros(len(form) + 1, np.int64), np.zeros(len(form) + 1, np.int64)
    widths, n_bands = np.zeros((2, len(form))), 0
    for last in range(1, len(form) + 1):
        first = bands[n_bands]
        is_same_form = last < len(form) and form[last] == form[first]
        if is_same_form and score[last] // _BAND == score[first] // _BAND:
            continue
        top, length = 0, start[first + 1] - start[first]
        for cell in range(start[first], start[first + 1]):
            top += sizes[items[cell]] - 1
        for group in range(first, last):
            if n_categories <= score[group] <= top - n_categories:
                widths[1, group] = score[last - 1] - (score[first] ** 2 + score[last - 1] ** 2) / (
                    2 * top
                )
                widths[0, group] = widths[1, group] / (last - first)
        n_bands += 1
        bands[n_bands], work[n_bands] = last, work[n_bands - 1] + length * (score[last - 1] + 30)
    return bands[: n_bands + 1], work[: n_bands + 1], widths


@kernel
def steps_reached(chances: Floats) -> Floats:
    """The chance of each category or a higher one."""
    reached = chances.copy()
    for row in range(len(chances)):
        for x in range(chances.shape[1] - 2, -1, -1):
            reached[row, x] += reached[row, x + 1]
    return reached


def _untied(items: Items) -> Items:
    """Binary items a least gap apart, since `_both_passed` divides by their differences."""
    order = np.argsort(items.intercepts[:, 0], kind="stable")
    ascending, gaps = items.intercepts[order, 0], _LEAST_GAP * np.arange(len(items))
    if np.diff(ascending).min(initial=np.inf) >= _LEAST_GAP:
        return items
    values = items.values.copy()
    values[order, 1] = np.maximum.accumulate(ascending - gaps) + gaps
    return items.at(values)


@kernel
def _both_passed(odds: Floats, passed: Floats) -> Floats:
    """Σ mass · P(i and j are both passed | raw score), from Σ mass · P(i) over those who have j.

    With the odds ε, that chance is (ε_j·P(i) − ε_i·P(j))/(ε_j − ε_i).
    """
    both = np.empty(passed.shape)
    for i in range(len(odds)):
        both[i, i] = passed[i, i]
        for j in range(i):
            weighted = odds[j] * passed[i, j] - odds[i] * passed[j, i]
            both[i, j] = both[j, i] = weighted / (odds[j] - odds[i])
    return both
