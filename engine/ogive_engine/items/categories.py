"""Which category a submitted score stands for, on an item that has been calibrated."""

from bisect import bisect
from collections.abc import Sequence

import numpy as np

from ogive_engine.arrays import Ints
from ogive_engine.limits import MAX_SCORE
from ogive_engine.schema.results import ItemEstimate

NO_CATEGORY = -2


def category_table(items: Sequence[ItemEstimate], n_categories: Ints) -> Ints:
    """(items, scores after any reversal)"""
    table = np.full((len(items), MAX_SCORE + 1), NO_CATEGORY, np.int8)
    table[:, :2] = 0, 1
    for row, (item, size) in enumerate(zip(items, n_categories.tolist(), strict=True)):
        if item.categories or size > 2:
            table[row] = NO_CATEGORY
            table[row, item.categories or slice(size)] = range(size)
        for score in item.merged_scores or ():
            table[row, score] = max(bisect(item.categories or (), score) - 1, 0)
    return table
