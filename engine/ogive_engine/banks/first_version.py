"""Sets a bank's scale, as an ordinary calibration would.

Whole histories are fitted, since no parameters exist yet that could explain how they began.
"""

from dataclasses import replace

import numpy as np

from ogive_engine.banks.concurrent import LEAST_PERSONS, with_copies
from ogive_engine.banks.scale import Knowledge, Scale
from ogive_engine.banks.thin import thin_prior, typical_slope, with_slopes_averaged
from ogive_engine.banks.window import Window
from ogive_engine.data.coding import Coding
from ogive_engine.data.marks import unused_between
from ogive_engine.data.responses import Responses
from ogive_engine.items.priors import named_priors
from ogive_engine.items.specification import specify
from ogive_engine.items.unused import held_gap_covariance
from ogive_engine.models.identification import require_enough
from ogive_engine.progress import Progress
from ogive_engine.schema.models import ItemModel, RaschModel
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.em import Effort
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.fit import MarginalFit, fit
from ogive_engine.solve.model import Model
from ogive_engine.solve.shrinkage import Thin

_MOST_ROUNDS = 8


def first_scale(window: Window, through: int, progress: Progress) -> tuple[Scale, Estimate]:
    model = window.model
    responses, at, _ = with_copies(window, window.fresh)
    coding = Coding(responses, at, window.scale.scores[at], {})
    require_enough(coding, model, len(coding.constant_items(responses.totals > 0)))
    solution = _fit(responses, coding, model, progress)
    # Without the error of the scale: from here on that is a given.
    blocks = solution.own_covariances()
    covariance = Covariance(blocks, blocks[:, :, :0], np.empty((2, 0)), "blockwise")
    estimate = replace(solution.estimate, covariance=covariance)
    if isinstance(model, RaschModel) and model.origin != "persons":
        estimate = estimate.centered_on_items()
    elif estimate.items.slopes.sum() < 0:
        estimate = estimate.rescaled(0.0, -1.0)

    assert estimate.covariance is not None
    found = Knowledge.none(len(window.items), estimate.items.values.shape[1])
    found.values[at], found.covariance[at] = estimate.items.values, estimate.covariance.blocks
    found.covariance[at] += held_gap_covariance(estimate.items, unused_between(responses.totals))
    found.n[at], found.through[at] = responses.answered * ~estimate.unbounded, through
    found = found.resized(*window.items.values.shape)
    prior = estimate.populations.pooled(np.ones(1))
    scale = replace(window.scale, current=found, baseline=found, prior=prior, population=prior)
    return scale, estimate


def _fit(responses: Responses, coding: Coding, model: ItemModel, progress: Progress) -> MarginalFit:
    """Again and again, until the thin items' prior is centred on the typical slope."""
    plain = specify(model, responses.item_ids, coding.n_categories, responses.totals)
    whole = Model.of_groups(
        plain, responses.n_persons, named_priors(model, plain.start.layout.extras)
    )
    whole.ability.free[1] &= responses.heads.sum() >= LEAST_PERSONS
    thin, slope = Thin.of(whole, responses).items & (model.priors == "auto"), 1.0
    named, effort = whole.priors, Effort(model.max_iterations, progress=progress)
    for _ in range(_MOST_ROUNDS):
        priors = [thin_prior(plain.start, thin, 0.0, slope)] if thin.any() else []
        shrunk = with_slopes_averaged(replace(whole, priors=[*named, *priors]), responses)
        # With none marked, this shrinks only the items that prove to have no finite estimate.
        solution = fit(
            shrunk, responses, effort, thin=Thin.none(whole) if model.priors == "auto" else None
        )
        items, before = solution.estimate.items, slope
        slope = typical_slope(items.slopes, 1.0)
        if not thin.any() or abs(slope / before - 1) < 0.005:
            break
        whole = Model(plain.starting_at(items), solution.estimate.ability)
    return solution
