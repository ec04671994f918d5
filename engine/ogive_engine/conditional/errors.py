"""The covariance of CML and JML estimates."""

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import (
    ability_terms,
    profile,
    profile_information,
    step_covariances,
    steps_reached,
)
from ogive_engine.conditional.newton import RaschFit, fits_in_memory, information_mass, pinned
from ogive_engine.solve.clusters import by_cluster
from ogive_engine.solve.covariance import (
    Covariance,
    Free,
    blockwise_covariance,
    full_covariance,
    probes,
    sandwich,
)
from ogive_engine.solve.information import blocks_times
from ogive_engine.solve.products import as_matrix

_MOST_EXACT_COST = 4e9
_NO_FURTHER = np.zeros(0, np.bool_)


def rasch_covariance(fit: RaschFit) -> Covariance:
    """Valid for differences between thresholds, so the origin must be set afterwards.

    Where the exact conditional information would take too long, the joint one stands in for it.
    """
    groups, items, responses = fit.groups, fit.estimate.items, fit.groups.responses
    dense, conditional = fits_in_memory(fit.specification), Conditional(groups)
    solved, mass = profile(groups, items, fit.ability), information_mass(groups, fit.method)
    is_robust = responses.weight is not None or responses.cluster is not None
    is_exact = dense and conditional.information_cost <= _MOST_EXACT_COST
    chances = solved.chances
    if fit.method == "cml" and (is_exact or is_robust):
        chances = conditional.by_group(items, solved.ability)[1]
    if dense:
        if fit.method == "cml" and is_exact:
            information = conditional.information(items, solved.ability, chances)
        else:
            information = profile_information(groups, solved.chances, mass, dense=True)
        free = Free(pinned(fit.specification), _NO_FURTHER)
        covariance = full_covariance(as_matrix(information), free)
        if fit.method == "cml" and not is_exact:
            covariance = covariance._replace(method="approximate")
    else:
        covariance = _blockwise(fit, solved.chances, mass)
    if not is_robust:
        return covariance
    persons = np.flatnonzero((groups.person_group >= 0) & (responses.mass > 0))
    scores = by_cluster(responses, persons, _scores(groups, chances, persons))
    return sandwich(covariance, scores, np.zeros(covariance.blocks.shape))


def _blockwise(fit: RaschFit, chances: Floats, mass: Floats) -> Covariance:
    """Of the joint information, which is block-diagonal but for a term for each group's ability."""
    groups, items = fit.groups, fit.estimate.items
    free = Free(fit.specification.constraints, _NO_FURTHER)
    blocks = np.ascontiguousarray(profile_information(groups, chances, mass, dense=False)[:, :, 0])
    complete, (terms, weight) = (
        step_covariances(groups, chances, mass),
        ability_terms(groups, chances),
    )
    scaled = terms * np.sqrt(mass * weight).repeat(groups.lengths)[:, None]
    abilities = _as_rows(groups, scaled, groups.item, groups.start)
    origin = free.part_of(items.scale_directions()[0].reshape(-1, 1))
    # The likelihood is flat along an open origin, which gets the information of its blocks.
    held = blocks_times(blocks, origin) * (not fit.specification.origin_is_fixed)
    held /= np.sqrt(max(float(np.vdot(origin, held)), 1e-300))

    def times(vectors: Floats) -> Floats:
        of_abilities: Floats = abilities.T @ (abilities @ vectors)
        return blocks_times(complete, vectors) - of_abilities + held @ (held.T @ vectors)

    start = free.part_of(probes(origin))
    return blockwise_covariance(blocks, np.empty((0, 0)), free, times, start, times(start))


def _scores(groups: ScoreGroups, chances: Floats, persons: Ints) -> csr_array:
    """These persons' steps reached less those expected, times √count · weight."""
    responses = groups.responses
    lengths = responses.lengths[persons]
    start = np.append(0, np.cumsum(lengths))
    position = np.arange(start[-1]) - start[:-1].repeat(lengths)
    cell = groups.start[groups.person_group[persons]].repeat(lengths) + position
    score = responses.scores[responses.person_start[persons].repeat(lengths) + position]
    residual = (score[:, None] > np.arange(chances.shape[1] - 1)) - steps_reached(chances)[cell]
    squares = responses.mass * (1.0 if responses.weight is None else responses.weight)
    residual *= np.sqrt(squares[persons]).repeat(lengths)[:, None]
    return _as_rows(groups, residual, groups.item[cell], start)


def _as_rows(groups: ScoreGroups, by_step: Floats, item: Ints, start: Ints) -> csr_array:
    """Over all items' values, of which each item's first is its slope. Row r has the entries of
    `by_step` (cells, steps) from `start[r]` on."""
    n_steps = by_step.shape[1]
    columns = item[:, None] * (n_steps + 1) + np.arange(1, n_steps + 1)
    shape = len(start) - 1, len(groups.n_categories) * (n_steps + 1)
    return csr_array((by_step.ravel(), columns.ravel(), start * n_steps), shape)
