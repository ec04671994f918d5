"""The M-step: a Newton step for the items and the raters, then the ability and the scales."""

from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import ScaleTerms
from ogive_engine.arrays import Floats
from ogive_engine.integrate.expectation import Expectation, Parameters
from ogive_engine.items.priors import Quadratic, log_prior
from ogive_engine.items.raters import Raters
from ogive_engine.solve.complete_data import (
    OfRaters,
    complete_data,
)
from ogive_engine.solve.item_step import item_step
from ogive_engine.solve.model import Model
from ogive_engine.solve.scale_terms import cost_of_errors, scale_terms

# In units of the population's SD.
_LONGEST_SEVERITY_STEP = 1.0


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
    step = item_step(model, found, posterior)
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


def _severity_step(model: Model, raters: Raters, found: OfRaters, item_step: Floats) -> Floats:
    """Newton's, after the items have taken theirs, with a multiplier for a mean that stays 0."""
    answered = raters.sum_by_rater((found.with_items * item_step[raters.item]).sum(axis=1))
    gradient = found.gradient - answered - model.severity_precision * raters.severity
    variance = ~raters.is_held / (found.information + model.severity_precision + 1e-9)
    multiplier = variance @ gradient / variance.sum() if raters.are_centered else 0.0
    step = variance * (gradient - multiplier)
    longest = _LONGEST_SEVERITY_STEP * model.specification.spread
    return step.clip(-longest, longest)
