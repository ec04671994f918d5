"""One person's posterior of one ability, for every item model.

A person's log posterior is a sum of table rows, taken only over the window of nodes that holds
mass. After a long history it is narrower than the grid; but being a sum of smooth curves, it can be
interpolated between the nodes. So one coarse table serves all, and stays in the cache.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints, as_index
from ogive_engine.blocks import WIDTH, Block, add_to, filled, load, store
from ogive_engine.compiled import bare, bare_kernel, inline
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
    table: Floats  # (blocks of nodes, rows, WIDTH) of log probabilities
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


@inline
def new_scratch(evidence: Evidence) -> tuple[Floats, Floats]:
    """Room for a value at each node, and one at each point."""
    size = len(evidence.nodes)
    return np.zeros(size + WIDTH), np.zeros(size * _FINEST + WIDTH)


@bare
def log_prior_at(evidence: Evidence, person: int, node: int) -> Block:
    """At the block of nodes that begins at this one."""
    ability, group = load(evidence.nodes, node), as_index(evidence.group[person])
    tilt = ability * (evidence.tilt[person, 0] - ability * (0.5 * evidence.tilt[person, 1]))
    return load(evidence.log_weights, (group, node)) + tilt


@bare
def sum_rows(evidence: Evidence, first: int, last: int, node: int) -> Block:
    """Of this range of `evidence.rows`, at a block of nodes."""
    rows, table, block = evidence.rows, evidence.table, np.uint64(node) // np.uint64(WIDTH)
    one, other, at, step = filled(0.0), filled(0.0), np.uint64(first), np.uint64(1)
    if (last - first) & 1:
        one, at = load(table, (block, rows[at], 0)), at + step
    while at < np.uint64(last):  # two sums keep more loads in flight
        one = one + load(table, (block, rows[at], 0))
        other = other + load(table, (block, rows[at + step], 0))
        at += step + step
    return one + other


@bare
def _fill(evidence: Evidence, person: int, low: int, high: int, log_posterior: Floats) -> None:
    for node in range(low, high, WIDTH):
        summed = sum_rows(evidence, evidence.start[person], evidence.start[person + 1], node)
        store(log_posterior, node, log_prior_at(evidence, person, node) + summed)


@bare_kernel
def person_posterior(
    evidence: Evidence, person: int, sharpest: float, log_posterior: Floats, weights: Floats
) -> Points:
    """Fills `weights`, which sum to 1 and are followed by a block of zeros."""
    _fill(evidence, person, evidence.windows[person, 0], evidence.windows[person, 1], log_posterior)
    return completed_posterior(evidence, person, sharpest, log_posterior, weights)


@bare
def completed_posterior(
    evidence: Evidence, person: int, sharpest: float, log_posterior: Floats, weights: Floats
) -> Points:
    """The same, where `log_posterior` is already filled over the person's last window."""
    n_nodes = len(evidence.nodes)
    low, high = int(evidence.windows[person, 0]), int(evidence.windows[person, 1])
    while True:
        highest = filled(-np.inf)
        for node in range(low, high, WIDTH):
            highest = blocks.maximum(highest, load(log_posterior, node))
        top, peak, first, last = blocks.largest(highest), high - 1, high - 1, low
        for node in range(low, high, WIDTH):
            own = load(log_posterior, node)
            peak = min(peak, node + blocks.first_reaching(own, top))
            first = min(first, node + blocks.first_reaching(own, top - _NEGLIGIBLE))
            last = max(last, node + blocks.last_reaching(own, top - _NEGLIGIBLE))
        mid = np.uint64(min(max(peak, low + 1), high - 2))
        beside = log_posterior[mid - np.uint64(1)] + log_posterior[mid + np.uint64(1)]
        sharpness, fineness, margin = 2 * log_posterior[mid] - beside, 1, 1
        if sharpness > sharpest:
            fineness, margin = int(min(np.sqrt(sharpness / sharpest) + 1, _FINEST)), 1 + MARGIN
        need_low = _block_of(max(first - margin, 0))
        need_high = min(_block_of(last + margin) + WIDTH, n_nodes)
        if need_low >= low and need_high <= high:
            break
        _fill(evidence, person, need_low, low, log_posterior)
        _fill(evidence, person, high, need_high, log_posterior)
        low, high = min(low, need_low), max(high, need_high)
    evidence.windows[person, 0], evidence.windows[person, 1] = need_low, need_high

    if fineness == 1 or last < MARGIN or first > n_nodes - 1 - MARGIN:
        first, size, fineness = _block_of(first), _block_of(last) + WIDTH - _block_of(first), 1
        source, offset = log_posterior, first
    else:
        first, last = max(first - 1, MARGIN), min(last + 1, n_nodes - 1 - MARGIN)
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


@bare
def _block_of(node: int) -> int:
    """The first node of its block."""
    return node & -WIDTH


@bare
def mass_at_edge(points: Points, weights: Floats, n_nodes: int) -> float:
    """The posterior mass per spacing at the outermost nodes that every kernel can use."""
    lowest = (MARGIN - points.node) * points.fineness
    highest = (n_nodes - 1 - MARGIN - points.node) * points.fineness - (points.fineness > 1)
    low = weights[lowest] if lowest >= 0 else 0.0
    return points.fineness * max(low, weights[highest] if highest < points.size else 0.0)


@bare
def onto_nodes(
    stencils: Floats, points: Points, values: Floats, on_nodes: Floats
) -> tuple[int, int]:
    """Sets weights on nodes that sum any smooth curve as `values` do on the points, and gives the
    range of those nodes."""
    if points.fineness == 1:
        for at in range(0, points.size, WIDTH):
            store(on_nodes, points.node + at, load(values, at))
        return points.node, points.node + points.size
    n_cells = points.size // points.fineness
    low = _block_of(points.node - MARGIN)
    high = _block_of(points.node + n_cells + MARGIN) + WIDTH
    for at in range(low, high, WIDTH):
        store(on_nodes, at, filled(0.0))
    for cell in range(n_cells):
        spread = filled(0.0)
        for point in range(points.fineness):
            value = values[np.uint64(cell * points.fineness + point)]
            spread = spread + load(stencils, (points.fineness, point, 0)) * value
        add_to(on_nodes, points.node + cell - MARGIN, spread)
    return low, high


@bare
def mean_and_variance(points: Points, weights: Floats, nodes: Floats) -> tuple[float, float]:
    first = second = filled(0.0)
    for at in range(0, points.size, WIDTH):
        place = load(_LANES, 0) + at
        moment = load(weights, at) * place
        first, second = first + moment, second + moment * place
    step, mean = (nodes[1] - nodes[0]) / points.fineness, blocks.total(first)
    return nodes[points.node] + step * mean, step * step * (blocks.total(second) - mean * mean)


@bare
def add_counts(
    evidence: Evidence, first: int, last: int, node: int, mass: Block, counts: Floats
) -> None:
    """Adds posterior mass at a block of nodes to each of this range of `evidence.rows`."""
    block = np.uint64(node) // np.uint64(WIDTH)
    for at in range(np.uint64(first), np.uint64(last)):
        add_to(counts, (block, evidence.rows[at], 0), mass)
