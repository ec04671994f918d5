"""Notices estimates that are infinite, or as good as, so that the chase can stop early."""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Floats, Mask, any_along
from ogive_engine.integrate.expectation import Expectation, Integration, Parameters
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.priors import log_prior
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.information import ObservedInformation, is_long_test
from ogive_engine.solve.model import Model

# Slopes, in units of the population's SD, from which an item is looked at: first with the
# complete-data information, which is free and errs toward "finite", then with the observed one.
_STEEP, _VERY_STEEP = 2.5, 4.0
# The logit at the population's mean from which an item is looked at. Beyond it, guessing or slips
# may explain all its answers.
_REMOTE = 6.0


class Runaways:
    """An item runs away if it reaches a bound, or if it is steep and the data cannot tell it from
    a step: 1/slope lies within two standard errors of 0. The same goes for a remote intercept."""

    def __init__(self, model: Model, integration: Integration, watched: Mask) -> None:
        self._model, self._integration, self._watched = model, integration, watched
        self._next_look, given = _VERY_STEEP, model.specification
        # While all values are below these, there is nothing to look at.
        self._harmless = np.full(
            given.start.layout.width, _REMOTE - abs(given.center) * _STEEP / given.spread
        )
        self._harmless[SLOPE] = _STEEP / given.spread
        self.items = np.zeros_like(watched)

    def __call__(self, found: Expectation) -> bool:
        is_watching = self._watched.any() and not self.items.any()
        if is_watching and not (np.abs(found.parameters.items.values) < self._harmless).all():
            self.items = self._find(found) & self._watched
        return bool(self.items.any())

    def restarted(self, model: Model, parameters: Parameters) -> Floats:
        """The point with the items that ran away back at their starting values. The grid, which
        has followed them, starts afresh too."""
        start = model.specification.start.values
        values = np.where(self.items[:, None], start, parameters.items.values)
        point = model.confine(model.pack(replace(parameters, items=parameters.items.at(values))))
        self._integration.restart(model.unpack(point))
        return point

    def _find(self, found: Expectation) -> Mask:
        model, items, given = self._model, found.parameters.items, self._model.specification
        running = any_along(model.at_bounds(items)[:, : items.steps.stop])
        steepness = np.abs(items.slopes) * given.spread * self._watched
        logit = np.abs(items.values[:, 1] + given.center * items.slopes) * self._watched
        suspect = (steepness > _STEEP) | ((logit > _REMOTE) & bool(items.layout.extras))
        if not suspect.any():
            return running
        information = log_prior(model.item_priors, items).information
        own = complete_data(found).items.information[suspect]
        if steepness.max() > self._next_look and not is_long_test(self._integration.responses):
            self._next_look, looked_at = 1.2 * steepness.max(), steepness > _VERY_STEEP
            responses = self._integration.responses
            answered = looked_at[model.raters.item] if model.raters else looked_at
            takers = responses.mass * responses.takers_of(answered)  # nobody else bears on them
            observed = ObservedInformation(model, self._integration, found, takers).blocks()[0]
            own[looked_at[suspect]] = observed[: len(items)][looked_at]
        information = information[suspect] + own
        roots = given.constraints.take(suspect).inverse_roots(information)[0]
        is_convex = (np.einsum("jau,jau->ju", roots, information @ roots) < 0).any(axis=1)
        slope_se = np.linalg.norm(roots[:, SLOPE], axis=1)
        logit_se = np.linalg.norm(roots[:, 1] + given.center * roots[:, SLOPE], axis=1)
        is_step = (steepness[suspect] > _STEEP) & (np.abs(items.slopes[suspect]) < 2 * slope_se)
        is_lost = (
            (logit[suspect] > _REMOTE) & (logit[suspect] < 2 * logit_se) & bool(items.layout.extras)
        )
        running[suspect] |= is_step | is_lost | is_convex
        return running
