"""The likelihood given each raw score, through the elementary symmetric functions.

These are held as the distribution of the raw score at some ability, the *tilt*, so they lie
between 0 and 1 and are only ever added. A long test is cut into *bands* of scores, each with a tilt
that makes its scores likely. One sweep forward over the items and one back give the gradient.

A group with a wide band nearly to itself is quicker by `contour.py` or `saddlepoint.py`.
"""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import in_parallel, inline, kernel, split_evenly
from ogive_engine.conditional.groups import GroupArrays, ScoreGroups
from ogive_engine.conditional.joint import cell_rows, centred_odds, expected_totals, profile
from ogive_engine.conditional.saddlepoint import LEAST_VARIANCE
from ogive_engine.items.parameters import Items
from ogive_engine.limits import MAX_CATEGORIES

_BAND = 160  # scores; the least likely of them then stays far above underflow
_CONTOUR_COST = 30  # of a group, as the width in scores of a sweep that takes as long
_LEAST_GAP = 1e-7  # logits; too little to matter, yet far above rounding error
_PAD = MAX_CATEGORIES  # zeros on either side of a row, so that shifted blocks need no checks


class Conditional:
    """The conditional likelihood of some score groups."""

    def __init__(self, groups: ScoreGroups) -> None:
        self.groups = groups
        key = groups.form * (int(groups.score.max()) + 1) + groups.score // _BAND
        self._bands = np.append(np.flatnonzero(np.diff(key, prepend=-1)), len(groups))
        first, last = self._bands[:-1], self._bands[1:] - 1
        self._work = groups.lengths[first] * (groups.score[last] + 30)
        self._chunks = split_evenly(np.append(0, np.cumsum(self._work)), 500_000)
        longest = int(groups.lengths.max())
        self._by_contour = np.zeros(len(groups), np.bool_)
        if longest * (groups.counts.shape[1] - 1) > 4 * _CONTOUR_COST:
            self._by_contour = self._quicker_by_contour()
        # An item's variance is about 1/6.
        self._is_long = longest > 6 * LEAST_VARIANCE or self._by_contour.any()

    def _quicker_by_contour(self) -> Mask:
        """Only of groups whose score rules out no category, as the contour gives no exact 0."""
        groups, n_in_band = self.groups, np.diff(self._bands)
        top = np.add.reduceat(groups.n_categories[groups.item] - 1, groups.start[:-1])
        width = groups.score * (1 - groups.score / top)  # of a sweep, on average
        is_inside = np.minimum(groups.score, top - groups.score) >= groups.counts.shape[1]
        return is_inside & (width > _CONTOUR_COST * n_in_band.repeat(n_in_band))  # type: ignore[no-any-return]

    @property
    def information_cost(self) -> float:
        """About how many multiplications `information` takes."""
        steps = self.groups.lengths[self._bands[:-1]] * (self.groups.counts.shape[1] - 1)
        return float(self._work.astype(float) @ steps)

    def expected(self, items: Items, ability: Floats) -> tuple[float, Floats]:
        """Σ mass · log γ, and the expected totals. `ability` is each group's, roughly."""
        if self._is_long:
            return self._expected_on_long_test(items, ability)
        return self._expected_exactly(items, ability)

    def _expected_on_long_test(self, items: Items, ability: Floats) -> tuple[float, Floats]:
        groups = self.groups
        ability, expected, log_gamma = expected_totals(groups, items, ability, self._by_contour)
        total, is_left = float(groups.mass @ np.nan_to_num(log_gamma)), np.isnan(log_gamma)
        if not is_left.any():
            return total, expected
        exact = Conditional(groups.subset(is_left))._expected_exactly(items, ability[is_left])
        return total + exact[0], expected + exact[1]

    def _expected_exactly(self, items: Items, ability: Floats) -> tuple[float, Floats]:
        given, centre = self._given(items, ability)
        parts = list(in_parallel(lambda chunk: _expected(*given, *chunk), self._chunks))
        log_gamma = sum(part[0] for part in parts) + centre * (self.groups.mass @ self.groups.score)
        return float(log_gamma), sum((part[1] for part in parts[1:]), parts[0][1])

    def by_group(self, items: Items, ability: Floats) -> tuple[Floats, Floats]:
        """Each group's log γ, and P(category | raw score) as (cells, categories)."""
        if not self._is_long:
            return self._exactly(items, ability)
        groups = self.groups
        ability, chances, log_gamma = profile(groups, items, ability, self._by_contour)
        if (is_left := np.isnan(log_gamma)).any():
            exact = Conditional(groups.subset(is_left))._exactly(items, ability[is_left])
            log_gamma[is_left], chances[is_left.repeat(groups.lengths)] = exact
        return log_gamma, chances

    def _exactly(self, items: Items, ability: Floats) -> tuple[Floats, Floats]:
        given, centre = self._given(items, ability)
        log_gamma, chances = np.empty(len(self.groups)), np.zeros(self.groups.counts.shape)
        list(in_parallel(lambda c: _by_group(*given, log_gamma, chances, *c), self._chunks))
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
            halves = split_evenly(np.append(0, np.cumsum(self._work)), 50_000, most)
            both = reduce(iadd, in_parallel(lambda half: _both_reached(*given, *half), halves))
        both[:, 1:, :, 1:] -= of_means[:, 1:, :, 1:]
        return both

    def _given(
        self, items: Items, ability: Floats
    ) -> tuple[tuple[GroupArrays, Ints, Floats, Floats], float]:
        odds, centre = centred_odds(items)
        return (self.groups.arrays, self._bands, odds, ability + centre), centre


def steps_reached(chances: Floats) -> Floats:
    """The chance of each category or a higher one."""
    reached = chances.copy()
    for x in range(chances.shape[1] - 2, -1, -1):
        reached[:, x] += reached[:, x + 1]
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


def _both_passed(odds: Floats, passed: Floats) -> Floats:
    """Σ mass · P(i and j are both passed | raw score), from Σ mass · P(i) over those who have j.

    With the odds ε, that chance is (ε_j·P(i) − ε_i·P(j))/(ε_j − ε_i).
    """
    weighted, apart = passed * odds, odds - odds[:, None]
    np.fill_diagonal(apart, 1.0)
    return (weighted - weighted.T) / apart + np.diag(passed.diagonal())


class _Band(NamedTuple):
    items: Ints
    sizes: Ints
    p: Floats  # (items, categories) at the tilt
    # Row j is the distribution of the score on the first j items, from column _PAD on. It is set
    # only from low[j] to high[j], the scores from which those of the band can still be reached.
    partial: Floats
    low: Ints
    high: Ints
    tilt: float
    log_scale: float  # log γ_s = log partial[−1, s] + log_scale − s · tilt


@inline
def _fill_chances(odds: Floats, item: int, size: int, factor: float, out: Floats, at: int) -> float:
    """Puts an item's probabilities at ability log(`factor`) in `out[at]`; gives their divisor."""
    power, whole = 1.0, 0.0
    for x in range(size):
        out[at, x] = odds[item, x] * power
        whole, power = whole + out[at, x], power * factor
    share = 1 / whole
    for x in range(size):
        out[at, x] *= share
    return whole


@inline
def _log_product(log_so_far: float, product: float, factor: float) -> tuple[float, float]:
    """Multiplies a number kept as a log times a product, so that few logs need taking."""
    if product > 1e20:
        return log_so_far + np.log(product), factor
    return log_so_far, product * factor


@kernel
def _forward(groups: GroupArrays, first: int, last: int, odds: Floats, ability: Floats) -> _Band:
    start, cell_items, n_categories, _, score, _ = groups
    items, tilt = cell_items[start[first] : start[first + 1]], ability[(first + last - 1) // 2]
    sizes, p, length = (
        np.empty(len(items), np.int64),
        np.empty((len(items), odds.shape[1])),
        len(items),
    )
    low, high = np.zeros(length + 1, np.int64), np.zeros(length + 1, np.int64)
    factor, logs, product = np.exp(tilt), 0.0, 1.0
    for j in range(length):
        sizes[j] = n_categories[items[j]]
        logs, product = _log_product(
            logs, product, _fill_chances(odds, items[j], sizes[j], factor, p, j)
        )
        high[j + 1] = min(high[j] + sizes[j] - 1, score[last - 1])
    low[length] = score[first]
    for j in range(length - 1, 0, -1):
        low[j] = max(low[j + 1] - sizes[j] + 1, 0)
    partial = np.empty((length + 1, score[last - 1] + 2 * _PAD + 3 * WIDTH))
    partial[0], partial[0, _PAD] = 0.0, 1.0
    for j in range(length):
        for at in range(_PAD - WIDTH, _PAD - odds.shape[1] - WIDTH + 1, -WIDTH):
            store(partial, (j + 1, at), filled(0.0))
        at = _PAD + low[j + 1]
        while at <= _PAD + high[j + 1]:
            summed = filled(0.0)
            for x in range(sizes[j]):
                summed = summed + load(partial, (j, at - x)) * p[j, x]
            store(partial, (j + 1, at), summed)
            at += WIDTH
        for beyond in range(at, at + odds.shape[1] + WIDTH - 1, WIDTH):
            store(partial, (j + 1, beyond), filled(0.0))
    return _Band(items, sizes, p, partial, low, high, tilt, logs + np.log(product))


@kernel
def _sweep_back(band: _Band, weights: Floats, first: int, last: int, out: Floats) -> None:
    """Takes `weights` on the score after `last` items back to the score after `first`, in place.

    On the way, `out[j, x]` gets the weighted probability that item j is in category x.
    """
    partial, p = band.partial, band.p
    for j in range(last - 1, first - 1, -1):
        low, high = _PAD + band.low[j], _PAD + band.high[j] + 1
        for x in range(band.sizes[j]):
            summed = filled(0.0)
            for at in range(low, high, WIDTH):
                summed = summed + load(partial, (j, at)) * load(weights, at + x)
            out[j, x] = p[j, x] * blocks.total(summed)
        for at in range(low, high, WIDTH):
            summed = filled(0.0)
            for x in range(band.sizes[j]):
                summed = summed + load(weights, at + x) * p[j, x]
            store(weights, at, summed)


@inline
def _weigh(band: _Band, score: int, mass: float, weights: Floats) -> float:
    """Puts mass / P(score) in `weights`; gives log γ."""
    chance = band.partial[-1, _PAD + score]
    weights[_PAD + score] = mass / chance
    return np.log(chance) + band.log_scale - score * band.tilt  # type: ignore[no-any-return]


@kernel
def _expected(
    groups: GroupArrays, bands: Ints, odds: Floats, ability: Floats, first: int, last: int
) -> tuple[float, Floats]:
    score, mass = groups[4], groups[5]
    log_gamma, totals = 0.0, np.zeros(odds.shape)
    for at in range(first, last):
        band = _forward(groups, bands[at], bands[at + 1], odds, ability)
        weights, out = np.zeros(band.partial.shape[1]), np.empty(band.p.shape)
        for group in range(bands[at], bands[at + 1]):
            log_gamma += mass[group] * _weigh(band, score[group], mass[group], weights)
        _sweep_back(band, weights, 0, len(out), out)
        for j in range(len(out)):
            for x in range(band.sizes[j]):
                totals[band.items[j], x] += out[j, x]
    return log_gamma, totals


@kernel
def _by_group(
    groups: GroupArrays,
    bands: Ints,
    odds: Floats,
    ability: Floats,
    log_gamma: Floats,
    chances: Floats,
    first: int,
    last: int,
) -> None:
    start, score = groups[0], groups[4]
    for at in range(first, last):
        band = _forward(groups, bands[at], bands[at + 1], odds, ability)
        for group in range(bands[at], bands[at + 1]):
            weights = np.zeros(band.partial.shape[1])
            log_gamma[group] = _weigh(band, score[group], 1.0, weights)
            _sweep_back(band, weights, 0, len(band.items), chances[start[group] : start[group + 1]])


@kernel
def _both_reached(
    groups: GroupArrays, bands: Ints, odds: Floats, ability: Floats, first: int, last: int
) -> Floats:
    """Σ mass · P(two steps are both reached | raw score)."""
    score, mass, sums = groups[4], groups[5], np.zeros(odds.shape + odds.shape)
    for at in range(first, last):
        band = _forward(groups, bands[at], bands[at + 1], odds, ability)
        weights, out, items = np.zeros(band.partial.shape[1]), np.empty(band.p.shape), band.items
        for group in range(bands[at], bands[at + 1]):
            _weigh(band, score[group], mass[group], weights)
        for later in range(len(items) - 1, -1, -1):
            whole = band.p[later].copy()
            for step in range(1, band.sizes[later]):
                band.p[later, step - 1] = 0.0  # a sweep in which this item must reach the step
                _sweep_back(band, weights.copy(), 0, later + 1, out)
                for j in range(later + 1):
                    both = 0.0
                    for k in range(band.sizes[j] - 1, 0, -1):
                        both += out[j, k]
                        sums[items[later], step, items[j], k] += both
                        if j < later:
                            sums[items[j], k, items[later], step] += both
            for x in range(len(whole)):
                band.p[later, x] = whole[x]
            _sweep_back(band, weights, later, later + 1, out)
    return sums
