"""The posteriors of many persons with one form and one prior, in an exponential family.

They depend on the answers only through t = Σ slope·score, and smoothly. So they are worked out at
a few *knots* of t, and each person is a mix of the eight nearest.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from ogive_engine import blocks
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.blocks import WIDTH, Block, add_to, load
from ogive_engine.compiled import bare, in_parallel, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.data.subsets import only_persons
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.integrate.grid import MARGIN, SHARPEST, Grid
from ogive_engine.integrate.posterior import STENCILS

# A cohort has costs of its own, and for each item, which it takes this much to repay.
_LEAST_PERSONS, _LEAST_ANSWERS = 20, 20_000
_STEP = 0.25  # of t, times the prior's SD; interpolation is then good to about 1e-8
_OFFSETS = np.arange(float(WIDTH)) - MARGIN
_OTHERS = np.array([np.delete(_OFFSETS, at) for at in range(WIDTH)]).T.copy()
_LAGRANGE = 1 / (_OFFSETS - _OTHERS).prod(axis=0)


@dataclass(frozen=True, eq=False)
class Cohort:
    responses: Responses
    persons: Ints
    items: Ints
    # Each person's among the knots; None where the persons are so few that each is a knot.
    place: Floats | None
    points: Floats  # of ability: the nodes, or finer ones for narrow posteriors
    from_nodes: Floats  # (points, nodes): interpolates a curve
    posterior: Floats  # (knots, points)

    @cached_property
    def mean(self) -> Floats:
        return self.posterior @ self.points

    @cached_property
    def variance(self) -> Floats:
        return self.posterior @ self.points**2 - self.mean**2

    def at_persons(self, by_knot: Floats) -> Floats:
        return by_knot if self.place is None else _interpolated(self.place, by_knot)

    def at_knots(self, mass: Floats) -> Floats:
        """The transpose of `at_persons`."""
        return mass if self.place is None else _spread(self.place, mass, len(self.posterior))

    def by_answer(self, mass: Floats, by_knot: Floats, n_categories: int) -> Floats:
        """Σ mass · value over those who gave each answer: (items, categories, values).

        `by_knot` is (knots, values), with a whole number of SIMD blocks in a row.
        """
        given = self.responses.scores, self.responses.person_start, self.persons, mass
        size, place = len(self.items), self.place
        sums = np.zeros((size, n_categories, by_knot.shape[1] if place is None else len(by_knot)))

        def add(some: tuple[int, int]) -> None:
            if place is None:
                _add_rows(*given, by_knot, sums, *some)
            else:
                _add_shares(*given, place, sums, *some)

        # Threads share out the items, a few at a time so that their sums stay in the cache.
        at_once = max(min(60_000 // sums[0].size, (size + 1) // 2), 16)
        list(in_parallel(add, [(at, min(at + at_once, size)) for at in range(0, size, at_once)]))
        if place is None:
            return sums
        return (sums.reshape(-1, len(by_knot)) @ by_knot).reshape(size, n_categories, -1)

    def scores(self, some: slice, factor: Floats) -> Floats:
        """These members' answers, each times their `factor`: (persons, items)."""
        given = self.responses.scores, self.responses.person_start, self.persons[some]
        return _scaled_scores(*given, factor[some])


def cohorts_of(responses: Responses, parameters: Parameters, grid: Grid) -> list[Cohort]:
    """Those that are large enough to save work."""
    items, ability = parameters.answered, parameters.ability
    if not (items.layout.is_exponential and isinstance(ability, Groups)):
        return []
    if not (members := _large_cohorts(responses, ability.group)):
        return []
    log_p_of_zero = items.exponential.log_p_of_zero(grid.nodes)
    log_weights, cohorts = grid.log_weights(ability.populations), []
    for persons in members:
        own, group = (
            responses.items_of(responses.person_form[persons[0]]),
            ability.group[persons[0]],
        )
        knots, place = _knots(responses, persons, items.slopes[own], ability.populations.sd[group])
        at_zero = log_weights[group] + np.bincount(own, minlength=len(items)) @ log_p_of_zero
        from_nodes = _refinement(at_zero)
        points = from_nodes @ grid.nodes
        posterior = softmax(np.outer(knots, points) + from_nodes @ at_zero, axis=1)
        cohorts.append(Cohort(responses, persons, own, place, points, from_nodes, posterior))
    return cohorts


def outside(cohorts: list[Cohort], n_persons: int) -> Mask:
    is_outside = np.ones(n_persons, np.bool_)
    for cohort in cohorts:
        is_outside[cohort.persons] = False
    return is_outside


def only(
    responses: Responses, parameters: Parameters, chosen: Mask
) -> tuple[Responses, Parameters]:
    """Of these persons alone. Unless that is all of them, the ability is one of `Groups`."""
    if chosen.all():
        return responses, parameters
    ability = replace(parameters.ability, group=parameters.ability.group[chosen])
    return only_persons(responses, np.flatnonzero(chosen)), replace(parameters, ability=ability)


def _large_cohorts(responses: Responses, group: Ints) -> list[Ints]:
    least = np.maximum(_LEAST_ANSWERS / np.diff(responses.form_start).clip(1), _LEAST_PERSONS)
    least[np.diff(responses.form_start) == 0] = np.inf
    form, n_groups = responses.person_form, int(group.max()) + 1
    if responses.n_forms == n_groups == 1:
        return [np.arange(len(form))] if len(form) >= least[0] else []
    persons = np.flatnonzero((np.bincount(form, minlength=len(least)) >= least)[form])
    key = form[persons].astype(np.int64) * n_groups + group[persons]
    order = np.argsort(key.astype(np.min_scalar_type(key.max(initial=0))), kind="stable")
    keys, first, sizes = np.unique(key[order], return_index=True, return_counts=True)
    large = np.flatnonzero(sizes >= least[keys // n_groups]).tolist()
    return [persons[order[first[at] : first[at] + sizes[at]]] for at in large]


def _knots(
    responses: Responses, persons: Ints, slopes: Floats, sd: float
) -> tuple[Floats, Floats | None]:
    """The values of t, and each person's place among them."""
    if slopes[0] and not np.ptp(slopes):  # everybody then stands on a knot
        t, step = slopes[0] * responses.raw_scores[persons], abs(slopes[0])
    else:
        given, step = (responses.scores, responses.person_start, slopes), _STEP / sd
        chunks = split_evenly(np.arange(len(persons) + 1) * len(slopes), 500_000, most=2)
        parts = in_parallel(lambda some: _weighted(*given, persons[slice(*some)]), chunks)
        t = np.concatenate(list(parts))
    place = (t - t.min()) / step
    size = int(place.max()) + WIDTH
    if size > len(persons):
        return t, None
    return t.min() + step * (np.arange(size) - MARGIN), place


def _refinement(at_zero: Floats) -> Floats:
    """Interpolates to points close enough for any posterior with this log density's curvature."""
    size, sharpness = len(at_zero), -np.diff(at_zero, 2).min()
    if sharpness <= SHARPEST:
        return np.eye(size)
    fineness = int(min(np.sqrt(sharpness / SHARPEST) + 1, len(STENCILS) - 1))
    weights = np.zeros((size - WIDTH + 1, fineness, size))
    for first, own in enumerate(weights):
        own[:, first : first + WIDTH] = STENCILS[fineness, :fineness]
    return weights.reshape(-1, size)


@bare
def _shares(fraction: float) -> Block:
    """Lagrange's weights on eight knots, for a place between the middle two."""
    shares = load(_LAGRANGE, 0)
    for other in range(WIDTH - 1):
        shares = shares * (fraction - load(_OTHERS, (other, 0)))
    return shares


@kernel
def _interpolated(place: Floats, values: Floats) -> Floats:
    found = np.empty(len(place))
    for at in range(len(place)):
        first = int(place[at])
        found[at] = blocks.total(load(values, first) * _shares(place[at] - first))
    return found


@kernel
def _spread(place: Floats, mass: Floats, size: int) -> Floats:
    sums = np.zeros(size)
    for at in range(len(place)):
        first = int(place[at])
        add_to(sums, first, _shares(place[at] - first) * mass[at])
    return sums


@kernel
def _add_shares(
    scores: Ints,
    start: Ints,
    persons: Ints,
    mass: Floats,
    place: Floats,
    sums: Floats,
    low: int,
    high: int,
) -> None:
    for at in range(len(persons)):
        first, offset = int(place[at]), start[persons[at]]
        shares = _shares(place[at] - first) * mass[at]
        for position in range(low, high):
            add_to(sums, (position, scores[np.uint64(offset + position)], first), shares)


@kernel
def _add_rows(
    scores: Ints,
    start: Ints,
    persons: Ints,
    mass: Floats,
    rows: Floats,
    sums: Floats,
    low: int,
    high: int,
) -> None:
    for at in range(len(persons)):
        offset = start[persons[at]]
        for first in range(0, rows.shape[1], WIDTH):
            own = load(rows, (at, first))
            if blocks.largest(own * own) > 1e-24:
                own = own * mass[at]
                for position in range(low, high):
                    add_to(sums, (position, scores[np.uint64(offset + position)], first), own)


@kernel
def _weighted(scores: Ints, start: Ints, slopes: Floats, persons: Ints) -> Floats:
    t = np.empty(len(persons))
    for at in range(len(persons)):
        offset, summed = np.uint64(start[persons[at]]), 0.0
        for position in range(np.uint64(len(slopes))):
            summed += slopes[position] * scores[offset + position]
        t[at] = summed
    return t


@kernel
def _scaled_scores(scores: Ints, start: Ints, persons: Ints, factor: Floats) -> Floats:
    length = np.uint64(start[persons[0] + 1] - start[persons[0]])
    rows = np.empty((len(persons), int(length)))
    for at in range(len(persons)):
        offset, scale = np.uint64(start[persons[at]]), factor[at]
        for position in range(length):
            rows[at, position] = scores[offset + position] * scale
    return rows
