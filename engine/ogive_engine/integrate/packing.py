"""Each person's responses as rows of a table, so that a log likelihood is a sum of rows.

The first rows stand for one category of one item each. For a form with many persons, further rows
stand for each pattern of answers to a *bundle* of its items, so that one look serves up to eight.
Scattered gaps would give everybody a form of their own, so there a gap counts as one more category,
whose row is 0.
"""

from dataclasses import dataclass

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.items.layout import Layout

# A bundle's table is built on every pass, so it must have fewer rows than there are persons.
_PERSONS_PER_PATTERN = 12
# Gaps are packed where at least this share of the cells is observed, mostly in rare forms.
_MOSTLY_OBSERVED, _FOR_GAPS = 0.6, 243


@dataclass(frozen=True, eq=False)
class Packing:
    start: Ints  # person i has rows[start[i]:start[i + 1]]
    rows: Ints
    # An entry per item in a bundle: the bundle's first row, its patterns before this item, and the
    # item's first row and number of categories.
    members: Ints
    n_rows: int
    categories: Ints | slice  # the rows of the items' categories, in the order of the `Layout`

    @classmethod
    def of(cls, responses: Responses, layout: Layout, most_patterns: int) -> "Packing":
        sizes = np.bincount(responses.person_form, minlength=responses.n_forms)
        n_categories, first_row, arrays = layout.n_categories, layout.first_row, responses.layout
        categories: Ints | slice = slice(layout.n_rows)
        n_persons, n_items = responses.n_persons, responses.n_items
        is_dense = len(responses.scores) >= _MOSTLY_OBSERVED * n_persons * n_items
        is_rare = sizes < _PERSONS_PER_PATTERN * 9
        if is_dense and sizes @ is_rare > n_persons / 2 > _PERSONS_PER_PATTERN * 27:
            earlier = np.argsort(np.argsort(first_row))  # each of which has a row for its gap
            first_row, n_categories = first_row + earlier, n_categories + 1
            categories = np.delete(np.arange(layout.n_rows + n_items), first_row + n_categories - 1)
            arrays, sizes = _with_gaps(arrays, layout.n_categories), np.array([n_persons])
            most_patterns = _FOR_GAPS
        _, person_start, person_form, form_start, form_items = arrays
        limits = np.minimum(sizes // _PERSONS_PER_PATTERN, most_patterns)
        members, member_start, form_rows, n_rows = _plan_bundles(
            form_start, form_items, limits, n_categories, first_row
        )
        start = np.zeros(n_persons + 1, np.int64)
        np.cumsum(form_rows[person_form], out=start[1:])
        rows = np.empty(start[-1], np.uint32)

        def pack(chunk: tuple[int, int]) -> None:
            _pack(arrays, members, member_start, first_row, start, rows, *chunk)

        list(in_parallel(pack, split_evenly(person_start, 200_000)))
        return cls(start, rows, members, n_rows, categories)

    def table(self, by_category: Floats) -> Floats:
        """From a row for each category, as `Layout` orders them, to one for each pattern too."""
        table = aligned_empty(self.n_rows, by_category.shape[1])
        if not isinstance(self.categories, slice):
            table[: len(by_category) + len(self.members)] = 0
        table[self.categories] = by_category
        _fill_bundles(table, self.members)
        return table

    def fold(self, by_row: Floats) -> Floats:
        """The transpose of `table`: credits each pattern to its categories. Spoils `by_row`."""
        _fold_bundles(by_row, self.members)
        return by_row[self.categories]


def aligned_empty(n_rows: int, n_columns: int) -> Floats:
    """Starts on a cache line, so that reading a block of nodes touches one line and not two."""
    if n_columns % 8:
        return np.empty((n_rows, n_columns))
    buffer = np.empty(n_rows * n_columns + 8)
    skip = -buffer.ctypes.data % 64 // 8
    return buffer[skip : skip + n_rows * n_columns].reshape(n_rows, n_columns)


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


@kernel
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


@kernel
def _fill_bundles(table: Floats, members: Ints) -> None:
    flat, width = table.ravel(), table.shape[1]
    for member in range(len(members)):
        first, patterns, item_row, size = members[member]
        earlier = flat[first * width : (first + patterns) * width]
        if patterns == 1:
            earlier[:] = 0
        # Category 0 comes last, because its patterns take the place of the earlier ones.
        for category in range(size - 1, -1, -1):
            target, added = (
                flat[(first + category * patterns) * width :],
                table[item_row + category],
            )
            for pattern in range(patterns):
                for column in range(width):
                    at = np.uint64(pattern * width + column)
                    target[at] = earlier[at] + added[column]


@kernel
def _fold_bundles(sums: Floats, members: Ints) -> None:
    flat, width = sums.ravel(), sums.shape[1]
    for member in range(len(members) - 1, -1, -1):
        first, patterns, item_row, size = members[member]
        earlier = flat[first * width :]
        for category in range(size):
            source, credited = (
                flat[(first + category * patterns) * width :],
                sums[item_row + category],
            )
            for pattern in range(patterns):
                for column in range(width):
                    credited[column] += source[np.uint64(pattern * width + column)]
            if category:
                for at in range(patterns * width):
                    earlier[at] += source[at]
