"""Spreads each answer over its person's posterior, which holds in any design."""

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.workings.residuals import Residuals
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.cohorts import cohorts_of, only, outside
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.integrate.grid import Grid
from ogive_engine.models.fitting import Fitted
from ogive_engine.solve.clusters import squared_mass


def posterior_residuals(fitted: Fitted) -> Residuals:
    """With raters, of each pair of item and rater, at the ability less the severity."""
    responses, parameters = fitted.pairs.responses, fitted.estimate.parameters
    grid = Grid.covering(parameters.answered, parameters.ability.priors().extent())
    masses = [responses.mass] + [squared_mass(responses)] * (responses.weight is not None)
    counts, *squares = _posterior_counts(responses, parameters, grid, masses)
    mass, nodes = counts.sum(axis=1), grid.nodes
    # Far out in a tail, where a cell has next to no mass, the counts are only quadrature error.
    item, node = np.nonzero(np.abs(mass) > 1e-7 * mass.sum(axis=1, keepdims=True))
    inflation = np.ones(len(item))
    if responses.weight is not None:
        inflation = squares[0].sum(axis=1)[item, node] / mass[item, node]
        inflation = inflation.clip(0, responses.weight.max())
    by_cell = counts[item, :, node], parameters.answered.curves(nodes).p[item, :, node]
    ability = nodes[node]
    if raters := parameters.raters:
        ability = ability - raters.severity[raters.rater[item]]
        node = np.rint((ability - ability.min()) / (nodes[1] - nodes[0]))
    place, level = np.arange(len(item), dtype=np.int32), node.astype(np.int32)
    return Residuals(len(mass), item.astype(np.int32), *by_cell, place, level, ability, inflation)


def _posterior_counts(
    responses: Responses, parameters: Parameters, grid: Grid, masses: list[Floats]
) -> Floats:
    """Of each answer at the nodes, under each of these weights: (n, items, categories, nodes)."""
    cohorts, size = cohorts_of(responses, parameters, grid), parameters.answered.steps.stop
    counts = np.zeros((len(masses), responses.n_items, size, grid.size))
    for cohort in cohorts:
        on_nodes = cohort.posterior @ cohort.from_nodes
        for own, mass in zip(counts, masses, strict=True):
            own[cohort.items] += cohort.by_answer(mass[cohort.persons], on_nodes, size)
    if (is_left := outside(cohorts, responses.n_persons)).any():
        responses, parameters = only(responses, parameters, is_left)
        integration = integration_for(responses, parameters, shortcut=False)
        integration.grid = grid
        for own, mass in zip(counts, masses, strict=True):
            own += integration.expect(parameters, mass[is_left]).counts_by_item
    return counts
