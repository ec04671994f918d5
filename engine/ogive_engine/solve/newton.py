"""Newton steps on the observed information, for the fits in which EM crawls.

That happens along ridges: a slope that grows without end, or guessing against difficulty. The
information costs many E-steps, so one inverse serves a run of steps, which extrapolation mends.
"""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.integrate.expectation import Expectation, Integration
from ogive_engine.items.priors import log_prior
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.errors import inverted, is_small, prior_blocks
from ogive_engine.solve.information import ObservedInformation
from ogive_engine.solve.item_step import LONGEST_STEP, step_lengths
from ogive_engine.solve.model import Model

# A share of the complete-data information is added, so no step is over 1,000 times that of EM.
_DAMPING = 1e-3
# A step that promises less log likelihood than this is a ten-thousandth of a standard error long.
_NO_GAIN = 1e-8
# A step in a mean, an SD or a severity counts as so many times one in a logit.
_CAUTION = 5
_MOST_CHEAP = 800  # parameters


def is_cheap(model: Model, integration: Integration) -> bool:
    """Whether the whole information costs only a few E-steps."""
    return model.n_parameters <= _MOST_CHEAP and is_small(model, integration.responses)


class Newton:
    """One run of steps."""

    def __init__(self, model: Model, integration: Integration) -> None:
        self._model, self._integration = model, integration
        self._inverse: Covariance | None = None
        self._held = np.empty(0, np.bool_)  # the values that pressed on a bound when that was found

    def step(self, found: Expectation) -> tuple[float, Floats]:
        """The log posterior at the parameters of `found`, and the point that Newton moves to."""
        model, now = self._model, found.parameters
        information = ObservedInformation(model, self._integration, found)
        (likelihood, of_raters), n_items = information.complete, len(now.items)
        prior = log_prior(model.item_priors, now.items)
        objective = found.log_likelihood + now.ability.log_prior() + float(prior.value.sum())
        by_row = np.zeros((information.n_blocks, information.width))
        by_row[:n_items] = likelihood.gradient + prior.gradient
        if now.raters and of_raters:
            pull = model.severity_precision * now.raters.severity
            objective -= float(pull @ now.raters.severity) / 2
            by_row[n_items:, 0] = of_raters.gradient - pull
        gradient = np.append(by_row, information.ability_gradient)
        step = self._inverted(found, information, by_row[:n_items]).times(gradient)
        if gradient @ step < _NO_GAIN:
            step[:] = 0
        of_rows = step[: by_row.size].reshape(by_row.shape)
        others = np.append(of_rows[n_items:, 0], step[by_row.size :])
        longest = max(step_lengths(model, of_rows[:n_items]).max(), _CAUTION * np.abs(others).max())
        step = np.append(of_rows[:n_items], others) * (LONGEST_STEP / max(longest, LONGEST_STEP))
        return objective, model.confine(model.pack(now) + step)

    def _inverted(
        self, found: Expectation, information: ObservedInformation, of_items: Floats
    ) -> Covariance:
        """Over the values that do not press on a bound, given the gradient `of_items`."""
        model, now = self._model, found.parameters
        is_stuck = self._stuck_ability(found, information.ability_gradient)
        held = np.append(model.pressing(now.items, of_items), is_stuck)
        if self._inverse is None or (held != self._held).any():
            added, complete = prior_blocks(model, now), information.complete.items.information
            added[: len(complete)] += _DAMPING * np.abs(complete) * np.eye(information.width)
            added[: len(complete)] += model.active_bounds(now.items, of_items)
            dense = is_cheap(model, self._integration)
            ability = replace(model.ability, free=model.ability.free & ~is_stuck)
            self._inverse = inverted(
                replace(model, ability=ability), now, information, added, dense
            )
            self._held = held
        return self._inverse

    def _stuck_ability(self, found: Expectation, gradient: Floats) -> Mask:
        ability = found.parameters.ability
        nudged = ability.values + 1e-6 * np.sign(gradient)
        return np.abs(ability.at(nudged).confined(self._model.ability).values - nudged) > 5e-7
