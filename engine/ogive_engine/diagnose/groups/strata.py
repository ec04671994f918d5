"""Sums over the strata of persons who have the same items and the same matching score."""

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import bare, kernel

N_SUMS = 6


@kernel
def add_strata(
    layout: tuple[Ints, ...],
    mass: Floats,
    persons: Ints,
    side: Ints,
    is_anchor: Mask,
    n_categories: int,
    gaps: Floats,
    sums: Floats,
) -> None:
    """Adds to `sums`, which is (sides, items, N_SUMS), each side's comparison with side 0.

    The `persons` ascend by form and then by side. If they have one form, `gaps` may hold by how
    much side 0 is expected to lead: (sides, the form's items, matching scores).

    An item's matching score is the raw score on the anchors and on itself. Without itself, the
    abler group would seem favoured even under the Rasch model (Holland and Thayer).
    """
    person_form, form_start, form_items = layout[2], layout[3], layout[4]
    pair, first = np.empty((2, n_categories)), 0
    in_reference, reference = _tally(layout, mass, persons[:0], is_anchor[:0], n_categories)
    for last in range(1, len(persons) + 1):
        form, own = person_form[persons[first]], side[first]
        if last < len(persons) and person_form[persons[last]] == form and side[last] == own:
            continue
        items = form_items[form_start[form] : form_start[form + 1]]
        row, counts = _tally(layout, mass, persons[first:last], is_anchor[items], n_categories)
        first = last
        if own == 0:
            in_reference, reference = row, counts
            continue
        for score in range(len(row)):
            if not row[max(score - n_categories + 1, 0) : score + 1].any():
                continue
            for position, item in enumerate(items):
                for x in range(n_categories):
                    on_anchors = score if is_anchor[item] else score - x  # below 0, a spare score
                    pair[0, x] = reference[in_reference[on_anchors], position, x]
                    pair[1, x] = counts[row[on_anchors], position, x]
                gap = gaps[own, position, score] if score < gaps.shape[2] else 0.0
                _add_stratum(pair, gap, sums, own, item)


@kernel
def _tally(
    layout: tuple[Ints, ...], mass: Floats, persons: Ints, is_anchor: Mask, n_categories: int
) -> tuple[Ints, Floats]:
    """Of persons with one form: the row of each score on the anchors, and the counts as (rows, the
    form's items, categories). Scores that nobody has, and a few spare ones, get the empty row 0."""
    scores, start, length = layout[0], layout[1], len(is_anchor)
    row, n_rows = np.zeros((length + 2) * n_categories, np.int64), 1
    of_person = np.empty(len(persons), np.int64)
    for at, person in enumerate(persons):
        own, points = scores[start[person] : start[person + 1]], np.int32(0)
        for position in range(length):
            points = np.int32(points + own[position] * is_anchor[position])
        if not row[points]:
            row[points], n_rows = n_rows, n_rows + 1
        of_person[at] = row[points]
    counts = np.zeros((n_rows, length, n_categories))
    for at, person in enumerate(persons):
        own, target = scores[start[person] : start[person + 1]], counts[of_person[at]]
        for position in range(length):
            target[position, np.uint8(own[position])] += mass[person]
    return row, counts


@bare
def _add_stratum(pair: Floats, gap: float, sums: Floats, side: int, item: int) -> None:
    """The variance; the points by which side 0 is ahead in its pairs with the other, and behind;
    those two times a binary item's concordant share; and its expected lead."""
    one = other = first = second = ahead = behind = 0.0
    for x in range(pair.shape[1]):
        one, other, both = one + pair[0, x], other + pair[1, x], pair[0, x] + pair[1, x]
        first, second = first + both * x, second + both * x * x
    if not (one > 0 and other > 0):
        return
    n = one + other
    for x in range(1, pair.shape[1]):
        for lower in range(x):
            ahead += (x - lower) * pair[0, x] * pair[1, lower] / n
            behind += (x - lower) * pair[1, x] * pair[0, lower] / n
    # Effective counts can leave a stratum with too little in it to vary.
    variance = one * other / (n * max(n - 1, n / 2)) * (second - first**2 / n)
    concordant = (pair[0, 1] + pair[1, 0]) / n
    terms = variance, ahead, behind, ahead * concordant, behind * concordant, gap * one * other / n
    for at in range(N_SUMS):
        sums[side, item, at] += terms[at]
