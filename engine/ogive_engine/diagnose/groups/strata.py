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
    sizes: Floats  # (2, cells)


def stratify(
    responses: Responses, sides: tuple[Ints, Ints], is_anchor: Mask, n_categories: int
) -> Strata:
    """`sides` holds the rows of each of the two groups.

    An item's matching score is the raw score on the anchors and on itself. Without itself, the
    abler group would seem favoured even under the Rasch model (Holland and Thayer).
    """
    forms, persons = responses.person_form, np.concatenate(sides)
    is_compared = np.isin(forms[persons], np.intersect1d(forms[sides[0]], forms[sides[1]]))
    persons, side = persons[is_compared], np.flatnonzero(is_compared) >= len(sides[0])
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
    place = (cell.reshape(moved.shape) * n_categories + np.arange(n_categories)).ravel()
    regrouped = np.zeros((2, len(cells), n_categories))
    regrouped.reshape(2, -1)[:, place] = counts.reshape(2, -1)
    sizes = regrouped @ np.ones(n_categories)
    is_shared = (sizes > 0).all(axis=0)
    slot, score = np.divmod(cells[is_shared], span)
    form = np.searchsorted(responses.form_start, slot, side="right") - 1
    position, item = slot - responses.form_start[form], responses.form_items[slot]
    return Strata(form, position, item, score, regrouped[:, is_shared], sizes[:, is_shared])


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
    layout: tuple[Ints, ...], persons: Ints, side: Mask, mass: Floats, first: Ints, counts: Floats
) -> None:
    scores, person_start = layout[0], layout[1]
    for at, person in enumerate(persons):
        own = scores[person_start[person] : person_start[person + 1]]
        target = counts[int(side[at]), first[at] :]
        for position in range(len(own)):
            target[position, np.uint8(own[position])] += mass[person]
