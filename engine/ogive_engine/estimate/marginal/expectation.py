"""The E-step: passes over the responses at given parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH
from ogive_engine.compiled import in_parallel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.estimate.marginal.grid import SHARPEST, Grid
from ogive_engine.estimate.marginal.packing import Packing, aligned_empty
from ogive_engine.estimate.marginal.posterior import STENCILS, Evidence, count_pass, summary_pass
from ogive_engine.estimate.marginal.shortcut import (
    Cohorts,
    Sums,
    add_equivalent_counts,
    shortcut_pass,
)
from ogive_engine.items.families import Curves
from ogive_engine.items.parameters import Items, Populations

# From this many persons on, tabulating a cohort's posteriors is cheaper than one per person.
_LEAST_COHORT = 150
# Posterior mass at an end node above which the grid cuts somebody's posterior short.
_CRAMPED = 3e-4
_NO_SAMPLE = 0, np.empty(0)


@dataclass(frozen=True, eq=False)
class Expectation:
    items: Items
    populations: Populations
    grid: Grid
    curves: Curves
    counts: Floats  # (items, categories, nodes): what the M-step needs, not always a histogram
    occupancy: Floats  # (populations, nodes): posterior mass
    log_marginal: Floats  # (persons,)
    log_likelihood: float
    sharpness: float  # (spacing / posterior SD)², where finer nodes are needed or would be quicker
    is_cramped: bool


class Abilities(NamedTuple):
    mean: Floats
    sd: Floats
    quantiles: Floats  # (persons, n)


class Posteriors:
    """The responses, laid out for many passes, with a grid that follows the parameters."""

    def __init__(
        self,
        responses: Responses,
        items: Items,
        populations: Populations,
        population: Ints | None = None,
        *,
        shortcut: bool = True,
    ) -> None:
        """`population` is each person's. Without the `shortcut`, counts are true histograms."""
        self.responses = responses
        self.population = (
            np.zeros(responses.n_persons, np.int32)
            if population is None
            else population.astype(np.int32)
        )
        self._n_categories = items.n_categories
        least = (
            _LEAST_COHORT if shortcut and items.family.is_exponential else responses.n_persons + 1
        )
        self._cohorts, self._others = _sort_into_cohorts(responses, self.population, least)
        self._windows: Ints | None = None
        self.grid, self._n_passes = Grid.covering(items, populations), 0

    def restart(self, items: Items, populations: Populations) -> None:
        """Forgets the grid, which otherwise only ever gets finer and wider."""
        self._use(Grid.covering(items, populations))

    def _use(self, grid: Grid) -> None:
        if self._windows is not None:  # each person's window keeps its place on the scale
            places = (self.grid.low + self.grid.spacing * self._windows - grid.low) / grid.spacing
            blocks = np.round(places / WIDTH).clip(
                [0, 1], [grid.size // WIDTH - 1, grid.size // WIDTH]
            )
            blocks[:, 1] = np.maximum(blocks[:, 1], blocks[:, 0] + 1)
            self._windows = (WIDTH * blocks).astype(np.int16)
        self.grid, self._n_passes = grid, 0

    def adapt(self, found: Expectation) -> bool:
        """Moves to a better grid, if `found` shows that it is needed; says whether it did."""
        grid = self.grid.adapted(found.items, found.populations, found.sharpness, found.is_cramped)
        if grid != self.grid:
            self._use(grid)
        return grid != found.grid

    def settled(self, items: Items, populations: Populations) -> Expectation:
        """`expect`, on a grid that suits these parameters."""
        while self.adapt(found := self.expect(items, populations)):
            pass
        return found

    def expect(
        self,
        items: Items,
        populations: Populations,
        mass: Floats | None = None,
        sample: tuple[int, Floats] = _NO_SAMPLE,
    ) -> Expectation:
        """One pass. `mass` replaces the persons' weights; for `sample`, see `count_pass`."""
        mass = self.responses.mass if mass is None else mass
        curves, log_marginal = items.curves(self.grid.nodes), np.zeros(len(mass))
        counts, occupancy, sharpness, at_edge = self._general(
            curves, populations, mass, sample, log_marginal
        )
        if len(self._cohorts.persons):
            sums = Sums(np.empty(0), counts, occupancy, log_marginal)
            sharpness, edge = self._shortcut(items, curves, populations, mass, sums)
            at_edge = max(at_edge, edge)
        found = counts, occupancy, log_marginal, float(mass @ log_marginal), sharpness
        return Expectation(items, populations, self.grid, curves, *found, at_edge > _CRAMPED)

    def abilities(
        self, items: Items, populations: Populations, uniform: Floats | None = None
    ) -> Abilities:
        """Each posterior's mean and SD, and its quantiles at `uniform` (persons, n)."""
        n_persons = self.responses.n_persons
        uniform = np.empty((n_persons, 0)) if uniform is None else uniform
        summary, persons = np.empty((n_persons, 2 + uniform.shape[1])), np.arange(n_persons)
        chunks = [persons[a:b] for a, b in split_evenly(self._packing.start, 20_000)]
        while True:
            evidence = self.evidence(items.curves(self.grid.nodes), populations)
            edges = in_parallel(lambda c, e=evidence: summary_pass(e, c, uniform, summary), chunks)  # type: ignore[misc]
            grid = self.grid.adapted(items, populations, 0.0, max(edges) > _CRAMPED)
            if grid == self.grid:
                return Abilities(summary[:, 0], summary[:, 1], summary[:, 2:])
            self._use(grid)

    def evidence(self, curves: Curves, populations: Populations) -> Evidence:
        """The input of the kernels in `posterior`, from curves on the present grid."""
        if self._windows is None:
            self._windows = np.zeros((self.responses.n_persons, 2), np.int16)
            self._windows[:, 1] = self.grid.size
        packing, log_weights = self._packing, self.grid.log_weights(populations)
        rows = packing.start, packing.rows, packing.table(curves.log_p)
        return Evidence(
            *rows, self.population, log_weights, self.grid.nodes, self._windows, STENCILS
        )

    @cached_property
    def _packing(self) -> Packing:
        # A row of nodes is long, so bundles are kept small enough for the cache.
        most_patterns = 256 if len(self._cohorts.persons) > len(self._others) > 0 else 64
        return Packing.of(self.responses, self._n_categories, most_patterns)

    @cached_property
    def _cohort_packing(self) -> Packing:
        if len(self._others):
            return self._packing
        return Packing.of(self.responses, self._n_categories, 256)

    def _general(
        self,
        curves: Curves,
        populations: Populations,
        mass: Floats,
        sample: tuple[int, Floats],
        log_marginal: Floats,
    ) -> tuple[Floats, Floats, float, float]:
        shape = len(populations.mean), self.grid.size
        if not len(self._others):
            return np.zeros(curves.p.shape), np.zeros(shape), 0.0, 0.0
        packing, evidence = self._packing, self.evidence(curves, populations)
        if self._n_passes in (0, 2):
            # Neighbours with the same window use the same part of the table, and branch alike.
            low, high = evidence.windows[self._others].T
            self._others = self._others[np.argsort(low // 8 * 128 + high // 8, kind="stable")]
            work = np.cumsum(np.append(0, np.diff(packing.start)[self._others] + 12))
            self._chunks = split_evenly(work, max(30_000, 50 * packing.n_rows), most=4)
        self._n_passes += 1

        def count(chunk: tuple[int, int]) -> tuple[Floats, Floats, float, int]:
            counts, occupancy = aligned_empty(*evidence.table.shape), np.zeros(shape)
            counts[:] = 0
            persons, sums = self._others[slice(*chunk)], (counts, occupancy, log_marginal)
            at_edge, n_refined = count_pass(evidence, persons, mass, sample, sums)
            return packing.fold(counts), occupancy, at_edge, n_refined

        counts, occupancy, at_edge, n_refined = zip(*in_parallel(count, self._chunks), strict=True)
        # Where the table is small beside the persons, more nodes cost less than interpolation.
        is_slow = sum(n_refined) > max(0.3 * len(self._others), 2 * packing.n_rows)
        sharpness = 1.25 * SHARPEST * (is_slow and self.grid.size < 100)
        return _total(counts), _total(occupancy), sharpness, max(at_edge)

    def _shortcut(
        self, items: Items, curves: Curves, populations: Populations, mass: Floats, totals: Sums
    ) -> tuple[float, float]:
        """Adds the cohorts to `totals`, whose `exposure` holds the counts."""
        packing, cohorts, nodes = self._cohort_packing, self._cohorts, self.grid.nodes
        by_category = np.zeros((*packing.shape, 2))
        by_category[:, :, 0] = items.slopes[:, None] * np.arange(packing.shape[1])
        by_category[:, 1:, 1] = items.intercepts.cumsum(axis=1)
        given = (
            (self.responses.form_start, self.responses.form_items),
            (packing.start, packing.rows),
            packing.table(by_category),
            curves.log_p,
            (nodes, self.grid.log_weights(populations), populations.sd),
            mass,
        )

        def count(chunk: tuple[int, int]) -> tuple[Floats, Floats, Floats, float, float]:
            by_row, exposure = np.zeros((packing.n_rows, 2)), np.zeros((len(items), len(nodes)))
            sums = Sums(by_row, exposure, np.zeros_like(totals.occupancy), totals.log_marginal)
            sharpness, at_edge = shortcut_pass(cohorts, *given, sums, *chunk)
            return packing.fold(by_row), exposure, sums.occupancy, sharpness, at_edge

        parts = in_parallel(count, self._cohort_chunks)
        moments, exposure, occupancy, sharpness, at_edge = zip(*parts, strict=True)
        add_equivalent_counts(_total(moments), _total(exposure), nodes, totals.exposure)
        totals.occupancy[:] += _total(occupancy)
        return max(sharpness), max(at_edge)

    @cached_property
    def _cohort_chunks(self) -> list[tuple[int, int]]:
        return split_evenly(
            self._cohorts.start, 8_000, most=2 + len(self._cohorts.persons) // 50_000
        )


def _total(parts: Sequence[Floats]) -> Floats:
    """Adds into the first."""
    return reduce(iadd, parts)


def _sort_into_cohorts(responses: Responses, population: Ints, least: int) -> tuple[Cohorts, Ints]:
    """The cohorts of `least` persons or more, and the other persons."""
    n_populations = int(population.max()) + 1
    key = responses.person_form.astype(np.int64) * n_populations + population
    sizes = np.bincount(key)
    keys = np.flatnonzero(sizes >= least)
    number = np.full(len(sizes), len(keys), np.uint16 if len(keys) < 2**16 else np.int64)
    number[keys] = np.arange(len(keys))
    order = np.argsort(number[key], kind="stable") if len(sizes) > 1 else np.arange(len(key))
    start = np.append(0, np.cumsum(sizes[keys]))
    # Large cohorts are cut into pieces, so that threads can share them.
    n_pieces = 2 ** np.log2(np.clip(sizes[keys] // 8_000, 1, 8)).astype(np.int64)
    owner = np.repeat(np.arange(len(keys)), n_pieces)
    piece = np.arange(len(owner)) - np.repeat(np.cumsum(n_pieces) - n_pieces, n_pieces)
    cuts = np.append(start[owner] + sizes[keys][owner] * piece // n_pieces[owner], start[-1])
    form, own_population = np.divmod(keys[owner], n_populations)
    return Cohorts(order[: start[-1]], cuts, form, own_population), order[start[-1] :]
