"""Sets a bank's scale, as an ordinary calibration would.

Whole histories are fitted, since no parameters exist yet that could explain how they began.
"""

from dataclasses import replace

import numpy as np

from ogive_engine.data.coding import Coding
from ogive_engine.data.marks import unused_between
from ogive_engine.data.responses import Responses
from ogive_engine.estimate.estimate import Estimate
from ogive_engine.estimate.fitting import is_thin
from ogive_engine.estimate.identification import require_enough
from ogive_engine.estimate.marginal.em import MarginalFit, fit_marginal
from ogive_engine.estimate.marginal.expectation import Posteriors
from ogive_engine.estimate.marginal.information import marginal_covariance
from ogive_engine.estimate.marginal.maximization import Problem
from ogive_engine.items.priors import named_priors
from ogive_engine.items.specification import specify
from ogive_engine.items.unused import held_gap_covariance
from ogive_engine.link.concurrent import LEAST_PERSONS, with_copies
from ogive_engine.link.scale import Knowledge, Scale
from ogive_engine.link.thin import thin_prior, typical_slope, with_slopes_averaged
from ogive_engine.link.window import Window
from ogive_engine.progress import Progress
from ogive_engine.schema.models import ItemModel, RaschModel

_MOST_ROUNDS = 8


def first_scale(window: Window, through: int, progress: Progress) -> tuple[Scale, Estimate]:
    model = window.model
    responses, at, _ = with_copies(window, window.fresh)
    coding = Coding(responses, at, window.scale.scores[at], {})
    require_enough(coding, model, len(coding.constant_items(responses.totals > 0)))
    solution = _fit(responses, coding, model, progress)
    # Without the factor, which is the error of the scale: from here on that is a given.
    covariance = marginal_covariance(solution, dense=False)
    estimate = replace(
        solution.estimate, covariance=covariance._replace(factor=0 * covariance.factor)
    )
    if isinstance(model, RaschModel) and model.origin != "persons":
        estimate = estimate.centered_on_items()
    elif estimate.items.slopes.sum() < 0:
        estimate = estimate.rescaled(0.0, -1.0)

    assert estimate.covariance is not None
    found = Knowledge.none(len(window.items), estimate.items.values.shape[1])
    found.values[at], found.covariance[at] = estimate.items.values, estimate.covariance.blocks[:-1]
    found.covariance[at] += held_gap_covariance(estimate.items, unused_between(responses.totals))
    found.n[at], found.through[at] = responses.answered * ~estimate.unbounded, through
    found = found.resized(*window.items.values.shape)
    prior = estimate.populations.pooled(np.ones(1))
    scale = replace(window.scale, current=found, baseline=found, prior=prior, population=prior)
    return scale, estimate


def _fit(responses: Responses, coding: Coding, model: ItemModel, progress: Progress) -> MarginalFit:
    """Again and again, until the thin items' prior is centred on the typical slope."""
    plain = specify(model, responses.item_ids, coding.n_categories, responses.totals)
    problem = Problem.of(plain, 1, named_priors(model, plain.start.family.extras))
    problem.free[1] &= responses.heads.sum() >= LEAST_PERSONS
    posteriors = Posteriors(responses, plain.start, problem.starting_populations())
    thin, slope = is_thin(responses) & (model.priors == "auto"), 1.0
    start = plain.start, problem.starting_populations()
    for _ in range(_MOST_ROUNDS):
        priors = [thin_prior(plain.start, thin, 0.0, slope)] if thin.any() else []
        shrunk = replace(problem, priors=[*problem.priors, *priors])
        solution = fit_marginal(
            with_slopes_averaged(shrunk, posteriors, *start),
            posteriors,
            # With none marked, this shrinks only the items that prove to have no finite estimate.
            thin=np.zeros_like(thin) if model.priors == "auto" else None,
            start=problem.pack(*start),
            max_iterations=model.max_iterations,
            progress=progress,
        )
        items, before = solution.estimate.items, slope
        slope = typical_slope(items.slopes, 1.0)
        if not thin.any() or abs(slope / before - 1) < 0.005:
            break
        start = items, solution.estimate.populations
    return solution
