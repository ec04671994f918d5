"""Each person's complete-data score, as a function of their ability.

It is expanded in the polynomials of degree 0, 1, 2, … that are orthonormal under the posterior.
The first coefficient is the posterior mean, and the covariance of two scores is the sum of the
products of the others. A steep item's curve is a step that few polynomials cannot follow, so what
they leave of its own covariance is added whole.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints, Mask, any_along, as_index, matrix_root
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import bare_kernel, inline, kernel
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
# Under a normal posterior, n polynomials leave about exp(−2π·√n / (slope · SD)) of a logistic
# curve's variance. Guessing gives long tails, so a twelfth of the posterior's extent stands for the
# SD. Below this slope · extent / √n, they leave under a ten-thousandth.
_SMOOTH = 8.0
_LANES = np.arange(float(WIDTH))


class ScoreRows(NamedTuple):
    """Two parts of the same vectors."""

    items: Rows  # column c of item j is j · width + c; rater r is column 0 of item n_items + r
    ability: Rows

    @classmethod
    def of_items(cls, rows: Rows) -> "ScoreRows":
        return cls(rows, Rows.empty(len(rows.start) - 1, rows.values.shape[1]))

    @classmethod
    def padded_or_split(cls, items: Rows, ability: Rows) -> list["ScoreRows"]:
        """Where the ability has only the first vectors. Zeros are dear if it has many entries."""
        depth, more = ability.values.shape[1], items.values.shape[1] - ability.values.shape[1]
        if not more:
            return [cls(items, ability)]
        if len(ability.columns) > len(items.columns):
            low, high = items.of_depths(slice(depth)), items.of_depths(slice(depth, None))
            return [cls(low, ability), cls.of_items(high)]
        return [cls(items, ability._replace(values=np.pad(ability.values, ((0, 0), (0, more)))))]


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
    slopes: Floats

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
        parts = gradient, first_row, n_columns, columns, number, row, statistic, line
        return cls(*parts, size, curves.items.slopes.copy())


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


class Expansion(NamedTuple):
    rows: Rows  # each person's coefficients
    shapes: Shapes
    beyond: Rows  # a root of each steep item's covariance in all higher degrees, over these persons


class _Beyond(NamedTuple):
    items: Ints  # the steep ones, as they are met
    sums: Floats  # (the same, columns, columns): the lower triangle


def expanded_scores(
    responses: Responses,
    evidence: Evidence,
    table: ScoreTable,
    persons: Ints,
    scale: Floats,
    degrees: range,
) -> Expansion:
    """The coefficients of these `degrees`, times the `scale`, which is aligned with `persons`."""
    n_answers, width = int(responses.lengths[persons].sum()), int(table.n_columns.max())
    start, most = np.zeros(len(persons) + 1, np.int64), n_answers * width
    rows = Rows(start, np.empty(most, np.int32), np.empty((most, len(degrees))))
    shapes, room = np.empty((len(persons), 4)), min(n_answers, len(table.slopes))
    beyond = _Beyond(np.empty(room, np.int64), np.empty((room, width, width)))
    given = responses.layout, evidence, table, persons, scale, degrees.start
    n_steep = _expand(*given, rows, shapes, beyond)
    return Expansion(
        Rows(start, rows.columns[: start[-1]], rows.values[: start[-1]]),
        Shapes(*shapes.T),
        Rows.of(table.columns[beyond.items[:n_steep], :width], matrix_root(beyond.sums[:n_steep])),
    )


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
    beyond: _Beyond,
) -> int:
    """Gives the number of steep items."""
    scores, person_start, person_form, form_start, form_items = layout
    (on_nodes, weights), depth = new_scratch(evidence), rows.values.shape[1]
    scratch, size = np.zeros((3, len(weights))), 0
    projections = np.empty((first_degree + depth, len(evidence.nodes)))
    of_line = np.empty((depth, 2))  # the coefficients of 1 and of θ
    entry_of = np.full(table.size, -1)  # one item marked by two raters has one entry
    place_of, n_steep = np.full(len(table.slopes), -1, np.int32), 0
    spacing = evidence.nodes[1] - evidence.nodes[0]
    smooth = _SMOOTH * np.sqrt(depth) / spacing if first_degree else np.inf
    curves = np.empty((beyond.sums.shape[1], len(evidence.nodes)))
    terms = np.empty((len(curves), len(projections)))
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
            item = as_index(form_items[np.uint64(at + shift)])
            block, score = as_index(table.block[item]), as_index(scores[np.uint64(at)])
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
                    terms[k, first_degree + vector] = value
            if abs(table.slopes[item]) * points.size > smooth * points.fineness:
                if place_of[item] < 0:
                    place_of[item], beyond.items[n_steep] = n_steep, item
                    beyond.sums[n_steep] = 0.0
                    n_steep += 1
                own, sums = curves[: table.n_columns[item]], beyond.sums[place_of[item]]
                _set_curves(table, item, score, evidence.nodes, low, high, own)
                _add_beyond(own, projections[0], low, high, terms, scale[index] ** 2, sums)
        rows.start[index + 1] = size
    return n_steep


@bare_kernel
def _set_curves(
    table: ScoreTable, item: int, score: int, nodes: Floats, low: int, high: int, curves: Floats
) -> None:
    """The derivatives of this answer, over a range of nodes."""
    for k in range(len(curves)):
        place = table.block[item], score, k
        for node in range(low, high, WIDTH):
            curve = load(nodes, node) * table.line[item, k, 1] + table.line[item, k, 0]
            curve = curve * table.statistic[place]
            if table.row[place] >= 0:
                row = table.first_row[item] + table.row[place]
                curve = curve + load(table.gradient, (row, node))
            store(curves, (k, node), curve)


@bare_kernel
def _add_beyond(
    curves: Floats, weights: Floats, low: int, high: int, terms: Floats, mass: float, sums: Floats
) -> None:
    """Adds the curves' covariance, less that of their `terms` from degree 1 on."""
    for one in range(len(curves)):
        mean = filled(0.0)
        for node in range(low, high, WIDTH):
            mean = mean + load(weights, node) * load(curves, (one, node))
        terms[one, 0] = blocks.total(mean)
        for other in range(one + 1):
            both = filled(0.0)
            for node in range(low, high, WIDTH):
                product = load(curves, (one, node)) * load(curves, (other, node))
                both = both + load(weights, node) * product
            left = blocks.total(both)
            for degree in range(terms.shape[1]):
                left -= terms[one, degree] * terms[other, degree]
            sums[one, other] += mass * left
