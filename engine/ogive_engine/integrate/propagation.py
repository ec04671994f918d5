"""Integration over several abilities by expectation propagation.

A person costs dimensions³ + dimensions × nodes, where a product grid would cost nodes^dimensions.
"""

import math

import numpy as np
from scipy.special import ndtri

from ogive_engine.ability.base import Moments
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH
from ogive_engine.compiled import in_parallel
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.expectation import (
    Abilities,
    Expectation,
    Integration,
    Parameters,
    RowsOf,
)
from ogive_engine.integrate.grid import GridQuality
from ogive_engine.integrate.linear_response import linear_response, prior_scores
from ogive_engine.integrate.packing import Packing
from ogive_engine.integrate.posterior import Evidence
from ogive_engine.integrate.rows import Rows
from ogive_engine.integrate.scores import ScoreRows, ScoreTable, expanded_scores
from ogive_engine.integrate.sweeps import Found, Joint, sweep_persons
from ogive_engine.integrate.windows import Windows
from ogive_engine.items.parameters import ItemCurves

# Between iterations the sites go on settling as the parameters do; a score has only the one pass.
_WHILE_FITTING, _FOR_SCORES = 1e-2, 1e-6
_PERSONS_AT_ONCE = 4_096


class Propagation(Integration):
    name, is_exact = "expectation-propagation", False

    def __init__(self, responses: Responses, parameters: Parameters) -> None:
        super().__init__(responses, parameters)
        dimension, (person, item) = parameters.ability.item_dimension, responses.cells()
        assert dimension is not None
        if parameters.raters is not None:
            dimension = dimension[parameters.raters.item]
        self._size = size = parameters.ability.priors().mean.shape[1]
        n_parts = responses.n_persons * size
        # A row for each person and dimension.
        self._parts = responses.regrouped(person * size + dimension[item], item, n_parts)
        packing = Packing.of(self._parts, parameters.answered.layout, most_patterns=64, width=WIDTH)
        self._windows = Windows(packing, np.zeros(n_parts, np.int32), self.grid)
        persons = np.flatnonzero(self.twins.are_first(responses.n_persons))
        cuts = self._windows.chunks(np.diff(packing.start[::size])[persons], size)
        self._chunks = [persons[first:last] for first, last in cuts]
        self._sites = np.zeros((responses.n_persons, size, 2))

    def _inputs(
        self, parameters: Parameters, curves: ItemCurves, tolerance: float
    ) -> tuple[Evidence, Joint]:
        priors, size = parameters.ability.priors(), self._size
        mean = np.tile(priors.mean, (self.responses.n_persons, 1))
        if priors.offset is not None:
            mean += priors.offset
        covariance = np.pad(priors.covariance[0], ((0, 0), (0, -size % WIDTH)))
        flat = np.full((1, self.grid.size), math.log(self.grid.spacing))
        evidence = self._windows.evidence(self.grid, curves.table, flat)
        return evidence, Joint(mean, covariance, self._sites, tolerance)

    def expect(self, parameters: Parameters, mass: Floats | None = None) -> Expectation:
        mass = self.responses.mass if mass is None else mass
        curves, windows = parameters.answered.curves(self.grid.nodes), self._windows
        evidence, joint = self._inputs(parameters, curves, _WHILE_FITTING)
        mean, log_marginal = np.empty_like(joint.mean), np.empty(len(mass))
        merged = self.twins.merged(mass)

        def count(chunk: int, counts: Floats) -> tuple[Floats, float, int]:
            total = np.zeros_like(joint.covariance)
            own = Found(mean, log_marginal, np.empty((0, 0, 0)), total, counts)
            at_edge, n_refined = sweep_persons(evidence, joint, self._chunks[chunk], merged, own)
            return total[:, : self._size], at_edge, n_refined

        counts, found = windows.counted(count, len(self._chunks))
        self.twins.share(mean, log_marginal, self._sites)
        within, at_edge, n_refined = zip(*found, strict=True)
        residual, size = mean - joint.mean, mass.sum()
        second = (residual.T * mass) @ residual + sum(within)
        return Expectation(
            parameters,
            self.grid,
            curves,
            counts,
            Moments(np.array([size]), mass[None] @ residual / size, second[None] / size, residual),
            log_marginal,
            float(mass @ log_marginal),
            windows.quality(sum(n_refined), sum(map(len, self._chunks)) * self._size, max(at_edge)),
        )

    def _posteriors(
        self, evidence: Evidence, joint: Joint, persons: Ints
    ) -> tuple[Floats, Floats, float]:
        """Their residuals and covariances, and the most mass at an end node."""
        mean, log_marginal = np.empty_like(joint.mean), np.empty(len(joint.mean))
        covariances = np.empty((len(persons), self._size, self._size))
        total = np.zeros_like(joint.covariance)
        own = Found(mean, log_marginal, covariances, total, np.empty((0, 0, 0)))
        at_edge, _ = sweep_persons(evidence, joint, persons, self.responses.mass, own)
        return mean[persons] - joint.mean[persons], covariances, at_edge

    def abilities(self, parameters: Parameters, uniform: Floats | None = None) -> Abilities:
        """The abilities that have a scale are normal given those of the dimensions."""
        ability, n_persons = parameters.ability, self.responses.n_persons
        link = ability.scales_given_dimensions()
        shape = n_persons, ability.n_scales
        normal = np.empty((*shape, 0)) if uniform is None else ndtri(uniform)
        found = Abilities(
            np.empty(shape), np.empty(shape), np.empty(n_persons), np.empty_like(normal)
        )
        chunks = np.array_split(np.arange(n_persons), 1 + n_persons // _PERSONS_AT_ONCE)

        def summarize() -> GridQuality:
            curves = parameters.answered.curves(self.grid.nodes)
            evidence, joint = self._inputs(parameters, curves, _FOR_SCORES)

            def of_chunk(persons: Ints) -> float:
                residual, covariances, at_edge = self._posteriors(evidence, joint, persons)
                mean = link.mean[persons] + residual @ link.slopes.T
                covariances = link.covariance + link.slopes @ covariances @ link.slopes.T
                found.mean[persons] = mean
                found.sd[persons] = np.sqrt(covariances.diagonal(0, 1, 2))
                found.sd_of_mean[persons] = np.sqrt(covariances.mean(axis=(1, 2)))
                if normal.size:
                    noise = np.linalg.cholesky(covariances) @ normal[persons]
                    found.draws[persons] = mean[:, :, None] + noise
                return at_edge

            return GridQuality(at_edge=max(in_parallel(of_chunk, chunks)))

        while self.adapt_to(parameters, summarize()):
            pass
        return found

    def mean_scores(self, found: Expectation, table: ScoreTable) -> RowsOf:
        ability, size = found.parameters.ability, self._size
        evidence, joint = self._inputs(found.parameters, found.curves, _WHILE_FITTING)

        def rows_of(persons: Ints, mass: Floats) -> list[ScoreRows]:
            residual, covariances, _ = self._posteriors(evidence, joint, persons)
            scale, parts = np.sqrt(mass[persons]), self._parts_of(persons)
            rows, *_ = expanded_scores(
                self._parts, evidence, table, parts, scale.repeat(size), range(1)
            )
            by_mean, by_spread = prior_scores(ability, residual, covariances)
            of_prior = (part[:, :, None] * scale[:, None, None] for part in (by_mean, by_spread))
            by_person = rows._replace(start=rows.start[::size].copy())
            return [ScoreRows(by_person, Rows.of(*ability.chain(persons, *of_prior)))]

        return rows_of

    def score_spreads(self, found: Expectation, table: ScoreTable, n_terms: int) -> RowsOf:
        """Degrees 1 and 2 covary between dimensions, and the higher ones only within each."""
        ability, size = found.parameters.ability, self._size
        evidence, joint = self._inputs(found.parameters, found.curves, _WHILE_FITTING)
        degrees = range(1, 1 + max(n_terms, 3))

        def rows_of(persons: Ints, mass: Floats) -> list[ScoreRows]:
            residual, covariances, _ = self._posteriors(evidence, joint, persons)
            scale, parts = np.sqrt(mass[persons]), self._parts_of(persons)
            rows, shapes, beyond = expanded_scores(
                self._parts, evidence, table, parts, scale.repeat(size), degrees
            )
            response = linear_response(ability, residual, covariances, shapes, scale)
            part = np.repeat(np.arange(len(parts)), np.diff(rows.start))
            shared = rows.values[:, :1] * response.linear[part]
            shared += rows.values[:, 1:2] * response.square[part]
            of_prior = ability.chain(persons, response.by_mean, response.by_spread)
            higher = rows.of_depths(slice(2, None))
            n_left = response.left_over.shape[1]
            left = ability.chain(persons[:1], np.zeros((1, size, n_left)), response.left_over[None])
            return [
                ScoreRows(
                    Rows(rows.start[::size].copy(), rows.columns, shared), Rows.of(*of_prior)
                ),
                ScoreRows.of_items(higher),
                ScoreRows.of_items(beyond),
                ScoreRows(Rows.empty(1, n_left), Rows.of(*left)),
            ]

        return rows_of

    def _parts_of(self, persons: Ints) -> Ints:
        return (persons[:, None] * self._size + np.arange(self._size)).ravel()  # type: ignore[no-any-return]
