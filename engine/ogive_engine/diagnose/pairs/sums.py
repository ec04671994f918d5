"""Sums over the persons who answered both of two items."""

from functools import partial, reduce
from operator import iadd

import numpy as np
from numpy.typing import NDArray

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data.booklets import form_matrix
from ogive_engine.data.responses import Responses
from ogive_engine.solve.products import sum_over_rows

_COMMON = 20_000  # answers on a form, from which its products are worth a call of their own


def pair_sizes(responses: Responses, mass: Floats) -> Floats:
    """The mass of the persons who answered both of two items."""
    if responses.n_forms == 1:
        return np.full((responses.n_items, responses.n_items), mass.sum())
    by_form = np.bincount(responses.person_form, mass, responses.n_forms)
    contents = form_matrix(responses)
    return (contents.T @ contents.multiply(by_form[:, None]).tocsr()).toarray()  # type: ignore[no-any-return]


def pair_sums(
    responses: Responses, table: Floats, place: Floats, mass: Floats
) -> tuple[Floats, Floats]:
    """Σ mass · v·vᵀ and Σ mass · v, where v holds a value for each of a person's responses.

    The values are read from `table` (nodes, items, categories) at the person's `place`.
    """
    persons = np.flatnonzero(mass > 0)
    persons = persons[np.argsort(responses.person_form[persons], kind="stable")]
    given = responses.layout, np.ascontiguousarray(table), place, np.sqrt(mass)
    form, lengths = responses.person_form[persons], np.diff(responses.form_start)
    takers = np.bincount(form, minlength=responses.n_forms)
    is_common, size = takers * lengths >= _COMMON, responses.n_items + 1
    rare = persons[~is_common[form]]

    def add_up(chunk: tuple[int, int]) -> Floats:
        sums = np.zeros((size, size))
        _add_pairs(*given, rare[slice(*chunk)], sums)
        return sums

    def squared(members: Ints, some: slice) -> Floats:
        vectors = _vectors(*given, members[some])
        return (vectors.T @ vectors).astype(np.float64)

    work = np.append(0, np.cumsum(responses.lengths[rare]))
    sums = reduce(iadd, in_parallel(add_up, split_evenly(work, 200_000, most=2)))
    for at, last in zip(
        np.flatnonzero(is_common).tolist(), takers.cumsum()[is_common], strict=True
    ):
        members, own = (
            persons[last - takers[at] : last],
            np.append(responses.items_of(at), size - 1),
        )
        sums[np.ix_(own, own)] += sum_over_rows(partial(squared, members), len(members), len(own))
    return sums[:-1, :-1], sums[-1, :-1]


@kernel
def _vectors(
    layout: tuple[Ints, ...], table: Floats, place: Floats, scale: Floats, persons: Ints
) -> NDArray[np.float32]:
    """Of persons with one form: the value of each response and then a 1, times their `scale`.

    Single precision halves the time of the products, and serves for the few persons of one batch.
    """
    scores, person_start, person_form, form_start, form_items = layout
    form, flat, size = person_form[persons[0]], table.ravel(), np.uint64(table[0].size)
    cells = form_items[form_start[form] : form_start[form + 1]].astype(np.uint64) * np.uint64(
        table.shape[2]
    )
    vectors = np.empty((len(persons), len(cells) + 1), np.float32)
    for index, person in enumerate(persons):
        node, first, root = np.uint64(place[person]), np.uint64(person_start[person]), scale[person]
        upper = root * (place[person] - node)
        for position in range(np.uint64(len(cells))):
            at = node * size + cells[position] + np.uint8(scores[first + position])
            vectors[index, position] = (root - upper) * flat[at] + upper * flat[at + size]
        vectors[index, -1] = root
    return vectors


@kernel
def _add_pairs(
    layout: tuple[Ints, ...],
    table: Floats,
    place: Floats,
    scale: Floats,
    persons: Ints,
    sums: Floats,
) -> None:
    person_form, form_start, form_items = layout[2], layout[3], layout[4]
    first = 0
    for last in range(1, len(persons) + 1):
        form = person_form[persons[first]]
        if last == len(persons) or person_form[persons[last]] != form:
            rows = np.append(form_items[form_start[form] : form_start[form + 1]], len(sums) - 1)
            vectors = _vectors(layout, table, place, scale, persons[first:last])
            products = vectors.T @ vectors
            for one in range(len(rows)):
                for other in range(len(rows)):
                    sums[np.uint32(rows[one]), np.uint32(rows[other])] += products[one, other]
            first = last
