"""Turns raters' sheets into a row per person, with a column for each pair of item and rater."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Ints
from ogive_engine.data.responses import Responses


class Pairs(NamedTuple):
    responses: Responses
    item: Ints  # of each column
    rater: Ints  # of each column, among the `fitted_raters`
    fitted_raters: Ints  # the raters who gave a score; none without ratings


def by_person(sheets: Responses) -> Pairs:
    """Responses without raters stay as they are."""
    ratings, nobody = sheets.ratings, np.empty(0, np.int64)
    if ratings is None:
        return Pairs(sheets, np.arange(sheets.n_items), nobody, nobody)
    sheet, item = sheets.cells()
    keys = ratings.rater[sheet] * sheets.n_items + item
    pairs, pair = _numbered(keys, len(ratings.rater_ids) * sheets.n_items)
    rater, item = np.divmod(pairs, sheets.n_items)
    bare = sheets.regrouped(ratings.person[sheet], pair, len(ratings.person_ids))
    names = [sheets.item_ids[at] for at in item.tolist()]
    named = replace(bare, person_ids=ratings.person_ids, item_ids=names)
    fitted_raters, rater = np.unique(rater, return_inverse=True)
    return Pairs(named.with_traits_of(sheets, ratings.first_sheet), item, rater, fitted_raters)


def _numbered(keys: Ints, span: int) -> tuple[Ints, Ints]:
    """The distinct keys, and each one's place among them. A table spares the sort."""
    if span > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.bincount(keys, minlength=span) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[keys]
