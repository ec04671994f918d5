"""Where a sheet of choices shows that a question was put, though its cell is blank."""

import numpy as np

from ogive_engine.arrays import Ints, Mask

# Beyond this many cells per answer, most questions were not put to most persons.
SPARSEST = 8
# A booklet is a set of items that at least so many sittings, and this share of all, leave blank.
_FEWEST_TAKERS, _LEAST_SHARE = 5, 0.02
# Its edge is sharp: few leave all but one of them blank, as those who run out of time do.
_SHARPNESS = 4
# Where candidates choose among essays, or the marking is unfinished, fewer have a mark for each.
_WITH_EVERY_MARK = 0.75


def were_put(sitting: Ints, item: Ints, answered: Mask, n_items: int) -> Mask:
    """For each cell. A sitting without any answer is an absence, and was put nothing."""
    n_sittings = int(sitting.max(initial=0)) + 1
    if n_sittings * n_items > SPARSEST * max(int(answered.sum()), 10_000):
        return np.zeros(len(item), dtype=np.bool_)
    blank = np.ones((n_sittings, n_items), dtype=np.bool_)
    blank[sitting[answered], item[answered]] = False
    present, in_use = ~blank.all(axis=1), ~blank.all(axis=0)
    put = np.outer(present, in_use)
    blank &= put
    for lacks in _booklets(blank[present]):
        put[np.ix_(blank[:, lacks].all(axis=1), lacks)] = False
    # In a design that was not made out, nobody comes close to answering all that seems put.
    left_blank = (blank & put).sum(axis=1)[present] / put.sum(axis=1)[present]
    if not len(left_blank) or np.quantile(left_blank, 0.1, method="lower") > 0.1:
        return np.zeros(len(item), dtype=np.bool_)
    return put[sitting, item]


def were_compulsory(sitting: Ints, is_essay: Mask, answered: Mask) -> Mask:
    """For each cell: whether it is an essay that was put to this sitting, as to all who came."""
    present = np.bincount(sitting, answered) > 0
    is_complete = np.bincount(sitting, is_essay & ~answered) == 0
    is_usual = is_complete[present].sum() >= _WITH_EVERY_MARK * present.sum()
    return is_essay & present[sitting] & is_usual  # type: ignore[no-any-return]


def _booklets(blank: Mask) -> list[Mask]:
    """The items that each one lacks."""
    if not blank.any():
        return []
    packed = np.packbits(blank, axis=1)
    patterns = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, counts = np.unique(patterns, return_index=True, return_counts=True)
    common = counts >= max(_FEWEST_TAKERS, _LEAST_SHARE * len(blank))
    return [
        lacks
        for lacks, n_takers in zip(blank[first[common]], counts[common], strict=True)
        if lacks.sum() > 1
        and n_takers >= _SHARPNESS * np.count_nonzero((~blank[:, lacks]).sum(axis=1) == 1)
    ]
