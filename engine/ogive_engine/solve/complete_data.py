"""The expected complete-data log likelihood of the items and the raters, and its derivatives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel
from ogive_engine.integrate.expectation import Expectation, Parameters
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.families.exponential import Sufficient
from ogive_engine.items.priors import Quadratic


class OfRaters(NamedTuple):
    gradient: Floats  # (raters,)
    information: Floats
    with_items: Floats  # (pairs, columns): the information between a severity and an item


class CompleteData(NamedTuple):
    items: Quadratic
    raters: OfRaters | None


def complete_data(found: Expectation, *, observed: bool = False) -> CompleteData:
    """With Fisher's information or, if `observed`, with minus the Hessian. The values are 0, since
    few steps need them: see `expected_log_likelihood`. The arrays are not to be changed."""
    (gradient, expected, hessian), raters = found.derivatives, found.parameters.raters
    information = hessian if observed else expected
    if raters is None:
        return CompleteData(Quadratic(np.zeros(len(gradient)), gradient, information), None)
    items = found.parameters.items
    of_raters = OfRaters(np.zeros(len(raters)), np.zeros(len(raters)), np.empty(gradient.shape))
    sums = Quadratic.zeros(*items.values.shape), of_raters
    pairs = raters.item, raters.rater, raters.layout.n_categories
    _add_pairs(*pairs, items.slopes.copy(), raters.severity, gradient, information, *sums)
    return CompleteData(*sums)


@kernel
def _add_pairs(
    item: Ints,
    rater: Ints,
    n_categories: Ints,
    slopes: Floats,
    severities: Floats,
    gradient: Floats,
    information: Floats,
    of_items: Quadratic,
    of_raters: OfRaters,
) -> None:
    """The chain rule, for pairs whose intercepts are their item's less slope × severity. The second
    derivative of that product has mean 0, and is left out."""
    width = gradient.shape[1]
    with_level = np.empty(width)  # the information with a move of all intercepts alike
    for pair in range(len(item)):
        own, slope, severity = item[pair], slopes[item[pair]], severities[rater[pair]]
        by_level = of_level = 0.0
        for row in range(width):
            with_level[row] = 0.0
            for step in range(1, n_categories[pair]):
                with_level[row] += information[pair, row, step]
            if 1 <= row < n_categories[pair]:
                by_level, of_level = by_level + gradient[pair, row], of_level + with_level[row]
        for row in range(width):
            of_items.gradient[own, row] += gradient[pair, row]
            for column in range(width):
                of_items.information[own, row, column] += information[pair, row, column]
            of_items.information[own, row, SLOPE] -= severity * with_level[row]
            of_items.information[own, SLOPE, row] -= severity * with_level[row]
            of_raters.with_items[pair, row] = -slope * with_level[row]
        of_items.gradient[own, SLOPE] -= severity * by_level
        of_items.information[own, SLOPE, SLOPE] += severity**2 * of_level
        of_raters.with_items[pair, SLOPE] += slope * severity * of_level
        of_raters.gradient[rater[pair]] -= slope * by_level
        of_raters.information[rater[pair]] += slope**2 * of_level


def narrowed(found: Expectation, chosen: Ints) -> Expectation:
    """For only the `chosen` items."""
    now, answered, raters = found.parameters, chosen, found.parameters.raters
    items = now.items.take(chosen)
    if raters is not None:
        answered = np.flatnonzero(np.isin(raters.item, chosen))
        place = np.searchsorted(chosen, raters.item[answered])
        raters = raters.of_pairs(items, place, answered)
    some = Parameters(items, now.ability, raters)
    first_row = now.answered.layout.first_row[answered]
    blocks = some.answered.layout.blocks
    rows = np.concatenate(
        [(first_row[b.items, None] + np.arange(b.n_categories)).ravel() for b in blocks]
    )
    counts, shortcut = found.counts[rows] if found.counts.size else found.counts, found.of_shortcut
    if shortcut:
        shortcut = Sufficient(shortcut.exposure[answered], shortcut.moments[rows])
    curves = some.answered.curves(found.grid.nodes)
    return replace(found, parameters=some, curves=curves, counts=counts, of_shortcut=shortcut)


def expected_log_likelihood(found: Expectation) -> Floats:
    """Of each item."""
    answered, raters = found.parameters.answered, found.parameters.raters
    if answered.layout.is_exponential:
        (exposure, moments), own = found.sufficient, answered.exponential
        by_row = np.einsum("rm,rm->r", own.linear_terms(), moments[:, ::-1])
        values = np.einsum("jq,jq->j", exposure, own.log_p_of_zero(found.grid.nodes))
    else:
        by_row, values = (
            np.einsum("rq,rq->r", found.counts, found.curves.table),
            np.zeros(len(answered)),
        )
    for block in answered.layout.blocks:
        values[block.items] += block.of_table(by_row).sum(axis=1)
    return values if raters is None else raters.sum_by_item(values)
