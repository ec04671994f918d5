"""Reduces responses to what Rasch likelihoods see: raw-score groups and category totals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.data.subsets import gathered

# Each group's first cell, each cell's item, each item's categories; each group's form, score, mass.
GroupArrays = tuple[Ints, Ints, Ints, Ints, Ints, Floats]


@dataclass(frozen=True, eq=False)
class ScoreGroups:
    """Persons with the same form and raw score, ordered by both. Extreme scores are in none.

    A *cell* is one item of one group: group g has the cells `start[g]` to `start[g + 1]`, in the
    order of its form's items.
    """

    responses: Responses
    n_categories: Ints
    raw_score: Ints  # (persons,)
    person_group: Ints  # (persons,), −1 for none
    form: Ints
    score: Ints
    mass: Floats
    start: Ints
    counts: Floats  # (cells, categories)

    @classmethod
    def of(cls, responses: Responses, n_categories: Ints) -> "ScoreGroups":
        chunks = split_evenly(responses.person_start, 200_000)
        scores, start, raw = responses.scores, responses.person_start, responses.raw_scores
        forms = responses.person_form, responses.form_start, responses.form_items
        group, form, score, mass, cells = _grouped(*forms, n_categories, raw, responses.mass)
        shape = int(cells[-1]), int(n_categories.max())
        given = scores, start, group, cells, responses.mass, shape
        few = chunks if 50 * shape[0] < len(scores) else [(0, responses.n_persons)]
        first, *rest = in_parallel(lambda chunk: _count(*given, *chunk), few)
        return cls(responses, n_categories, raw, group, form, score, mass, cells, sum(rest, first))

    def __len__(self) -> int:
        return len(self.form)

    @cached_property
    def lengths(self) -> Ints:
        return self.start[1:] - self.start[:-1]

    @cached_property
    def item(self) -> Ints:
        """Each cell's item."""
        return gathered(self.responses.form_items, self.responses.form_start[self.form], self.start)

    @cached_property
    def cell_group(self) -> Ints:
        return np.arange(len(self), dtype=np.int32).repeat(self.lengths)

    @cached_property
    def totals(self) -> Floats:
        """(items, categories)"""
        return self.by_item(self.counts)

    @cached_property
    def arrays(self) -> GroupArrays:
        """As kernels take them."""
        return self.start, self.item, self.n_categories, self.form, self.score, self.mass

    def by_item(self, by_cell: Floats) -> Floats:
        """Sums (cells, n) to (items, n)."""
        return _by_item(self.item, by_cell, len(self.n_categories))

    def subset(self, chosen: Mask) -> "ScoreGroups":
        """Only these groups."""
        number = np.append(np.where(chosen, np.cumsum(chosen) - 1, -1), -1).astype(np.int32)
        start, width = np.append(0, np.cumsum(self.lengths[chosen])), self.counts.shape[1]
        counts = gathered(self.counts.ravel(), self.start[:-1][chosen] * width, start * width)
        return replace(
            self,
            person_group=number[self.person_group],
            form=self.form[chosen],
            score=self.score[chosen],
            mass=self.mass[chosen],
            start=start,
            counts=counts.reshape(-1, width),
        )


@kernel
def _grouped(
    person_form: Ints,
    form_start: Ints,
    form_items: Ints,
    n_categories: Ints,
    raw: Ints,
    mass: Floats,
) -> tuple[Ints, Ints, Ints, Floats, Ints]:
    """Each person's group; and each group's form, score, mass and first cell."""
    # A key for each form and score; the highest of one form is the 0 of the next.
    offsets = np.zeros(len(form_start), np.int64)
    for own in range(len(form_start) - 1):
        points = 0
        for at in range(form_start[own], form_start[own + 1]):
            points += n_categories[form_items[at]] - 1
        offsets[own + 1] = offsets[own] + points
    by_key = np.zeros(offsets[-1] + 1)
    for person, own in enumerate(person_form):
        key = offsets[own] + raw[person]
        if offsets[own] < key < offsets[own + 1] and form_start[own + 1] - form_start[own] > 1:
            by_key[key] += mass[person]
    keys, number = np.flatnonzero(by_key), np.full(len(by_key), -1, np.int32)
    form, cells, own = np.empty_like(keys), np.zeros(len(keys) + 1, np.int64), 0
    for at, key in enumerate(keys):
        while offsets[own + 1] < key:
            own += 1
        number[key], form[at] = at, own
        cells[at + 1] = cells[at] + form_start[own + 1] - form_start[own]
    group = np.empty(len(raw), np.int32)
    for person in range(len(raw)):
        group[person] = number[offsets[person_form[person]] + raw[person]]
    return group, form, keys - offsets[form], by_key[keys], cells


@kernel
def _count(
    scores: Ints,
    start: Ints,
    person_group: Ints,
    cells: Ints,
    mass: Floats,
    shape: tuple[int, int],
    first: int,
    last: int,
) -> Floats:
    counts = np.zeros(shape)
    for person in range(first, last):
        if person_group[person] >= 0:
            own, weight = scores[start[person] : start[person + 1]], mass[person]
            target = counts[cells[person_group[person]] :]
            for position in range(len(own)):
                target[position, np.uint8(own[position])] += weight
    return counts


@kernel
def _by_item(item: Ints, by_cell: Floats, n_items: int) -> Floats:
    sums = np.zeros((n_items, by_cell.shape[1]))
    for cell in range(len(item)):
        for column in range(by_cell.shape[1]):
            sums[np.uint32(item[cell]), column] += by_cell[cell, column]
    return sums
