"""Maximises the conditional or the joint likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from ogive_engine.arrays import Floats
from ogive_engine.conditional.conditional import Conditional, steps_reached
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import (
    ability_rows,
    expected_totals,
    information_blocks,
    log_odds,
)
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import Specification
from ogive_engine.progress import Progress, silent
from ogive_engine.solve.ascent import TOLERANCE, Step, ascend
from ogive_engine.solve.covariance import inverse_factor
from ogive_engine.solve.estimate import NO_ABILITY, Estimate
from ogive_engine.solve.item_step import LONGEST_STEP
from ogive_engine.solve.products import MOST_DENSE, add_diagonal_blocks

Method = Literal["cml", "jml"]

# The information is worked out afresh only after the items have moved this far.
_STALE = 0.25
_MOST_DENSE_COST = 3e7
# Where nearly all answers are on forms with more items than this, and with over half of all items,
# each item's own block steers as well.
_LONG_FORM, _NEARLY_ALL = 100, 0.95
# With so many free parameters for each score group, a matrix over the groups is the quicker.
_FEW_GROUPS = 3
_RIDGE = 1e-10  # for an estimate on its way to infinity


@dataclass(frozen=True, eq=False)
class RaschFit:
    """An estimate on an arbitrary origin, unless anchors set it."""

    estimate: Estimate
    groups: ScoreGroups
    specification: Specification
    method: Method
    ability: Floats  # of each group, roughly


def fit_rasch(
    groups: ScoreGroups,
    specification: Specification,
    method: Method = "cml",
    *,
    totals: Floats | None = None,
    max_iterations: int = 1_000,
    tolerance: float = TOLERANCE,
    least_gain: float = 0.0,
    progress: Progress = silent,
) -> RaschFit:
    """Newton steps. For both methods they use the joint likelihood's information, which is cheap
    and within a share 1/k of the conditional one; extrapolation makes up the difference.

    The `totals` of each item's categories take the place of the groups' own. It also stops, though
    not as converged, once a step promises less than the `least_gain` in log likelihood.
    """
    observed = groups.totals if totals is None else totals
    start, constraints = specification.start, specification.constraints
    conditional = Conditional(groups) if method == "cml" else None
    dense = fits_in_memory(specification) and _repays_whole_matrix(groups, len(start))
    solver = partial(_solver, groups, specification, information_mass(groups, method), dense)
    refreshed_at, (ability, solve) = start, solver(start, None)

    def newton_step(point: Floats) -> Step[float]:
        nonlocal ability, refreshed_at, solve
        items = start.at(point.reshape(start.values.shape))
        if np.abs(items.values - refreshed_at.values).max() > _STALE:
            refreshed_at, (ability, solve) = items, solver(items, ability)
        if conditional:
            log_normalizer, expected = conditional.expected(items, ability)
        else:
            ability, expected, log_normalizers = expected_totals(groups, items, ability)
            log_normalizer = float(groups.mass @ log_normalizers)
        gradient = steps_reached(observed - expected)
        gradient[:, 0] = 0
        step = solve(gradient).ravel()
        gain = abs(float(step.dot(gradient.ravel()))) / 2
        step *= LONGEST_STEP / max(np.abs(step).max(), LONGEST_STEP)
        objective = float(np.vdot(observed, log_odds(items))) - log_normalizer
        return Step(objective, point + step, gain)

    def confine(point: Floats) -> Floats:
        origin = refreshed_at.values.ravel()
        reach = np.abs(point - origin).max() / (2 * LONGEST_STEP)
        return point if reach <= 1 else origin + (point - origin) / reach

    first = start.values.ravel()
    reached = ascend(
        newton_step,
        first,
        max_iterations,
        confine=confine,
        stop=lambda gain: gain < least_gain,
        tolerance=tolerance,
        progress=progress,
    )
    n_free = constraints.n_free - (not specification.origin_is_fixed)
    estimate = Estimate(
        start.at(reached.point.reshape(start.values.shape)),
        NO_ABILITY,
        reached.step.objective,
        n_parameters=n_free + (0 if conditional else len(groups)),
        iterations=reached.iterations,
        converged=reached.converged,
        moving=reached.still_moving(start.values.shape),
        shrunk=np.zeros(len(start), np.bool_),
        unbounded=np.zeros(len(start), np.bool_),
    )
    return RaschFit(estimate, groups, specification, method, ability)


def _repays_whole_matrix(groups: ScoreGroups, n_items: int) -> bool:
    lengths = groups.lengths
    if n_items <= _LONG_FORM and len(groups) * n_items**2 <= _MOST_DENSE_COST:
        return True
    cost = lengths**2.0 @ (np.diff(groups.form, prepend=-1) > 0)
    on_long_forms = lengths @ (lengths > max(_LONG_FORM, n_items / 2))
    return bool(cost <= _MOST_DENSE_COST and on_long_forms < _NEARLY_ALL * groups.start[-1])


def fits_in_memory(specification: Specification) -> bool:
    return specification.start.values.size <= 2 * MOST_DENSE


def information_mass(groups: ScoreGroups, method: Method) -> Floats:
    """Given its total, k answers vary k/(k − 1) times as much as the joint likelihood says."""
    return groups.mass * (groups.lengths / (groups.lengths - 1) if method == "cml" else 1.0)


def pinned(specification: Specification) -> Constraints:
    """With one parameter held, unless anchors already fix the origin."""
    if specification.origin_is_fixed:
        return specification.constraints
    own = specification.constraints.own.copy()
    own[0, :, 1] = 0
    return replace(specification.constraints, own=own)


def joint_information(
    groups: ScoreGroups, items: Items, ability: Floats, mass: Floats, whole_blocks: Floats
) -> Floats:
    """As a matrix: the items' `whole_blocks`, less what goes into estimating the abilities."""
    matrix = -ability_rows(groups, items, ability, mass).products(items.values.size, groups.form)
    add_diagonal_blocks(matrix, whole_blocks)
    return matrix


def _solver(
    groups: ScoreGroups,
    specification: Specification,
    mass: Floats,
    dense: bool,
    items: Items,
    guess: Floats | None,
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The groups' abilities at these items, and the way from a gradient to a step."""
    ability, whole_blocks, blocks = information_blocks(groups, items, guess, mass)
    if not dense or not (constraints := pinned(specification)).n_free:
        return ability, _solver_by_blocks(specification.constraints, blocks)
    if constraints.n_free > _FEW_GROUPS * len(groups):
        terms = ability_rows(groups, items, ability, mass).as_matrix(items.values.size).toarray()
        return ability, _solver_by_groups(constraints, whole_blocks, terms)
    matrix = constraints.restrict(joint_information(groups, items, ability, mass, whole_blocks))
    matrix.flat[:: len(matrix) + 1] += _RIDGE
    upper = lapack.dpotrf(matrix)[0]

    def solve(gradient: Floats) -> Floats:
        free = lapack.dpotrs(upper, constraints.reduce(gradient))[0]
        return constraints.expand(free[:, None])[:, :, 0]

    return ability, solve


def _solver_by_blocks(constraints: Constraints, blocks: Floats) -> Callable[[Floats], Floats]:
    """For one gradient, or for a column of each of several."""
    own, shared = constraints.inverse_roots(blocks)
    own, shared = own @ own.transpose(0, 2, 1), shared.reshape(constraints.movable.size, -1)

    def solve(gradient: Floats) -> Floats:
        step = (own @ gradient.reshape(*blocks.shape[:2], -1)).reshape(len(shared), -1)
        if shared.size:
            step += shared @ (shared.T @ gradient.reshape(step.shape))
        return step.reshape(gradient.shape)

    return solve


def _solver_by_groups(
    constraints: Constraints, blocks: Floats, terms: Floats
) -> Callable[[Floats], Floats]:
    """For the `blocks` less the outer product of each row of `terms`, by Woodbury's identity."""
    by_blocks = _solver_by_blocks(constraints, blocks + _RIDGE * np.eye(blocks.shape[1]))
    moved = by_blocks(terms.T)
    root = inverse_factor(np.eye(len(terms)) - terms @ moved)

    def solve(gradient: Floats) -> Floats:
        more = moved @ (root @ (gradient.ravel() @ moved @ root))
        return by_blocks(gradient) + more.reshape(gradient.shape)

    return solve


def bias_factor(groups: ScoreGroups) -> float:
    """(k − 1)/k, for the mean number of items k, by which JML stretches the scale."""
    return 1 - float(groups.mass.sum() / (groups.mass @ groups.lengths))


def stretched(items: Items, factor: float) -> Items:
    """With every threshold multiplied by `factor`."""
    if factor == 1:
        return items
    values = items.values.copy()
    values[:, items.steps] *= factor
    return items.at(values)
