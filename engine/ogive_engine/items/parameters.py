"""The items' parameters as the solvers hold them, and the curves that they define."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.blocks import WIDTH, load, store
from ogive_engine.compiled import in_parallel, kernel
from ogive_engine.items.exponential import Exponential
from ogive_engine.items.families.base import SLOPE, Curves
from ogive_engine.items.layout import ItemBlock, Layout

# The least gap between the intercepts of a cumulative family.
_LEAST_GAP = 1e-4
_SHARES = 4  # of the pieces, for threads
_NO_ERRORS = (np.empty(0),) * 3


class ItemErrors(NamedTuple):
    """What the log likelihood loses, on average, to the errors of thin items' parameters.

    Fitted at their modes, such items would seem to know more than they do, and bend the scale.
    """

    logit_variance: Floats  # (items,): flattens each curve
    # A doubtful slope costs −precision·(θ − center)²/2 besides, where the center is its takers'.
    precision: Floats
    center: Floats

    def take(self, chosen: Ints | Mask) -> "ItemErrors":
        return ItemErrors._make(part[chosen] for part in self)


@dataclass(frozen=True, eq=False)
class ItemCurves:
    """The items' curves at some nodes. Each array is made on demand."""

    items: "Items"
    nodes: Floats

    @property
    def layout(self) -> Layout:
        return self.items.layout

    @cached_property
    def by_block(self) -> list[Curves]:
        spare = -len(self.nodes) % WIDTH
        whole = np.append(self.nodes, np.zeros(spare)) if spare else self.nodes
        by_block = [self.items.curves_of(block, whole) for block in self.layout.blocks]
        if not spare:
            return by_block
        return [
            Curves._make(np.ascontiguousarray(table[..., :-spare]) for table in curves)
            for curves in by_block
        ]

    @cached_property
    def p(self) -> Floats:
        """(items, categories, nodes)"""
        return self.layout.by_item([curves.p for curves in self.by_block])

    @cached_property
    def log_p(self) -> Floats:
        return self.layout.by_item([curves.log_p for curves in self.by_block])

    @cached_property
    def table(self) -> Floats:
        """Log probabilities as (rows, nodes), for a whole number of SIMD blocks."""
        if self.layout.is_exponential:
            return self.items.exponential.log_p(self.nodes)
        table = np.empty((self.layout.n_rows, len(self.nodes)))
        self.for_each_piece(lambda piece, curves, _: np.copyto(piece.of_table(table), curves.log_p))
        return table

    def for_each_piece(
        self, work: Callable[[ItemBlock, Curves, slice], None], needed: slice = slice(None)
    ) -> None:
        """Does `work` on the curves of some items at a range of nodes that holds the `needed`.

        Many items' curves are made afresh in pieces, which is quicker than keeping them in memory.
        """
        blocks, pieces = self.layout.blocks, self.layout.pieces(len(self.nodes))
        if len(pieces) == len(blocks):
            for block, curves in zip(blocks, self.by_block, strict=True):
                work(block, curves, slice(0, len(self.nodes)))
            return

        def on_pieces(some: list[ItemBlock]) -> None:
            for piece in some:
                work(piece, self.items.curves_of(piece, self.nodes[needed]), needed)

        list(in_parallel(on_pieces, [pieces[at::_SHARES] for at in range(_SHARES)]))

    @cached_property
    def gradient(self) -> Floats:
        """(items, categories, columns, nodes), which is large where some item is wide."""
        if self.layout.is_uniform:
            return self.by_block[0].gradient
        n_items, size, n_nodes = self.p.shape
        padded = np.zeros((n_items, size, self.layout.width, n_nodes))
        for block, curves in zip(self.layout.blocks, self.by_block, strict=True):
            padded[np.ix_(block.items, np.arange(block.n_categories), block.columns)] = (
                curves.gradient
            )
        return padded


@dataclass(frozen=True, eq=False)
class Items:
    layout: Layout
    values: Floats  # (items, columns): slope, step intercepts, extras; 0 where an item lacks one
    errors: ItemErrors | None = None  # over which `curves` is to average

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_categories(self) -> Ints:
        return self.layout.n_categories

    @property
    def steps(self) -> slice:
        return self.layout.steps

    @property
    def has_step(self) -> Mask:
        return self.layout.has_step

    @property
    def slopes(self) -> Floats:
        return self.values[:, SLOPE]

    @property
    def intercepts(self) -> Floats:
        """(items, steps)"""
        return self.values[:, self.steps]

    def at(self, values: Floats) -> "Items":
        """With other values of the same shape."""
        return Items(self.layout, values, self.errors)

    def take(self, chosen: Ints | Mask) -> "Items":
        errors = self.errors and self.errors.take(chosen)
        return Items(self.layout.take(chosen), self.values[chosen], errors)

    def trimmed(self) -> "Items":
        """Without the columns of steps that none of these items has."""
        n_steps = int(self.n_categories.max()) - 1
        values = np.delete(self.values, slice(1 + n_steps, self.steps.stop), axis=1)
        return Items(replace(self.layout, n_steps=n_steps), values, self.errors)

    def admissible(self) -> "Items":
        """The nearest parameters that define probabilities."""
        values = self.values
        for block in self.layout.blocks:
            if block.family.is_cumulative and block.n_categories > 2:
                gaps = _LEAST_GAP * np.arange(1, block.n_categories)
                place, values = (block.items, slice(1, block.n_categories)), values.copy()
                values[place] = np.minimum.accumulate(values[place] + gaps, axis=1) - gaps
        return self if values is self.values else self.at(values)

    @cached_property
    def attenuation(self) -> Floats | None:
        """k = 1/√(1 + πv/8): a logistic curve is so much flatter, averaged over a variance v."""
        return self.errors and 1 / np.sqrt(1 + np.pi / 8 * self.errors.logit_variance)

    @cached_property
    def exponential(self) -> Exponential:
        """For a layout that is."""
        errors, layout = _NO_ERRORS, self.layout
        if self.errors and self.attenuation is not None:
            errors = self.attenuation, self.errors.precision, self.errors.center
        values = np.ascontiguousarray(self.values)
        return Exponential(values, layout.n_categories, layout.first_row, *errors)

    def curves(self, nodes: Floats) -> ItemCurves:
        return ItemCurves(self, nodes)

    def curves_of(self, block: ItemBlock, nodes: Floats, rows: Floats | None = None) -> Curves:
        """At the block's own values, or at these `rows`.

        With `errors`, `p` is the mean probability, and `log_p` the mean of its log. That
        is log p(k · logits)/k for the `attenuation` k, whose derivative is the mean residual.
        """
        rows = self.values.take(block.items, axis=0) if rows is None else rows
        values = rows.take(block.columns, axis=1)
        if self.errors is None or self.attenuation is None:
            return block.family.curves(values, nodes)
        _flatten(values, block.items, block.n_categories, self.attenuation)
        curves = block.family.curves(values, nodes)
        _average(curves, block.items, self.attenuation, self.errors, nodes)
        return curves

    def ability_gradients(self, curves: ItemCurves) -> list[Floats]:
        """∂ log p / ∂θ, for each block: (items, categories, nodes)."""
        return [
            self.slopes[block.items, None, None] * own.gradient[:, :, 1 : block.n_categories].sum(2)
            for block, own in zip(self.layout.blocks, curves.by_block, strict=True)
        ]

    def ability_gradient(self, curves: ItemCurves) -> Floats:
        """The same over all items."""
        return self.layout.by_item(self.ability_gradients(curves))

    def information(self, curves: ItemCurves) -> Floats:
        """Fisher information about ability: (items, nodes)."""
        information = np.empty((len(self), curves.by_block[0].p.shape[2]))
        parts = self.layout.blocks, curves.by_block, self.ability_gradients(curves)
        for block, own, gradient in zip(*parts, strict=True):
            information[block.items] = (own.p * gradient**2).sum(axis=1)
        return information

    def location_and_unit(self) -> tuple[float, float]:
        """Roughly where on the scale the items measure, and over how wide a step."""
        weight = self.slopes[:, None] * self.has_step
        location = -np.vdot(weight, self.intercepts) / (np.vdot(weight, weight) + 1e-12)
        return float(location), typical_unit(self.slopes)

    def scale_directions(self) -> Floats:
        """How `rescaled` moves the values, per unit of origin and of unit: (2, items, columns)."""
        directions = np.zeros((2, *self.values.shape))
        directions[0, :, self.steps] = self.slopes[:, None] * self.has_step
        directions[1, :, SLOPE] = self.slopes
        return directions

    def rescaled(self, origin: float | Floats, unit: float | Floats) -> "Items":
        """The same curves on the scale (θ − origin)/unit, which may differ by item."""
        move = np.empty((2, len(self.values)))
        move[0], move[1] = origin, unit
        return self.at(_rescaled(np.ascontiguousarray(self.values), self.layout.n_categories, move))


@kernel
def _rescaled(values: Floats, n_categories: Ints, move: Floats) -> Floats:
    moved = values.copy()
    for item in range(len(values)):
        for step in range(1, n_categories[item]):
            moved[item, step] += move[0, item] * values[item, SLOPE]
        moved[item, SLOPE] *= move[1, item]
    return moved


@kernel
def _flatten(values: Floats, items: Ints, n_categories: int, attenuation: Floats) -> None:
    for at, item in enumerate(items):
        for column in range(n_categories):
            values[at, column] *= attenuation[item]


@kernel
def _average(
    curves: Curves, items: Ints, attenuation: Floats, errors: ItemErrors, nodes: Floats
) -> None:
    (_, log_p, gradient), (_, n_categories, width, _) = curves, curves.gradient.shape
    for at, item in enumerate(items):
        factor, weight = 1 / attenuation[item], errors.precision[item] / 2
        if factor == 1 and weight == 0:
            continue
        for node in range(0, len(nodes), WIDTH):
            apart = load(nodes, node) - errors.center[item]
            for x in range(n_categories):
                averaged = load(log_p, (at, x, node)) * factor - apart * apart * weight
                store(log_p, (at, x, node), averaged)
                for extra in range(n_categories, width):
                    place = at, x, extra, node
                    store(gradient, place, load(gradient, place) * factor)


def typical_unit(slopes: Floats) -> float:
    """A guess at the SD of ability. It differs from 1 only for slopes on quite another scale."""
    steepness = float(np.sqrt(slopes @ slopes / len(slopes)))
    return 1.0 if 0.2 < steepness < 5 or steepness < 1e-6 else 1 / steepness
