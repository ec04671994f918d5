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
from ogive_engine.compiled import inline, kernel
from ogive_engine.estimate.marginal.grid import MARGIN

# The step of t, times the population's SD. Cubic interpolation is then good to about 1e-7.
_T_STEP = 0.15


class Cohorts(NamedTuple):
    """Runs of persons who share a form and a population."""

    persons: Ints
    start: Ints  # cohort c has persons[start[c]:start[c + 1]]
    form: Ints
    population: Ints


class Sums(NamedTuple):
    """What a pass adds to."""

    by_row: Floats  # (rows, 2): mass, and mass × posterior mean
    exposure: Floats  # (items, nodes): posterior mass of those who saw the item
    occupancy: Floats  # (populations, nodes)
    log_marginal: Floats  # (persons,)


@kernel
def shortcut_pass(
    cohorts: Cohorts,
    forms: tuple[Ints, Ints],
    packed: tuple[Ints, Ints],
    terms: Floats,
    log_p: Floats,
    prior: tuple[Floats, Floats, Floats],
    mass: Floats,
    sums: Sums,
    first: int,
    last: int,
) -> tuple[float, float]:
    """Handles cohorts `first` to `last`; gives the sharpness and the most mass at an end node.

    `terms` has t and d for each row; `prior` has the nodes, their log weights and each SD.
    """
    (form_start, form_items), (nodes, log_weights, sd) = forms, prior
    sharpness, at_edge = 0.0, 0.0
    for cohort in range(first, last):
        form, population = cohorts.form[cohort], cohorts.population[cohort]
        items = form_items[form_start[form] : form_start[form + 1]]
        persons = cohorts.persons[cohorts.start[cohort] : cohorts.start[cohort + 1]]
        common = log_weights[population].copy()
        for item in items:
            for at in range(0, len(nodes), WIDTH):
                add_to(common, at, load(log_p, (item, 0, at)))
        for node in range(1, len(nodes) - 1):
            sharpness = max(sharpness, 2 * common[node] - common[node - 1] - common[node + 1])

        t, lowest, highest = _weighted_scores(persons, packed, terms, sums.log_marginal)
        step = _T_STEP / sd[population]
        origin, size = lowest - step, int((highest - lowest) / step) + 5
        posterior, summary = _posteriors(common, nodes, origin, step, size)
        for point in 1, size - 3:
            at_edge = max(at_edge, posterior[point, MARGIN], posterior[point, -1 - MARGIN])
        t_mass = _interpolate(persons, packed, t, origin, step, summary, mass, sums)

        for at in range(0, len(nodes), WIDTH):
            node_mass = filled(0.0)
            for point in range(size):
                node_mass = node_mass + load(posterior, (point, at)) * t_mass[point]
            add_to(sums.occupancy, (population, at), node_mass)
            for item in items:
                add_to(sums.exposure, (item, at), node_mass)
    return sharpness, at_edge


@inline
def _weighted_scores(
    persons: Ints, packed: tuple[Ints, Ints], terms: Floats, log_marginal: Floats
) -> tuple[Floats, float, float]:
    """Each person's t, and their range. Their d starts their log marginal likelihood."""
    start, rows = packed
    t, lowest, highest = np.empty(len(persons)), np.inf, -np.inf
    for index in range(len(persons)):
        person, own_t, own_d = np.uint64(persons[index]), 0.0, 0.0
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
    packed: tuple[Ints, Ints],
    t: Floats,
    origin: float,
    step: float,
    summary: Floats,
    mass: Floats,
    sums: Sums,
) -> Floats:
    """Reads each person's values off the grid of t, and gives the mass at each of its points."""
    (start, rows), by_row, log_marginal = packed, sums.by_row, sums.log_marginal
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
        log_marginal[person] += normaliser
        for at in range(np.uint64(start[person]), np.uint64(start[person + np.uint64(1)])):
            row = rows[at]
            by_row[row, 0] += weight
            by_row[row, 1] += weight * mean
    return t_mass


@kernel
def add_equivalent_counts(moments: Floats, exposure: Floats, nodes: Floats, counts: Floats) -> None:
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
        for category in range(moments.shape[1]):
            share = moments[item, category, 0] / whole
            trend = (moments[item, category, 1] - center * moments[item, category, 0]) / squares
            for node in range(len(nodes)):
                fitted = share + trend * (nodes[node] - center)
                counts[item, category, node] += exposure[item, node] * fitted
