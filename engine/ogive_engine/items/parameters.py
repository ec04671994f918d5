"""The items' parameters as the solvers hold them, and the curves that they define."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.blocks import WIDTH, load, store
from ogive_engine.compiled import in_parallel, kernel
from ogive_engine.items.families.base import EXPECTED, OBSERVED, SLOPE, Curves, Derivatives
from ogive_engine.items.families.exponential import NO_ERRORS, Exponential
from ogive_engine.items.layout import ItemBlock, Layout

# The least gap between the intercepts of a cumulative family.
_LEAST_GAP = 1e-6
_ENTRIES_AT_ONCE = 200_000  # of the gradient, so that a piece stays in the cache


class ItemErrors(NamedTuple):
    """What the log likelihood loses, on average, to the errors of thin items' parameters.

    Fitted at their modes, such items would seem to know more than they do, and bend the scale.
    """

    logit_variance: Floats  # (items,): flattens each curve
    # A doubtful slope costs −precision·(θ − center)²/2 besides, where the center is its takers'.
    precision: Floats
    center: Floats
    by_slope: Floats  # and the item gains this times its slope

    def take(self, chosen: Ints | Mask) -> "ItemErrors":
        return ItemErrors._make(part[chosen] for part in self)

    def rescaled(self, origin: Floats, unit: Floats) -> "ItemErrors":
        """On the scale (θ − origin)/unit."""
        center, by_slope = (self.center - origin) / unit, self.by_slope / unit
        return ItemErrors(self.logit_variance, self.precision * unit**2, center, by_slope)


@dataclass(frozen=True, eq=False)
class ItemCurves:
    """The items' curves at some nodes. Each array is made on demand."""

    items: "Items"
    nodes: Floats

    @property
    def layout(self) -> Layout:
        return self.items.layout

    def pieces(self) -> Iterable[tuple[ItemBlock, Curves]]:
        """A few like items at a time, since the gradient has a row for each category and column."""
        is_small = self.layout.n_rows * self.layout.width * len(self.nodes) <= _ENTRIES_AT_ONCE
        return self._kept_pieces if is_small else self._new_pieces()

    @cached_property
    def _kept_pieces(self) -> list[tuple[ItemBlock, Curves]]:
        return list(self._new_pieces())

    def _new_pieces(self) -> Iterator[tuple[ItemBlock, Curves]]:
        spare = -len(self.nodes) % WIDTH
        whole = np.append(self.nodes, np.zeros(spare)) if spare else self.nodes
        for block in self.layout.blocks:
            size = block.n_categories
            at_once = max(_ENTRIES_AT_ONCE // (size * len(block.columns) * len(whole)), 1)
            for first in range(0, len(block.items), at_once):
                some, row = block.items[first : first + at_once], block.rows.start + first * size
                piece = block._replace(items=some, rows=slice(row, row + len(some) * size))
                curves = self.items.curves_of(piece, whole)
                yield piece, Curves._make(own[..., :-spare] for own in curves) if spare else curves

    def _by_item(self, part: Callable[[Curves], Floats]) -> Floats:
        """(items, categories, nodes), with 0 for a category that is lacking."""
        padded = np.zeros((len(self.items), self.layout.steps.stop, len(self.nodes)))
        for piece, curves in self.pieces():
            padded[piece.items, : piece.n_categories] = part(curves)
        return padded

    @cached_property
    def p(self) -> Floats:
        return self._by_item(lambda curves: curves.p)

    @cached_property
    def log_p(self) -> Floats:
        return self._by_item(lambda curves: curves.log_p)

    @cached_property
    def table(self) -> Floats:
        """Log probabilities as (rows, nodes), for a whole number of SIMD blocks."""
        if self.layout.is_exponential:
            return self.items.exponential.log_p(self.nodes)
        table = np.empty((self.layout.n_rows, len(self.nodes)))
        self.items.for_each_piece(lambda piece: self.items.set_log_p(piece, self.nodes, table))
        return table

    @cached_property
    def gradient(self) -> Floats:
        """(items, categories, columns, nodes), which is large where some item is wide."""
        layout = self.layout
        padded = np.zeros((len(self.items), layout.steps.stop, layout.width, len(self.nodes)))
        for piece, own in self.pieces():
            padded[np.ix_(piece.items, np.arange(piece.n_categories), piece.columns)] = own.gradient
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
        errors, layout = NO_ERRORS, self.layout
        if self.errors and self.attenuation is not None:
            errors = self.attenuation, self.errors.precision, self.errors.center
        values = np.ascontiguousarray(self.values)
        return Exponential(values, layout.n_categories, layout.first_row, *errors)

    def curves(self, nodes: Floats) -> ItemCurves:
        return ItemCurves(self, nodes)

    def curves_of(self, block: ItemBlock, nodes: Floats) -> Curves:
        """With `errors`, `p` is the mean probability, and `log_p` the mean of its log.

        That is log p(k · logits)/k for the `attenuation` k, whose derivative is the mean residual.
        """
        curves = block.family.curves(self._flattened(block), nodes)
        if self.errors and self.attenuation is not None:
            _average(curves.log_p, block.items, self.attenuation, self.errors, nodes)
            extras = curves.gradient[:, :, block.n_categories :]
            extras /= self.attenuation[block.items, None, None, None]
        return curves

    def set_log_p(self, block: ItemBlock, nodes: Floats, table: Floats) -> None:
        """Fills the block's rows of a table with the `log_p` of its curves."""
        block.family.set_log_p(self._flattened(block), nodes, block.of_table(table))
        if self.errors and self.attenuation is not None:
            _average(block.of_table(table), block.items, self.attenuation, self.errors, nodes)

    def derivatives(self, counts: Floats, nodes: Floats) -> Derivatives:
        """Of Σ counts · log p, where both are (rows, nodes)."""
        sums = Derivatives.zeros(*self.values.shape)
        attenuation = np.ones(len(self)) if self.attenuation is None else self.attenuation

        def add(piece: ItemBlock) -> None:
            own = piece.family.derivatives(self._flattened(piece), nodes, piece.of_table(counts))
            _put(own, piece.items, piece.columns, piece.n_categories, attenuation, sums)

        self.for_each_piece(add)
        return sums

    def for_each_piece(self, work: Callable[[ItemBlock], None]) -> None:
        pieces = self.layout.pieces
        list(
            map(work, pieces)
            if len(pieces) == len(self.layout.blocks)
            else in_parallel(work, pieces)
        )

    def _flattened(self, block: ItemBlock) -> Floats:
        """The block's own columns of the values, with the logits times the `attenuation`."""
        values = self.values.take(block.items, axis=0).take(block.columns, axis=1)
        if self.attenuation is not None:
            values[:, : block.n_categories] *= self.attenuation.take(block.items)[:, None]
        return values

    def ability_gradient(self, piece: ItemBlock, curves: Curves) -> Floats:
        """∂ log p / ∂θ: (the piece's items, categories, nodes)."""
        by_logit = curves.gradient[:, :, 1 : piece.n_categories].sum(axis=2)
        return self.slopes[piece.items, None, None] * by_logit  # type: ignore[no-any-return]

    def information(self, curves: ItemCurves) -> Floats:
        """Fisher information about ability: (items, nodes)."""
        information = np.empty((len(self), len(curves.nodes)))
        for piece, own in curves.pieces():
            information[piece.items] = (own.p * self.ability_gradient(piece, own) ** 2).sum(axis=1)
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
def _average(
    log_p: Floats, items: Ints, attenuation: Floats, errors: ItemErrors, nodes: Floats
) -> None:
    for at, item in enumerate(items):
        factor, weight = 1 / attenuation[item], errors.precision[item] / 2
        for node in range(0, len(nodes) if factor != 1 or weight else 0, WIDTH):
            apart = load(nodes, node) - errors.center[item]
            for x in range(log_p.shape[1]):
                averaged = load(log_p, (at, x, node)) * factor - apart * apart * weight
                store(log_p, (at, x, node), averaged)


@kernel
def _put(
    own: Derivatives,
    items: Ints,
    columns: Ints,
    n_logits: int,
    attenuation: Floats,
    sums: Derivatives,
) -> None:
    """A block's derivatives in their places, by the chain rule for log p(k · logits)/k."""
    for at, item in enumerate(items):
        k = attenuation[item]
        for one, row in enumerate(columns):
            factor = 1.0 if one < n_logits else 1 / k
            sums.gradient[item, row] = factor * own.gradient[at, one]
            for other, column in enumerate(columns):
                both = factor * (k if other < n_logits else 1.0)
                for kind in EXPECTED, OBSERVED:
                    joint = both * own.information[at, kind, one, other]
                    sums.information[item, kind, row, column] = joint


def typical_unit(slopes: Floats) -> float:
    """A guess at the SD of ability. It differs from 1 only for slopes on quite another scale."""
    steepness = float(np.sqrt(slopes @ slopes / len(slopes)))
    return 1.0 if 0.2 < steepness < 5 or steepness < 1e-6 else 1 / steepness
