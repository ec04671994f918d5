"""Kernels that walk through the `layout` of `Responses`, for a range of persons or for all."""

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import bare_kernel, kernel


@bare_kernel
def add_totals(
    layout: tuple[Ints, ...], mass: Floats, totals: Floats, first: int, last: int
) -> None:
    scores, person_start, person_form, form_start, form_items = layout
    for person in range(first, last):
        own = scores[person_start[person] : person_start[person + 1]]
        items, weight = form_items[form_start[person_form[person]] :], mass[person]
        for position in range(len(own)):
            totals[np.uint32(items[position]), np.uint8(own[position])] += weight


@kernel
def sum_by_person(scores: Ints, start: Ints, first: int, last: int) -> Ints:
    raw = np.empty(last - first, np.int64)
    for person in range(first, last):
        own, points = scores[start[person] : start[person + 1]], np.int32(0)
        for position in range(len(own)):
            points = np.int32(points + own[position])
        raw[person - first] = points
    return raw


@kernel
def cells_of(layout: tuple[Ints, ...]) -> tuple[Ints, Ints]:
    scores, person_start, person_form, form_start, form_items = layout
    persons, items = np.empty(len(scores), np.int32), np.empty(len(scores), np.int32)
    for person in range(len(person_form)):
        shift = form_start[person_form[person]] - person_start[person]
        for at in range(person_start[person], person_start[person + 1]):
            persons[at], items[at] = person, form_items[at + shift]
    return persons, items
