"""Kernels that put responses in order: by person, and persons by the set of items they saw."""

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import inline, kernel
from ogive_engine.limits import MAX_SCORE

NOT_OBSERVED = -1
INVALID = -2


@kernel
def to_scores(values: Floats | Ints, scores: Ints) -> int:
    """Fills in whole scores, NOT_OBSERVED (for NaN and −1) or INVALID; gives the least."""
    least = np.int8(0)
    for at in range(len(values)):
        value = values[at]
        score = np.int8(min(max(value, INVALID), MAX_SCORE) if value == value else NOT_OBSERVED)
        if score != value and value == value:
            score = np.int8(INVALID)
        scores[at] = score
        least = np.int8(min(least, score))
    return int(least)


@kernel
def number_by_appearance(ids: Ints, lowest: int, span: int) -> tuple[Ints, Ints]:
    """For whole-number ids in a narrow range: each one's code, and each code's id."""
    code_of = np.full(span, -1, np.int32)
    codes, distinct = np.empty(len(ids), np.int32), np.empty(span, np.int64)
    n_distinct = 0
    for at in range(len(ids)):
        slot = np.uint64(ids[at] - lowest)
        if code_of[slot] < 0:
            code_of[slot] = n_distinct
            distinct[n_distinct] = ids[at]
            n_distinct += 1
        codes[at] = code_of[slot]
    return codes, distinct[:n_distinct]


@kernel
def sort_by_person(person: Ints, item: Ints, score: Ints, n_persons: int) -> tuple[Ints, ...]:
    """A stable counting sort that drops what was not observed: offsets, items and scores."""
    start = np.zeros(n_persons + 1, np.int64)
    current, run = 0, 0
    for at in range(len(person)):
        if person[at] != current:
            start[current + 1] += run
            current, run = person[at], 0
        run += score[at] >= 0
    start[current + 1] += run
    for row in range(n_persons):
        start[row + 1] += start[row]
    items, scores = np.empty(start[-1], np.int32), np.empty(start[-1], np.int8)
    free = start[:-1].copy()
    current, slot = 0, 0
    for at in range(len(person)):
        if person[at] != current:
            free[current] = slot
            current, slot = person[at], free[person[at]]
        if score[at] >= 0:
            items[np.uint64(slot)], scores[np.uint64(slot)] = item[at], score[at]
            slot += 1
    return start, items, scores


@inline
def _scrambled(item: int) -> np.uint64:
    bits = (np.uint64(item) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)


@kernel
def gather_forms(start: Ints, items: Ints, scores: Ints, n_items: int) -> tuple[Ints, ...]:
    """Finds the distinct sets of items; gives each person's form, and the forms' offsets.

    Works in place. A person's later answers to an item are dropped; `start` and `scores` end up in
    the order of each form's items, which are moved to the front of `items`.
    """
    n_persons = len(start) - 1
    person_form, form_start = np.empty(n_persons, np.int32), np.zeros(n_persons + 1, np.int64)
    form_hash, slots = np.empty(n_persons, np.uint64), np.full(2 * n_persons + 1, -1, np.int32)
    last_person, answer = np.full(n_items, -1, np.int32), np.empty(n_items, np.int8)
    n_forms, read = 0, 0
    for person in range(n_persons):
        # The person's items are written where a new form would go.
        first, length, digest = form_start[n_forms], 0, np.uint64(0)
        for at in range(np.uint64(read), np.uint64(start[person + 1])):
            item = np.uint32(items[at])
            if last_person[item] != person:
                last_person[item], answer[item] = person, scores[at]
                items[np.uint64(first + length)] = item
                length += 1
                digest += _scrambled(int(item))
        read, start[person + 1] = start[person + 1], start[person] + length
        slot = int(digest >> np.uint64(8)) % len(slots)
        while True:
            form = slots[slot]
            if form < 0:
                form = slots[slot] = n_forms
                form_hash[form], form_start[form + 1] = digest, first + length
                n_forms += 1
            if form_hash[form] == digest and form_start[form + 1] - form_start[form] == length:
                own, out = items[form_start[form] :], scores[start[person] :]
                same = True
                for position in range(length):
                    same &= last_person[np.uint32(own[position])] == person
                    out[position] = answer[np.uint32(own[position])]
                if same:
                    break
            slot = (slot + 1) % len(slots)
        person_form[person] = form
    return person_form, form_start[: n_forms + 1]
