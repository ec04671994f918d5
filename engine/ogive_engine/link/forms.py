"""A calibration's items on the reference's scale, with the sampling error of their parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive_engine.ability.base import whole_population
from ogive_engine.arrays import Floats
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.schema.results import Calibration, ItemEstimate

_Z = np.linspace(-5, 5, 48)
_NORMAL = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()
_ASYMPTOTE_PRECISION = 4.0  # about that of the default priors, on the logit
_LEAST_PRECISION = 0.01  # bounds the variance of a parameter that the data say nothing of


@dataclass(frozen=True, eq=False)
class Form:
    result: Calibration
    slope: float = 1.0  # of the move to the reference's scale
    intercept: float = 0.0

    @cached_property
    def estimates(self) -> list[ItemEstimate]:
        return [item for item in self.result.items if item.discrimination is not None]

    @cached_property
    def population(self) -> tuple[float, float]:
        mean, sd = whole_population(self.result.populations)
        return self.slope * mean + self.intercept, self.slope * sd

    def items(self, estimates: Sequence[ItemEstimate]) -> Items:
        own = items_from_estimates(self.result.model, estimates)
        return own.rescaled(-self.intercept / self.slope, 1 / self.slope)

    def covariance(self, estimates: Sequence[ItemEstimate]) -> Floats:
        """(items, columns, columns), without the error of the scale's origin and unit.

        That part is in every reported error, but cancels in a link. What remains comes from each
        item's own information, given abilities that are known only as well as the test tells them.
        """
        items, (mean, sd), model = self.items(estimates), self.population, self.result.model
        nodes, blur = mean + sd * _Z, self._error_variance
        curves = items.curves(nodes)
        scores = mean + np.sqrt(max(sd**2 - blur, 0)) * _Z
        posterior = np.exp(-((nodes[:, None] - scores) ** 2) / (2 * blur))
        posterior /= posterior.sum(axis=0)
        p, change = curves.p @ posterior, (curves.p[:, :, None] * curves.gradient) @ posterior
        weight = _NORMAL / np.maximum(p, 1e-300) * np.array([[[item.n]] for item in estimates])
        information = np.einsum("jkaq,jkbq->jab", change * weight[:, :, None], change)

        # A slope or a spacing that all items share is known far better than their own parameters.
        free = items.layout.exists[:, :, None] * np.eye(items.layout.width)
        free[:, SLOPE, SLOPE] = model.traits.slopes == "free"
        if model.traits.shares_steps:
            free[:, items.steps] = 0
            free[:, items.steps, items.steps.start] = items.has_step
        is_extra = np.arange(items.layout.width) >= items.steps.stop
        prior = np.diag(np.where(is_extra, _ASYMPTOTE_PRECISION, _LEAST_PRECISION))
        inverse = np.linalg.inv(free.transpose(0, 2, 1) @ information @ free + prior)
        return free @ inverse @ free.transpose(0, 2, 1)

    @cached_property
    def _error_variance(self) -> float:
        """Of the ability of a person who answered the usual share of the items."""
        items, (mean, sd) = self.items(self.estimates), self.population
        takers = np.array([item.n for item in self.estimates])
        everybody = max(sum(own.n for own in self.result.populations), takers.max(), 1)
        information = takers / everybody @ items.information(items.curves(mean + sd * _Z))
        variance = float(_NORMAL @ (1 / (sd**-2 + information)))
        return max(variance, (0.1 * sd) ** 2)  # which the nodes can still resolve

    @property
    def dependence(self) -> str | None:
        """What makes its answers depend on more than one constant ability, if anything."""
        model = self.result.model
        causes = {
            "`testlets`": model.testlets,
            "raters": self.result.raters,
            "a changing ability": model.ability == "changing",
        }
        return next((cause for cause, is_present in causes.items() if is_present), None)
