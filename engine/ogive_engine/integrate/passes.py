"""Passes over persons, one posterior at a time. They work for every item model."""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, add_to, load
from ogive_engine.compiled import in_parallel, inline, kernel, split_evenly
from ogive_engine.integrate.grid import SHARPEST, Grid
from ogive_engine.integrate.packing import Packing, aligned_empty
from ogive_engine.integrate.posterior import (
    STENCILS,
    Evidence,
    add_counts,
    mass_at_edge,
    mean_and_variance,
    new_scratch,
    onto_nodes,
    person_posterior,
)

_FOR_DRAWS = 0.03  # a sharpness at which a histogram of the posterior is as good as its density
_ROWS_PER_PERSON = 12  # what a posterior costs, apart from its rows


class GridPrior(NamedTuple):
    """Person i's log prior is their group's `log_weights`, plus tilt[i]·θ."""

    nodes: Floats
    log_weights: Floats  # (groups, nodes)
    sd: Floats  # (groups,)
    tilt: Floats  # (persons,), or empty for none


class Totals(NamedTuple):
    """What a pass adds to, or sets."""

    counts: Floats  # (rows, nodes): posterior mass of those who gave each answer
    occupancy: Floats  # (groups, nodes): posterior mass
    log_marginal: Floats  # (persons,)
    mean: Floats  # (persons,): of each posterior


class GridQuality(NamedTuple):
    sharpness: float = 0.0  # (spacing / posterior SD)², where finer nodes are needed or quicker
    at_edge: float = 0.0  # the most posterior mass at an end node

    def worst(self, other: "GridQuality") -> "GridQuality":
        return GridQuality(max(self.sharpness, other.sharpness), max(self.at_edge, other.at_edge))


class Draws(NamedTuple):
    """For Monte Carlo EM: each posterior is replaced by `size` draws, placed by its `uniform`."""

    size: int
    uniform: Floats  # (persons,)


NO_DRAWS = Draws(0, np.empty(0))


class Windows:
    """The packed responses, with the nodes that each person's posterior needed last time."""

    def __init__(self, packing: Packing, group: Ints, grid: Grid) -> None:
        self.packing, self.group, self.grid, self.n_passes = packing, group, grid, 0
        self.ranges, self.tilt = np.zeros((len(group), 2), np.int16), np.zeros((len(group), 2))
        self.ranges[:, 1] = grid.size

    def evidence(self, grid: Grid, log_p: Floats, log_weights: Floats) -> Evidence:
        if grid != self.grid:  # each window keeps its place on the scale
            places = (self.grid.low + self.grid.spacing * self.ranges - grid.low) / grid.spacing
            n_blocks = grid.size // WIDTH
            blocks = np.round(places / WIDTH).clip([0, 1], [n_blocks - 1, n_blocks])
            blocks[:, 1] = np.maximum(blocks[:, 1], blocks[:, 0] + 1)
            self.ranges, self.grid, self.n_passes = (WIDTH * blocks).astype(np.int16), grid, 0
        packing = self.packing
        return Evidence(
            start=packing.start,
            rows=packing.rows,
            table=packing.table(log_p),
            group=self.group,
            log_weights=log_weights,
            tilt=self.tilt,
            nodes=grid.nodes,
            windows=self.ranges,
            stencils=STENCILS,
        )

    def chunks(self, n_rows: Ints, n_posteriors: int = 1) -> list[tuple[int, int]]:
        """For threads, of persons with these numbers of rows. Each needs a table of its own."""
        work = np.cumsum(np.append(0, n_rows + _ROWS_PER_PERSON * n_posteriors))
        return split_evenly(work, max(30_000, 50 * self.packing.n_rows), most=4)

    def new_counts(self) -> Floats:
        counts = aligned_empty(self.packing.n_rows, self.grid.size)
        counts[:] = 0
        return counts

    def quality(self, n_refined: int, n_posteriors: int, at_edge: float) -> GridQuality:
        """Where the table is small beside the persons, more nodes cost less than interpolation."""
        is_slow = n_refined > max(0.3 * n_posteriors, 2 * self.packing.n_rows)
        return GridQuality(1.25 * SHARPEST * (is_slow and self.grid.size < 100), at_edge)


class GeneralPass:
    """The E-step for these `persons`."""

    def __init__(self, windows: Windows, persons: Ints) -> None:
        self._windows, self._persons = windows, persons

    def totals(
        self, evidence: Evidence, mass: Floats, draws: Draws, log_marginal: Floats, mean: Floats
    ) -> tuple[Totals, GridQuality]:
        windows = self._windows
        if windows.n_passes in (0, 2):
            # Neighbours with the same window use the same part of the table, and branch alike.
            low, high = evidence.windows[self._persons].T
            order = np.argsort(low // WIDTH * 128 + high // WIDTH, kind="stable")
            self._persons = self._persons[order]
            self._chunks = windows.chunks(np.diff(evidence.start)[self._persons])
        windows.n_passes += 1

        def count(chunk: tuple[int, int]) -> tuple[Floats, Floats, float, int]:
            own = Totals(
                windows.new_counts(), np.zeros(evidence.log_weights.shape), log_marginal, mean
            )
            found = _count_pass(evidence, self._persons[slice(*chunk)], mass, draws, own)
            return windows.packing.fold(own.counts), own.occupancy, *found

        counts, occupancy, at_edge, n_refined = zip(*in_parallel(count, self._chunks), strict=True)
        totals = Totals(reduce(iadd, counts), reduce(iadd, occupancy), log_marginal, mean)
        return totals, windows.quality(sum(n_refined), len(self._persons), max(at_edge))


@kernel
def _count_pass(
    evidence: Evidence, persons: Ints, mass: Floats, draws: Draws, totals: Totals
) -> tuple[float, int]:
    """Gives the most mass at an end node, and how many persons needed finer points."""
    on_nodes, weights = new_scratch(evidence)
    at_edge, n_refined = 0.0, 0
    for person in persons:
        points = person_posterior(evidence, person, SHARPEST, on_nodes, weights)
        at_edge = max(at_edge, mass_at_edge(points, weights, len(evidence.nodes)))
        n_refined += points.fineness > 1
        if draws.size:
            _draw_systematically(weights[: points.size], draws.size, draws.uniform[person])
        totals.log_marginal[person] = points.log_marginal
        totals.mean[person] = mean_and_variance(points, weights, evidence.nodes)[0]
        spread = onto_nodes(evidence.stencils, points, weights, on_nodes)
        add_counts(evidence, person, spread, mass[person], totals.counts)
        for node in range(spread.low, spread.high, WIDTH):
            weight = load(spread.values, node - spread.origin) * mass[person]
            add_to(totals.occupancy, (evidence.group[person], node), weight)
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
    on_nodes, weights = new_scratch(evidence)
    nodes, at_edge = evidence.nodes, 0.0
    for person in persons:
        sharpest = _FOR_DRAWS if uniform.shape[1] else SHARPEST
        points = person_posterior(evidence, person, sharpest, on_nodes, weights)
        at_edge = max(at_edge, mass_at_edge(points, weights, len(nodes)))
        origin, step = nodes[points.node], (nodes[1] - nodes[0]) / points.fineness
        mean, variance = mean_and_variance(points, weights, nodes)
        summary[person, 0], summary[person, 1] = mean, np.sqrt(max(variance, 0.0))
        for draw in range(uniform.shape[1]):
            point, left = 0, uniform[person, draw]
            while left > weights[point] and point < points.size - 1:
                point, left = point + 1, left - weights[point]
            within = min(left / weights[point], 1.0) - 0.5
            summary[person, 2 + draw] = origin + step * (point + within)
    return at_edge
