"""Each person's complete-data score, as a function of their ability.

It is expanded in the polynomials of degree 0, 1, 2, … that are orthonormal under the posterior.
The first coefficient is the posterior mean, and the covariance of two scores is the sum of the
products of the others.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints, Mask, any_along
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import inline, kernel
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.grid import SHARPEST
from ogive_engine.integrate.posterior import (
    Evidence,
    Points,
    new_scratch,
    onto_nodes,
    person_posterior,
)
from ogive_engine.integrate.rows import Rows
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.layout import ItemBlock
from ogive_engine.items.parameters import ItemCurves, Items
from ogive_engine.items.raters import Raters

# A posterior has only as many polynomials as it has points with this much weight. Those that the
# recurrence would give beyond are rounding error, and repeat the first few.
_LEAST_WEIGHT = 1e-9
_LANES = np.arange(float(WIDTH))


class ScoreRows(NamedTuple):
    """Two parts of the same vectors."""

    items: Rows  # column c of item j is j · width + c; rater r is column 0 of item n_items + r
    ability: Rows


class ScoreTable(NamedTuple):
    """The derivatives of each answer's log probability, by the parameters that can move.

    For item j of block b, that of the score x by `columns[j, k]` is

        gradient[first_row[j] + row[b, x, k]] + statistic[b, x, k] · (line[j, k] @ (1, θ))

    So an exponential family needs only the rows of the score 0. A `row` of −1 stands for zeros.
    """

    gradient: Floats
    first_row: Ints
    n_columns: Ints
    columns: Ints
    block: Ints
    row: Ints
    statistic: Floats
    line: Floats
    size: int  # one more than the last column

    @classmethod
    def of(
        cls, items: Items, raters: Raters | None, curves: ItemCurves, movable: Mask
    ) -> "ScoreTable":
        layout, width, n_answered = curves.layout, items.layout.width, len(curves.items)
        item = np.arange(n_answered) if raters is None else raters.item
        first_row, n_columns, number = np.zeros((3, n_answered), np.int64)
        columns = np.zeros((n_answered, width + 1), np.int32)
        shape = len(layout.blocks), layout.steps.stop, width + 1
        row, statistic, line = (
            np.zeros(shape, np.int64),
            np.zeros(shape),
            np.zeros((*columns.shape, 2)),
        )
        n_rows, kept = 0, []
        for at, block in enumerate(layout.blocks):
            own = block.items
            used = block.columns[any_along(movable[item[own]], 0)[block.columns]]
            columns[own, : len(used)] = item[own, None] * width + used
            line[own, : len(used)] = np.column_stack([used != SLOPE, used == SLOPE])
            if raters is not None:  # whose severity counts as a last column
                columns[own, len(used)] = (len(items) + raters.rater[own]) * width
                line[own, 0, 0] -= raters.severity[raters.rater[own]] * (SLOPE in used)
                line[own, len(used), 0] = -items.slopes[item[own]]
                used = np.append(used, width)
            place = at, slice(block.n_categories), slice(len(used))
            is_stored, row[place], statistic[place] = _pattern(block, used)
            n_stored = int(is_stored.sum())
            first_row[own] = n_rows + np.arange(len(own)) * n_stored
            n_columns[own], number[own], n_rows = len(used), at, n_rows + len(own) * n_stored
            kept.append((used, *np.nonzero(is_stored)))

        gradient = np.empty((n_rows, len(curves.nodes)))
        jacobians = None if raters is None else raters.jacobians(items)
        for piece, (_, _, by_own) in curves.pieces():
            (used, score, k), first = kept[number[piece.items[0]]], first_row[piece.items[0]]
            if jacobians is None:
                stored = by_own[:, score, np.nonzero(used[k, None] == piece.columns)[1]]
            else:
                chain = jacobians[np.ix_(piece.items, piece.columns, used)].transpose(0, 2, 1)
                stored = (chain[:, None] @ by_own[:, : score[-1] + 1])[:, score, k]
            gradient[first : first + len(stored) * len(k)].reshape(stored.shape)[:] = stored
        size = (len(items) + len(raters or ())) * width
        return cls(gradient, first_row, n_columns, columns, number, row, statistic, line, size)


def _pattern(block: ItemBlock, used: Ints) -> tuple[Mask, Ints, Floats]:
    """For each score and `used` column: whether a row is stored, the `row`, and the `statistic`."""
    score = np.arange(block.n_categories)[:, None]
    is_step = (used != SLOPE) & (used < block.n_categories)
    is_stored = np.ones((len(score), len(used)), np.bool_)
    if block.family.is_exponential:
        is_stored[1:] = False
        return is_stored, np.arange(len(used)), np.where(is_step, score >= used, score)
    if block.family.is_cumulative:  # a category lies between two steps, and no other bears on it
        is_stored = ~is_step | (used == score) | (used == score + 1)
    row = np.where(is_stored, is_stored.cumsum().reshape(is_stored.shape) - 1, -1)
    return is_stored, row, np.zeros(row.shape)


class Shapes(NamedTuple):
    """Of each posterior. With z = (θ − mean)/sd and p₂ its polynomial of degree 2,
    z² = 1 + skew·z + curvature·p₂."""

    mean: Floats
    sd: Floats
    skew: Floats
    curvature: Floats


def expanded_scores(
    responses: Responses,
    evidence: Evidence,
    table: ScoreTable,
    persons: Ints,
    scale: Floats,
    degrees: range,
) -> tuple[Rows, Shapes]:
    """The coefficients of these `degrees`, times the `scale`, which is aligned with `persons`."""
    most = int(responses.lengths[persons].sum()) * int(table.n_columns.max())
    start = np.zeros(len(persons) + 1, np.int64)
    rows = Rows(start, np.empty(most, np.int32), np.empty((most, len(degrees))))
    shapes = np.empty((len(persons), 4))
    _expand(responses.layout, evidence, table, persons, scale, degrees.start, rows, shapes)
    return Rows(start, rows.columns[: start[-1]], rows.values[: start[-1]]), Shapes(*shapes.T)


@inline
def _project(
    evidence: Evidence,
    points: Points,
    weights: Floats,
    scratch: Floats,
    projections: Floats,
    shape: Floats,
) -> tuple[int, int]:
    """Sets weights on nodes that give a curve's coefficients, and gives their range of nodes.

    The polynomials come from their three-term recurrence, whose first terms are the `shape`.
    """
    present, previous, product = scratch[0], scratch[1], scratch[2]
    n_held = 0
    for point in range(points.size):
        n_held += weights[point] > _LEAST_WEIGHT
    for at in range(0, points.size, WIDTH):  # beyond the last point the weights are 0
        store(present, at, filled(1.0))
        store(previous, at, filled(0.0))
    norm, low, high = 0.0, 0, 0
    for degree in range(max(len(projections), 2)):
        moment = squares = filled(0.0)
        for at in range(0, points.size, WIDTH):
            weighted = load(weights, at) * load(present, at)
            store(product, at, weighted)
            moment = moment + weighted * load(present, at) * (load(_LANES, 0) + at)
        center = blocks.total(moment)
        if degree < len(projections):
            low, high = onto_nodes(evidence.stencils, points, product, projections[degree])
        for at in range(0, points.size, WIDTH):
            own = load(present, at)
            following = (load(_LANES, 0) + (at - center)) * own - load(previous, at) * norm
            store(previous, at, own)
            store(present, at, following)
            squares = squares + load(weights, at) * following * following
        norm = np.sqrt(blocks.total(squares) + 1e-300)
        factor = 1 / norm if degree + 1 < n_held else 0.0
        for at in range(0, points.size, WIDTH):
            store(present, at, load(present, at) * factor)
        if degree == 0:
            shape[0], shape[1] = center, norm
        elif degree == 1:
            shape[2], shape[3] = (center - shape[0]) / shape[1], norm / shape[1]
    step = (evidence.nodes[1] - evidence.nodes[0]) / points.fineness
    shape[0], shape[1] = evidence.nodes[points.node] + step * shape[0], step * shape[1]
    return low, high


@kernel
def _expand(
    layout: tuple[Ints, ...],
    evidence: Evidence,
    table: ScoreTable,
    persons: Ints,
    scale: Floats,
    first_degree: int,
    rows: Rows,
    shapes: Floats,
) -> None:
    scores, person_start, person_form, form_start, form_items = layout
    (on_nodes, weights), depth = new_scratch(evidence), rows.values.shape[1]
    scratch, size = np.zeros((3, len(weights))), 0
    projections = np.empty((first_degree + depth, len(evidence.nodes)))
    of_line = np.empty((depth, 2))  # the coefficients of 1 and of θ
    entry_of = np.full(table.size, -1)  # one item marked by two raters has one entry
    for index, person in enumerate(persons):
        points = person_posterior(evidence, person, SHARPEST, on_nodes, weights)
        low, high = _project(evidence, points, weights, scratch, projections, shapes[index])
        for vector in range(depth):
            ones = thetas = filled(0.0)
            for node in range(low, high, WIDTH):
                weight = load(projections, (first_degree + vector, node))
                ones, thetas = ones + weight, thetas + weight * load(evidence.nodes, node)
            of_line[vector, 0], of_line[vector, 1] = blocks.total(ones), blocks.total(thetas)
        shift, first = form_start[person_form[person]] - person_start[person], size
        for at in range(person_start[person], person_start[person + 1]):
            item = np.uint32(form_items[np.uint64(at + shift)])
            block, score = np.uint32(table.block[item]), np.uint8(scores[np.uint64(at)])
            for k in range(table.n_columns[item]):
                column = np.uint32(table.columns[item, k])
                is_new = entry_of[column] < first
                if is_new:
                    entry_of[column], rows.columns[np.uint64(size)] = size, column
                    size += 1
                entry, offset = np.uint64(entry_of[column]), table.row[block, score, k]
                row, statistic = table.first_row[item] + offset, table.statistic[block, score, k]
                level, rise = statistic * table.line[item, k, 0], statistic * table.line[item, k, 1]
                for vector in range(depth):
                    summed = filled(0.0)
                    for node in range(low, high if offset >= 0 else low, WIDTH):
                        weight = load(projections, (first_degree + vector, node))
                        summed = summed + load(table.gradient, (row, node)) * weight
                    value = blocks.total(summed) + level * of_line[vector, 0]
                    value += rise * of_line[vector, 1]
                    earlier = 0.0 if is_new else rows.values[entry, vector]
                    rows.values[entry, vector] = earlier + value * scale[index]
        rows.start[index + 1] = size
