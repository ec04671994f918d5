"""Sums of products over pairs of items, and Yen's Q3: the correlations of their residuals."""

from functools import partial, reduce
from operator import iadd

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, Suspicion
from ogive_engine.diagnose.flags import discoveries
from ogive_engine.schema.diagnostics import ItemPair
from ogive_engine.solve.products import sum_over_rows

_MOST_ITEMS = 5_000
_N_SHOWN, _LEAST_PERSONS = 10, 20
# Above the mean, and above 0: in a short test, weak items stand out from a mean far below 0.
_MATERIAL_ADJUSTED, _MATERIAL_RAW = 0.2, 0.1
_PERSONS_AT_ONCE = 256
_COMMON = 20_000  # answers on a form, from which its products are worth a call of their own


def q3(case: Case) -> Finding:
    case.require_fixed_design()
    responses, place = case.responses, case.ability_places[1]
    if responses.n_items > _MOST_ITEMS:
        raise Skipped(f"It is limited to {_MOST_ITEMS:,} items.")
    # A form of its own costs a person far more than a share in a matrix product does.
    scatter = float((np.diff(responses.form_start) ** 2.0).sum()) + 20.0 * responses.n_items**2
    case.require_cheap(scatter, 5e6 + 3 * len(responses.scores))
    mass = responses.mass * np.isfinite(place)
    squares = mass if responses.weight is None else mass * responses.weight
    n = pair_sizes(responses, mass)
    first, second = np.nonzero(np.triu(n >= _LEAST_PERSONS, 1))
    if not len(first):
        raise Skipped(f"No two items were answered by the same {_LEAST_PERSONS} persons.")
    products, sums = _residual_sums(case, 1, mass)
    mean = sums / n.diagonal()
    covariance = products / n - np.outer(mean, mean)
    sd = np.sqrt(covariance.diagonal())
    value = np.nan_to_num(covariance / np.outer(sd, sd))[first, second].clip(-1, 1)
    adjusted, size = value - value.mean(), n[first, second]

    names, ties = responses.item_ids, {}
    large = np.flatnonzero((adjusted > _MATERIAL_ADJUSTED) & (value > _MATERIAL_RAW))
    if len(large):
        # From the products themselves, so that one person's two slips cannot be significant.
        spread = _residual_sums(case, 2, squares)[0]
        spread *= np.sqrt(np.outer(case.design_effects, case.design_effects))
        z = (products / np.sqrt(spread))[first, second]
        given = large, ndtr(-z[large]), np.ones(len(large), np.bool_), str
        tied = large[discoveries(Suspicion("local_dependence", *given, n_checks=len(value)))]
        pairs = case.positions[np.column_stack([first[tied], second[tied]])].tolist()
        ties = {(a, b): own for (a, b), own in zip(pairs, value[tied].tolist(), strict=True)}
    largest = [
        ItemPair(
            items=(min(pair_ids := (names[first[at]], names[second[at]])), max(pair_ids)),
            n=round(size[at]),
            q3=value[at],
            adjusted=adjusted[at],
        )
        for at in np.argsort(-value, kind="stable")[:_N_SHOWN].tolist()
    ]
    return Finding(ties=ties, result={"q3": largest})


def _residual_sums(case: Case, power: int, mass: Floats) -> tuple[Floats, Floats]:
    """`pair_sums` of a power of the residuals, each at the ability that its item measures."""
    if case.fitted.estimate.ability.item_dimension is None:
        (nodes, place), categories = case.ability_places, np.arange(case.items.steps.stop)
        residual = categories - (categories @ case.items.curves(nodes).p).T[:, :, None]
        return pair_sums(case.responses, residual**power, place, mass)
    answers, products = case.answers, np.zeros((len(case.items),) * 2)
    rows = answers.by_person(answers.residual**power, answers.item)
    for first in range(0, len(mass), _PERSONS_AT_ONCE):
        some = slice(first, first + _PERSONS_AT_ONCE)
        dense = rows[some].toarray() * np.sqrt(mass[some, None])
        products += dense.T @ dense
    return products, mass @ rows


def form_contents(responses: Responses) -> csr_array:
    """1 where a form has an item: (forms, items)."""
    entries = np.ones(len(responses.form_items)), responses.form_items, responses.form_start
    return csr_array(entries, (responses.n_forms, responses.n_items))


def pair_sizes(responses: Responses, mass: Floats) -> Floats:
    """The mass of the persons who answered both of two items."""
    if responses.n_forms == 1:
        return np.full((responses.n_items, responses.n_items), mass.sum())
    by_form = np.bincount(responses.person_form, mass, responses.n_forms)
    contents = form_contents(responses)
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
        return vectors.T @ vectors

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
) -> Floats:
    """Of persons with one form: the value of each response and then a 1, times their `scale`."""
    scores, person_start, person_form, form_start, form_items = layout
    form, flat, size = person_form[persons[0]], table.ravel(), np.uint64(table[0].size)
    cells = form_items[form_start[form] : form_start[form + 1]].astype(np.uint64) * np.uint64(
        table.shape[2]
    )
    vectors = np.empty((len(persons), len(cells) + 1))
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
