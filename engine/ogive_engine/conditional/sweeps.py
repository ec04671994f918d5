"""The elementary symmetric functions, held as the distribution of the raw score at some ability.

At that ability, the *tilt*, they lie between 0 and 1 and are only ever added. A long test is cut
into *bands* of scores, each with a tilt that makes its scores likely. One sweep forward over the
items and one back give the gradient.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import inline, kernel
from ogive_engine.conditional.groups import GroupArrays
from ogive_engine.limits import MAX_CATEGORIES

_PAD = MAX_CATEGORIES  # zeros on either side of a row, so that shifted blocks need no checks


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
def swept_totals(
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
def swept_chances(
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
def both_reached(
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
