"""The middle of the sandwich estimator, for Rasch fits with sampling weights."""

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import steps_reached
from ogive_engine.solve.products import add_products, new_sums


def weighted_score_products(groups: ScoreGroups, chances: Floats, dense: bool) -> Floats:
    """Σ count · weight² · ssᵀ, where s is a person's steps reached less those expected."""
    responses = groups.responses
    weight = 1.0 if responses.weight is None else responses.weight
    persons = np.flatnonzero(groups.person_group >= 0)
    persons = persons[np.argsort(groups.person_group[persons], kind="stable")]
    reached = steps_reached(chances)
    sums = new_sums(responses.n_items, chances.shape[1], dense)
    given = groups.start, groups.item, groups.person_group, persons
    _add_residuals(sums, responses.layout, *given, reached, np.sqrt(responses.mass * weight))
    return sums


@kernel
def _add_residuals(
    sums: Floats,
    layout: tuple[Ints, ...],
    start: Ints,
    items: Ints,
    person_group: Ints,
    persons: Ints,
    reached: Floats,
    scale: Floats,
) -> None:
    scores, person_start, n_steps, first = layout[0], layout[1], reached.shape[1], 0
    for last in range(1, len(persons) + 1):
        group = person_group[persons[first]]
        if last < min(len(persons), first + 256) and person_group[persons[last]] == group:
            continue
        rows = items[start[group] : start[group + 1]].astype(np.int64)
        vectors = np.empty((last - first, len(rows) * n_steps))
        for index in range(first, last):
            person = persons[index]
            for position in range(len(rows)):
                score = scores[person_start[person] + position]
                for step in range(n_steps):
                    residual = (score > step) - reached[start[group] + position, step]
                    vectors[index - first, position * n_steps + step] = scale[person] * residual
        add_products(sums, vectors, rows, 1)
        first = last
