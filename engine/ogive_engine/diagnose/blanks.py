"""Whether it matters that blanks were left out, and not scored as wrong."""

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.census import passed_over
from ogive_engine.data.booklets import form_matrix
from ogive_engine.diagnose.case import Case
from ogive_engine.schema.base import Notice

# It matters if this share of the persons would fall by this many percentile points.
_MANY, _FAR = 0.01, 10
_LEAST_ANSWERED = 0.5  # of the cells taken as shown; with fewer, items were chosen for each person
_IN_BOOKLET = 0.4  # share of a booklet's takers who answered an item of it


def blank_notices(case: Case) -> list[Notice]:
    """Ranks the total scores with each blank at 0, and at what the ability leads one to expect."""
    responses, kinds = case.responses, passed_over(case.fitted.submitted, case.dataset)
    n_blanks = kinds.get("blank", 0) + kinds.get("missing_code", 0)
    takers = responses.heads > 0
    if not n_blanks or _are_ratings(case) or not np.ptp(responses.lengths[takers]):
        return []
    shown, lengths, heads = _shown_items(case), responses.lengths[takers], responses.heads[takers]
    booklet: Ints = np.zeros(len(heads), np.int64)
    if len(shown) > 1 and case.fitted.design.booklet is not None:
        booklet = case.fitted.design.booklet[takers]
    n_shown = shown.sum(axis=1)[booklet]
    gaps = np.maximum(n_shown - lengths, 0)
    # Gaps that the data do not hold as blanks were never shown.
    if heads @ lengths < _LEAST_ANSWERED * (heads @ n_shown) or 2 * n_blanks < gaps.sum():
        return []

    nodes = case.ability_places[0]
    expected = shown @ (np.arange(case.items.steps.stop) @ case.items.curves(nodes).p)
    ability = np.nan_to_num(case.ability[takers], nan=nodes[0])
    raw, top = responses.raw_scores[takers], (shown @ (case.items.n_categories - 1))[booklet]
    # Without a finite ability, all the answers are at one end.
    ability[np.isnan(case.ability[takers]) & (raw > 0)] = nodes[-1]
    node = np.searchsorted(nodes, ability).clip(max=len(nodes) - 1)
    credited = raw + gaps / n_shown * expected[booklet, node]
    fall = _percentiles(credited / top, heads) - _percentiles(raw / top, heads)
    n_falling = heads @ ((fall >= _FAR) & (gaps > 0))
    if n_falling < _MANY * heads.sum():
        return []
    message = (
        f"{n_blanks if len(shown) == 1 else gaps.sum():,} blanks were left out, so a person is "
        "scored on their answers alone and loses nothing by skipping. Scored as wrong, they would "
        f"put about {n_falling:,.0f} of {heads.sum():,.0f} persons {_FAR} or more percentile "
        "points lower. If those items were shown and a blank earns no marks, read the data with "
        "`blanks=wrong`, or put 0 in those cells."
    )
    return [Notice(code="blanks_reorder", message=message)]


def _are_ratings(case: Case) -> bool:
    """A rating has no wrong answer to put in a blank's place."""
    model, has_zero = case.fitted.model, case.fitted.submitted.totals[:, 0].any()
    return not has_zero or (model.traits.shares_steps and case.items.n_categories.max() > 2)


def _shown_items(case: Case) -> Mask:
    """(booklets, items), or a single row where everybody seems to have been shown all."""
    responses, design = case.responses, case.fitted.design
    everything = np.ones((1, responses.n_items), np.bool_)
    if design.booklet is None:
        return everything
    shape = int(design.booklet.max()) + 1, responses.n_forms
    takers = csr_array((responses.heads, (design.booklet, responses.person_form)), shape)
    answered = (takers @ form_matrix(responses)).toarray()
    shown: Mask = answered > _IN_BOOKLET * takers.sum(axis=1)[:, None]
    # Beside the whole test, a shorter "booklet" is what those who ran out of time left.
    return everything if shown.all(axis=1).any() and not design.is_adaptive else shown


def _percentiles(values: Floats, heads: Floats) -> Floats:
    level = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(level, heads)
    return 100 * (sizes.cumsum() - sizes / 2)[level] / heads.sum()  # type: ignore[no-any-return]
