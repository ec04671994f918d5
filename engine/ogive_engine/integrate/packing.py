"""Each person's responses as rows of a table, so that a log likelihood is a sum of rows.

The first rows stand for one category of one item each. For a form with many persons, further rows
stand for each pattern of answers to a *bundle* of its items, so that one look serves up to eight.
Scattered gaps would give everybody a form of their own, so there a gap counts as one more category,
whose row is 0.
"""

from dataclasses import dataclass

import numpy as np

from ogive_engine.arrays import Floats, Ints, aligned_zeros, as_index
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import bare, bare_kernel, in_parallel, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.items.layout import Layout

# A bundle's table is built on every pass, so it must have fewer rows than there are persons.
_PERSONS_PER_PATTERN = 12
# Gaps are packed where at least this share of the cells is observed, mostly in rare forms.
_MOSTLY_OBSERVED, _FOR_GAPS = 0.6, 81
# Bundles get smaller, down to pairs, until their table is no larger than this.
_FLOATS_IN_CACHE = 2**18
_ROWS_PER_THREAD = 40_000


@dataclass(frozen=True, eq=False)
class Packing:
    start: Ints  # person i has rows[start[i]:start[i + 1]]
    rows: Ints
    # An entry per item in a bundle: the bundle's first row, its patterns before this item, and the
    # item's first row and number of categories.
    members: Ints
    n_rows: int
    categories: Ints  # the rows of the items' categories, in the order of the `Layout`

    @classmethod
    def of(
        cls, responses: Responses, layout: Layout, most_patterns: int, width: int = 2
    ) -> "Packing":
        """With up to so many patterns to a bundle, for a table with so many columns."""
        sizes = np.bincount(responses.person_form, minlength=responses.n_forms)
        n_categories, first_row, arrays = layout.n_categories, layout.first_row, responses.layout
        categories = np.arange(layout.n_rows)
        n_persons, n_items = responses.n_persons, responses.n_items
        is_rare = sizes < _PERSONS_PER_PATTERN * 9
        is_scattered = sizes @ is_rare > n_persons / 2 > _PERSONS_PER_PATTERN * 27
        if is_scattered and is_mostly_observed(responses):
            earlier = np.argsort(np.argsort(first_row))  # each of which has a row for its gap
            first_row, n_categories = first_row + earlier, n_categories + 1
            categories = np.delete(np.arange(layout.n_rows + n_items), first_row + n_categories - 1)
            arrays, sizes = _with_gaps(arrays, layout.n_categories), np.array([n_persons])
            most_patterns = _FOR_GAPS
        _, person_start, person_form, form_start, form_items = arrays
        while True:
            limits = np.minimum(sizes // _PERSONS_PER_PATTERN, most_patterns)
            members, member_start, form_rows, n_rows = _plan_bundles(
                form_start, form_items, limits, n_categories, first_row
            )
            most_patterns //= 2
            if n_rows * width <= _FLOATS_IN_CACHE or most_patterns < n_categories.min() ** 2:
                break
        start = np.zeros(n_persons + 1, np.int64)
        np.cumsum(form_rows[person_form], out=start[1:])
        rows = np.empty(start[-1], np.uint32)

        def pack(chunk: tuple[int, int]) -> None:
            _pack(arrays, members, member_start, first_row, start, rows, *chunk)

        list(in_parallel(pack, split_evenly(person_start, 200_000)))
        return cls(start, rows, members, n_rows, categories)

    def table(self, by_category: Floats) -> Floats:
        """From a row for each category, as `Layout` orders them, to one for each pattern too."""
        return _table(np.ascontiguousarray(by_category), self.n_rows, self.categories, self.members)

    def fold(self, by_row: Floats) -> Floats:
        """The transpose of `table`: credits each pattern to its categories. Spoils `by_row`."""
        _fold_bundles(by_row, self.members)
        return by_row.take(self.categories, axis=0)

    def by_blocks(self, by_category: Floats, tables: Floats) -> Floats:
        """Fills a `table` for each block of nodes: (blocks, rows, WIDTH). One fits the cache."""

        def fill(chunk: tuple[int, int]) -> None:
            _fill_blocks(tables, by_category, self.categories, self.members, *chunk)

        list(in_parallel(fill, self._chunks(0, len(tables))))
        return tables

    def fold_blocks(self, parts: Floats, low: int, high: int) -> Floats:
        """The transpose of `by_blocks`, summed over several, which are 0 beyond a range of nodes.
        Leaves them all 0."""
        by_category = np.zeros((len(self.categories), parts.shape[1] * WIDTH))

        def fold(chunk: tuple[int, int]) -> None:
            _fold_blocks(parts, by_category, self.categories, self.members, *chunk)

        list(in_parallel(fold, self._chunks(low // WIDTH, high // WIDTH)))
        return by_category

    def new_blocks(self, n_nodes: int, *copies: int) -> Floats:
        return aligned_zeros(*copies, n_nodes // WIDTH, self.n_rows, WIDTH)

    def _chunks(self, first: int, last: int) -> list[tuple[int, int]]:
        """Of this range of blocks, for threads."""
        cuts = split_evenly(np.arange(first, last + 1) * self.n_rows, _ROWS_PER_THREAD, most=2)
        return [(first + low, first + high) for low, high in cuts]


def is_mostly_observed(responses: Responses) -> bool:
    return len(responses.scores) >= _MOSTLY_OBSERVED * responses.n_persons * responses.n_items


@kernel
def _with_gaps(layout: tuple[Ints, ...], gap: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """The `layout` of complete responses, with each item's score `gap` where it had none."""
    scores, person_start, person_form, form_start, form_items = layout
    n_persons, n_items = len(person_form), len(gap)
    cells, blank = np.empty((n_persons, n_items), np.int8), gap.astype(np.int8)
    for person in range(n_persons):
        row, own = cells[person], scores[person_start[person] : person_start[person + 1]]
        items = form_items[form_start[person_form[person]] :]
        for item in range(n_items):
            row[item] = blank[item]
        for position in range(len(own)):
            row[np.uint32(items[position])] = own[position]
    start, every = np.arange(n_persons + 1) * n_items, np.arange(n_items).astype(np.int32)
    return cells.ravel(), start, np.zeros(n_persons, np.int32), np.array([0, n_items]), every


@kernel
def _plan_bundles(
    form_start: Ints, form_items: Ints, limits: Ints, n_categories: Ints, item_row: Ints
) -> tuple[Ints, Ints, Ints, int]:
    n_forms, n_rows, fewest = len(limits), n_categories.sum(), n_categories.min()
    member_start, form_rows = np.zeros(n_forms + 1, np.int64), np.zeros(n_forms, np.int64)
    for form in range(n_forms):
        form_rows[form] = form_start[form + 1] - form_start[form]
        is_bundled = limits[form] >= fewest * fewest
        member_start[form + 1] = member_start[form] + form_rows[form] * is_bundled
    members = np.empty((member_start[-1], 4), np.int64)
    for form in range(n_forms):
        first_row, patterns = 0, limits[form] + 1
        for member in range(member_start[form], member_start[form + 1]):
            item = form_items[form_start[form] + member - member_start[form]]
            if patterns * n_categories[item] > limits[form]:
                first_row, patterns = n_rows, 1
            else:
                form_rows[form] -= 1
            members[member, 0], members[member, 1] = first_row, patterns
            members[member, 2], members[member, 3] = item_row[item], n_categories[item]
            patterns *= n_categories[item]
            n_rows = first_row + patterns
    return members, member_start, form_rows, n_rows


@bare_kernel
def _pack(
    layout: tuple[Ints, ...],
    members: Ints,
    member_start: Ints,
    item_row: Ints,
    start: Ints,
    rows: Ints,
    first: int,
    last: int,
) -> None:
    scores, person_start, person_form, form_start, form_items = layout
    for person in range(first, last):
        form, out = person_form[person], rows[start[person] : start[person + 1]]
        own = scores[person_start[person] : person_start[person + 1]]
        if member_start[form] == member_start[form + 1]:
            items = form_items[form_start[form] :]
            for position in range(len(own)):
                out[position] = item_row[np.uint32(items[position])] + own[position]
            continue
        plan, bundle, row = members[member_start[form] :], -1, 0
        for position in range(len(own)):
            if plan[position, 1] == 1:
                bundle, row = bundle + 1, plan[position, 0]
            row += plan[position, 1] * own[position]
            out[np.uint64(bundle)] = row


@bare
def _set_sum(table: Floats, row: int, one: int, other: int) -> None:
    """Sets a row to the sum of two."""
    row, one, other = as_index(row), as_index(one), as_index(other)
    if table.shape[1] == WIDTH:
        store(table, (row, 0), load(table, (one, 0)) + load(table, (other, 0)))
    else:
        for column in range(table.shape[1]):
            table[row, column] = table[one, column] + table[other, column]


@bare_kernel
def _fill_bundles(table: Floats, members: Ints) -> None:
    for member in range(len(members)):
        first, patterns, item_row, size = members[member]
        for column in range(table.shape[1] if patterns == 1 else 0):
            table[as_index(first), column] = 0.0
        # Category 0 comes last, because its patterns take the place of the earlier ones.
        for category in range(size - 1, -1, -1):
            for earlier in range(first, first + patterns):
                _set_sum(table, earlier + category * patterns, earlier, item_row + category)


@bare_kernel
def _fold_bundles(sums: Floats, members: Ints) -> None:
    for member in range(len(members) - 1, -1, -1):
        first, patterns, item_row, size = members[member]
        for category in range(size):
            for earlier in range(first, first + patterns):
                own = earlier + category * patterns
                _set_sum(sums, item_row + category, item_row + category, own)
                if category:
                    _set_sum(sums, earlier, earlier, own)


@kernel
def _table(by_category: Floats, n_rows: int, categories: Ints, members: Ints) -> Floats:
    table = np.zeros((n_rows, by_category.shape[1]))
    for at, row in enumerate(categories):
        for column in range(by_category.shape[1]):
            table[row, column] = by_category[at, column]
    _fill_bundles(table, members)
    return table


@kernel
def _fill_blocks(
    tables: Floats, by_category: Floats, categories: Ints, members: Ints, first: int, last: int
) -> None:
    for at, row in enumerate(categories):
        for block in range(first, last):
            store(tables, (block, row, 0), load(by_category, (at, block * WIDTH)))
    for block in range(first, last):
        _fill_bundles(tables[block], members)


@kernel
def _fold_blocks(
    parts: Floats,
    by_category: Floats,
    categories: Ints,
    members: Ints,
    first: int,
    last: int,
) -> None:
    for block in range(first, last):
        sums = parts[0, block]
        for part in range(1, len(parts)):
            for row in range(len(sums)):
                add_to(sums, (row, 0), load(parts, (part, block, row, 0)))
                store(parts, (part, block, row, 0), filled(0.0))
        _fold_bundles(sums, members)
    for at, row in enumerate(categories):
        for block in range(first, last):
            store(by_category, (at, block * WIDTH), load(parts, (0, block, row, 0)))
    for block in range(first, last):
        for row in range(parts.shape[2]):
            store(parts, (0, block, row, 0), filled(0.0))
