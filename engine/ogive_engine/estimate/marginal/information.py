"""The covariance of marginal estimates, from the observed information.

By Louis's identity that is the complete-data information less the posterior covariance of each
person's complete-data score. Populations are treated as further rows beside the items.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, filled, load
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.estimate.estimate import Covariance, inverse_factor
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.maximization import (
    Problem,
    complete_data_likelihood,
    scale_resistance,
)
from ogive_engine.estimate.marginal.posterior import projection_pass
from ogive_engine.estimate.products import MOST_DENSE, add_blocks, add_products, as_matrix, new_sums
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.families import SLOPE
from ogive_engine.items.priors import log_prior

if TYPE_CHECKING:
    from ogive_engine.estimate.marginal.em import MarginalFit

# The most entries that the full matrix may take to scatter, per response, on top of a small base.
_SCATTER_PER_RESPONSE, _SCATTER_BASE = 16, 60_000_000
# The full matrix costs the square of a test's length, and on a long one changes next to nothing.
_LONG_TEST = 250
_PERSONS_AT_ONCE = 2_048


def marginal_covariance(fit: "MarginalFit", dense: bool | None = None) -> Covariance:
    """From the full information while that is small; else from each item's block and the scale."""
    return inverse_information(fit.problem, fit.posteriors, fit.expectation, dense)


def inverse_information(
    problem: Problem,
    posteriors: Posteriors,
    found: Expectation,
    dense: bool | None = None,
    damping: Floats | None = None,
) -> Covariance:
    """With `damping`, a block per item to add, it serves a Newton step and is no sandwich."""
    responses = posteriors.responses
    n_items, width = found.items.values.shape
    constraints = _with_populations(problem)
    if dense is None:
        scatter = float((np.diff(responses.form_start) ** 2.0).sum()) * width**2
        is_quick = scatter <= _SCATTER_BASE + _SCATTER_PER_RESPONSE * len(responses.scores)
        is_quick &= len(responses.scores) < _LONG_TEST * responses.n_persons
        dense = constraints.n_free <= MOST_DENSE and is_quick and n_items * width <= 2 * MOST_DENSE
    prior = np.zeros((len(constraints.own), width, width))
    prior[:n_items] = log_prior(problem.priors, found.items).information
    stand_ins = _one_per_raw_score(problem, posteriors, found)
    information, meat = observed_information(posteriors, found, dense, stand_ins)
    if damping is not None:
        prior[:n_items] += damping
        meat = None
    add_blocks(information, prior)
    suffix = ""
    if meat is not None:
        add_blocks(meat, prior)
        suffix = "sandwich"
    if not dense:
        parts = information[:, :, 0], None if meat is None else meat[:, :, 0]
        return _blockwise(problem, found, constraints, *parts, prior)
    restricted = [constraints.restrict(as_matrix(m)) for m in (information, meat) if m is not None]
    return Covariance.from_factor(constraints.expand(inverse_factor(*restricted)), suffix or "full")


def observed_information(
    posteriors: Posteriors, found: Expectation, dense: bool, mass: Floats | None = None
) -> tuple[Floats, Floats | None]:
    """Without priors, over the items and then the populations; and the sandwich's middle.

    `mass` replaces the persons' weights in the missing information, so that fewer need a visit.
    """
    mass = posteriors.responses.mass if mass is None else mass
    information, meat = _score_covariances(posteriors, found, dense, mass)
    information *= -1
    add_blocks(information, _complete_information(found))
    return information, meat


def _one_per_raw_score(
    problem: Problem, posteriors: Posteriors, found: Expectation
) -> Floats | None:
    """With one fixed slope, all who share a form, population and raw score have the same missing
    information. Gives the first of each such set the mass of all."""
    responses, items = posteriors.responses, found.items
    is_rasch = items.family.is_exponential and not np.ptp(items.slopes)
    slopes_move = problem.specification.constraints.movable[:, SLOPE].any()
    if not is_rasch or slopes_move or responses.weight is not None:
        return None
    raw = responses.raw_scores
    cohort = responses.person_form.astype(np.int64) * len(found.occupancy) + posteriors.population
    _, first, kind = np.unique(
        cohort * (raw.max() + 1) + raw, return_index=True, return_inverse=True
    )
    mass = np.zeros(responses.n_persons)
    mass[first] = np.bincount(kind, responses.mass)
    return mass


def _with_populations(problem: Problem) -> Constraints:
    own, shared = problem.specification.constraints.own, problem.specification.constraints.shared
    extra = np.zeros((problem.free.shape[1], *own.shape[1:]))
    extra[:, [0, 1], [0, 1]] = problem.free.T
    padding = (0, len(extra)), (0, 0), (0, 0)
    return Constraints(np.concatenate([own, extra]), np.pad(shared, padding))


def _blockwise(
    problem: Problem,
    found: Expectation,
    constraints: Constraints,
    information: Floats,
    meat: Floats | None,
    prior: Floats,
) -> Covariance:
    """Each item as if the others were known, plus what all share: ties, and the scale itself.

    With many items, the others' errors average out of a person's ability in every direction but
    the scale's origin and unit. Those are as uncertain as the reference population or the anchors.
    """
    items, n_items = found.items, len(found.items)
    # A thin item's block can be indefinite, and slopes that are all fixed must play no part in it.
    n_ways = 2 if constraints.movable[:n_items, SLOPE].any() else 1
    if n_ways == 1:
        information[:n_items, SLOPE] = information[:n_items, :, SLOPE] = 0
    values, vectors = np.linalg.eigh(information)
    information = (vectors * np.maximum(np.abs(values), 1e-8)[:, None]) @ vectors.transpose(0, 2, 1)
    own = constraints.own_covariance(information)
    _, stiffness = scale_resistance(
        replace(problem, priors=problem.priors[: len(problem.priors) - problem.is_shrinking]),
        items,
        np.zeros(items.values.shape),
        (information - prior)[:n_items],
    )
    held = ~problem.free[:, 0]
    stiffness += information[n_items, :2, :2] * np.outer(held, held)
    ways = np.zeros((2, *information.shape[:2]))
    ways[:, :n_items] = [
        problem.specification.constraints.project(w) for w in items.scale_directions()
    ]
    ways[0, n_items:, 0] = -1.0 * problem.free[0]
    ways[1, n_items:, :2] = -(np.stack(found.populations) * problem.free).T
    scale = ways[:n_ways].transpose(1, 2, 0) @ inverse_factor(stiffness[:n_ways, :n_ways])
    # A slope that all items share is the unit itself, and so is covered already.
    ties = constraints.shared_spread(information)[:, :, ~constraints.shared[:, SLOPE].any(axis=0)]
    factor = np.concatenate([scale, ties], axis=2)
    if meat is None:
        return Covariance(own, factor, "blockwise")
    design_effect = meat[n_items, 0, 0] / information[n_items, 0, 0]
    return Covariance(own @ meat @ own, factor * np.sqrt(design_effect), "blockwise-sandwich")


def _complete_information(found: Expectation) -> Floats:
    """Minus the Hessian of the expected complete-data log likelihood: a block per row."""
    items, nodes = found.items, found.grid.nodes
    n_items, width = items.values.shape
    information = np.zeros((n_items + len(found.occupancy), width, width))
    information[:n_items] = complete_data_likelihood(found).information
    # Elsewhere it differs from Fisher's. Differencing the gradient spares each family its Hessian.
    for column in range(0 if items.family.is_exponential else width):
        nudge = (
            1e-5 * np.eye(width)[column] / (max(1.0, np.abs(nodes).max() / 6) if column == 0 else 1)
        )
        up, down = (items.at(items.values + way).curves(nodes).gradient for way in (nudge, -nudge))
        change = np.einsum("jkq,jkaq->ja", found.counts, down - up)
        information[:n_items, column] = change / (2 * nudge[column])
    z, sd = _standardized(found)
    information[n_items:, 0, 0] = (found.occupancy / sd**2).sum(axis=1)
    information[n_items:, 0, 1] = (found.occupancy * 2 * z / sd**2).sum(axis=1)
    information[n_items:, 1, 0] = information[n_items:, 0, 1]
    information[n_items:, 1, 1] = (found.occupancy * (3 * z * z - 1) / sd**2).sum(axis=1)
    return (information + information.transpose(0, 2, 1)) / 2  # type: ignore[no-any-return]


def population_scores(found: Expectation) -> Floats:
    """∂ log density / ∂(mean, SD), padded to the items' width: (populations, columns, nodes)."""
    z, sd = _standardized(found)
    scores = np.zeros((len(z), *found.curves.gradient.shape[2:]))
    scores[:, 0], scores[:, 1] = z / sd, (z * z - 1) / sd
    return scores


def _standardized(found: Expectation) -> tuple[Floats, Floats]:
    mean, sd = found.populations
    return (found.grid.nodes - mean[:, None]) / sd[:, None], sd[:, None]


def _score_covariances(
    posteriors: Posteriors, found: Expectation, dense: bool, mass: Floats
) -> tuple[Floats, Floats | None]:
    """The missing information, and under sampling weights the sum of squared weighted scores."""
    responses, evidence = posteriors.responses, posteriors.evidence(found.curves, found.populations)
    (n_items, width), n_populations = found.items.values.shape, len(found.occupancy)
    tables = found.curves.gradient, population_scores(found)
    # A wide posterior needs more polynomials to follow the items' curves.
    length = len(responses.scores) / np.count_nonzero(responses.lengths)
    n_terms = 1 + int(np.clip(np.ceil(100 / length), 2, 16 if dense else 3))
    key = responses.person_form.astype(np.int64) * n_populations + posteriors.population
    persons = np.flatnonzero(mass > 0)
    persons = persons[np.argsort(key[persons], kind="stable")]
    scales = [np.sqrt(mass)]
    if responses.weight is not None:
        scales.append(np.sqrt(mass * responses.weight))

    def add_up(chunk: tuple[int, int]) -> list[Floats]:
        sums = [new_sums(n_items + n_populations, width, dense) for _ in scales]
        for first in range(*chunk, _PERSONS_AT_ONCE):
            some = persons[first : min(first + _PERSONS_AT_ONCE, chunk[1])]
            projected = projection_pass(evidence, some, n_terms)
            given = responses.layout, posteriors.population, some, projected, tables
            for target, scale, terms in zip(sums, scales, [(1, n_terms), (0, 1)], strict=False):
                _add_scores(target, *given, scale, *terms)
        return sums

    work = np.append(0, np.cumsum(responses.lengths[persons]))
    parts = list(in_parallel(add_up, split_evenly(work, 30_000, most=2)))
    missing, *meat = (sum(part[1:], part[0]) for part in zip(*parts, strict=True))
    return missing, meat[0] if meat else None


@kernel
def _add_scores(
    sums: Floats,
    layout: tuple[Ints, ...],
    population: Ints,
    persons: Ints,
    projected: tuple[Floats, Ints],
    tables: tuple[Floats, Floats],
    scale: Floats,
    first_term: int,
    last_term: int,
) -> None:
    """Projects each person's score on these terms, and adds the products, a cohort at a time."""
    scores, person_start, person_form, form_start, form_items = layout
    (projections, ranges), (gradient, of_populations) = projected, tables
    width, n_terms, first = gradient.shape[2], last_term - first_term, 0
    while first < len(persons):
        form, group, last = person_form[persons[first]], population[persons[first]], first + 1
        while last < min(len(persons), first + 256) and (
            person_form[persons[last]] == form and population[persons[last]] == group
        ):
            last += 1
        rows = np.append(form_items[form_start[form] : form_start[form + 1]], len(gradient) + group)
        vectors = np.empty(((last - first) * n_terms, len(rows) * width))
        for index in range(first, last):
            person, low, high = persons[index], ranges[index, 0], ranges[index, 1]
            own = scores[person_start[person] : person_start[person + 1]]
            for term in range(first_term, last_term):
                out = vectors[(index - first) * n_terms + term - first_term]
                for position in range(len(own)):
                    item, score = rows[position], own[position]
                    for column in range(width):
                        summed = filled(0.0)
                        for at in range(low, high, WIDTH):
                            slope = load(gradient, (item, score, column, at))
                            summed = summed + slope * load(projections, (index, term, at))
                        out[np.uint64(position * width + column)] = (
                            blocks.total(summed) * scale[person]
                        )
                for column in range(width):
                    summed = filled(0.0)
                    for at in range(low, high, WIDTH):
                        slope = load(of_populations, (group, column, at))
                        summed = summed + slope * load(projections, (index, term, at))
                    out[len(own) * width + column] = blocks.total(summed) * scale[person]
        add_products(sums, vectors, rows, 0)
        first = last
