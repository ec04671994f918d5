"""Two groups' answers among persons with the same items and the same matching score."""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.data.responses import Responses


class Strata(NamedTuple):
    """A cell is one item of one form at one matching score. Cells ascend by form."""

    form: Ints
    position: Ints  # of the item within its form
    item: Ints
    score: Ints
    counts: Floats  # (2, cells, categories); both groups have somebody in every cell


def stratify(responses: Responses, side: Ints, is_anchor: Mask, n_categories: int) -> Strata:
    """`side` is 0 or 1 for each person compared, else −1.

    An item's matching score is the raw score on the anchors and on itself. Without itself, the
    abler group would seem favoured even under the Rasch model (Holland and Thayer).
    """
    forms = responses.person_form
    takers = [np.bincount(forms[side == at], minlength=responses.n_forms) for at in (0, 1)]
    persons = np.flatnonzero((side >= 0) & (np.minimum(*takers) > 0)[forms])
    on_anchors = _anchor_scores(responses.layout, persons, is_anchor)
    span = int(on_anchors.max(initial=0)) + n_categories
    keys, stratum = np.unique(
        forms[persons].astype(np.int64) * span + on_anchors, return_inverse=True
    )
    lengths = np.diff(responses.form_start)[keys // span]
    start = np.append(0, np.cumsum(lengths))
    counts = np.zeros((2, start[-1], n_categories))
    _count(responses.layout, persons, side, responses.mass, start[stratum], counts)

    # So far by the score on the anchors, to which any other item now adds its own.
    slot = np.arange(start[-1]) + (responses.form_start[keys // span] - start[:-1]).repeat(lengths)
    own = ~is_anchor[responses.form_items[slot], None] * np.arange(n_categories)
    moved = (slot * span + (keys % span).repeat(lengths))[:, None] + own
    cells, cell = np.unique(moved, return_inverse=True)
    regrouped = np.zeros((2, len(cells), n_categories))
    regrouped[:, cell.reshape(moved.shape), np.arange(n_categories)] = counts
    is_shared = regrouped.any(axis=2).all(axis=0)
    slot, score = np.divmod(cells[is_shared], span)
    form = np.searchsorted(responses.form_start, slot, side="right") - 1
    position, item = slot - responses.form_start[form], responses.form_items[slot]
    return Strata(form, position, item, score, regrouped[:, is_shared])


@kernel
def _anchor_scores(layout: tuple[Ints, ...], persons: Ints, is_anchor: Mask) -> Ints:
    scores, person_start, person_form, form_start, form_items = layout
    points = np.zeros(len(persons), np.int64)
    for at, person in enumerate(persons):
        own = scores[person_start[person] : person_start[person + 1]]
        items = form_items[form_start[person_form[person]] :]
        for position in range(len(own)):
            points[at] += own[position] * is_anchor[np.uint32(items[position])]
    return points


@kernel
def _count(
    layout: tuple[Ints, ...], persons: Ints, side: Ints, mass: Floats, first: Ints, counts: Floats
) -> None:
    scores, person_start = layout[0], layout[1]
    for at, person in enumerate(persons):
        own = scores[person_start[person] : person_start[person + 1]]
        target = counts[side[person], first[at] :]
        for position in range(len(own)):
            target[position, np.uint8(own[position])] += mass[person]
