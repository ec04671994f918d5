"""Person fit: infit, outfit, and Snijders's lz*, which allows for the ability being estimated."""

from functools import partial

import numpy as np

from ogive_engine.arrays import Floats, Ints, aligned_zeros
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding

_MOST_TABLE = 500_000  # blocks; a larger table is built for a few nodes at a time
_CACHED_TABLE = 16_000


def person_fit(case: Case) -> Finding:
    """Sums each person's terms at the two nodes around their ability, and interpolates."""
    responses, items = case.fitted.pairs.responses, case.fitted.estimate.parameters.answered
    nodes, place = case.ability_places
    persons = np.flatnonzero(np.isfinite(place) & (responses.lengths > 1))
    below, found = place[persons].astype(np.int16), np.full((3, responses.n_persons), np.nan)
    per_node = len(items) * items.steps.stop
    if len(nodes) * per_node > _CACHED_TABLE:
        order = np.argsort(below, kind="stable")  # so that the two slices in use stay in the cache
        persons, below = persons[order], below[order]
    at_once = min(max(WIDTH, _MOST_TABLE // per_node // WIDTH * WIDTH), len(nodes))
    table = aligned_zeros(at_once, len(items), items.steps.stop, WIDTH)
    for first in range(0, len(nodes) - 1, at_once - 1):
        some = persons[(below >= first) & (below < first + at_once - 1)]
        curves = items.curves(nodes[first] + (nodes[1] - nodes[0]) * np.arange(at_once))
        for piece, own in curves.pieces():
            _tabulate(piece.items, own.p, own.log_p, items.ability_gradient(piece, own), table)
        add = partial(_statistics, responses.layout, table, place - first, found)
        chunks = split_evenly(np.append(0, np.cumsum(responses.lengths[some])), 200_000, most=2)
        list(in_parallel(add, [some[a:b] for a, b in chunks]))
    return Finding(persons=dict(zip(("infit", "outfit", "lz"), found, strict=True)))


@kernel
def _tabulate(items: Ints, p: Floats, log_p: Floats, gradient: Floats, table: Floats) -> None:
    """What a response adds to each of the eight sums: (nodes, items, categories, 8)."""
    n_items, size, n_nodes = p.shape
    for item in range(n_items):
        for node in range(n_nodes):
            mean, entropy, variance, spread, overlap, information = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for x in range(size):
                mean += x * p[item, x, node]
                entropy += p[item, x, node] * log_p[item, x, node]
            for x in range(size):
                chance, slope = p[item, x, node], gradient[item, x, node]
                surprise = log_p[item, x, node] - entropy
                variance, spread = (
                    variance + chance * (x - mean) ** 2,
                    spread + chance * surprise**2,
                )
                overlap, information = (
                    overlap + chance * surprise * slope,
                    information + chance * slope**2,
                )
            for x in range(size):
                out, squared = table[node, items[item], x], (x - mean) ** 2
                out[0], out[1], out[2] = squared, variance, squared / max(variance, 1e-12)
                out[3], out[4], out[5] = log_p[item, x, node] - entropy, spread, overlap
                out[6], out[7] = information, gradient[item, x, node]


@kernel
def _statistics(
    layout: tuple[Ints, ...], table: Floats, place: Floats, found: Floats, persons: Ints
) -> None:
    """Sets these persons' infit, outfit and lz*."""
    sums = np.empty(WIDTH)
    scores, person_start, person_form, form_start, form_items = layout
    for person in persons:
        own = scores[person_start[person] : person_start[person + 1]]
        items, node = form_items[form_start[person_form[person]] :], int(place[person])
        low = high = filled(0.0)
        for position in range(len(own)):
            low = low + load(table, (node, items[position], own[position], 0))
            high = high + load(table, (node + 1, items[position], own[position], 0))
        store(sums, 0, low + (high - low) * (place[person] - node))
        squared, variance, standardized, surprise, spread, overlap, information, gradient = sums
        found[0, person], found[1, person] = squared / variance, standardized / len(own)
        slope = overlap / information
        left = spread - slope * overlap
        if left > 1e-3 * spread:
            found[2, person] = (surprise - slope * gradient) / np.sqrt(left)
