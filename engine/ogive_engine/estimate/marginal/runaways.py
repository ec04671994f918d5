"""Notices estimates that are infinite, or as good as, so that the chase can stop early."""

import numpy as np

from ogive_engine.arrays import Mask, any_along
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.information import observed_information
from ogive_engine.estimate.marginal.maximization import Problem, complete_data_likelihood
from ogive_engine.items.families import SLOPE
from ogive_engine.items.priors import log_prior

# Slopes, in units of the population's SD, from which an item is looked at: first with the
# complete-data information, which is free and errs toward "finite", then with the observed one.
_STEEP, _VERY_STEEP = 2.5, 4.0


class Runaways:
    """An item runs away if it reaches a bound, or if it is steep and the data cannot tell it from
    a step: 1/slope lies within two standard errors of 0."""

    def __init__(self, problem: Problem, posteriors: Posteriors, watched: Mask) -> None:
        self._problem, self._posteriors, self._watched = problem, posteriors, watched
        self._next_look = _VERY_STEEP
        self.items = np.zeros_like(watched)

    def __call__(self, found: Expectation) -> bool:
        if not self.items.any() and self._watched.any():
            self.items = self._find(found) & self._watched
        return bool(self.items.any())

    def _find(self, found: Expectation) -> Mask:
        problem, items, given = self._problem, found.items, self._problem.specification
        running = any_along(problem.at_bounds(items)[:, : items.steps.stop])
        steepness = np.abs(items.slopes) * given.spread * self._watched
        if steepness.max() <= _STEEP:
            return running
        steep, information = steepness > _STEEP, complete_data_likelihood(found).information
        if steepness.max() > self._next_look:
            self._next_look, looked_at = 1.2 * steepness.max(), steepness > _VERY_STEEP
            responses = self._posteriors.responses
            takers = responses.mass * responses.takers_of(looked_at)  # nobody else bears on them
            observed = observed_information(self._posteriors, found, False, takers)[0]
            information[looked_at] = observed[: len(items), :, 0][looked_at]
        information += log_prior(problem.priors, items).information
        variance = given.constraints.take(steep).own_covariance(information[steep])[:, SLOPE, SLOPE]
        # A negative variance: the likelihood is still curving upward.
        running[steep] |= (items.slopes[steep] ** 2 < 4 * variance) | (variance < 0)
        return running
