"""The M-step: a Newton step for the items and the raters, then the ability and the scales."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import ScaleTerms
from ogive_engine.arrays import Floats
from ogive_engine.integrate.expectation import Expectation, Parameters
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import ItemErrors, Items
from ogive_engine.items.priors import Prior, Quadratic, log_prior
from ogive_engine.items.raters import Raters
from ogive_engine.solve.complete_data import (
    OfRaters,
    complete_data,
    expected_log_likelihood,
    takers_moments,
)
from ogive_engine.solve.model import Model

# No step moves a logit further, within two SDs of the mean.
LONGEST_STEP = 2.5
# Longer steps than these are checked. Fisher's information is exact only in exponential families.
_SAFE_NEWTON_STEP, _SAFE_SCORING_STEP = 1.0, 0.1
_MOST_HALVINGS = 8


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
    terms = _scale_terms(model, resisting, items, step, likelihood)
    if terms and items.errors and not learning:
        terms = ScaleTerms._make(map(np.add, terms, _cost_of_errors(model, found, items.errors)))
    ability, origin, unit = now.ability.maximized(found.moments, terms, model.stretchable)
    items = items.rescaled(origin[ability.item_scale], unit[ability.item_scale])
    return MStep(objective, model.confined(Parameters(items, ability, raters)), origin, unit)


def step_lengths(model: Model, step: Floats) -> Floats:
    """How far a step moves each item's logits, within two SDs of the mean."""
    given, change = model.specification, np.abs(step)
    change[:, given.start.steps] = np.abs(step[:, given.start.steps] + step[:, :1] * given.center)
    return 2 * given.spread * change[:, SLOPE] + change[:, 1:].max(axis=1)  # type: ignore[no-any-return]


def _item_step(model: Model, found: Expectation, posterior: Quadratic) -> Floats:
    items, given, information = found.parameters.items, model.specification, posterior.information
    if model.at_bounds(items).any():
        information = information + model.active_bounds(items, posterior.gradient)
    step = given.constraints.newton_step(posterior.gradient, information)
    safe = _SAFE_NEWTON_STEP if items.layout.is_exponential else _SAFE_SCORING_STEP
    if np.abs(step).max() * (1 + 2 * given.spread + abs(given.center)) < safe:
        return step

    length = step_lengths(model, step)
    if given.constraints.shared.size:  # tied items can only shorten their steps together
        return step * min(1.0, LONGEST_STEP / float(length.max()))
    step *= (LONGEST_STEP / np.maximum(length, LONGEST_STEP))[:, None]
    doubtful = np.flatnonzero(length > safe)
    for _ in range(_MOST_HALVINGS):
        if not len(doubtful):
            break
        tried = items.at(items.values + step).admissible()
        value = expected_log_likelihood(found, tried, doubtful)
        value += log_prior(model.item_priors, tried).value[doubtful]
        doubtful = doubtful[~(value >= posterior.value[doubtful])]
        step[doubtful] /= 2
    return step


def _severity_step(model: Model, raters: Raters, found: OfRaters, item_step: Floats) -> Floats:
    """Newton's, after the items have taken theirs, with a multiplier that keeps the mean at 0."""
    answered = raters.sum_by_rater((found.with_items * item_step[raters.item]).sum(axis=1))
    gradient = found.gradient - answered - model.severity_precision * raters.severity
    variance = 1 / (found.information + model.severity_precision + 1e-9)
    step = variance * (gradient - variance @ gradient / variance.sum())
    longest = _SAFE_NEWTON_STEP * model.specification.spread
    return step.clip(-longest, longest)  # type: ignore[no-any-return]


def _scale_terms(
    model: Model, priors: Sequence[Prior], items: Items, step: Floats, likelihood: Quadratic
) -> ScaleTerms | None:
    """What it costs the `items`, which have taken their `step`, if the scales move under them.

    Free items follow, at the cost of their priors. Held ones stay, at that of their likelihood.
    """
    if not (priors or model.has_ties):
        return None
    wanted = model.scale_directions(items)
    moved, terms = model.free_part(wanted), []
    if model.has_ties:
        after = likelihood.gradient - np.einsum("jab,jb->ja", likelihood.information, step)
        terms.append((moved - wanted, after, likelihood.information))
    if priors:
        prior = log_prior(priors, items)
        terms.append((moved, prior.gradient, prior.information))
    size = len(wanted)
    gradient, information = np.zeros(size), np.zeros((size, size))
    for directions, own_gradient, own_information in terms:
        images = np.einsum("jab,ujb->uja", own_information, directions)
        gradient += directions.reshape(size, -1) @ own_gradient.ravel()
        information += directions.reshape(size, -1) @ images.reshape(size, -1).T
    return ScaleTerms(gradient.reshape(2, -1), information.reshape(2, size // 2, 2, -1))


def _cost_of_errors(model: Model, found: Expectation, errors: ItemErrors) -> ScaleTerms:
    """Σ −precision·(θ − center)²/2 over each item's takers, as the scales move their θ."""
    size, first, second = takers_moments(found) * errors.precision
    by_item = first - errors.center * size, second - errors.center * first, size, first, second
    by_shift, by_stretch, size, first, second = by_item @ model.scale_items.T
    information = np.array([[size, first], [first, second + by_stretch]])
    own = np.einsum("abs,st->asbt", information, np.eye(len(size)))
    return ScaleTerms(np.stack([by_shift, by_stretch]), own)
