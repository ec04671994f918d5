"""The one marginal fit, which serves jobs, banks and the tests of fit."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, any_along
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.expectation import Expectation, Integration
from ogive_engine.integrate.quadrature import Quadrature
from ogive_engine.items.families.base import SLOPE
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.em import Effort, converge
from ogive_engine.solve.errors import marginal_covariance, prior_blocks
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.information import ObservedInformation
from ogive_engine.solve.model import Model
from ogive_engine.solve.monte_carlo import MonteCarlo
from ogive_engine.solve.runaways import Runaways
from ogive_engine.solve.scale_terms import balanced
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK, Thin, learn_priors, shrinkable

_USUAL_EFFORT = Effort()
_MOST_REBALANCINGS = 3
# Where items go on running away after so many restarts, the data are thin whatever their number, as
# with three answers a person. Then every item whose slope has such an error is shrunk at once.
_ONE_BY_ONE, _VAGUE_SLOPE_ERROR = 2, 0.5
# A small group runs away once its SD is so many times wider or narrower than the middle group's, or
# its mean so many of those SDs apart.
_ODD_GROUP = 4.0


@dataclass(frozen=True, eq=False)
class MarginalFit:
    """An estimate, with what its standard errors are made from."""

    estimate: Estimate
    model: Model  # with any learned priors
    integration: Integration
    expectation: Expectation

    def covariance(self, dense: bool | None = None) -> Covariance:
        return marginal_covariance(self.model, self.integration, self.expectation, dense)

    def own_covariances(self) -> Floats:
        """Of each item, were all else known: (items, columns, columns)."""
        return _own_covariances(self.model, self.integration, self.expectation)

    def with_covariance(self) -> Estimate:
        return replace(self.estimate, covariance=self.covariance())


def fit(
    model: Model,
    responses: Responses,
    effort: Effort = _USUAL_EFFORT,
    *,
    thin: Thin | None = None,
    monte_carlo: MonteCarlo | None = None,
) -> MarginalFit:
    """Maximises the marginal likelihood times the priors, from the model's starting values.

    Given `thin`, those items and raters are shrunk toward the rest, and so is any item whose
    estimate proves infinite; and the groups, if one of theirs does. With raters,
    the `responses` are to their pairs.
    """
    given, varies = model.specification, any_along(shrinkable(model.specification))
    integration = integration_for(responses, model.start, shortcut=monte_carlo is None)
    shrunk = Thin.none(model) if thin is None else thin._replace(items=thin.items & varies)
    point, spent, error = model.pack(model.start), 0, None
    for n_restarts in count():
        held = model
        if shrunk.items.any() or shrunk.raters.any():
            held, shrunk, point, rounds = learn_priors(
                model, integration, shrunk, point, effort.less(spent)
            )
            spent += rounds
            if held.raters:
                slopes = held.unpack(point).items.slopes
                held = replace(held, raters=replace(held.raters, slopes=slopes))
        runaway = Runaways(held, integration, varies & ~shrunk.items & (thin is not None))

        def stop(found: Expectation, runaway: Runaways = runaway) -> bool:
            return (thin is not None and _groups_run_away(found)) or runaway(found)

        if monte_carlo and isinstance(integration, Quadrature):
            reached, error = monte_carlo.converge(held, integration, point, effort.less(spent))
        else:
            reached = converge(held, integration, point, effort.less(spent), stop)
            for _ in range(_MOST_REBALANCINGS):  # the thin items may have moved since
                found = reached.step.state
                before, held = held, balanced(held, found, found.parameters.items)
                if held is before or not reached.converged:
                    break
                spent += reached.iterations
                reached = converge(held, integration, reached.point, effort.less(spent), stop)
        found, spent = reached.step.state, spent + reached.iterations
        if spent < effort.max_iterations and thin is not None and _groups_run_away(found):
            assert isinstance(model.ability, Groups)
            steadied = replace(model, ability=replace(model.ability, imaginary=1.0))
            again = fit(steadied, responses, effort.less(spent), thin=thin, monte_carlo=monte_carlo)
            total = spent + again.estimate.iterations
            return replace(again, estimate=replace(again.estimate, iterations=total))
        if spent >= effort.max_iterations or not runaway(found):
            break
        shrunk = shrunk._replace(items=shrunk.items | runaway.items)
        if n_restarts >= _ONE_BY_ONE:
            variance = _own_covariances(held, integration, found)[:, SLOPE, SLOPE]
            is_vague = varies & (variance > (_VAGUE_SLOPE_ERROR / given.spread) ** 2)
            shrunk = shrunk._replace(items=shrunk.items | is_vague)
        point = runaway.restarted(model, found.parameters)

    parameters, log_likelihood = model.unpack(reached.point), found.log_likelihood
    if held.learned:  # whose curves were averaged over the errors of the thin items
        log_likelihood = integration.expect(parameters).log_likelihood
    estimate = Estimate(
        parameters.items,
        parameters.ability,
        log_likelihood,
        n_parameters=model.n_parameters,
        iterations=min(spent, effort.max_iterations),
        converged=reached.converged,
        moving=reached.still_moving(given.start.values.shape),
        shrunk=shrunk.items,
        unbounded=any_along(model.at_bounds(parameters.items) & shrinkable(given)),
        raters=parameters.raters,
        monte_carlo_error=error,
    )
    return MarginalFit(estimate, held, integration, found)


def _own_covariances(model: Model, integration: Integration, found: Expectation) -> Floats:
    blocks = ObservedInformation(model, integration, found).blocks()[0]
    blocks = (blocks + prior_blocks(model, found.parameters))[: len(found.parameters.items)]
    return model.specification.constraints.own_covariance(blocks)


def _groups_run_away(found: Expectation) -> bool:
    groups = found.parameters.ability
    if not isinstance(groups, Groups) or groups.imaginary or len(groups.values) < 4:
        return False
    mean, sd = groups.populations
    center, usual = np.median(groups.populations, axis=1)
    oddness = np.max([sd / usual, usual / sd, np.abs(mean - center) / usual], axis=0)
    return bool((oddness[found.moments.size < LEAST_UNSHRUNK] > _ODD_GROUP).any())
