"""The expected complete-data log likelihood of the items and the raters, and its derivatives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import kernel
from ogive_engine.integrate.expectation import Expectation, Parameters
from ogive_engine.items.exponential import Sufficient
from ogive_engine.items.families.base import SLOPE, Curves
from ogive_engine.items.parameters import Items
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
    few steps need them: see `expected_log_likelihood`."""
    answered, raters = found.parameters.answered, found.parameters.raters
    of_answered = _of_answered(found)
    if observed and not answered.layout.is_exponential:
        of_answered = of_answered._replace(information=_hessians(found))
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


def takers_moments(found: Expectation) -> Floats:
    """The mass of each item's takers, and their Σθ and Σθ²: (3, items)."""
    raters, moments = found.parameters.raters, found.sufficient.exposure @ found.grid.powers.T
    return (moments if raters is None else raters.sum_by_item(moments)).T


def narrowed(found: Expectation, items: Items, chosen: Ints) -> Expectation:
    """The same counts for only the `chosen` items, were their values those of `items`."""
    now, answered, raters = found.parameters, chosen, found.parameters.raters
    if raters is not None:
        answered = np.flatnonzero(np.isin(raters.item, chosen))
        place = np.searchsorted(chosen, raters.item[answered])
        raters = raters.of_pairs(items.take(chosen), place, answered)
    some = Parameters(items.take(chosen), now.ability, raters)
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


def _of_answered(found: Expectation) -> Quadratic:
    items = found.parameters.answered
    layout, (n_items, width) = items.layout, items.values.shape
    if layout.is_exponential:
        derivatives = items.exponential.derivatives(found.sufficient, found.grid.nodes)
        return Quadratic(np.zeros(n_items), *derivatives)
    parts = [
        Quadratic(np.zeros(len(block.items)), *_summed(block.of_table(found.counts), curves))
        for block, curves in zip(layout.blocks, found.curves.by_block, strict=True)
    ]
    sums = parts[0]
    if not layout.is_uniform:
        sums = Quadratic.zeros(n_items, width)
        for block, part in zip(layout.blocks, parts, strict=True):
            sums.gradient[block.items[:, None], block.columns] = part.gradient
            sums.information[np.ix_(block.items, block.columns, block.columns)] = part.information
    if items.attenuation is not None:
        sums.information[:] *= items.attenuation[:, None, None]
    return sums


def _hessians(found: Expectation) -> Floats:
    """Minus each item's. Differencing the gradient spares each family its second derivatives."""
    items, nodes = found.parameters.answered, found.grid.nodes
    information = np.zeros((*items.values.shape, items.layout.width))
    for block in items.layout.blocks:
        some, counts = items.take(block.items), block.of_table(found.counts)
        for column in block.columns.tolist():
            nudge = np.zeros(items.layout.width)
            nudge[column] = 1e-5 / (max(1.0, np.abs(nodes).max() / 6) if column == SLOPE else 1)
            up, down = (
                some.at(some.values + change).curves(nodes).by_block[0].gradient
                for change in (nudge, -nudge)
            )
            change = np.einsum("jkq,jkaq->ja", counts, down - up) / (2 * nudge[column])
            information[block.items[:, None], column, block.columns] = change
    return (information + information.transpose(0, 2, 1)) / 2


@kernel
def _summed(counts: Floats, curves: Curves) -> tuple[Floats, Floats]:
    """Σ counts·gradient, and Σ exposure·p·gradient·gradientᵀ, for each item."""
    p, gradient = curves.p, curves.gradient
    n_items, n_categories, width, n_nodes = gradient.shape
    score = np.empty((n_items, width))
    information, expected = np.empty((n_items, width, width)), np.empty((n_categories, n_nodes))
    for item in range(n_items):
        for at in range(0, n_nodes, WIDTH):
            exposure = filled(0.0)
            for x in range(n_categories):
                exposure = exposure + load(counts, (item, x, at))
            for x in range(n_categories):
                store(expected, (x, at), exposure * load(p, (item, x, at)))
        for one in range(width):
            summed = filled(0.0)
            for x in range(n_categories):
                for at in range(0, n_nodes, WIDTH):
                    own = load(gradient, (item, x, one, at))
                    summed = summed + own * load(counts, (item, x, at))
            score[item, one] = blocks.total(summed)
            for other in range(one + 1):
                summed = filled(0.0)
                for x in range(n_categories):
                    for at in range(0, n_nodes, WIDTH):
                        own = load(gradient, (item, x, one, at)) * load(expected, (x, at))
                        summed = summed + own * load(gradient, (item, x, other, at))
                information[item, one, other] = information[item, other, one] = blocks.total(summed)
    return score, information
