"""The expected complete-data log likelihood of the items and the raters, and its derivatives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.integrate.expectation import Expectation, Parameters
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
    of_answered = Quadratic(np.zeros(len(gradient)), gradient, hessian if observed else expected)
    if raters is None:
        return CompleteData(of_answered, None)
    # The chain rule. The second derivative of slope × severity has mean 0, and is left out.
    jacobians = raters.jacobians(found.parameters.items)
    gradient = np.einsum("pa,pab->pb", of_answered.gradient, jacobians)
    information = jacobians.transpose(0, 2, 1) @ of_answered.information @ jacobians
    of_items = of_answered.value, gradient[:, :-1], information[:, :-1, :-1]
    own = raters.sum_by_rater(gradient[:, -1]), raters.sum_by_rater(information[:, -1, -1])
    return CompleteData(
        Quadratic._make(map(raters.sum_by_item, of_items)), OfRaters(*own, information[:, -1, :-1])
    )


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
