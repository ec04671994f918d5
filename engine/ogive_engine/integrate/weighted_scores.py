"""What the scores add to a posterior in an exponential family, so that its table needs only a row
for each item and not one for each category.

A person's log likelihood is t·θ + d + Σ log P(0 | θ) over their items, with t = Σ slope·score.
"""

from functools import reduce
from operator import iadd

import numpy as np

from ogive_engine.arrays import Floats, Ints, as_index
from ogive_engine.compiled import bare, bare_kernel, in_parallel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.packing import Packing
from ogive_engine.items.layout import Layout
from ogive_engine.items.parameters import Items


class WeightedScores:
    def __init__(self, responses: Responses, layout: Layout) -> None:
        n_items, items = responses.n_items, responses.cells()[1].view(np.uint32)
        no_bundles = np.empty((0, 4), np.int64)
        self.by_item = Packing(
            responses.person_start, items, no_bundles, n_items, np.arange(n_items)
        )
        self._rows, self._n_rows = layout.first_row.astype(np.uint32)[items], layout.n_rows
        self._rows += responses.scores.view(np.uint8)
        self._chunks = split_evenly(responses.person_start, 100_000, most=4)

    def terms(self, items: Items) -> tuple[Floats, Floats]:
        """Each person's t and d."""
        start, by_row = self.by_item.start, items.exponential.linear_terms()
        t, d = np.empty(len(start) - 1), np.empty(len(start) - 1)
        list(
            in_parallel(lambda some: _sum_all(start, self._rows, by_row, t, d, *some), self._chunks)
        )
        return t, d

    def moments(self, mass: Floats, mean: Floats) -> Floats:
        """The mass of each answer, and its Σθ, from each person's posterior `mean`: (rows, 2)."""

        def part(some: tuple[int, int]) -> Floats:
            by_row = np.zeros((self._n_rows, 2))
            _credit_all(self.by_item.start, self._rows, mass, mean, by_row, *some)
            return by_row

        return reduce(iadd, in_parallel(part, self._chunks))


@bare
def sum_terms(start: Ints, rows: Ints, by_row: Floats, person: int) -> tuple[float, float]:
    """The person's t and d, from what each row adds to them."""
    t, d, at = 0.0, 0.0, np.uint64(start[as_index(person)])
    while at < np.uint64(start[as_index(person + 1)]):
        t, d, at = t + by_row[rows[at], 0], d + by_row[rows[at], 1], at + np.uint64(1)
    return t, d


@bare
def credit(start: Ints, rows: Ints, by_row: Floats, person: int, mass: float, mean: float) -> None:
    """Adds the person's mass, and that times their posterior mean, to each of their rows."""
    for at in range(np.uint64(start[as_index(person)]), np.uint64(start[as_index(person + 1)])):
        row = rows[at]
        by_row[row, 0] += mass
        by_row[row, 1] += mass * mean


@bare_kernel
def _sum_all(
    start: Ints, rows: Ints, by_row: Floats, t: Floats, d: Floats, first: int, last: int
) -> None:
    for person in range(first, last):
        t[person], d[person] = sum_terms(start, rows, by_row, person)


@bare_kernel
def _credit_all(
    start: Ints, rows: Ints, mass: Floats, mean: Floats, by_row: Floats, first: int, last: int
) -> None:
    for person in range(first, last):
        credit(start, rows, by_row, person, mass[person], mean[person])
