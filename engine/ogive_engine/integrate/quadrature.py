"""Integration over one ability, on a grid that makes it exact to about 1e-7."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ogive_engine.ability.base import Moments, NormalPriors, Populations
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.expectation import (
    Abilities,
    Expectation,
    Integration,
    Parameters,
    RowsOf,
)
from ogive_engine.integrate.grid import GridQuality
from ogive_engine.integrate.packing import Packing, is_mostly_observed
from ogive_engine.integrate.passes import (
    NO_DRAWS,
    Draws,
    GeneralPass,
    GridPrior,
    Totals,
    summary_pass,
)
from ogive_engine.integrate.posterior import Evidence
from ogive_engine.integrate.rows import Rows
from ogive_engine.integrate.scores import ScoreRows, ScoreTable, expanded_scores
from ogive_engine.integrate.shortcut import LEAST_COHORT, ShortCut, sort_into_cohorts
from ogive_engine.integrate.twins import NO_TWINS
from ogive_engine.integrate.weighted_scores import WeightedScores
from ogive_engine.integrate.windows import Windows
from ogive_engine.items.families.exponential import Sufficient
from ogive_engine.items.parameters import ItemCurves

# Patterns to a bundle. A row of nodes is long, and their table should stay in the cache.
_FOR_NODES, _FOR_SCORES = 64, 256
# With more categories than this in all, a table row for each item is quicker where it will do.
_MOST_ROWS = 4_000
_MOST_KEPT = 4_000_000  # posterior weights
_LEAST_SHARE = 0.1  # of the persons, for whom the short cut's own tables pay


class Quadrature(Integration):
    name, is_exact = "quadrature", True

    def __init__(
        self, responses: Responses, parameters: Parameters, *, shortcut: bool = True
    ) -> None:
        """Without the `shortcut`, the counts are those of all persons."""
        super().__init__(responses, parameters)
        self._layout, self._group = parameters.answered.layout, parameters.ability.group
        is_sufficient = shortcut and self._layout.is_exponential
        nobody = responses.n_persons + 1
        least = LEAST_COHORT if is_sufficient else nobody
        self._cohorts, self._others = sort_into_cohorts(responses, self._group, least)
        if 0 < len(self._cohorts.persons) < _LEAST_SHARE * responses.n_persons:
            self._cohorts, self._others = sort_into_cohorts(responses, self._group, nobody)
        self._weighted = None
        is_large_log = self._layout.n_rows > _MOST_ROWS and not is_mostly_observed(responses)
        if is_sufficient and is_large_log and not len(self._cohorts.persons):
            self._weighted = WeightedScores(responses, self._layout)

    @cached_property
    def _windows(self) -> Windows:
        if self._weighted:
            return Windows(self._weighted.by_item, self._group, self.grid)
        is_shared = len(self._cohorts.persons) > len(self._others) > 0
        most_patterns = _FOR_SCORES if is_shared else _FOR_NODES
        packing = Packing.of(self.responses, self._layout, most_patterns, WIDTH)
        return Windows(packing, self._group, self.grid)

    @cached_property
    def _general(self) -> GeneralPass:
        return GeneralPass(self._windows, self._others, self.twins)

    @cached_property
    def _drawing(self) -> GeneralPass:
        """In which twins have draws of their own."""
        return GeneralPass(self._windows, self._others, NO_TWINS)

    @cached_property
    def _shortcut(self) -> ShortCut:
        if len(self._others):
            return ShortCut(self.responses, self._cohorts, self._windows.packing)
        packing = Packing.of(self.responses, self._layout, _FOR_SCORES)
        return ShortCut(self.responses, self._cohorts, packing)

    def _on_grid(self, priors: NormalPriors) -> GridPrior:
        """An offset o of the mean adds θ·o/σ² to the log density, apart from a constant."""
        variance, tilt = priors.covariance[:, 0, 0], np.empty(0)
        populations = Populations(priors.mean[:, 0], np.sqrt(variance))
        if priors.offset is not None:
            tilt = priors.offset[:, 0] / variance[self._group]
        return GridPrior(self.grid.nodes, self.grid.log_weights(populations), populations.sd, tilt)

    def _evidence(
        self, curves: ItemCurves, prior: GridPrior, *, passing: bool = False
    ) -> tuple[Evidence, Floats]:
        """With what it leaves out of each person's log marginal likelihood."""
        tilt, left_out = prior.tilt if len(prior.tilt) else 0.0, np.zeros(1)
        if self._weighted:
            t, left_out = self._weighted.terms(curves.items)
            tilt, table = tilt + t, curves.items.exponential.log_p_of_zero(prior.nodes)
        else:
            table = curves.table
        if self._weighted or len(prior.tilt):
            self._windows.tilt[:, 0] = tilt
        evidence = self._windows.evidence(self.grid, table, prior.log_weights, passing=passing)
        return evidence, left_out

    def expect(
        self, parameters: Parameters, mass: Floats | None = None, draws: Draws = NO_DRAWS
    ) -> Expectation:
        mass = self.responses.mass if mass is None else mass
        items, priors = parameters.answered, parameters.ability.priors()
        curves, prior = items.curves(self.grid.nodes), self._on_grid(priors)
        log_marginal, mean = np.zeros(len(mass)), np.empty(len(mass))
        if len(self._others):
            evidence, left_out = self._evidence(curves, prior, passing=True)
            general = self._drawing if draws.size else self._general
            totals, quality = general.totals(evidence, mass, draws, log_marginal, mean)
            log_marginal += left_out
        else:
            counts, occupancy = np.empty((0, 0)), np.zeros(prior.log_weights.shape)
            totals, quality = Totals(counts, occupancy, log_marginal, mean), GridQuality()
        sufficient = None
        if len(self._cohorts.persons):
            sufficient, found = self._shortcut.add(items, prior, mass, totals)
            quality = GridQuality(found.sharpness, max(found.at_edge, quality.at_edge))
        if priors.offset is not None:
            log_marginal -= prior.tilt * (priors.mean[self._group, 0] + priors.offset[:, 0] / 2)
        return self._expectation(parameters, curves, priors, totals, mass, quality, sufficient)

    def before_weighting(
        self, parameters: Parameters
    ) -> tuple[Floats, Callable[[Floats], Expectation]]:
        """Each person's log marginal likelihood on a settled grid, and then `expect` for a mass
        that may depend on it. Where they are few enough, the posteriors are found only once."""
        priors, n_persons = parameters.ability.priors(), self.responses.n_persons
        is_plain = len(self._others) == n_persons and priors.offset is None
        if not is_plain or (n_persons - len(self.twins.later)) * self.grid.size > _MOST_KEPT:
            return self.settled(parameters).log_marginal, partial(self.expect, parameters)
        log_marginal, mean = np.empty(n_persons), np.empty(n_persons)
        while True:
            curves = parameters.answered.curves(self.grid.nodes)
            evidence, left_out = self._evidence(curves, self._on_grid(priors), passing=True)
            totals_under, quality = self._general.deferred(evidence, log_marginal, mean)
            if not self.adapt_to(parameters, quality):
                break
        log_marginal += left_out
        return log_marginal, lambda mass: self._expectation(
            parameters, curves, priors, totals_under(mass), mass, quality, None
        )

    def _expectation(
        self,
        parameters: Parameters,
        curves: ItemCurves,
        priors: NormalPriors,
        totals: Totals,
        mass: Floats,
        quality: GridQuality,
        sufficient: Sufficient | None,
    ) -> Expectation:
        counts = totals.counts
        if self._weighted:
            moments = self._weighted.moments(mass, totals.mean)
            counts, sufficient = np.empty((0, 0)), Sufficient(counts, moments)
        return Expectation(
            parameters,
            self.grid,
            curves,
            counts,
            self._moments(priors, totals, mass),
            totals.log_marginal,
            float(mass.dot(totals.log_marginal)),
            quality,
            sufficient,
        )

    def _moments(self, priors: NormalPriors, totals: Totals, mass: Floats) -> Moments:
        size, first, second = _moments_about(
            np.ascontiguousarray(priors.mean), self.grid.nodes, totals.occupancy
        )
        if priors.offset is None:
            return Moments(size, first, second)
        offset, apart = priors.offset[:, 0], totals.mean - priors.mean[self._group, 0]
        first[:, 0] -= np.bincount(self._group, mass * offset) / size
        second[:, 0, 0] -= np.bincount(self._group, mass * offset * (2 * apart - offset)) / size
        return Moments(size, first, second, (apart - offset)[:, None])

    def abilities(self, parameters: Parameters, uniform: Floats | None = None) -> Abilities:
        persons = np.arange(self.responses.n_persons)
        places = np.empty((len(persons), 0)) if uniform is None else uniform[:, 0].copy()
        summary = np.empty((len(persons), 2 + places.shape[1]))
        chunks = [persons[a:b] for a, b in split_evenly(self._windows.packing.start, 20_000)]

        def summarize() -> GridQuality:
            curves = parameters.answered.curves(self.grid.nodes)
            evidence = self._evidence(curves, self._on_grid(parameters.ability.priors()))[0]
            edges = in_parallel(lambda some: summary_pass(evidence, some, places, summary), chunks)
            return GridQuality(at_edge=max(edges))

        while self.adapt_to(parameters, summarize()):
            pass
        return Abilities(summary[:, :1], summary[:, 1:2], summary[:, 1], summary[:, None, 2:])

    def mean_scores(self, found: Expectation, table: ScoreTable) -> RowsOf:
        return self._scores(found, table, range(1))

    def score_spreads(self, found: Expectation, table: ScoreTable, n_terms: int) -> RowsOf:
        return self._scores(found, table, range(1, 1 + n_terms))

    def _scores(self, found: Expectation, table: ScoreTable, degrees: range) -> RowsOf:
        ability = found.parameters.ability
        priors = ability.priors()
        evidence = self._evidence(found.curves, self._on_grid(priors))[0]
        low = degrees[:2]  # the prior's scores have no others

        def rows_of(persons: Ints, mass: Floats) -> list[ScoreRows]:
            scale, group = np.sqrt(mass[persons]), self._group[persons]
            rows, shapes, beyond = expanded_scores(
                self.responses, evidence, table, persons, scale, degrees
            )
            # The prior's scores are r/σ² and (r² − σ²)/2σ⁴, where r = apart + sd·z.
            variance, sd = priors.covariance[group, 0, 0], shapes.sd
            apart = shapes.mean - priors.mean[group, 0]
            if priors.offset is not None:
                apart -= priors.offset[persons, 0]
            linear, square = np.zeros((2, 3, len(persons)))
            linear[0], linear[1] = apart, sd
            square[0] = apart**2 + sd**2 - variance
            square[1], square[2] = sd * (2 * apart + sd * shapes.skew), sd**2 * shapes.curvature
            by_mean = (linear[low] * (scale / variance)).T[:, None]
            by_variance = (square[low] * (scale / (2 * variance**2))).T[:, None]
            of_prior = Rows.of(*ability.chain(persons, by_mean, by_variance))
            return [*ScoreRows.padded_or_split(rows, of_prior), ScoreRows.of_items(beyond)]

        return rows_of


@kernel
def _moments_about(
    center: Floats, nodes: Floats, occupancy: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each group's mass, and its means of θ − center and of the square, shaped as in `Moments`."""
    size = len(center)
    mass, first, second = np.zeros(size), np.zeros((size, 1)), np.zeros((size, 1, 1))
    for group in range(size):
        mass[group] = occupancy[group].sum()
        for node in range(len(nodes)):
            share, apart = occupancy[group, node] / mass[group], nodes[node] - center[group, 0]
            first[group, 0] += share * apart
            second[group, 0, 0] += share * apart * apart
    return mass, first, second
