"""One score group's ability and its chances there, with the items side by side in SIMD blocks.

A long test has millions of cells, so the kernels that sum over them keep only one group's.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH, Block, filled, load, store
from ogive_engine.compiled import bare, bare_kernel, inline
from ogive_engine.conditional.groups import GroupArrays


class Scratch(NamedTuple):
    """Each is (categories, a form's items). Spare places hold items with a single category."""

    odds: Floats
    p: Floats
    work: Floats  # with two more rows, and a further block at the end of each


@inline
def new_scratch(groups: GroupArrays, n_categories: int) -> Scratch:
    shape = n_categories, np.diff(groups[0]).max() + WIDTH
    return Scratch(np.zeros(shape), np.zeros(shape), np.empty((shape[0] + 2, shape[1] + WIDTH)))


@bare_kernel
def solve_group(
    groups: GroupArrays, group: int, is_first: bool, odds: Floats, ability: Floats, into: Scratch
) -> float:
    """Sets the ability whose expected raw score is the group's, and the chances there. Gives the
    log normaliser. A guess in `ability` may be NaN."""
    start, items, n_categories, form, score, _ = groups
    length, width, theta = start[group + 1] - start[group], odds.shape[1], ability[group]
    is_new_form = is_first or form[group] != form[group - 1]
    if is_new_form:
        for x in range(width):
            for position in range(length):
                item = np.uint32(items[np.uint64(start[group] + position)])
                into.odds[x, position] = odds[item, x] if x < n_categories[item] else 0.0
            store(into.odds, (x, length), filled(0.0 if x else 1.0))
    if np.isnan(theta):
        theta = 0.0 if is_new_form else ability[group - 1]
    low, high = -np.inf, np.inf
    for _ in range(200):
        expected, variance = _score_moments(into.odds, length, np.exp(theta))
        step = (score[group] - expected) / (variance + 1e-300)
        if abs(step) < 1e-5:  # after which the error is its square
            theta += step
            break
        # Newton's method, kept within what is known of the root.
        low, high = (theta, high) if step > 0 else (low, theta)
        theta += min(max(step, -2.0), 2.0)
        if not low < theta < high:
            theta = (low + high) / 2
    ability[group], factor, logs = theta, np.exp(theta), filled(0.0)
    for at in range(0, length, WIDTH):
        power, whole = 1.0, filled(0.0)
        for x in range(width):
            store(into.p, (x, at), load(into.odds, (x, at)) * power)
            whole, power = whole + load(into.p, (x, at)), power * factor
        share, logs = 1.0 / whole, logs + blocks.log(whole)
        for x in range(width):
            store(into.p, (x, at), load(into.p, (x, at)) * share)
    return blocks.total(logs) - score[group] * theta  # type: ignore[no-any-return]


@bare
def mean_score(p: Floats, at: int) -> Block:
    """Of the block of items from `at` on."""
    mean = filled(0.0)
    for x in range(1, len(p)):
        mean = mean + load(p, (x, at)) * x
    return mean


@bare
def _score_moments(odds: Floats, length: int, factor: float) -> tuple[float, float]:
    """The raw score's mean and variance at the ability log(`factor`)."""
    expected = variance = filled(0.0)
    for at in range(0, length, WIDTH):
        power, whole, first, second = 1.0, filled(1.0), filled(0.0), filled(0.0)
        for x in range(1, len(odds)):
            power *= factor
            own = load(odds, (x, at)) * power
            whole, first, second = whole + own, first + own * x, second + own * (x * x)
        share = 1.0 / whole
        mean = first * share
        expected, variance = expected + mean, variance + second * share - mean * mean
    return blocks.total(expected), blocks.total(variance)
