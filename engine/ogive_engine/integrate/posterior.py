"""One person's posterior of one ability, for every item model.

A person's log posterior is a sum of table rows, taken only over the window of nodes that holds
mass. After a long history it is narrower than the grid; but being a sum of smooth curves, it can be
interpolated between the nodes. So one coarse table serves all, and stays in the cache.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, Block, add_to, filled, load, store
from ogive_engine.compiled import inline, kernel
from ogive_engine.integrate.grid import MARGIN

_NEGLIGIBLE = 17.0  # a node this far below the peak of the log posterior holds no mass
_FINEST = 48  # the most points between two nodes


def _stencils() -> Floats:
    """Lagrange weights on eight nodes, for point j of r between the middle two: [r, j, node]."""
    offsets = np.arange(WIDTH) - MARGIN
    x = np.arange(_FINEST) / np.maximum(np.arange(_FINEST + 1), 1)[:, None]
    others = [np.delete(offsets, node) for node in range(WIDTH)]
    factors = [
        (x[..., None] - rest) / (own - rest) for own, rest in zip(offsets, others, strict=True)
    ]
    return np.stack([factor.prod(axis=2) for factor in factors], axis=2)


STENCILS = _stencils()
_LANES = np.arange(float(WIDTH))


class Evidence(NamedTuple):
    """All that posteriors are made from.

    A person's log prior at θ is their group's log weight, plus tilt[0]·θ − tilt[1]·θ²/2.
    """

    start: Ints  # person i's rows of the table are rows[start[i]:start[i + 1]]
    rows: Ints
    table: Floats  # (rows, nodes) of log probabilities
    group: Ints  # (persons,)
    log_weights: Floats  # (groups, nodes)
    tilt: Floats  # (persons, 2)
    nodes: Floats
    windows: Ints  # (persons, 2): the nodes that were needed last time, updated in place
    stencils: Floats


class Points(NamedTuple):
    """Where one person's posterior weights lie: `size` points, `fineness` to each spacing."""

    node: int  # of the first point
    size: int
    fineness: int
    log_marginal: float


class NodeWeights(NamedTuple):
    """A node from `low` up to `high` has the weight values[node − origin]."""

    values: Floats
    low: int
    high: int
    origin: int


@inline
def new_scratch(evidence: Evidence) -> tuple[Floats, Floats]:
    """Room for a value at each node, and one at each point."""
    size = len(evidence.nodes)
    return np.zeros(size + WIDTH), np.zeros(size * _FINEST + WIDTH)


@inline
def _log_prior(evidence: Evidence, person: int, node: int) -> Block:
    ability, group = load(evidence.nodes, node), evidence.group[person]
    tilt = ability * (evidence.tilt[person, 0] - ability * (0.5 * evidence.tilt[person, 1]))
    return load(evidence.log_weights, (group, node)) + tilt


@inline
def _sum_rows(evidence: Evidence, person: int, low: int, high: int, log_posterior: Floats) -> None:
    rows, table = evidence.rows, evidence.table
    first, last = np.uint64(evidence.start[person]), np.uint64(evidence.start[person + 1])
    while low < high:
        # Two blocks at a time keep more loads in flight; an odd last block is done twice.
        upper = min(low + WIDTH, high - WIDTH)
        one, other = _log_prior(evidence, person, low), _log_prior(evidence, person, upper)
        for at in range(first, last):
            one, other = one + load(table, (rows[at], low)), other + load(table, (rows[at], upper))
        store(log_posterior, low, one)
        store(log_posterior, upper, other)
        low += 2 * WIDTH


@kernel
def person_posterior(
    evidence: Evidence, person: int, sharpest: float, log_posterior: Floats, weights: Floats
) -> Points:
    """Fills `weights`, which sum to 1 and are followed by a block of zeros."""
    n_nodes = len(evidence.nodes)
    low, high = int(evidence.windows[person, 0]), int(evidence.windows[person, 1])
    _sum_rows(evidence, person, low, high, log_posterior)
    while True:
        peak, top = low, -np.inf
        for node in range(low, high):
            higher = log_posterior[np.uint64(node)] > top
            peak, top = (node, log_posterior[np.uint64(node)]) if higher else (peak, top)
        first, last = low, high - 1
        while log_posterior[np.uint64(first)] < top - _NEGLIGIBLE:
            first += 1
        while log_posterior[np.uint64(last)] < top - _NEGLIGIBLE:
            last -= 1
        mid = min(max(peak, low + 1), high - 2)
        sharpness = 2 * log_posterior[mid] - log_posterior[mid - 1] - log_posterior[mid + 1]
        fineness, margin = 1, 1
        if sharpness > sharpest:
            fineness, margin = int(min(np.sqrt(sharpness / sharpest) + 1, _FINEST)), 1 + MARGIN
        need_low = max(first - margin, 0) // WIDTH * WIDTH
        need_high = min((last + margin) // WIDTH * WIDTH + WIDTH, n_nodes)
        if need_low >= low and need_high <= high:
            break
        _sum_rows(evidence, person, need_low, low, log_posterior)
        _sum_rows(evidence, person, high, need_high, log_posterior)
        low, high = min(low, need_low), max(high, need_high)
    evidence.windows[person, 0], evidence.windows[person, 1] = need_low, need_high

    first, last = max(first - 1, MARGIN), min(last + 1, n_nodes - 1 - MARGIN)
    if fineness == 1 or first >= last:
        first, size, fineness = need_low, need_high - need_low, 1
        source, offset = log_posterior, need_low
    else:
        size, source, offset = 0, weights, 0
        for node in range(first, last):
            near = load(log_posterior, node - MARGIN)
            for point in range(fineness):
                value = blocks.total(near * load(evidence.stencils, (fineness, point, 0)))
                weights[np.uint64(size)], top = value, value if value > top else top
                size += 1
        store(weights, size, filled(-np.inf))
    whole = filled(0.0)
    for at in range(0, size, WIDTH):
        weight = blocks.exp(load(source, offset + at) - top)
        store(weights, at, weight)
        whole = whole + weight
    share = 1 / blocks.total(whole)
    for at in range(0, size, WIDTH):
        store(weights, at, load(weights, at) * share)
    store(weights, size, filled(0.0))
    return Points(first, size, fineness, top - np.log(share * fineness))


@inline
def mass_at_edge(points: Points, weights: Floats, n_nodes: int) -> float:
    """The posterior mass per spacing at the outermost nodes that every kernel can use."""
    lowest = (MARGIN - points.node) * points.fineness
    highest = (n_nodes - 1 - MARGIN - points.node) * points.fineness - (points.fineness > 1)
    low = weights[lowest] if lowest >= 0 else 0.0
    return points.fineness * max(low, weights[highest] if highest < points.size else 0.0)


@inline
def onto_nodes(stencils: Floats, points: Points, values: Floats, on_nodes: Floats) -> NodeWeights:
    """Weights on nodes that sum any smooth curve as `values` do on the points."""
    if points.fineness == 1:
        return NodeWeights(values, points.node, points.node + points.size, points.node)
    n_cells = points.size // points.fineness
    low = (points.node - MARGIN) // WIDTH * WIDTH
    high = (points.node + n_cells + MARGIN) // WIDTH * WIDTH + WIDTH
    for at in range(low, high, WIDTH):
        store(on_nodes, at, filled(0.0))
    for cell in range(n_cells):
        spread = filled(0.0)
        for point in range(points.fineness):
            value = values[np.uint64(cell * points.fineness + point)]
            spread = spread + load(stencils, (points.fineness, point, 0)) * value
        add_to(on_nodes, points.node + cell - MARGIN, spread)
    return NodeWeights(on_nodes, low, high, 0)


@inline
def mean_and_variance(points: Points, weights: Floats, nodes: Floats) -> tuple[float, float]:
    first = second = filled(0.0)
    for at in range(0, points.size, WIDTH):
        place = load(_LANES, 0) + at
        moment = load(weights, at) * place
        first, second = first + moment, second + moment * place
    step, mean = (nodes[1] - nodes[0]) / points.fineness, blocks.total(first)
    return nodes[points.node] + step * mean, step * step * (blocks.total(second) - mean * mean)


@inline
def add_counts(
    evidence: Evidence, person: int, weights: NodeWeights, mass: float, counts: Floats
) -> None:
    """Adds the person's posterior mass to each of their rows."""
    first, last = np.uint64(evidence.start[person]), np.uint64(evidence.start[person + 1])
    for node in range(weights.low, weights.high, WIDTH):
        weight = load(weights.values, node - weights.origin) * mass
        for at in range(first, last):
            add_to(counts, (evidence.rows[at], node), weight)
