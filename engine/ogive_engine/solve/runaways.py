"""Notices estimates that are infinite, or as good as, so that the chase can stop early."""

import numpy as np

from ogive_engine.arrays import Mask, any_along
from ogive_engine.integrate.expectation import Expectation, Integration
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.priors import log_prior
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.information import ObservedInformation
from ogive_engine.solve.model import Model

# Slopes, in units of the population's SD, from which an item is looked at: first with the
# complete-data information, which is free and errs toward "finite", then with the observed one.
_STEEP, _VERY_STEEP = 2.5, 4.0


class Runaways:
    """An item runs away if it reaches a bound, or if it is steep and the data cannot tell it from
    a step: 1/slope lies within two standard errors of 0."""

    def __init__(self, model: Model, integration: Integration, watched: Mask) -> None:
        self._model, self._integration, self._watched = model, integration, watched
        self._next_look = _VERY_STEEP
        self.items = np.zeros_like(watched)

    def __call__(self, found: Expectation) -> bool:
        if not self.items.any() and self._watched.any():
            self.items = self._find(found) & self._watched
        return bool(self.items.any())

    def _find(self, found: Expectation) -> Mask:
        model, items, given = self._model, found.parameters.items, self._model.specification
        running = any_along(model.at_bounds(items)[:, : items.steps.stop])
        steepness = np.abs(items.slopes) * given.spread * self._watched
        if steepness.max() <= _STEEP:
            return running
        steep, information = steepness > _STEEP, complete_data(found).items.information
        if steepness.max() > self._next_look:
            self._next_look, looked_at = 1.2 * steepness.max(), steepness > _VERY_STEEP
            responses = self._integration.responses
            answered = looked_at[model.raters.item] if model.raters else looked_at
            takers = responses.mass * responses.takers_of(answered)  # nobody else bears on them
            observed = ObservedInformation(model, self._integration, found, takers).blocks()[0]
            information[looked_at] = observed[: len(items)][looked_at]
        information = (information + log_prior(model.item_priors, items).information)[steep]
        roots = given.constraints.take(steep).inverse_roots(information)[0]
        is_convex = (np.einsum("jau,jau->ju", roots, information @ roots) < 0).any(axis=1)
        variance = (roots[:, SLOPE] ** 2).sum(axis=1)
        running[steep] |= (items.slopes[steep] ** 2 < 4 * variance) | is_convex
        return running
