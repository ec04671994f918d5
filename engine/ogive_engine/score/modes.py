"""Abilities that maximise something: the likelihood (ML), Warm's weighted one, or the posterior.

Each solves an equation whose terms are sums over the items. These are tabulated once on a grid, and
each person's root is interpolated, which finds the highest of several maxima as well.
"""

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import in_parallel, inline, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.packing import Packing
from ogive_engine.items.parameters import Items
from ogive_engine.schema.results import Scoring

# Nodes are center + unit · _BEND · sinh(u) for evenly spaced u: dense in the middle, yet wide.
_BEND, _REACH, _MOST_NODES = 4.0, 3.0, 256
_NEAR = 8  # nodes that an interpolation uses
_BARYCENTRIC = np.array([1.0, -7.0, 21.0, -35.0, 35.0, -21.0, 7.0, -1.0])


def modal_abilities(
    responses: Responses, items: Items, prior: Populations, scoring: Scoring
) -> tuple[Floats, Floats]:
    """Abilities and standard errors. Without a finite maximum the ability is ±infinity."""
    center, unit = items.location_and_unit()
    spacing = min(0.22, 0.6 / (unit * np.abs(items.slopes).max() + 1e-9)) / _BEND
    size = min(WIDTH * int(np.ceil(2 * _REACH / spacing / WIDTH)), _MOST_NODES)
    u = np.linspace(-_REACH, _REACH, size)
    nodes = center + unit * _BEND * np.sinh(u)

    curves = items.curves(nodes)
    gradients = items.ability_gradients(curves)
    by_item = np.zeros((len(items), 2, size))
    by_item[:, 0] = items.information(curves)
    if scoring == "wle":  # Warm's Σ P′P″/P
        nudge = 1e-4 * unit
        for sign in 1, -1:
            near = items.curves(nodes + sign * nudge)
            parts = items.layout.blocks, gradients, near.by_block, items.ability_gradients(near)
            for block, gradient, own, own_gradient in zip(*parts, strict=True):
                change = (gradient * own.p * own_gradient).sum(axis=1)
                by_item[block.items, 1] += sign * change / (2 * nudge)
    precision = (scoring == "map") / prior.sd**2
    of_prior = (prior.mean - nodes) * precision

    packing = Packing.of(responses, items.layout, most_patterns=32)
    tables = packing.table(items.layout.as_table(gradients)), by_item, of_prior, np.gradient(nodes)
    given = responses.layout, (packing.start, packing.rows), tables
    found = np.empty((responses.n_persons, 2))
    order = np.argsort(responses.person_form, kind="stable")
    chunks = [order[a:b] for a, b in split_evenly(responses.person_start, 50_000)]
    list(in_parallel(lambda persons: _solve(*given, scoring == "ml", persons, found), chunks))
    place, information = found.T
    ability = center + unit * _BEND * np.sinh(u[0] + place * (u[1] - u[0]))
    return ability, 1 / np.sqrt(np.maximum(information + precision, 1e-300))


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
    packed: tuple[Ints, Ints],
    tables: tuple[Floats, Floats, Floats, Floats],
    may_be_infinite: bool,
    persons: Ints,
    found: Floats,
) -> None:
    """Sets each person's place on the grid, in nodes, and the information there."""
    (_, _, person_form, form_start, form_items), (start, rows) = layout, packed
    gradient, by_item, of_prior, widths = tables
    slope, information, warm = np.empty_like(widths), np.empty_like(widths), np.empty_like(widths)
    form = -1
    for person in persons:
        if person_form[person] != form:
            form = person_form[person]
            for at in range(0, len(slope), WIDTH):
                first_sum, second_sum = filled(1e-300), filled(0.0)
                for item in form_items[form_start[form] : form_start[form + 1]]:
                    first_sum = first_sum + load(by_item, (item, 0, at))
                    second_sum = second_sum + load(by_item, (item, 1, at))
                store(information, at, first_sum)
                store(warm, at, second_sum / (first_sum * 2.0))
        for at in range(0, len(slope), WIDTH):
            summed = load(warm, at) + load(of_prior, at)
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
