"""Newton steps on the observed information, for the fits in which EM crawls.

That happens along ridges: a slope that grows without end, or guessing against difficulty.
"""

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.integrate.expectation import Expectation, Integration
from ogive_engine.items.priors import log_prior
from ogive_engine.solve.errors import inverted, is_small, prior_blocks
from ogive_engine.solve.information import ObservedInformation
from ogive_engine.solve.item_step import LONGEST_STEP, step_lengths
from ogive_engine.solve.model import Model

# A share of the complete-data information is added, so no step is over 1/share times that of EM.
# As in Levenberg and Marquardt's method, the share falls while steps gain, and rises when not.
_MOST_DAMPING, _LEAST_DAMPING, _EASING = 1e-3, 1e-6, 5
# A step that promises less log likelihood than this is a ten-thousandth of a standard error long.
_NO_GAIN = 1e-8
# A step in a mean, an SD or a severity counts as so many times one in a logit.
_CAUTION = 5


class Newton:
    """One run of steps."""

    def __init__(self, model: Model, integration: Integration) -> None:
        self._model, self._integration = model, integration
        self._damping, self._best = _MOST_DAMPING, -np.inf

    def step(self, found: Expectation) -> tuple[float, Floats]:
        """The log posterior at the parameters of `found`, and the point that Newton moves to."""
        model, now = self._model, found.parameters
        information = ObservedInformation(model, self._integration, found)
        (likelihood, of_raters), n_items = information.complete, len(now.items)
        prior, added = log_prior(model.item_priors, now.items), prior_blocks(model, now)
        objective = found.log_likelihood + float(prior.value.sum())
        by_row = np.zeros(added.shape[:2])
        by_row[:n_items] = likelihood.gradient + prior.gradient
        if now.raters and of_raters:
            pull = model.severity_precision * now.raters.severity
            objective -= float(pull @ now.raters.severity) / 2
            by_row[n_items:, 0] = of_raters.gradient - pull
        if objective < self._best:
            self._damping = min(self._damping * _EASING**2, _MOST_DAMPING)
        self._best = max(self._best, objective)
        complete = np.abs(likelihood.information) * np.eye(information.width)
        added[:n_items] += self._damping * complete
        added[:n_items] += model.active_bounds(now.items, by_row[:n_items])
        gradient = np.append(by_row, information.ability_gradient)
        dense = is_small(model, self._integration.responses)
        step = inverted(model, now, information, added, dense).times(gradient)
        if gradient @ step < _NO_GAIN:
            step[:] = 0
        of_rows = step[: by_row.size].reshape(by_row.shape)
        others = np.append(of_rows[n_items:, 0], step[by_row.size :])
        longest = max(step_lengths(model, of_rows[:n_items]).max(), _CAUTION * np.abs(others).max())
        if longest < LONGEST_STEP:
            self._damping = max(self._damping / _EASING, _LEAST_DAMPING)
        step = np.append(of_rows[:n_items], others) * (LONGEST_STEP / max(longest, LONGEST_STEP))
        return objective, model.confine(model.pack(now) + step)
