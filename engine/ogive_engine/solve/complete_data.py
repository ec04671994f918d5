"""The expected complete-data log likelihood of the items and the raters, and its derivatives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import in_parallel, kernel
from ogive_engine.integrate.expectation import Expectation, Parameters
from ogive_engine.items.exponential import Sufficient
from ogive_engine.items.families.base import SLOPE, Curves
from ogive_engine.items.layout import ItemBlock
from ogive_engine.items.priors import Quadratic

_NUDGE = 1e-5  # well below the least gap between a graded item's intercepts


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


def _of_answered(found: Expectation) -> Quadratic:
    items = found.parameters.answered
    layout, (n_items, width) = items.layout, items.values.shape
    if layout.is_exponential:
        derivatives = items.exponential.derivatives(found.sufficient, found.grid.nodes)
        return Quadratic(np.zeros(n_items), *derivatives)
    sums = Quadratic.zeros(n_items, width)

    def add(piece: ItemBlock, curves: Curves, nodes: slice) -> None:
        _add_sums(
            piece.of_table(found.counts), nodes.start, curves, piece.items, piece.columns, sums
        )

    found.curves.for_each_piece(add, _occupied(found))
    if items.attenuation is not None:
        sums.information[:] *= items.attenuation[:, None, None]
    return sums


def _occupied(found: Expectation) -> slice:
    return slice(*found.occupied or (0, found.grid.size))


def _hessians(found: Expectation) -> Floats:
    """Minus each item's. Differencing the gradient spares each family its second derivatives."""
    items, occupied = found.parameters.answered, _occupied(found)
    nodes, width = found.grid.nodes[occupied], items.layout.width
    information, nudges = np.zeros((len(items), width, width)), np.full(width, _NUDGE)
    nudges[SLOPE] /= max(1.0, np.abs(nodes).max() / 6)

    def difference(piece: ItemBlock) -> None:
        # A copy of the piece for each column and direction.
        changes = np.diag(nudges)[piece.columns]
        changes = np.stack([changes, -changes], axis=1).reshape(-1, 1, width)
        copies = piece._replace(items=np.tile(piece.items, len(changes)))
        values = (items.values[piece.items] + changes).reshape(-1, width)
        gradient = items.curves_of(copies, nodes, values).gradient
        counts = piece.of_table(found.counts)
        _add_differences(counts, occupied.start, gradient, piece.items, piece.columns, information)

    list(in_parallel(difference, items.layout.pieces(len(nodes) * width)))
    information /= 2 * nudges[:, None]
    return (information + information.transpose(0, 2, 1)) / 2


@kernel
def _add_differences(
    counts: Floats, first: int, gradient: Floats, items: Ints, columns: Ints, information: Floats
) -> None:
    """Σ counts·(gradient below − gradient above), where the counts' nodes begin at `first`."""
    _, n_categories, width, n_nodes = gradient.shape
    for at, item in enumerate(items):
        for one in range(width):
            above, below = 2 * one * len(items) + at, (2 * one + 1) * len(items) + at
            for other in range(width):
                summed = filled(0.0)
                for x in range(n_categories):
                    for node in range(0, n_nodes, WIDTH):
                        change = load(gradient, (below, x, other, node))
                        change = change - load(gradient, (above, x, other, node))
                        summed = summed + change * load(counts, (at, x, first + node))
                information[item, columns[one], columns[other]] = blocks.total(summed)


@kernel
def _add_sums(
    counts: Floats, first: int, curves: Curves, items: Ints, columns: Ints, sums: Quadratic
) -> None:
    """Σ counts·gradient, and Σ exposure·p·gradient·gradientᵀ, where the counts' nodes begin at
    `first`."""
    p, gradient = curves.p, curves.gradient
    _, n_categories, width, n_nodes = gradient.shape
    expected = np.empty((n_categories, n_nodes))
    for at, item in enumerate(items):
        for node in range(0, n_nodes, WIDTH):
            exposure = filled(0.0)
            for x in range(n_categories):
                exposure = exposure + load(counts, (at, x, first + node))
            for x in range(n_categories):
                store(expected, (x, node), exposure * load(p, (at, x, node)))
        for one in range(width):
            summed = filled(0.0)
            for x in range(n_categories):
                for node in range(0, n_nodes, WIDTH):
                    own = load(gradient, (at, x, one, node))
                    summed = summed + own * load(counts, (at, x, first + node))
            sums.gradient[item, columns[one]] = blocks.total(summed)
            for other in range(one + 1):
                summed = filled(0.0)
                for x in range(n_categories):
                    for node in range(0, n_nodes, WIDTH):
                        own = load(gradient, (at, x, one, node)) * load(expected, (x, node))
                        summed = summed + own * load(gradient, (at, x, other, node))
                joint = blocks.total(summed)
                sums.information[item, columns[one], columns[other]] = joint
                sums.information[item, columns[other], columns[one]] = joint
