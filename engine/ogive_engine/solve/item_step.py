"""The items' part of the M-step: a Newton or scoring step each, made safe where it is long."""

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.compiled import kernel
from ogive_engine.integrate.expectation import Expectation
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.priors import Quadratic, log_prior
from ogive_engine.solve.ascent import TOLERANCE
from ogive_engine.solve.complete_data import complete_data, expected_log_likelihood, narrowed
from ogive_engine.solve.model import Model

# No step moves a logit further, within two SDs of the mean.
LONGEST_STEP = 2.5
# Longer steps than these are checked. Fisher's information is exact only in exponential families.
_SAFE_NEWTON_STEP, _SAFE_SCORING_STEP = 1.0, 0.1
_MOST_HALVINGS = 8
# An item straggles if its step is this many times the median, and then gets further Newton steps.
# A short test has no need: Newton steps on the whole likelihood are cheap there.
_STRAGGLING, _NEWTON_STEPS, _LEAST_FOR_STRAGGLERS = 8, 3, 100
# With fewer items, to take some of them apart costs more than to work on all.
_LEAST_TO_NARROW = 100


def item_step(model: Model, found: Expectation, posterior: Quadratic) -> Floats:
    """`posterior` is the expected log likelihood plus the log prior."""
    items, given = found.parameters.items, model.specification
    step, is_exponential = _newton_step(model, found, posterior), items.layout.is_exponential
    reach = 1 + 2 * given.spread + abs(given.center)
    if is_exponential and np.abs(step).max() * reach < _SAFE_NEWTON_STEP:
        return step
    length = step_lengths(model, step)
    if given.constraints.shared.size:  # tied items can only shorten their steps together
        return step * (LONGEST_STEP / max(float(length.max()), LONGEST_STEP))
    step = _checked(model, found, step, _SAFE_NEWTON_STEP if is_exponential else _SAFE_SCORING_STEP)
    if is_exponential or len(items) < _LEAST_FOR_STRAGGLERS:
        return step
    # Scoring zigzags on the few items whose Hessian is far from Fisher's, and holds up the rest.
    slow = np.flatnonzero(length > max(_STRAGGLING * np.median(length), TOLERANCE))
    if len(slow):
        step[slow] = _continued(model.of_items(slow), narrowed(found, slow), step[slow])
    return step


def step_lengths(model: Model, step: Floats) -> Floats:
    """How far a step moves each item's logits, within two SDs of the mean."""
    given = model.specification
    return _lengths(np.ascontiguousarray(step), given.start.steps.stop, given.center, given.spread)


@kernel
def _lengths(step: Floats, first_extra: int, center: float, spread: float) -> Floats:
    lengths = np.empty(len(step))
    for item in range(len(step)):
        longest = 0.0
        for column in range(1, step.shape[1]):
            at_center = step[item, SLOPE] * center * (column < first_extra)
            longest = max(longest, abs(step[item, column] + at_center))
        lengths[item] = longest + 2 * spread * abs(step[item, SLOPE])
    return lengths


def _newton_step(model: Model, found: Expectation, posterior: Quadratic) -> Floats:
    """Where a Hessian curves upward it counts as downward."""
    (_, gradient, information), items = posterior, found.parameters.items
    if np.count_nonzero(model.at_bounds(items)):
        information = information + model.active_bounds(items, gradient)
    return model.specification.constraints.newton_step(gradient, information)


def _continued(model: Model, found: Expectation, step: Floats) -> Floats:
    """The step, and then a few by Newton on the same counts."""
    for _ in range(_NEWTON_STEPS):
        moved = _after(found, step)
        likelihood = complete_data(moved, observed=True).items
        prior = log_prior(model.item_priors, moved.parameters.items)
        further = _newton_step(model, moved, Quadratic._make(map(np.add, likelihood, prior)))
        further = _checked(model, moved, further, _SAFE_SCORING_STEP)
        step = step + further
        if step_lengths(model, further).max() < _SAFE_SCORING_STEP / 10:
            break
    return step


def _checked(model: Model, found: Expectation, step: Floats, safe: float) -> Floats:
    """Each item's step, halved until it gains or, if it is shorter than `safe`, taken on trust."""
    length = step_lengths(model, step)
    step = step * (LONGEST_STEP / np.maximum(length, LONGEST_STEP))[:, None]
    is_doubtful, place, before = length > safe, np.arange(len(step)), None
    for _ in range(_MOST_HALVINGS):
        doubtful = np.flatnonzero(is_doubtful)
        if not len(doubtful):
            break
        if len(place) > max(_LEAST_TO_NARROW, 2 * len(doubtful)):
            model, found = model.of_items(doubtful), narrowed(found, doubtful)
            place, is_doubtful, before = place[doubtful], is_doubtful[doubtful], None
        if before is None:
            before = _objective(model, found)
        is_doubtful &= ~(_objective(model, _after(found, step[place])) >= before)
        step[place[is_doubtful]] /= 2
    return step


def _after(found: Expectation, step: Floats) -> Expectation:
    items = found.parameters.items
    return found.at(items.at(items.values + step).admissible())


def _objective(model: Model, found: Expectation) -> Floats:
    return (
        expected_log_likelihood(found) + log_prior(model.item_priors, found.parameters.items).value
    )
