"""One person's posterior of ability, and the kernels that use it. Works for every item model.

A person's log posterior is a sum of table rows, taken only over the window of nodes that holds
mass. After a long history it is narrower than the grid; but being a sum of smooth curves, it can be
interpolated between the nodes. So one coarse table serves all, and stays in the cache.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import inline, kernel
from ogive_engine.estimate.marginal.grid import MARGIN, SHARPEST

_NEGLIGIBLE = 17.0  # a node this far below the peak of the log posterior holds no mass
_FINEST = 48  # the most points between two nodes
_FOR_DRAWS = 0.03  # a sharpness at which a histogram of the posterior is as good as its density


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


class Evidence(NamedTuple):
    """All that posteriors are made from."""

    start: Ints
    rows: Ints
    table: Floats  # (rows, nodes) of log probabilities
    population: Ints  # (persons,)
    log_weights: Floats  # (populations, nodes)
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
def _scratch(evidence: Evidence) -> tuple[Floats, Floats]:
    """Room for a value at each node, and one at each point."""
    size = len(evidence.nodes)
    return np.zeros(size + WIDTH), np.zeros(size * _FINEST + WIDTH)


@inline
def _sum_rows(evidence: Evidence, person: int, low: int, high: int, log_posterior: Floats) -> None:
    rows, table = evidence.rows, evidence.table
    first, last = np.uint64(evidence.start[person]), np.uint64(evidence.start[person + 1])
    while low < high:
        # Two blocks at a time keep more loads in flight; an odd last block is done twice.
        upper = min(low + WIDTH, high - WIDTH)
        one = load(evidence.log_weights, (evidence.population[person], low))
        other = load(evidence.log_weights, (evidence.population[person], upper))
        for at in range(first, last):
            one, other = one + load(table, (rows[at], low)), other + load(table, (rows[at], upper))
        store(log_posterior, low, one)
        store(log_posterior, upper, other)
        low += 2 * WIDTH


@kernel
def _posterior(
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
def _at_edge(points: Points, weights: Floats, n_nodes: int) -> float:
    """The posterior mass per spacing at the outermost nodes that every kernel can use."""
    lowest = (MARGIN - points.node) * points.fineness
    highest = (n_nodes - 1 - MARGIN - points.node) * points.fineness - (points.fineness > 1)
    low = weights[lowest] if lowest >= 0 else 0.0
    return points.fineness * max(low, weights[highest] if highest < points.size else 0.0)


@inline
def _onto_nodes(
    stencils: Floats, points: Points, values: Floats, on_nodes: Floats
) -> tuple[Floats, int, int, int]:
    """Weights on nodes that sum any smooth curve as `values` do on the points.

    Gives their array, the range of nodes, and the node at that array's start.
    """
    if points.fineness == 1:
        return values, points.node, points.node + points.size, points.node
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
    return on_nodes, low, high, 0


@kernel
def count_pass(
    evidence: Evidence,
    persons: Ints,
    mass: Floats,
    sample: tuple[int, Floats],
    sums: tuple[Floats, Floats, Floats],
) -> tuple[float, int]:
    """Adds posterior mass to each row and population, and sets each log marginal likelihood.

    With a `sample` of a size and one uniform number per person, a posterior is replaced by that
    many draws. Gives the most mass at an end node, and how many persons needed finer points.
    """
    (counts, occupancy, log_marginal), (n_draws, uniform), rows = sums, sample, evidence.rows
    on_nodes, weights = _scratch(evidence)
    at_edge, n_refined = 0.0, 0
    for person in persons:
        points = _posterior(evidence, person, SHARPEST, on_nodes, weights)
        log_marginal[person] = points.log_marginal
        at_edge = max(at_edge, _at_edge(points, weights, len(evidence.nodes)))
        n_refined += points.fineness > 1
        if n_draws:
            _draw_systematically(weights[: points.size], n_draws, uniform[person])
        spread, low, high, origin = _onto_nodes(evidence.stencils, points, weights, on_nodes)
        first, last = np.uint64(evidence.start[person]), np.uint64(evidence.start[person + 1])
        for node in range(low, high, WIDTH):
            weight = load(spread, node - origin) * mass[person]
            add_to(occupancy, (evidence.population[person], node), weight)
            for at in range(first, last):
                add_to(counts, (rows[at], node), weight)
    return at_edge, n_refined


@inline
def _draw_systematically(weights: Floats, n_draws: int, uniform: float) -> None:
    """Replaces weights by the shares of draws at the quantiles (uniform + 0, 1, …)/n_draws."""
    reached, drawn = 0.0, 0
    for point in range(len(weights)):
        reached += weights[point]
        so_far = min(int(reached * n_draws + uniform), n_draws)
        weights[point], drawn = (so_far - drawn) / n_draws, so_far


@kernel
def summary_pass(evidence: Evidence, persons: Ints, uniform: Floats, summary: Floats) -> float:
    """Sets each person's posterior mean and SD, then its quantile at each of their `uniform`."""
    on_nodes, weights = _scratch(evidence)
    nodes, at_edge = evidence.nodes, 0.0
    for person in persons:
        sharpest = _FOR_DRAWS if uniform.shape[1] else SHARPEST
        points = _posterior(evidence, person, sharpest, on_nodes, weights)
        at_edge = max(at_edge, _at_edge(points, weights, len(nodes)))
        origin, step = nodes[points.node], (nodes[1] - nodes[0]) / points.fineness
        mean, squares = 0.0, 0.0
        for point in range(points.size):
            mean += weights[point] * point
            squares += weights[point] * point * point
        summary[person, 0] = origin + step * mean
        summary[person, 1] = step * np.sqrt(max(squares - mean * mean, 0.0))
        for draw in range(uniform.shape[1]):
            point, left = 0, uniform[person, draw]
            while left > weights[point] and point < points.size - 1:
                point, left = point + 1, left - weights[point]
            within = min(left / weights[point], 1.0) - 0.5
            summary[person, 2 + draw] = origin + step * (point + within)
    return at_edge


@kernel
def projection_pass(evidence: Evidence, persons: Ints, n_terms: int) -> tuple[Floats, Ints]:
    """Weights on nodes that give a curve's posterior mean, and then its coefficients on the
    polynomials of degree 1, 2, … that are orthonormal under the posterior.

    The covariance of two smooth curves is the sum of the products of these coefficients. Gives
    (persons, terms, nodes), which is set only within each person's range of nodes, and the ranges.
    """
    on_nodes, weights = _scratch(evidence)
    projections = np.empty((len(persons), n_terms, len(evidence.nodes)))
    ranges = np.empty((len(persons), 2), np.int64)
    present, previous, product = (
        np.empty_like(weights),
        np.empty_like(weights),
        np.zeros_like(weights),
    )
    for index in range(len(persons)):
        points = _posterior(evidence, persons[index], SHARPEST, on_nodes, weights)
        for point in range(points.size):
            present[point], previous[point] = 1.0, 0.0
        norm = 0.0
        for term in range(n_terms):
            center = 0.0
            for point in range(points.size):
                product[point] = weights[point] * present[point]
                center += product[point] * present[point] * point
            spread, low, high, origin = _onto_nodes(evidence.stencils, points, product, on_nodes)
            for node in range(low, high, WIDTH):
                store(projections, (index, term, node), load(spread, node - origin))
            ranges[index, 0], ranges[index, 1] = low, high
            squares = 1e-300  # the three-term recurrence
            for point in range(points.size):
                following = (point - center) * present[point] - norm * previous[point]
                previous[point], present[point] = present[point], following
                squares += weights[point] * following * following
            norm = np.sqrt(squares)
            for point in range(points.size):
                present[point] /= norm
    return projections, ranges
