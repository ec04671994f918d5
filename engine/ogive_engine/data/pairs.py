"""Turns raters' sheets into a row per person, with a column for each pair of item and rater."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Ints
from ogive_engine.data.responses import Responses


class Pairs(NamedTuple):
    responses: Responses
    item: Ints  # of each column
    rater: Ints


def by_person(sheets: Responses) -> Pairs:
    """Responses without raters stay as they are, as if one rater had given all."""
    ratings = sheets.ratings
    if ratings is None:
        return Pairs(sheets, np.arange(sheets.n_items), np.zeros(sheets.n_items, np.int64))
    sheet, item = sheets.cells()
    pairs, pair = np.unique(ratings.rater[sheet] * sheets.n_items + item, return_inverse=True)
    rater, item = np.divmod(pairs, sheets.n_items)
    bare = sheets.regrouped(ratings.person[sheet], pair, len(ratings.person_ids))
    names = [sheets.item_ids[at] for at in item.tolist()]
    named = replace(bare, person_ids=ratings.person_ids, item_ids=names)
    return Pairs(named.with_traits_of(sheets, ratings.first_sheet), item, rater)
