"""Where each item's parameters and categories stand in the arrays that hold all items.

Parameters are a row per item, as wide as the widest item needs. Tables over nodes are far larger,
so they have just a row for each category that exists, and like items' rows lie together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.items.families.base import Family, family_of
from ogive_engine.schema.models import ItemModel

_ROWS_PER_THREAD = 1_000


class ItemBlock(NamedTuple):
    """The items of one family with one number of categories."""

    family: Family
    n_categories: int
    items: Ints
    columns: Ints  # of their parameters
    rows: slice  # of their categories, in a table

    def of_table(self, table: Floats) -> Floats:
        """A view as (items, categories, …)."""
        return table[self.rows].reshape(len(self.items), self.n_categories, *table.shape[1:])

    def pieces(self) -> list["ItemBlock"]:
        n_pieces = min(len(self.items) * self.n_categories // _ROWS_PER_THREAD, 4)
        if n_pieces < 2:
            return [self]
        pieces, size = [], -(-len(self.items) // n_pieces)
        for first in range(0, len(self.items), size):
            items, row = (
                self.items[first : first + size],
                self.rows.start + first * self.n_categories,
            )
            rows = slice(row, row + len(items) * self.n_categories)
            pieces.append(ItemBlock(self.family, self.n_categories, items, self.columns, rows))
        return pieces


@dataclass(frozen=True, eq=False)
class Layout:
    families: tuple[Family, ...]
    family_index: Ints  # each item's, among the `families`
    n_categories: Ints
    n_steps: int  # columns for step intercepts

    @classmethod
    def of(
        cls, families: Family | Sequence[Family], n_categories: Ints, n_steps: int | None = None
    ) -> "Layout":
        """From one family for all, or one for each item."""
        n_categories = n_categories.astype(np.int64)
        n_steps = int(n_categories.max(initial=2)) - 1 if n_steps is None else n_steps
        if isinstance(families, Family):
            return cls((families,), np.zeros(len(n_categories), np.int64), n_categories, n_steps)
        number = {family: at for at, family in enumerate(dict.fromkeys(families))}
        index = np.array([number[family] for family in families], np.int64)
        return cls(tuple(number), index, n_categories, n_steps)

    @classmethod
    def of_model(cls, model: ItemModel, item_ids: Sequence[str], n_categories: Ints) -> "Layout":
        if not model.item_types:
            return cls.of(family_of(model.type, model.link_function), n_categories)
        types = (model.type_of(name) for name in item_ids)
        return cls.of([family_of(kind, model.link_function) for kind in types], n_categories)

    def take(self, chosen: Ints | Mask) -> "Layout":
        index, n_categories = self.family_index[chosen], self.n_categories[chosen]
        return Layout(self.families, index, n_categories, self.n_steps)

    @cached_property
    def extras(self) -> tuple[str, ...]:
        """Of any of the families, in the order of their columns."""
        return tuple(dict.fromkeys(name for family in self.families for name in family.extras))

    @cached_property
    def is_exponential(self) -> bool:
        return all(family.is_exponential for family in self.families)

    @cached_property
    def is_cumulative(self) -> Mask:
        """For each item."""
        return np.array([family.is_cumulative for family in self.families])[self.family_index]

    @cached_property
    def steps(self) -> slice:
        """The columns of the step intercepts."""
        return slice(1, 1 + self.n_steps)

    @cached_property
    def width(self) -> int:
        return 1 + self.n_steps + len(self.extras)

    @cached_property
    def has_step(self) -> Mask:
        """(items, steps)"""
        return np.arange(1, 1 + self.n_steps) < self.n_categories[:, None]

    @cached_property
    def exists(self) -> Mask:
        """The parameters that each item has: (items, columns)."""
        exists = np.zeros((len(self.n_categories), self.width), np.bool_)
        for block in self.blocks:
            exists[block.items[:, None], block.columns] = True
        return exists

    @cached_property
    def blocks(self) -> list[ItemBlock]:
        kind, blocks, first = self.family_index * (self.n_steps + 2) + self.n_categories, [], 0
        for own in np.flatnonzero(np.bincount(kind)).tolist():
            index, size = divmod(own, self.n_steps + 2)
            family, items = self.families[index], np.flatnonzero(kind == own)
            extras = [self.steps.stop + self.extras.index(name) for name in family.extras]
            rows = slice(first, first + len(items) * size)
            blocks.append(ItemBlock(family, size, items, np.array([*range(size), *extras]), rows))
            first = rows.stop
        return blocks

    @cached_property
    def pieces(self) -> list[ItemBlock]:
        """The blocks, with the large ones cut for threads."""
        return [piece for block in self.blocks for piece in block.pieces()]

    @cached_property
    def is_uniform(self) -> bool:
        """Whether one block fills all rows and columns, so that nothing need be rearranged."""
        return len(self.blocks) == 1 and len(self.blocks[0].columns) == self.width

    @cached_property
    def first_row(self) -> Ints:
        """The row of each item's category 0, in a table."""
        first = np.empty(len(self.n_categories), np.int64)
        for block in self.blocks:
            first[block.items] = np.arange(block.rows.start, block.rows.stop, block.n_categories)
        return first

    @cached_property
    def n_rows(self) -> int:
        return int(self.n_categories.sum())

    def as_table(self, by_block: Sequence[Floats]) -> Floats:
        """From each block's (items, categories, n) to (rows, n)."""
        tables = [part.reshape(-1, part.shape[2]) for part in by_block]
        return tables[0] if len(tables) == 1 else np.concatenate(tables)

    def by_item(self, by_block: Sequence[Floats]) -> Floats:
        """From the same to (items, most categories, n), with 0 for a category that is lacking."""
        if self.is_uniform:
            return by_block[0]
        padded = np.zeros((len(self.n_categories), 1 + self.n_steps, by_block[0].shape[2]))
        for block, part in zip(self.blocks, by_block, strict=True):
            padded[block.items, : block.n_categories] = part
        return padded
