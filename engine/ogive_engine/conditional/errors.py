"""The covariance of CML and JML estimates."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints
from ogive_engine.conditional.conditional import Conditional, steps_reached
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import ability_rows, cell_rows, information_blocks, profile
from ogive_engine.conditional.newton import (
    RaschFit,
    fits_in_memory,
    information_mass,
    joint_information,
    pinned,
)
from ogive_engine.integrate.rows import Rows
from ogive_engine.solve.clusters import by_cluster, squared_mass
from ogive_engine.solve.covariance import (
    Covariance,
    Free,
    blockwise_covariance,
    full_covariance,
    probes,
)
from ogive_engine.solve.information import is_long_test
from ogive_engine.solve.products import blocks_times
from ogive_engine.solve.sandwich import sandwich

_MOST_EXACT_COST = 4e9
_NO_FURTHER = np.zeros(0, np.bool_)


def rasch_covariance(fit: RaschFit, *, whole: bool = False) -> Covariance:
    """Valid for differences between thresholds, so the origin must be set afterwards.

    Where the exact conditional information would take too long, the joint one stands in for it. On
    a long test that is then inverted blockwise, unless the `whole` matrix is needed.
    """
    groups, items, responses = fit.groups, fit.estimate.items, fit.groups.responses
    conditional, mass = Conditional(groups), information_mass(groups, fit.method)
    ability, whole_blocks, blocks = information_blocks(groups, items, fit.ability, mass)
    dense, is_quick = (
        fits_in_memory(fit.specification),
        conditional.information_cost <= _MOST_EXACT_COST,
    )

    @cache
    def chances() -> Floats:
        if fit.method == "cml":
            return conditional.by_group(items, ability)[1]
        return profile(groups, items, ability).chances

    if not dense or (is_long_test(responses) and not (is_quick or whole)):
        covariance = _blockwise(
            fit, ability_rows(groups, items, ability, mass), whole_blocks, blocks
        )
    elif fit.method == "cml" and is_quick:
        information = conditional.information(items, ability, chances())
        covariance = _inverse(fit, information.reshape(items.values.size, -1))
    else:
        covariance = _inverse(fit, joint_information(groups, items, ability, mass, whole_blocks))
        if fit.method == "cml":
            covariance = covariance._replace(method="approximate")
    if responses.weight is None and responses.cluster is None:
        return covariance
    persons = np.flatnonzero((groups.person_group >= 0) & (responses.mass > 0))
    scores = by_cluster(responses, persons, _scores(groups, chances(), persons))
    return sandwich(covariance, scores, np.zeros(covariance.blocks.shape))


def _inverse(fit: RaschFit, information: Floats) -> Covariance:
    return full_covariance(information, Free(pinned(fit.specification), _NO_FURTHER))


def _blockwise(fit: RaschFit, abilities: Rows, whole_blocks: Floats, blocks: Floats) -> Covariance:
    """Of the joint information, which is block-diagonal but for a term for each group's ability."""
    items, free = fit.estimate.items, Free(fit.specification.constraints, _NO_FURTHER)
    origin = free.part_of(items.scale_directions()[0].reshape(-1, 1))
    # The likelihood is flat along an open origin, which gets the information of its blocks.
    held = blocks_times(blocks, origin) * (not fit.specification.origin_is_fixed)
    held /= np.sqrt(max(float(np.vdot(origin, held)), 1e-300))

    def times(vectors: Floats) -> Floats:
        of_abilities = np.zeros(vectors.shape)
        abilities.add_image(np.ascontiguousarray(vectors), of_abilities)
        return blocks_times(whole_blocks, vectors) - of_abilities + held @ (held.T @ vectors)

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
    width = chances.shape[1]
    residual = (score[:, None] >= np.arange(1, width)) - steps_reached(chances)[cell, 1:]
    residual *= np.sqrt(squared_mass(responses)[persons]).repeat(lengths)[:, None]
    return cell_rows(residual, groups.item[cell], start, width).as_matrix(responses.n_items * width)
