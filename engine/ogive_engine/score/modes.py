"""Abilities that maximise something: the likelihood (ML), Warm's weighted one, or the posterior.

Each solves an equation whose terms are sums over the items. These are tabulated once on a grid, and
each person's root is interpolated, which finds the highest of several maxima as well.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import in_parallel, inline, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.packing import Packing
from ogive_engine.items.parameters import Items
from ogive_engine.schema.results import Scoring

# Nodes are center + unit · _BEND · sinh(u) for evenly spaced u: dense in the middle, yet wide.
_BEND, _REACH, _MOST_NODES = 4.0, 3.0, 256
_NEAR = 8  # nodes that an interpolation uses
_BARYCENTRIC = np.array([1.0, -7.0, 21.0, -35.0, 35.0, -21.0, 7.0, -1.0])


class _Terms(NamedTuple):
    """A person's gradient at each node is the sum of their items' shared parts, their rows of the
    `table`, and the `slopes` times their scores."""

    by_item: Floats  # (items, 3, nodes): the information, Warm's Σ P′P″/P, and the shared part
    slopes: Floats  # empty where there is a table
    start: Ints
    rows: Ints
    table: Floats


def modal_abilities(
    responses: Responses, items: Items, prior: Populations, scoring: Scoring
) -> tuple[Floats, Floats]:
    """Abilities and standard errors. Without a finite maximum the ability is ±infinity."""
    center, unit = items.location_and_unit()
    spacing = min(0.22, 0.6 / (unit * np.abs(items.slopes).max() + 1e-9)) / _BEND
    size = min(WIDTH * int(np.ceil(2 * _REACH / spacing / WIDTH)), _MOST_NODES)
    u = np.linspace(-_REACH, _REACH, size)
    nodes = center + unit * _BEND * np.sinh(u)

    precision = (scoring == "map") / prior.sd**2
    if items.layout.is_exponential:
        terms = _exponential_terms(responses, items, nodes)
    else:
        terms = _general_terms(responses, items, nodes, 1e-4 * unit * (scoring == "wle"))
    given = responses.layout, terms, (prior.mean - nodes) * precision, np.gradient(nodes)
    found = np.empty((responses.n_persons, 2))
    order = np.argsort(responses.person_form, kind="stable")
    chunks = [order[a:b] for a, b in split_evenly(responses.person_start, 50_000)]
    kind = scoring == "wle", scoring == "ml"
    list(in_parallel(lambda persons: _solve(*given, *kind, persons, found), chunks))
    place, information = found.T
    ability = center + unit * _BEND * np.sinh(u[0] + place * (u[1] - u[0]))
    return ability, 1 / np.sqrt(np.maximum(information + precision, 1e-300))


def _general_terms(responses: Responses, items: Items, nodes: Floats, nudge: float) -> _Terms:
    """Warm's term is found by differences over the `nudge`, unless that is 0."""
    by_item, gradients = np.zeros((len(items), 3, len(nodes))), []
    signs = (1, -1) if nudge else ()
    nearby = (items.curves(nodes + sign * nudge).pieces() for sign in signs)
    for (piece, own), *others in zip(items.curves(nodes).pieces(), *nearby, strict=True):
        gradients.append(gradient := items.ability_gradient(piece, own))
        by_item[piece.items, 0] = (own.p * gradient**2).sum(axis=1)
        for sign, (_, near) in zip(signs, others, strict=True):
            change = (gradient * near.p * items.ability_gradient(piece, near)).sum(axis=1)
            by_item[piece.items, 1] += sign * change / (2 * nudge)
    packing = Packing.of(responses, items.layout, most_patterns=32)
    table = packing.table(items.layout.as_table(gradients))
    return _Terms(by_item, np.empty(0), packing.start, packing.rows, table)


def _exponential_terms(responses: Responses, items: Items, nodes: Floats) -> _Terms:
    """The gradient is slope · (score − its mean), and the other two are the next two cumulants."""
    layout, slopes = items.layout, items.slopes.copy()
    by_item = _cumulants(
        items.exponential.log_p(nodes), layout.first_row, layout.n_categories, slopes
    )
    no_rows = np.zeros(responses.n_persons + 1, np.int64), np.empty(0, np.uint32), np.empty((0, 0))
    return _Terms(by_item, slopes, *no_rows)


@kernel
def _cumulants(log_p: Floats, first_row: Ints, n_categories: Ints, slopes: Floats) -> Floats:
    """Of slope · score: the second, the third, and minus the first. Spoils `log_p`."""
    found, p = np.empty((len(slopes), 3, log_p.shape[1])), log_p
    for item, row in enumerate(first_row):
        for at in range(0, log_p.shape[1], WIDTH):
            mean = second = third = filled(0.0)
            for x in range(n_categories[item]):
                store(p, (row + x, at), blocks.exp(load(log_p, (row + x, at))))
                mean = mean + load(p, (row + x, at)) * (x * slopes[item])
            for x in range(n_categories[item]):
                away = x * slopes[item] - mean
                square = load(p, (row + x, at)) * away * away
                second, third = second + square, third + square * away
            store(found, (item, 0, at), second)
            store(found, (item, 1, at), third)
            store(found, (item, 2, at), 0.0 - mean)
    return found


@inline
def _between(values: Floats, first: int, place: float) -> float:
    """The polynomial through the nodes from `first` on."""
    above, below = 0.0, 0.0
    for near in range(_NEAR):
        weight = _BARYCENTRIC[near] / (place - (first + near))
        above, below = above + weight * values[first + near], below + weight
    return above / below


@inline
def _highest_peak(slope: Floats, widths: Floats, may_be_infinite: bool) -> float:
    """The node after which the slope falls through 0 at the highest maximum, or ±infinity."""
    height, best, peak = 0.0, -np.inf, np.nan
    for node in range(len(slope) - 1):
        here, following = slope[node], slope[node + 1]
        if here > 0 >= following:
            top = height + 0.5 * widths[node] * here * here / (here - following)
            best, peak = (top, node) if top > best else (best, peak)
        height += 0.5 * widths[node] * (here + following)
    if np.isnan(peak) or (may_be_infinite and max(height, 0.0) > best - 1e-9):
        return np.inf if height > 0 else -np.inf
    return peak


@kernel
def _solve(
    layout: tuple[Ints, ...],
    terms: _Terms,
    of_prior: Floats,
    widths: Floats,
    is_weighted: bool,
    may_be_infinite: bool,
    persons: Ints,
    found: Floats,
) -> None:
    """Sets each person's place on the grid, in nodes, and the information there."""
    scores, person_start, person_form, form_start, form_items = layout
    by_item, slopes, start, rows, gradient = terms
    slope, of_form, form = np.empty_like(widths), np.empty((3, len(widths))), -1
    information, warm, shared = of_form[0], of_form[1], of_form[2]
    for person in persons:
        items = form_items[form_start[person_form[person]] : form_start[person_form[person] + 1]]
        if person_form[person] != form:
            form, of_form[:] = person_form[person], 0.0
            for item in items:
                for kind in range(3):
                    for at in range(0, len(slope), WIDTH):
                        add_to(of_form, (kind, at), load(by_item, (item, kind, at)))
            for node in range(len(slope)):
                shared[node] += of_prior[node] + is_weighted * warm[node] / (
                    2 * information[node] + 1e-300
                )
        points = 0.0
        for position in range(len(items) if len(slopes) else 0):
            points += (
                slopes[np.uint32(items[position])]
                * scores[np.uint64(person_start[person] + position)]
            )
        for at in range(0, len(slope), WIDTH):
            summed = load(shared, at) + points
            for row in range(np.uint64(start[person]), np.uint64(start[person + 1])):
                summed = summed + load(gradient, (rows[row], at))
            store(slope, at, summed)
        peak = _highest_peak(slope, widths, may_be_infinite)
        found[person, 0], found[person, 1] = peak, 0.0
        if np.isfinite(peak):
            node = int(peak)
            first = min(max(node - _NEAR // 2 + 1, 0), len(slope) - _NEAR)
            low, high, at_low, at_high = peak, peak + 1, slope[node], slope[node + 1]
            for _ in range(5):  # the secant method, within the cell
                if at_low != at_high:
                    guess = high - at_high * (high - low) / (at_high - at_low)
                    low, at_low, high = high, at_high, min(max(guess, peak + 1e-9), peak + 1 - 1e-9)
                    at_high = _between(slope, first, high)
            found[person, 0], found[person, 1] = high, _between(information, first, high)
