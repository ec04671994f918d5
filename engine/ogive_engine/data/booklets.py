"""Finds the few fixed sets of items, if there are any, behind the forms that persons answered.

A *form* is exactly the items that somebody answered. A *booklet* is what they were handed, so each
skipped item makes another form of the same booklet.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.responses import Responses

LEAST_BOOKLET = 20  # persons; fewer may share a form by chance
MOST_BOOKLETS = 100  # large assessments have a few dozen
_MOST_CANDIDATES = 4 * MOST_BOOKLETS  # forms that are compared pair by pair
# In a small sample, a form with this share of the persons is common, however few they are.
_COMMON_FORM = 0.1
# Where common forms hold this share of the persons, hardly anybody skips: they are the booklets.
_MOSTLY_COMMON = 0.9
# A form within a longer one is a short test only if it has this share of the persons, and at most
# this share of the items. Otherwise its takers ran out of time, or left out a hard item.
_SHORT_TEST_TAKERS, _SHORT_TEST_LENGTH = 0.05, 0.8
# Of the number of answers, as a squared coefficient of variation. A log's histories vary far more.
_MOST_LENGTH_VARIATION = 0.15
# Two forms seem to come from one booklet if over this share of their items are in both.
_ALIKE = 0.5
# An item is in a booklet if over this share of the takers answered it: under a half, for hard ones.
_IN_BOOKLET = 0.4
# Booklets explain the forms if they hold nearly all the answers, and are for the most part filled.
_LEAST_INSIDE, _LEAST_FILLED = 0.98, 0.7
_REFINEMENTS = 2  # the first drops chance clusters, and the second takes in their persons


class Booklets(NamedTuple):
    of_form: Ints
    contents: Mask  # (booklets, items)


def form_matrix(responses: Responses, n_forms: int | None = None) -> Any:
    """Sparse (forms, items), with a 1 for each item of a form; of all forms, or the first few."""
    start = responses.form_start[: None if n_forms is None else n_forms + 1]
    ones, shape = np.ones(start[-1], np.float32), (len(start) - 1, responses.n_items)
    return csr_array((ones, responses.form_items[: start[-1]], start), shape)


def find_booklets(responses: Responses, takers: Floats) -> Booklets | None:
    """`takers` is the number of persons with each form."""
    lengths = np.diff(responses.form_start)
    is_common = takers >= min(LEAST_BOOKLET, _COMMON_FORM * takers.sum())
    few_skip = takers[is_common].sum() >= _MOSTLY_COMMON * takers.sum()
    variation = np.average((lengths / np.average(lengths, weights=takers) - 1) ** 2, weights=takers)
    if not few_skip and variation > _MOST_LENGTH_VARIATION:
        return None
    forms = form_matrix(responses)
    # Ties are broken by the items' exposure and not by position, which the row order would change.
    commonest_first = np.lexsort((forms @ responses.answered, -lengths, -takers))
    n_candidates = np.count_nonzero(is_common if few_skip else takers)
    candidates = commonest_first[: min(n_candidates, _MOST_CANDIDATES)]
    n_shared = (forms[candidates] @ forms[candidates].T).toarray()
    if few_skip:
        chosen = _whole_forms(n_shared, takers[candidates] / takers.sum())
    else:
        chosen = _unlike_forms(n_shared)
    if len(chosen) > MOST_BOOKLETS:
        return None
    booklets = _assigned(forms, forms[candidates[chosen]].toarray() > 0)
    return booklets if few_skip else _refined(booklets, forms, takers)


def _whole_forms(n_shared: Floats, share_of_persons: Floats) -> Ints:
    """Those that are not just another form with gaps. `n_shared` counts each pair's items."""
    length = n_shared.diagonal().astype(np.int64)
    own = length[:, None]
    lies_within = (n_shared == own) & (own < length)
    is_rare = share_of_persons[:, None] < _SHORT_TEST_TAKERS
    has_gaps = lies_within & (is_rare | (own > _SHORT_TEST_LENGTH * length))
    return np.flatnonzero(~has_gaps.any(axis=1))


def _unlike_forms(n_shared: Floats) -> Ints:
    """The first of each cluster of like forms."""
    length = n_shared.diagonal()
    are_alike = n_shared > _ALIKE * (length[:, None] + length - n_shared)
    chosen: list[int] = []
    for form in range(len(length)):
        if not are_alike[form, chosen].any():
            chosen.append(form)
    return np.array(chosen)


def _assigned(forms: Any, contents: Mask) -> Booklets:
    """Each form goes to the booklet with which it has the largest share of items in common."""
    in_both = forms @ contents.T.astype(np.float32)
    in_either = np.diff(forms.indptr)[:, None] + contents.sum(axis=1) - in_both
    return Booklets((in_both / np.maximum(in_either, 1)).argmax(axis=1), contents)


def _refined(booklets: Booklets, forms: Any, takers: Floats) -> Booklets | None:
    """Makes each booklet what its takers commonly answered, and checks that the forms then fit."""
    every_form = np.arange(len(takers))
    for _ in range(_REFINEMENTS):
        shape = len(booklets.contents), len(takers)
        members: Any = csr_array((takers, (booklets.of_form, every_form)), shape)
        n_takers = members.sum(axis=1)
        contents = (members @ forms).toarray() > _IN_BOOKLET * n_takers[:, None]
        if n_takers.max() < LEAST_BOOKLET:
            return None
        booklets = _assigned(forms, contents[n_takers >= LEAST_BOOKLET])
    of_form, contents = booklets
    inside = takers @ (forms @ contents.T.astype(np.float32))[every_form, of_form]
    answered, handed_out = takers @ np.diff(forms.indptr), takers @ contents.sum(axis=1)[of_form]
    fits = inside >= _LEAST_INSIDE * answered and inside >= _LEAST_FILLED * handed_out
    return booklets if fits else None
