"""The M-step: a Newton step for the items and the raters, then the ability and the scales."""

from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import ScaleTerms
from ogive_engine.arrays import Floats, Ints
from ogive_engine.integrate.expectation import Expectation, Parameters
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import Quadratic, log_prior
from ogive_engine.items.raters import Raters
from ogive_engine.solve.ascent import TOLERANCE
from ogive_engine.solve.complete_data import (
    OfRaters,
    complete_data,
    expected_log_likelihood,
    narrowed,
)
from ogive_engine.solve.model import Model
from ogive_engine.solve.scale_terms import cost_of_errors, scale_terms

# No step moves a logit further, within two SDs of the mean.
LONGEST_STEP = 2.5
# Longer steps than these are checked. Fisher's information is exact only in exponential families.
_SAFE_NEWTON_STEP, _SAFE_SCORING_STEP = 1.0, 0.1
_MOST_HALVINGS = 8
# An item straggles if its step is this many times the median, and then gets further Newton steps.
# A short test has no need: Newton steps on the whole likelihood are cheap there.
_STRAGGLING, _NEWTON_STEPS, _LEAST_FOR_STRAGGLERS = 8, 3, 100


class MStep(NamedTuple):
    log_posterior: float  # at the parameters of the E-step
    parameters: Parameters  # to which EM moves
    origin: Floats  # of their scales, on the old ones
    unit: Floats


def maximize(model: Model, found: Expectation, *, learning: bool = False) -> MStep:
    """While `learning`, the learned prior is to move with the scale, so does not resist it."""
    now, (likelihood, of_raters) = found.parameters, complete_data(found)
    objective, posterior = found.log_likelihood + now.ability.log_prior(), likelihood
    if model.item_priors:
        prior = log_prior(model.item_priors, now.items)
        objective += float(prior.value.sum())
        posterior = Quadratic._make(map(np.add, likelihood, prior))
    step = _item_step(model, found, posterior)
    items, raters = now.items.at(now.items.values + step), now.raters
    if raters and of_raters:
        objective -= float(model.severity_precision @ raters.severity**2) / 2
        raters = raters.at(raters.severity + _severity_step(model, raters, of_raters, step))
    resisting = model.priors if learning else model.item_priors
    terms = scale_terms(model, resisting, items, step, likelihood)
    if terms and items.errors and not learning:
        terms = ScaleTerms._make(map(np.add, terms, cost_of_errors(model, found, items.errors)))
    ability, origin, unit = now.ability.maximized(found.moments, terms, model.stretchable)
    items = items.rescaled(origin[ability.item_scale], unit[ability.item_scale])
    return MStep(objective, model.confined(Parameters(items, ability, raters)), origin, unit)


def step_lengths(model: Model, step: Floats) -> Floats:
    """How far a step moves each item's logits, within two SDs of the mean."""
    given, change = model.specification, np.abs(step)
    change[:, given.start.steps] = np.abs(step[:, given.start.steps] + step[:, :1] * given.center)
    return 2 * given.spread * change[:, SLOPE] + change[:, 1:].max(axis=1)  # type: ignore[no-any-return]


def _item_step(model: Model, found: Expectation, posterior: Quadratic) -> Floats:
    items, given = found.parameters.items, model.specification
    information = posterior.information
    if model.at_bounds(items).any():
        information = information + model.active_bounds(items, posterior.gradient)
    step = given.constraints.newton_step(posterior.gradient, information)
    if (
        items.layout.is_exponential
        and np.abs(step).max() * (1 + 2 * given.spread + abs(given.center)) < _SAFE_NEWTON_STEP
    ):
        return step
    length = step_lengths(model, step)
    if given.constraints.shared.size:  # tied items can only shorten their steps together
        return step * (LONGEST_STEP / max(float(length.max()), LONGEST_STEP))
    safe = _SAFE_NEWTON_STEP if items.layout.is_exponential else _SAFE_SCORING_STEP
    step = _checked(model, found, items, step, safe)
    if items.layout.is_exponential or len(items) < _LEAST_FOR_STRAGGLERS:
        return step
    # Scoring zigzags on the few items whose Hessian is far from Fisher's, and holds up the rest.
    slow = np.flatnonzero(length > max(_STRAGGLING * np.median(length), TOLERANCE))
    for _ in range(_NEWTON_STEPS):
        if not len(slow):
            break
        moved = items.at(items.values + step).admissible()
        further = _checked(model, found, moved, _newton_step(model, found, moved, slow), safe)
        step += further
        slow = np.flatnonzero(step_lengths(model, further) > _SAFE_SCORING_STEP / 10)
    return step


def _newton_step(model: Model, found: Expectation, items: Items, chosen: Ints) -> Floats:
    """From these `items`, for the `chosen`. Where a Hessian curves upward it counts as downward."""
    likelihood = complete_data(narrowed(found, items, chosen), observed=True).items
    _, gradient, information = log_prior(model.item_priors, items)
    gradient[chosen] += likelihood.gradient
    information = (information + model.active_bounds(items, gradient))[chosen]
    step, constraints = np.zeros(gradient.shape), model.specification.constraints.take(chosen)
    step[chosen] = constraints.newton_step(gradient[chosen], information + likelihood.information)
    return step


def _checked(model: Model, found: Expectation, items: Items, step: Floats, safe: float) -> Floats:
    """Each item's step, halved until it gains or, if it is shorter than `safe`, taken on trust."""
    length = step_lengths(model, step)
    step *= (LONGEST_STEP / np.maximum(length, LONGEST_STEP))[:, None]
    doubtful = np.flatnonzero(length > safe)
    if not len(doubtful):
        return step

    def objective(tried: Items) -> Floats:
        prior = log_prior(model.item_priors, tried).value[doubtful]
        return expected_log_likelihood(narrowed(found, tried, doubtful)) + prior

    before = objective(items)
    for _ in range(_MOST_HALVINGS):
        is_worse = ~(objective(items.at(items.values + step).admissible()) >= before)
        doubtful, before = doubtful[is_worse], before[is_worse]
        if not len(doubtful):
            break
        step[doubtful] /= 2
    return step


def _severity_step(model: Model, raters: Raters, found: OfRaters, item_step: Floats) -> Floats:
    """Newton's, after the items have taken theirs, with a multiplier for a mean that stays 0."""
    answered = raters.sum_by_rater((found.with_items * item_step[raters.item]).sum(axis=1))
    gradient = found.gradient - answered - model.severity_precision * raters.severity
    variance = ~raters.is_held / (found.information + model.severity_precision + 1e-9)
    multiplier = variance @ gradient / variance.sum() if raters.are_centered else 0.0
    step = variance * (gradient - multiplier)
    longest = _SAFE_NEWTON_STEP * model.specification.spread
    return step.clip(-longest, longest)
