"""The covariance of marginal estimates: the observed information and the priors, inverted."""

import numpy as np

from ogive_engine.ability.groups import Groups
from ogive_engine.ability.regression import Regression
from ogive_engine.arrays import Floats
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.expectation import Expectation, Integration, Parameters
from ogive_engine.items.priors import log_prior
from ogive_engine.solve.clusters import (
    by_cluster,
    small_groups,
    squared_mass,
    with_leverage,
    with_small_groups,
)
from ogive_engine.solve.covariance import (
    Covariance,
    Free,
    blockwise_covariance,
    full_covariance,
    probes,
)
from ogive_engine.solve.information import ObservedInformation, is_long_test
from ogive_engine.solve.model import Model
from ogive_engine.solve.products import MOST_DENSE, LowRank, add_diagonal_blocks, blocks_times
from ogive_engine.solve.sandwich import sandwich

# The most entries that the full matrix may take to scatter, per response, on top of a small base.
_SCATTER_PER_RESPONSE, _SCATTER_BASE = 16, 60_000_000
# The mean severity is held at 0 by so many times the information that it would otherwise have.
_HELD = 1e4


def marginal_covariance(
    model: Model, integration: Integration, found: Expectation, dense: bool | None = None
) -> Covariance:
    """A sandwich under sampling weights or clusters."""
    responses, information = integration.responses, ObservedInformation(model, integration, found)
    prior = prior_blocks(model, found.parameters)
    dense = is_small(model, responses) if dense is None else dense
    blind = _blind_to_scales(model, found.parameters, information.size)
    covariance = inverted(model, found.parameters, information, prior, dense, blind)
    if responses.weight is None and responses.cluster is None:
        return covariance
    persons, squares = np.flatnonzero(responses.mass), squared_mass(responses)
    scores = by_cluster(responses, persons, information.scores(persons, squares))
    ability = found.parameters.ability
    if (
        responses.cluster is not None
        and isinstance(ability, Regression)
        and ability.covariates.size
    ):
        scores = with_leverage(responses, persons, scores, ability)
    robust = sandwich(covariance, scores, prior, blind)
    if responses.cluster is None or not isinstance(ability, Groups):
        return robust
    if not (sizes := small_groups(responses, ability)).any():
        return robust
    return with_small_groups(robust, scores, sizes, information.blocks()[1].diagonal())


def is_small(model: Model, responses: Responses) -> bool:
    """Whether the whole matrix is quick to form and to invert."""
    items = model.specification.start
    n_rows, width = len(items) + len(model.raters or ()), items.layout.width
    scatter = float((np.diff(responses.form_start) ** 2.0).sum()) * width**2
    return (
        model.n_parameters <= MOST_DENSE
        and n_rows * width <= 2 * MOST_DENSE
        and scatter <= _SCATTER_BASE + _SCATTER_PER_RESPONSE * len(responses.scores)
        and not is_long_test(responses)  # where it is costly, and changes next to nothing
    )


def prior_blocks(model: Model, parameters: Parameters) -> Floats:
    """The priors' information on each item and rater."""
    of_items = log_prior(model.item_priors, parameters.items).information
    of_raters = np.zeros((len(model.severity_precision), *of_items.shape[1:]))
    of_raters[:, 0, 0] = model.severity_precision
    return np.concatenate([of_items, of_raters])


def inverted(
    model: Model,
    parameters: Parameters,
    information: ObservedInformation,
    added: Floats,
    dense: bool,
    more: LowRank | None = None,
) -> Covariance:
    """The inverse of the `information` plus the blocks that are `added`, and any `more`."""
    free, (n_items, width) = _free_directions(model), parameters.items.values.shape
    terms = [more] if more else []
    severities = np.zeros(information.size)
    severities[n_items * width : information.first_of_ability : width] = 1
    if information.complete.raters and model.raters and model.raters.are_centered:
        held = _HELD * information.complete.raters.information.mean() / severities.sum()
        terms.append(LowRank(severities[:, None], held / 2 * severities[:, None]))
    if dense:
        matrix = information.matrix()
        add_diagonal_blocks(matrix, added)
        for term in terms:
            term.add_to(matrix)
        return full_covariance(matrix, free)

    def of_rest(vectors: Floats) -> Floats:
        return sum((term.times(vectors) for term in terms), blocks_times(added, vectors))

    moves = _moves_of_items(model, parameters, information.size)
    of_ability = parameters.ability.scale_directions().reshape(len(moves), -1)
    moves[:, information.first_of_ability :] = of_ability
    if model.raters and model.raters.n_free:
        moves = np.vstack([moves, severities])
    moves = np.vstack([moves, _moves_of_testlets(parameters, information.size)])
    start = free.part_of(probes(moves.T))
    blocks, ability_block, image = information.blocks(start)
    return blockwise_covariance(
        blocks + added,
        ability_block,
        free,
        lambda vectors: information.times(vectors) + of_rest(vectors),
        start,
        image + of_rest(start),
    )


def _free_directions(model: Model) -> Free:
    constraints = model.specification.constraints
    of_raters = np.zeros((len(model.raters or ()), *constraints.own.shape[1:]))
    of_raters[:, 0, 0] = ~model.raters.is_held if model.raters else 0
    return Free(constraints.with_blocks(of_raters), model.ability.free)


def _moves_of_items(model: Model, parameters: Parameters, size: int) -> Floats:
    """With each scale's origin and unit: (2 × scales, size)."""
    return _in_all_coordinates(model.free_part(model.scale_directions(parameters.items)), size)


def _moves_of_testlets(parameters: Parameters, size: int) -> Floats:
    """A testlet's effects nearly absorb a move of its items, as if it had a scale of its own."""
    testlet = parameters.ability.item_dimension
    if testlet is None or parameters.ability.n_scales > 1:
        return np.empty((0, size))
    is_in = np.unique(testlet)[:, None] == testlet
    moves = parameters.items.scale_directions()[:, None] * is_in[:, :, None]
    return _in_all_coordinates(np.concatenate(moves), size)


def _in_all_coordinates(moves: Floats, size: int) -> Floats:
    """From (moves, items, columns), with 0 for the raters and the ability."""
    flat = moves.reshape(len(moves), -1)
    return np.pad(flat, ((0, 0), (0, size - flat.shape[1])))


def _blind_to_scales(model: Model, parameters: Parameters, size: int) -> LowRank | None:
    """A prior that was learned from the items moves with their scale, so says nothing about it.

    Gives the terms that turn its precision P into ΠᵀPΠ, where Π projects those moves out.
    """
    if model.learned is None:
        return None
    moves = _moves_of_items(model, parameters, size).T
    left = np.linalg.pinv(moves).T.astype(float)
    image = blocks_times(model.learned.items.precision, moves)
    return LowRank(left, left @ (moves.T @ image) / 2 - image)
