"""The marginal likelihood ratio of one slope against a slope per item. Valid in any design."""

import numpy as np
from scipy.special import chdtrc

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats, Mask
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, chi_square_test
from ogive_engine.diagnose.workings.weights import noted
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.expectation import Expectation
from ogive_engine.items.constraints import Constraints
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import Specification
from ogive_engine.solve.clusters import squared_mass
from ogive_engine.solve.em import Effort, iterate
from ogive_engine.solve.fit import MarginalFit
from ogive_engine.solve.model import Model

# The likelihood is flat at its maximum, so it is exact long before the estimates are.
_EFFORT = Effort(max_iterations=100, tolerance=1e-3)
# On a thin log some slopes grow without end, for next to no gain. So a fit also ends once these
# last steps have added less than this, times the root of the items: 1.4% of the statistic's SD.
_RECENT, _LEAST_GAIN = 4, 0.01
_LEAST_MINORITY = 8
# A slope adds about 1 + this/minority to the statistic (Bartlett's excess, found by simulation).
_EXCESS = 1.3


def equal_slopes(case: Case) -> Finding:
    """Both fits are without priors and anchors. Items too thin for that are held as estimated."""
    case.require_rasch()
    responses, fitted = case.responses, case.fitted
    if case.is_conditioned:
        case.require_cheap(len(responses.scores), 2_000_000)
    minority = _minorities(case)
    is_free = _well_answered(minority)
    items, populations = case.items, fitted.estimate.populations
    if is_free.all():
        items = items.rescaled(populations.mean[0], 1.0)
        populations = populations.rescaled(populations.mean[0], 1.0)
    log_likelihood = fitted.estimate.log_likelihood
    if not _is_null_fit(case, is_free):
        null = _refit(case, items, populations, is_free, with_slopes=False)
        items, populations = null.parameters.items, null.parameters.ability.populations
        log_likelihood = null.log_likelihood
    if is_free.all():
        unit = populations.sd[0]
        items, populations = items.rescaled(0.0, unit), populations.rescaled(0.0, unit)
    rival = _refit(case, items, populations, is_free, with_slopes=True)

    inflation, df = _design_effect(case, is_free), int(is_free.sum() - is_free.all())
    statistic = max(2 * (rival.log_likelihood - log_likelihood) / inflation, 0.0)
    notes, excess = [], _EXCESS * inflation * np.mean(1 / minority[is_free])
    if excess * np.sqrt(df / 2) > 0.1:  # in SDs of the statistic
        notes.append("The adjusted p-value allows for small counts.")
    else:
        excess = 0.0
    if not is_free.all():
        notes.append(f"{(~is_free).sum():,} items with few responses were held as estimated.")
    test = chi_square_test(
        statistic,
        df,
        responses.totals[is_free].sum(axis=1).mean() / inflation,
        adjusted_p_value=chdtrc(df, statistic / (1 + excess)) if excess else None,
        note=noted(responses, *notes),
    )
    return Finding(test)


def _minorities(case: Case) -> Floats:
    """Each item's answers besides its commonest one; 0 if a category is empty."""
    responses = case.responses
    totals = responses.totals if responses.weight is None else responses.tally(responses.heads)
    has_all = (totals > 0).sum(axis=1) == case.items.n_categories
    return (totals.sum(axis=1) - totals.max(axis=1)).round(6) * has_all  # type: ignore[no-any-return]


def _well_answered(minority: Floats) -> Mask:
    """Small errors of the χ² tell as they add up, so m items need a minority of 2√m each."""
    ranked = np.sort(minority)[::-1]
    enough = ranked[ranked >= np.maximum(_LEAST_MINORITY, 2 * np.sqrt(1 + np.arange(len(ranked))))]
    if len(enough) < 3:
        raise Skipped(
            f"It needs three items with {_LEAST_MINORITY} answers besides their commonest one."
        )
    return minority >= enough[-1]  # type: ignore[no-any-return]


def _is_null_fit(case: Case, is_free: Mask) -> bool:
    """Whether the calibration is already the maximum over the free items' intercepts."""
    fitted, model = case.fitted, case.fitted.model
    is_plain = model.priors in ("auto", "none") and not fitted.estimate.shrunk[is_free].any()
    is_marginal = isinstance(fitted.solution, MarginalFit) and not model.traits.shares_steps
    return is_marginal and is_plain and fitted.estimate.converged and not model.anchors


def _refit(
    case: Case, items: Items, populations: Populations, is_free: Mask, with_slopes: bool
) -> Expectation:
    moves = np.column_stack([np.zeros(len(items), np.bool_), items.has_step])
    moves[:, SLOPE] = with_slopes
    own: Floats = (moves & is_free[:, None])[:, None, :] * np.eye(moves.shape[1])
    constraints, held = Constraints(own, np.zeros((*moves.shape, 0))), ~is_free
    unit_is_fixed = bool(held.any()) or not with_slopes
    center = float(populations.mean[0])
    given = Specification(items, constraints, held, held, unit_is_fixed, center)
    model = Model.of_groups(given, case.fitted.partition.population, start=populations)
    reached, least_gain = [], _LEAST_GAIN * np.sqrt(is_free.sum())

    def has_stalled(found: Expectation) -> bool:
        reached.append(found.log_likelihood)
        return len(reached) > _RECENT and bool(reached[-1] - reached[-1 - _RECENT] < least_gain)

    integration = integration_for(case.responses, model.start)
    return iterate(model, integration, model.pack(model.start), _EFFORT, has_stalled).step.state


def _design_effect(case: Case, is_free: Mask) -> float:
    """Kish's, averaged over the items: Rao and Scott's first-order correction."""
    responses = case.responses
    if responses.weight is None:
        return 1.0
    squares = responses.tally(squared_mass(responses)).sum(axis=1)
    return float(np.mean(squares[is_free] / responses.totals[is_free].sum(axis=1)))
