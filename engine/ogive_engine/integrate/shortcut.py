"""The E-step for many persons on one form, when a weighted score is sufficient.

In an exponential family a person's log likelihood at θ is t·θ + d + C(θ), where t = Σ slope·score
and C depends only on the form. So posteriors are needed only on a grid of t, and a person costs
one look per bundle and one interpolation, whatever the number of nodes. On a very long test that
grid outgrows the persons, and each gets a posterior of their own from t and C.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints, as_index, renumbered
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import bare, in_parallel, inline, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.grid import MARGIN, SHARPEST, GridQuality
from ogive_engine.integrate.packing import Packing
from ogive_engine.integrate.passes import GridPrior, Totals
from ogive_engine.integrate.posterior import (
    STENCILS,
    Evidence,
    mass_at_edge,
    mean_and_variance,
    new_scratch,
    onto_nodes,
    person_posterior,
)
from ogive_engine.integrate.weighted_scores import credit, sum_terms
from ogive_engine.items.families.exponential import Sufficient
from ogive_engine.items.parameters import Items

# From this many persons on, what they share is worth summing once.
LEAST_COHORT = 20
# A posterior of a person's own costs as much as this many entries of the table over t.
_ENTRIES_PER_PERSON = 120
# The step of t, times the population's SD. Cubic interpolation is then good to about 1e-7.
_T_STEP = 0.15
_PERSONS_PER_THREAD = 8_000


class Cohorts(NamedTuple):
    """Runs of persons who share a form and a group."""

    persons: Ints
    start: Ints  # cohort c has persons[start[c]:start[c + 1]]
    form: Ints
    group: Ints


def sort_into_cohorts(responses: Responses, group: Ints, least: int) -> tuple[Cohorts, Ints]:
    """The cohorts of `least` persons or more, and the other persons."""
    n_groups, n_persons = int(group.max()) + 1, len(group)
    if n_groups == responses.n_forms == 1 and least <= n_persons < 2 * _PERSONS_PER_THREAD:
        everybody, first = np.arange(n_persons), np.zeros(1, np.int64)
        return Cohorts(everybody, np.array([0, n_persons]), first, first), everybody[:0]
    pairs, key = renumbered(responses.person_form.astype(np.int64) * n_groups + group)
    sizes = np.bincount(key)
    keys = np.flatnonzero(sizes >= least)
    number = np.full(len(sizes), len(keys), np.uint16 if len(keys) < 2**16 else np.int64)
    number[keys] = np.arange(len(keys))
    order = np.argsort(number[key], kind="stable") if len(sizes) > 1 else np.arange(len(key))
    start = np.append(0, np.cumsum(sizes[keys]))
    # Large cohorts are cut into pieces, so that threads can share them.
    n_pieces = 2 ** np.log2(np.clip(sizes[keys] // _PERSONS_PER_THREAD, 1, 8)).astype(np.int64)
    owner = np.repeat(np.arange(len(keys)), n_pieces)
    piece = np.arange(len(owner)) - np.repeat(np.cumsum(n_pieces) - n_pieces, n_pieces)
    cuts = np.append(start[owner] + sizes[keys][owner] * piece // n_pieces[owner], start[-1])
    form, own_group = np.divmod(pairs[keys[owner]], n_groups)
    return Cohorts(order[: start[-1]], cuts, form, own_group), order[start[-1] :]


class _Tables(NamedTuple):
    form_start: Ints
    form_items: Ints
    start: Ints  # with `rows`, the packed responses
    rows: Ints
    terms: Floats  # (rows, 2): what each adds to t and to d
    log_p: Floats  # of a score of 0: (items, nodes)
    nodes: Floats
    log_weights: Floats  # (groups, nodes)
    sd: Floats  # of each group
    tilt: Floats  # what each person's prior adds to t; empty for nothing
    mass: Floats
    stencils: Floats


class _Sums(NamedTuple):
    by_row: Floats  # (rows, 2): mass, and mass × posterior mean
    exposure: Floats  # (items, nodes): posterior mass of those who saw the item
    occupancy: Floats  # (groups, nodes)
    log_marginal: Floats  # (persons,)
    mean: Floats


class ShortCut:
    def __init__(self, responses: Responses, cohorts: Cohorts, packing: Packing) -> None:
        self._responses, self._cohorts, self._packing = responses, cohorts, packing
        most = 2 + len(cohorts.persons) // 50_000
        self._chunks = split_evenly(cohorts.start, _PERSONS_PER_THREAD, most)

    def add(
        self, items: Items, prior: GridPrior, mass: Floats, totals: Totals
    ) -> tuple[Sufficient, GridQuality]:
        """Adds the cohorts to the `totals`, but for the counts."""
        packing, nodes = self._packing, prior.nodes
        tables = _Tables(
            self._responses.form_start,
            self._responses.form_items,
            packing.start,
            packing.rows,
            packing.table(items.exponential.linear_terms()),
            items.exponential.log_p_of_zero(nodes),
            nodes,
            prior.log_weights,
            prior.sd,
            prior.tilt,
            mass,
            STENCILS,
        )

        def count(chunk: tuple[int, int]) -> tuple[_Sums, GridQuality]:
            by_row, exposure = np.zeros((packing.n_rows, 2)), np.zeros((len(items), len(nodes)))
            occupancy = np.zeros(totals.occupancy.shape)
            sums = _Sums(by_row, exposure, occupancy, totals.log_marginal, totals.mean)
            return sums, GridQuality(*_shortcut_pass(self._cohorts, tables, sums, *chunk))

        (first, quality), *others = in_parallel(count, self._chunks)
        for sums, found in others:
            first.by_row[:] += sums.by_row
            first.exposure[:] += sums.exposure
            first.occupancy[:] += sums.occupancy
            quality = quality.worst(found)
        totals.occupancy[:] += first.occupancy
        return Sufficient(first.exposure, packing.fold(first.by_row)), quality


@kernel
def _shortcut_pass(
    cohorts: Cohorts, tables: _Tables, sums: _Sums, first: int, last: int
) -> tuple[float, float]:
    """Handles cohorts `first` to `last`; gives the fields of a `GridQuality`."""
    nodes, sharpness, at_edge = tables.nodes, 0.0, 0.0
    for cohort in range(first, last):
        form, group = cohorts.form[cohort], cohorts.group[cohort]
        items = tables.form_items[tables.form_start[form] : tables.form_start[form + 1]]
        persons = cohorts.persons[cohorts.start[cohort] : cohorts.start[cohort + 1]]
        common = tables.log_weights[group].copy()
        for item in items:
            for at in range(0, len(nodes), WIDTH):
                add_to(common, at, load(tables.log_p, (item, at)))
        own_sharpness = 0.0
        for node in range(1, len(nodes) - 1):
            own_sharpness = max(
                own_sharpness, 2 * common[node] - common[node - 1] - common[node + 1]
            )

        t, lowest, highest = _weighted_scores(persons, tables, sums.log_marginal)
        step, node_mass = _T_STEP / tables.sd[group], np.zeros(len(nodes))
        origin, size = lowest - step, int((highest - lowest) / step) + 5
        n_nodes = len(nodes) * max(1.0, np.sqrt(own_sharpness / SHARPEST))
        is_narrow = tables.sd[group] < 2 * (
            nodes[1] - nodes[0]
        )  # and not to refine the grid of all
        if is_narrow or size * n_nodes > _ENTRIES_PER_PERSON * len(persons):
            at_edge = max(at_edge, _one_by_one(persons, tables, t, common, node_mass, sums))
        else:
            posterior, summary = _posteriors(common, nodes, origin, step, size)
            sharpness = max(sharpness, own_sharpness)
            for point in 1, size - 3:
                at_edge = max(at_edge, posterior[point, MARGIN], posterior[point, -1 - MARGIN])
            t_mass = _interpolate(persons, tables, t, origin, step, summary, sums)
            for point in range(size):
                for at in range(0, len(nodes), WIDTH):
                    add_to(node_mass, at, load(posterior, (point, at)) * t_mass[point])

        for at in range(0, len(nodes), WIDTH):
            add_to(sums.occupancy, (group, at), load(node_mass, at))
        for item in items:
            for at in range(0, len(nodes), WIDTH):
                add_to(sums.exposure, (item, at), load(node_mass, at))
    return sharpness, at_edge


@inline
def _one_by_one(
    persons: Ints, tables: _Tables, t: Floats, common: Floats, node_mass: Floats, sums: _Sums
) -> float:
    """As one person without rows, whose prior is C, tilted by each t in turn."""
    start, rows, group = np.zeros(2, np.int64), tables.rows[:0], np.zeros(1, np.int32)
    tilt, window, prior = np.zeros((1, 2)), np.zeros((1, 2), np.int16), common.reshape(1, -1)
    table = np.empty((0, 0, WIDTH))
    evidence = Evidence(
        start, rows, table, group, prior, tilt, tables.nodes, window, tables.stencils
    )
    (on_nodes, weights), at_edge = new_scratch(evidence), 0.0
    for index, person in enumerate(persons):
        tilt[0, 0], window[0, 0], window[0, 1] = t[index], 0, len(common)
        points = person_posterior(evidence, 0, SHARPEST, on_nodes, weights)
        at_edge = max(at_edge, mass_at_edge(points, weights, len(common)))
        mean = mean_and_variance(points, weights, tables.nodes)[0]
        _credit(person, points.log_marginal, mean, tables, sums)
        low, high = onto_nodes(tables.stencils, points, weights, on_nodes)
        for node in range(low, high, WIDTH):
            add_to(node_mass, node, load(on_nodes, node) * tables.mass[person])
    return at_edge


@bare
def _credit(person: int, log_normaliser: float, mean: float, tables: _Tables, sums: _Sums) -> None:
    sums.log_marginal[as_index(person)] += log_normaliser
    sums.mean[as_index(person)] = mean
    credit(tables.start, tables.rows, sums.by_row, person, tables.mass[as_index(person)], mean)


@inline
def _weighted_scores(
    persons: Ints, tables: _Tables, log_marginal: Floats
) -> tuple[Floats, float, float]:
    """Each person's t, and their range. Their d starts their log marginal likelihood."""
    start, rows, terms, is_tilted = tables.start, tables.rows, tables.terms, len(tables.tilt) > 0
    t, lowest, highest = np.empty(len(persons)), np.inf, -np.inf
    for index in range(len(persons)):
        person = np.uint64(persons[index])
        own_t, own_d = sum_terms(start, rows, terms, persons[index])
        own_t += tables.tilt[person] if is_tilted else 0.0
        t[index], log_marginal[person] = own_t, own_d
        lowest, highest = own_t if own_t < lowest else lowest, own_t if own_t > highest else highest
    return t, lowest, highest


@inline
def _posteriors(
    common: Floats, nodes: Floats, origin: float, step: float, size: int
) -> tuple[Floats, Floats]:
    """On the grid of t: the posteriors, and each one's log normaliser and mean."""
    posterior, summary = np.empty((size, len(nodes))), np.empty((size, 2))
    for point in range(size):
        t, peak = origin + point * step, filled(-np.inf)
        for at in range(0, len(nodes), WIDTH):
            peak = blocks.maximum(peak, load(common, at) + load(nodes, at) * t)
        top, whole, moment = blocks.largest(peak), filled(0.0), filled(0.0)
        for at in range(0, len(nodes), WIDTH):
            weight = blocks.exp(load(common, at) + load(nodes, at) * t - top)
            store(posterior, (point, at), weight)
            whole, moment = whole + weight, moment + weight * load(nodes, at)
        share = 1 / blocks.total(whole)
        summary[point, 0], summary[point, 1] = top - np.log(share), blocks.total(moment) * share
        for at in range(0, len(nodes), WIDTH):
            store(posterior, (point, at), load(posterior, (point, at)) * share)
    return posterior, summary


@inline
def _interpolate(
    persons: Ints,
    tables: _Tables,
    t: Floats,
    origin: float,
    step: float,
    summary: Floats,
    sums: _Sums,
) -> Floats:
    """Reads each person's values off the grid of t, and gives the mass at each of its points."""
    t_mass = np.zeros(len(summary))
    for index in range(len(persons)):
        person, place = np.uint64(persons[index]), (t[index] - origin) / step
        point = max(int(place), 1)
        x, weight, normaliser, mean = place - point, tables.mass[person], 0.0, 0.0
        inner, outer = x * (x - 1) / 6, (x + 1) * (x - 2) / 2
        shares = -inner * (x - 2), outer * (x - 1), -outer * x, inner * (x + 1)
        for offset in range(4):
            near = np.uint64(point - 1 + offset)
            normaliser += shares[offset] * summary[near, 0]
            mean += shares[offset] * summary[near, 1]
            t_mass[near] += shares[offset] * weight
        _credit(persons[index], normaliser, mean, tables, sums)
    return t_mass
