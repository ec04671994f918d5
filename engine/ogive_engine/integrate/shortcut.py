"""The E-step for many persons on one form, when a weighted score is sufficient.

In an exponential family a person's log likelihood at θ is t·θ + d + C(θ), where t = Σ slope·score
and C depends only on the form. So posteriors are needed only on a grid of t, and a person costs
one look per bundle and one interpolation, whatever the number of nodes.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, add_to, filled, load, store
from ogive_engine.compiled import in_parallel, inline, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.grid import MARGIN
from ogive_engine.integrate.packing import Packing
from ogive_engine.integrate.passes import GridPrior, GridQuality, Totals
from ogive_engine.items.parameters import ItemCurves, Items

# From this many persons on, tabulating a cohort's posteriors is cheaper than one per person.
LEAST_COHORT = 150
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
    n_groups = int(group.max()) + 1
    key = responses.person_form.astype(np.int64) * n_groups + group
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
    form, own_group = np.divmod(keys[owner], n_groups)
    return Cohorts(order[: start[-1]], cuts, form, own_group), order[start[-1] :]


class _Tables(NamedTuple):
    form_start: Ints
    form_items: Ints
    start: Ints  # with `rows`, the packed responses
    rows: Ints
    terms: Floats  # (rows, 2): what each adds to t and to d
    log_p: Floats  # (rows of categories, nodes)
    first_row: Ints  # of each item
    nodes: Floats
    log_weights: Floats  # (groups, nodes)
    sd: Floats  # of each group
    tilt: Floats  # what each person's prior adds to t; empty for nothing
    mass: Floats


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
        self, items: Items, curves: ItemCurves, prior: GridPrior, mass: Floats, totals: Totals
    ) -> GridQuality:
        """Adds the cohorts to the `totals`."""
        packing, layout, nodes = self._packing, items.layout, prior.nodes
        terms = np.zeros((layout.n_rows, 2))
        for block in layout.blocks:
            own, values = block.of_table(terms), items.values[block.items]
            own[:, :, 0] = values[:, :1] * np.arange(block.n_categories)
            own[:, 1:, 1] = values[:, 1 : block.n_categories].cumsum(axis=1)
        tables = _Tables(
            self._responses.form_start,
            self._responses.form_items,
            packing.start,
            packing.rows,
            packing.table(terms),
            curves.table,
            layout.first_row,
            nodes,
            prior.log_weights,
            prior.sd,
            prior.tilt,
            mass,
        )

        def count(chunk: tuple[int, int]) -> tuple[_Sums, GridQuality]:
            by_row, exposure = np.zeros((packing.n_rows, 2)), np.zeros((len(items), len(nodes)))
            occupancy = np.zeros_like(totals.occupancy)
            sums = _Sums(by_row, exposure, occupancy, totals.log_marginal, totals.mean)
            return sums, GridQuality(*_shortcut_pass(self._cohorts, tables, sums, *chunk))

        (first, quality), *others = in_parallel(count, self._chunks)
        for sums, found in others:
            first.by_row[:] += sums.by_row
            first.exposure[:] += sums.exposure
            first.occupancy[:] += sums.occupancy
            quality = quality.worst(found)
        moments, sizes = packing.fold(first.by_row), layout.n_categories
        _add_equivalent_counts(
            moments, first.exposure, nodes, layout.first_row, sizes, totals.counts
        )
        totals.occupancy[:] += first.occupancy
        return quality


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
                add_to(common, at, load(tables.log_p, (tables.first_row[item], at)))
        for node in range(1, len(nodes) - 1):
            sharpness = max(sharpness, 2 * common[node] - common[node - 1] - common[node + 1])

        t, lowest, highest = _weighted_scores(persons, tables, sums.log_marginal)
        step = _T_STEP / tables.sd[group]
        origin, size = lowest - step, int((highest - lowest) / step) + 5
        posterior, summary = _posteriors(common, nodes, origin, step, size)
        for point in 1, size - 3:
            at_edge = max(at_edge, posterior[point, MARGIN], posterior[point, -1 - MARGIN])
        t_mass = _interpolate(persons, tables, t, origin, step, summary, sums)

        for at in range(0, len(nodes), WIDTH):
            node_mass = filled(0.0)
            for point in range(size):
                node_mass = node_mass + load(posterior, (point, at)) * t_mass[point]
            add_to(sums.occupancy, (group, at), node_mass)
            for item in items:
                add_to(sums.exposure, (item, at), node_mass)
    return sharpness, at_edge


@inline
def _weighted_scores(
    persons: Ints, tables: _Tables, log_marginal: Floats
) -> tuple[Floats, float, float]:
    """Each person's t, and their range. Their d starts their log marginal likelihood."""
    start, rows, terms, is_tilted = tables.start, tables.rows, tables.terms, len(tables.tilt) > 0
    t, lowest, highest = np.empty(len(persons)), np.inf, -np.inf
    for index in range(len(persons)):
        person = np.uint64(persons[index])
        own_t, own_d = tables.tilt[person] if is_tilted else 0.0, 0.0
        at, stop = np.uint64(start[person]), np.uint64(start[person + np.uint64(1)])
        while at < stop:
            own_t += terms[rows[at], 0]
            own_d += terms[rows[at], 1]
            at += np.uint64(1)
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
    start, rows, mass, by_row = tables.start, tables.rows, tables.mass, sums.by_row
    t_mass = np.zeros(len(summary))
    for index in range(len(persons)):
        person, place = np.uint64(persons[index]), (t[index] - origin) / step
        point = max(int(place), 1)
        x, weight, normaliser, mean = place - point, mass[person], 0.0, 0.0
        inner, outer = x * (x - 1) / 6, (x + 1) * (x - 2) / 2
        shares = -inner * (x - 2), outer * (x - 1), -outer * x, inner * (x + 1)
        for offset in range(4):
            near = np.uint64(point - 1 + offset)
            normaliser += shares[offset] * summary[near, 0]
            mean += shares[offset] * summary[near, 1]
            t_mass[near] += shares[offset] * weight
        sums.log_marginal[person] += normaliser
        sums.mean[person] = mean
        for at in range(np.uint64(start[person]), np.uint64(start[person + np.uint64(1)])):
            row = rows[at]
            by_row[row, 0] += weight
            by_row[row, 1] += weight * mean
    return t_mass


@kernel
def _add_equivalent_counts(
    moments: Floats,
    exposure: Floats,
    nodes: Floats,
    first_row: Ints,
    n_categories: Ints,
    counts: Floats,
) -> None:
    """Adds counts by category and node that have the sufficient statistics which a pass found.

    They are the linear regression of each category on θ. The M-step of an exponential family sees
    only the exposure and each category's mass and Σθ, and so cannot tell them from the true ones.
    """
    for item in range(len(exposure)):
        whole, center, squares = 0.0, 0.0, 0.0
        for node in range(len(nodes)):
            whole += exposure[item, node]
            center += exposure[item, node] * nodes[node]
        if whole <= 0:
            continue
        center /= whole
        for node in range(len(nodes)):
            squares += exposure[item, node] * (nodes[node] - center) ** 2
        for row in range(first_row[item], first_row[item] + n_categories[item]):
            share = moments[row, 0] / whole
            trend = (moments[row, 1] - center * moments[row, 0]) / squares
            for node in range(len(nodes)):
                fitted = share + trend * (nodes[node] - center)
                counts[row, node] += exposure[item, node] * fitted
