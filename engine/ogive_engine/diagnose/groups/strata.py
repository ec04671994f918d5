"""Groups' answers among persons with the same items and the same matching score."""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.data.responses import Responses


class Strata(NamedTuple):
    """A cell is one item of one form at one matching score, which both the reference group and a
    focal one have. Cells ascend by focal group, and then by form."""

    focal: Ints  # its place among those compared
    form: Ints
    position: Ints  # of the item within its form
    item: Ints
    score: Ints
    counts: Floats  # (2, cells, categories): the reference group's, and the focal one's
    sizes: Floats  # (2, cells)


def stratify(
    responses: Responses, rows_of: list[Ints], is_anchor: Mask, n_categories: int
) -> Strata:
    """`rows_of` holds the rows of the reference group, and then of each focal one.

    An item's matching score is the raw score on the anchors and on itself. Without itself, the
    abler group would seem favoured even under the Rasch model (Holland and Thayer).
    """
    persons, form_start = np.concatenate(rows_of), responses.form_start
    group = np.arange(len(rows_of)).repeat([len(own) for own in rows_of])
    forms = responses.person_form[persons].astype(np.int64)
    is_compared = np.isin(forms, np.intersect1d(forms[group == 0], forms[group > 0]))
    persons, group, forms = persons[is_compared], group[is_compared], forms[is_compared]
    on_anchors = _anchor_scores(responses.layout, persons, is_anchor)
    shape = len(rows_of), responses.n_forms, int(on_anchors.max(initial=0)) + n_categories
    keys, stratum = np.unique(
        np.ravel_multi_index((group, forms, on_anchors), shape), return_inverse=True
    )
    group, form, score = np.unravel_index(keys, shape)
    lengths = np.diff(form_start)[form]
    start = np.append(0, np.cumsum(lengths))
    counts = np.zeros((start[-1], n_categories))
    _count(responses.layout, persons, responses.mass, start[stratum], counts)

    # A cell's key is of its group, then of its slot among all forms' items, then of its score.
    slot = np.arange(start[-1]) + (form_start[form] - start[:-1]).repeat(lengths)
    span, per_group = shape[2], int(form_start[-1]) * shape[2]
    cells = (group * per_group + score).repeat(lengths) + slot * span
    if not is_anchor.all():  # so far by the score on the anchors, to which others add their own
        own = ~is_anchor[responses.form_items[slot], None] * np.arange(n_categories)
        cells, cell = np.unique(cells[:, None] + own, return_inverse=True)
        by_anchors, counts = counts, np.zeros((len(cells), n_categories))
        counts[cell.reshape(own.shape), np.arange(n_categories)] = by_anchors
    sizes = counts @ np.ones(n_categories)
    of_reference = np.flatnonzero((cells < per_group) & (sizes > 0))
    of_reference = of_reference[np.argsort(cells[of_reference])]
    of_focal = np.flatnonzero((cells >= per_group) & (sizes > 0))
    group, key = cells[of_focal] // per_group, cells[of_focal] % per_group
    known = cells[of_reference]
    place: Ints = np.searchsorted(known, key)
    is_shared = np.append(known, -1)[place] == key
    place = place[is_shared]
    pairs = np.stack([of_reference[place], of_focal[is_shared]])
    slot = known // span
    owner = np.searchsorted(form_start, slot, side="right") - 1
    described = [owner, slot - form_start[owner], responses.form_items[slot], known % span]
    form, position, item, score = (np.take(own, place) for own in described)
    return Strata(
        group[is_shared] - 1, form, position, item, score, counts.take(pairs, axis=0), sizes[pairs]
    )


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
    layout: tuple[Ints, ...], persons: Ints, mass: Floats, first: Ints, counts: Floats
) -> None:
    scores, person_start = layout[0], layout[1]
    for at, person in enumerate(persons):
        own = scores[person_start[person] : person_start[person + 1]]
        target = counts[first[at] :]
        for position in range(len(own)):
            target[position, np.uint8(own[position])] += mass[person]
