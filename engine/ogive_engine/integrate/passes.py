"""Passes over persons, one posterior at a time. They work for every item model."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np

from ogive_engine.arrays import Floats, Ints, as_index
from ogive_engine.blocks import WIDTH, add_to, load, store
from ogive_engine.compiled import bare, bare_kernel, in_parallel, kernel
from ogive_engine.integrate.grid import SHARPEST, GridQuality
from ogive_engine.integrate.posterior import (
    Evidence,
    add_counts,
    completed_posterior,
    log_prior_at,
    mass_at_edge,
    mean_and_variance,
    new_scratch,
    onto_nodes,
    person_posterior,
    sum_rows,
)
from ogive_engine.integrate.twins import Twins
from ogive_engine.integrate.windows import Windows, span_of

R = TypeVar("R")

_FOR_DRAWS = 0.03  # a sharpness at which a histogram of the posterior is as good as its density
# So many persons are taken at once, block by block of nodes, whose table then stays in the cache.
_BATCH = 256
# On a very long test, that holds only of the part of the table for so many rows of each person.
_ROWS_AT_ONCE = 512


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


class Draws(NamedTuple):
    """For Monte Carlo EM: each posterior is replaced by `size` draws, placed by its `uniform`."""

    size: int
    uniform: Floats  # (persons,)


NO_DRAWS = Draws(0, np.empty(0))


class GeneralPass:
    """The E-step for these `persons`."""

    def __init__(self, windows: Windows, persons: Ints, twins: Twins) -> None:
        self._twins, persons = twins, persons[twins.are_first(len(windows.group))[persons]]
        # Each thread has a run of persons: it would be slow for two to write near each other.
        cuts = windows.chunks(np.diff(windows.packing.start)[persons])
        self._windows, self._chunks = windows, [persons[first:last].copy() for first, last in cuts]

    def totals(
        self, evidence: Evidence, mass: Floats, draws: Draws, log_marginal: Floats, mean: Floats
    ) -> tuple[Totals, GridQuality]:
        self._windows.n_passes += 1
        mass = self._twins.merged(mass)

        def count(chunk: int, totals: Totals) -> tuple[float, int]:
            return _count_pass(evidence, self._sorted(chunk), mass, draws, totals)

        totals, found = self._counted(count, evidence, log_marginal, mean)
        self._twins.share(log_marginal, mean)
        return totals, self._quality(found)

    def deferred(
        self, evidence: Evidence, log_marginal: Floats, mean: Floats
    ) -> tuple[Callable[[Floats], Totals], GridQuality]:
        """The same in two steps: it keeps the posteriors, to be counted under any mass
        before the next pass."""
        self._windows.n_passes += 1
        uncounted = Totals(np.empty((0, 0, 0)), np.empty((0, 0)), log_marginal, mean)

        def find(chunk: int) -> tuple[_Batch, tuple[float, int]]:
            persons = self._sorted(chunk).copy()
            batch = _Batch(persons, *_room(evidence, len(persons)))
            return batch, _find_posteriors(evidence, batch, NO_DRAWS, uncounted)

        batches, found = zip(*in_parallel(find, range(len(self._chunks))), strict=True)
        self._twins.share(log_marginal, mean)

        def totals_under(mass: Floats) -> Totals:
            mass = self._twins.merged(mass)

            def count(chunk: int, totals: Totals) -> None:
                _count_rows(evidence, batches[chunk], mass, totals)

            return self._counted(count, evidence, log_marginal, mean)[0]

        return totals_under, self._quality(found)

    def _sorted(self, chunk: int) -> Ints:
        windows = self._windows
        if windows.n_passes in (1, 2, 4):  # after which the windows hardly move
            _sort_by_window(self._chunks[chunk], windows.ranges, windows.grid.size)
        return self._chunks[chunk]

    def _counted(
        self,
        count: Callable[[int, Totals], R],
        evidence: Evidence,
        log_marginal: Floats,
        mean: Floats,
    ) -> tuple[Totals, list[R]]:
        occupancy = [np.zeros(evidence.log_weights.shape) for _ in self._chunks]
        counts, found = self._windows.counted(
            lambda at, own: count(at, Totals(own, occupancy[at], log_marginal, mean)),
            len(self._chunks),
        )
        return Totals(counts, reduce(iadd, occupancy), log_marginal, mean), found

    def _quality(self, found: Sequence[tuple[float, int]]) -> GridQuality:
        at_edge, n_refined = zip(*found, strict=True)
        return self._windows.quality(sum(n_refined), sum(map(len, self._chunks)), max(at_edge))


@kernel
def _sort_by_window(persons: Ints, windows: Ints, n_nodes: int) -> None:
    """Neighbours with the same window branch alike. A counting sort, in place."""
    n_blocks, before = n_nodes // WIDTH + 1, persons.copy()
    keys, place = np.empty(len(persons), np.uint32), np.zeros(n_blocks**2 + 1, np.int64)
    for at, person in enumerate(before):
        keys[at] = windows[person, 0] // WIDTH * n_blocks + windows[person, 1] // WIDTH
        place[keys[at] + 1] += 1
    place = np.cumsum(place)
    for at, person in enumerate(before):
        persons[place[keys[at]]] = person
        place[keys[at]] += 1


class _Batch(NamedTuple):
    persons: Ints
    # (persons, nodes): first each log posterior, and then its weights, over each range in `spans`.
    values: Floats
    spans: Ints


@kernel
def _count_pass(
    evidence: Evidence, persons: Ints, mass: Floats, draws: Draws, totals: Totals
) -> tuple[float, int]:
    """Gives the most mass at an end node, and how many persons needed finer points."""
    values, spans = _room(evidence, _BATCH)
    at_edge, n_refined = 0.0, 0
    for first in range(0, len(persons), _BATCH):
        batch = _Batch(persons[first : first + _BATCH], values, spans)
        found = _find_posteriors(evidence, batch, draws, totals)
        at_edge, n_refined = max(at_edge, found[0]), n_refined + found[1]
        _count_rows(evidence, batch, mass, totals)
    return at_edge, n_refined


@kernel
def _room(evidence: Evidence, size: int) -> tuple[Floats, Ints]:
    """For the values and spans of so many persons."""
    return np.empty((size, len(evidence.nodes) + WIDTH)), np.empty((size, 2), np.int16)


@kernel
def _find_posteriors(
    evidence: Evidence, batch: _Batch, draws: Draws, totals: Totals
) -> tuple[float, int]:
    _sum_rows(evidence, batch)
    return _normalise(evidence, batch, draws, new_scratch(evidence)[1], totals)


@bare
def _extent(evidence: Evidence, batch: _Batch) -> tuple[int, int, int]:
    """The range of nodes that holds all the spans, and the most rows of any person."""
    longest = 1
    for person in batch.persons:
        longest = max(longest, evidence.start[person + 1] - evidence.start[person])
    low, high = span_of(batch.spans[: len(batch.persons)])
    return low, high, longest


@bare
def _rows_of(evidence: Evidence, person: int, skipped: int) -> tuple[int, int]:
    """The range of the person's next `_ROWS_AT_ONCE`."""
    end = evidence.start[as_index(person + 1)]
    first = min(evidence.start[as_index(person)] + skipped, end)
    return first, min(first + _ROWS_AT_ONCE, end)


@bare_kernel
def _sum_rows(evidence: Evidence, batch: _Batch) -> None:
    """Sets the spans to the persons' windows, and the values to their log posteriors."""
    persons, values, spans = batch
    for at in range(len(persons)):
        person = as_index(persons[at])
        spans[at, 0], spans[at, 1] = evidence.windows[person, 0], evidence.windows[person, 1]
        for node in range(spans[at, 0], spans[at, 1], WIDTH):
            store(values, (at, node), log_prior_at(evidence, person, node))
    low, high, longest = _extent(evidence, batch)
    for node in range(low, high, WIDTH):
        for skipped in range(0, longest, _ROWS_AT_ONCE):
            for at in range(len(persons)):
                if spans[at, 0] <= node < spans[at, 1]:
                    first, last = _rows_of(evidence, persons[at], skipped)
                    add_to(values, (at, node), sum_rows(evidence, first, last, node))


@bare_kernel
def _normalise(
    evidence: Evidence, batch: _Batch, draws: Draws, weights: Floats, totals: Totals
) -> tuple[float, int]:
    """From log posteriors to weights on the nodes."""
    at_edge, n_refined = 0.0, 0
    for at in range(len(batch.persons)):
        person, own = as_index(batch.persons[at]), batch.values[at]
        points = completed_posterior(evidence, person, SHARPEST, own, weights)
        at_edge = max(at_edge, mass_at_edge(points, weights, len(evidence.nodes)))
        n_refined += points.fineness > 1
        if draws.size:
            _draw_systematically(weights[: points.size], draws.size, draws.uniform[person])
        totals.log_marginal[person] = points.log_marginal
        totals.mean[person] = mean_and_variance(points, weights, evidence.nodes)[0]
        low, high = onto_nodes(evidence.stencils, points, weights, own)
        batch.spans[at, 0], batch.spans[at, 1] = low, high
    return at_edge, n_refined


@bare_kernel
def _count_rows(evidence: Evidence, batch: _Batch, mass: Floats, totals: Totals) -> None:
    low, high, longest = _extent(evidence, batch)
    for node in range(low, high, WIDTH):
        for skipped in range(0, longest, _ROWS_AT_ONCE):
            for at in range(len(batch.persons)):
                if batch.spans[at, 0] <= node < batch.spans[at, 1]:
                    person = as_index(batch.persons[at])
                    held = load(batch.values, (at, node)) * mass[person]
                    first, last = _rows_of(evidence, person, skipped)
                    add_counts(evidence, first, last, node, held, totals.counts)
                    if not skipped:
                        add_to(totals.occupancy, (as_index(evidence.group[person]), node), held)


@bare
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
