"""The one fit of items together with an ability that changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Mask, any_along
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import named_priors
from ogive_engine.items.specification import Specification
from ogive_engine.learning.climb import Summit, climb
from ogive_engine.learning.filter import BY_SLOPE, CENTER, Bank, Tables
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Log
from ogive_engine.learning.posterior import Posterior
from ogive_engine.learning.screen import shows_change
from ogive_engine.learning.shrinkage import Shrinkage
from ogive_engine.learning.sweeps import mean_stages
from ogive_engine.schema.models import ItemModel, Priors
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.em import Effort
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.shrinkage import shrinkable

# In logits, and logits per SD. Only the wide prior of an item that is not shrunk stops it there.
_UNBOUNDED_SLOPE, _UNBOUNDED_LOGIT = 10.0, 20.0
_EVIDENCE = (
    12.0  # in log likelihood: about p = 0.002, for the eight or so effects that data can show
)


@dataclass(frozen=True, eq=False)
class ChangingFit:
    summit: Summit
    groups: Groups  # at their start, with the values that were to be held
    covariance: Covariance | None = None  # of the working values, dynamics included

    @property
    def likelihood(self) -> Likelihood:
        return self.summit.climbed.likelihood

    @property
    def log(self) -> Log:
        return self.likelihood.log

    @cached_property
    def _point(self) -> tuple[Items, Floats]:
        return self.summit.climbed.unpack(self.summit.point.vector)

    @property
    def dynamics(self) -> Floats:
        return self._point[1][: self.likelihood.dynamics.size]

    @property
    def is_still(self) -> bool:
        """Whether it found no evidence of any change."""
        return not self.summit.climbed.free[: len(self.dynamics)].any()

    @cached_property
    def tables(self) -> Tables:
        return self.likelihood.tables(self._point[1])

    @cached_property
    def _offset(self) -> Floats:
        return self.tables.unit * self.likelihood.offsets.times(self.dynamics)

    @cached_property
    def bank(self) -> Bank:
        """On the working scale, with the logits' errors of all items."""
        (items, further), logit_errors = self._point, self.summit.logit_errors
        return self.likelihood.bank(
            items.values, further[len(self.dynamics)] - self._offset, logit_errors
        )

    @property
    def held_still(self) -> tuple[Items, Groups]:
        """The items as they are usually met, and the groups, for an ability that stays put."""
        items, further = self._point
        return items, self.groups.at(further[len(self.dynamics) :])

    @cached_property
    def gain_by_chance(self) -> float:
        """What the dynamics add to the log likelihood where nothing changes: ½ for each that the
        data decide, and less as its prior holds it, as that of a rare skill does."""
        posterior, size = self.summit.climbed, len(self.dynamics)
        information = posterior.further_information(self.summit.point.vector)[:size]
        held = posterior.further_sd(self.summit.point.vector)[:size] ** -2 / information
        return float((1 - held**2).sum() / 2)

    def logit_errors_on(self, mean: float, sd: float) -> Floats:
        """As in a `Bank`, on the scale where the first group starts with this mean and SD."""
        logit_errors, unit = self.bank.logit_errors.copy(), self.tables.unit[0]
        logit_errors[:, CENTER] = mean + sd * (logit_errors[:, CENTER] - self.bank.shift) / unit
        logit_errors[:, BY_SLOPE] *= (unit / sd) ** 2
        return logit_errors

    def estimate(self) -> Estimate:
        """At a first attempt, on the scale of the `groups`."""
        (items, further), summit, size = self._point, self.summit, len(self.dynamics)
        posterior, found = summit.climbed, self.groups.at(further[size:])
        reach = (
            np.abs(items.values[:, : items.steps.stop])
            * posterior.shrinkage.varies[:, : items.steps.stop]
        )
        reach[:, 0] *= self.tables.unit[0] * _UNBOUNDED_LOGIT / _UNBOUNDED_SLOPE
        is_far = any_along(reach > _UNBOUNDED_LOGIT) & (posterior.specification.spread == 1)
        estimate = Estimate(
            items.rescaled(-self._offset, 1.0),
            found,
            summit.point.found.log_likelihood,
            posterior.specification.constraints.n_free + size + int(self.groups.free.sum()),
            summit.iterations,
            summit.converged,
            summit.moving,
            posterior.shrinkage.shrunk,
            is_far,
            covariance=self.covariance and self._at_first_attempt(self.covariance),
        )
        (mean, sd), (held_mean, held_sd) = found.populations, self.groups.populations
        is_free = self.groups.free.reshape(2, -1)[:, 0]
        unit = 1.0 if is_free[1] else sd[0] / held_sd[0]
        return estimate.rescaled(0.0 if is_free[0] else mean[0] - held_mean[0] * unit, unit)

    def _at_first_attempt(self, covariance: Covariance) -> Covariance:
        """This is where the doubt about growth enters the items' errors."""
        (blocks, factor, further, method), items, size = (
            covariance,
            self._point[0],
            len(self.dynamics),
        )
        jacobian = np.tile(np.eye(items.layout.width), (len(items), 1, 1))
        jacobian[:, items.steps, 0] = -self._offset[:, None] * items.has_step
        unit, of_unit = self.tables.unit[0], further[size + len(self.tables.starts)]
        of_offset = unit * self.likelihood.offsets.times(further[:size])
        of_offset += np.outer(self._offset / unit, of_unit)
        factor = jacobian @ factor
        factor -= items.scale_directions()[0][:, :, None] * of_offset[:, None]
        blocks = jacobian @ blocks @ jacobian.transpose(0, 2, 1)
        return Covariance(blocks, factor, further[size:], method)


def fit_changing(
    log: Log,
    model: ItemModel,
    specification: Specification,
    groups: Groups,
    thin: Mask,
    effort: Effort,
) -> ChangingFit:
    """From the items of the `specification`, and the `groups`. The `thin` items are shrunk."""
    start, varies = specification.start, shrinkable(specification)
    priors = named_priors(model, start.layout.extras)
    is_free, is_open = ~specification.located, np.ones(2, np.bool_)
    if isinstance(model.priors, Priors):
        is_free &= not (model.priors.difficulty or model.priors.intercept)
        is_open &= is_free.any() and not model.priors.discrimination
    if specification.constraints.shared[:, start.steps].any():  # no item has gaps of its own
        varies[:, 2:] = False
    likelihood = Likelihood(log, start.layout, log.features, groups.group[log.person], is_free)

    # Where the scale is open, the first group's mean and SD are freed too, and put back afterwards.
    # The items then need not all move for the scale to settle (parameter expansion).
    of_groups = groups.free.reshape(2, -1).copy()
    of_groups[:, 0] |= is_open & [
        not specification.origin_is_fixed,
        not specification.unit_is_fixed,
    ]
    free = np.append(np.ones(likelihood.dynamics.size, np.bool_), of_groups)
    further = np.append(likelihood.dynamics.prior[0], groups.values)
    offset = likelihood.offsets.times(further[: likelihood.dynamics.size])
    items = start.rescaled(groups.populations.sd[0] * offset, 1.0)
    when = mean_stages(log.run.item, log.start, log.n_items)
    shrinkage = Shrinkage.start(
        log, items, specification.spread, varies, thin & any_along(varies), when
    )
    twice = np.flatnonzero(of_groups[:, 0] & ~groups.free.reshape(2, -1)[:, 0]).tolist()
    posterior = Posterior(likelihood, specification, priors, shrinkage, free, set_twice=twice)
    summit = climb(posterior, np.append(items.values, further), effort)
    return ChangingFit(_still_unless_shown(summit, groups, effort), groups)


def _still_unless_shown(summit: Summit, groups: Groups, effort: Effort) -> Summit:
    """Without evidence of any change, none is assumed. The scale would otherwise rest on the first
    few answers, and carry their noise."""
    posterior, vector = summit.climbed, summit.point.vector.copy()
    dynamics = posterior.likelihood.dynamics
    posterior.unpack(vector)[1][: dynamics.size] = dynamics.still
    loss = summit.point.found.log_likelihood - posterior.at(vector).found.log_likelihood
    if loss > _EVIDENCE or not summit.converged:
        return summit
    free = posterior.free & (np.arange(len(posterior.free)) >= dynamics.size)
    still = climb(replace(posterior, free=free), vector, effort.less(summit.iterations))
    # Thin items fit their own noise, which can hide from the likelihood what score tests see.
    items, further = posterior.unpack(still.point.vector)
    if shows_change(posterior.likelihood.log, items, groups.at(further[dynamics.size :])):
        return summit
    return still._replace(iterations=summit.iterations + still.iterations)
