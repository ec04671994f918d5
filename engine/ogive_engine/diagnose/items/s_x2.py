"""Orlando and Thissen's S-X²: observed against expected categories at each raw score.

An ordered item is taken step by step: of those who reached one category, how many went on? These
counts are independent, and each can join its own sparse neighbours.
"""

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, Suspicion, records
from ogive_engine.diagnose.workings.score_distribution import chances_by_score

_LEAST_VARIANCE = 1.0  # of a count; neighbouring scores are joined until they reach it
# With scattered gaps, only the sets of items that this many persons share are used,
_LEAST_TAKERS = 20
_LEAST_COVERED = 0.75  # and they must hold this share of the persons.
_MATERIAL_EXCESS = 0.12  # Cohen's w; about an RMSD of 0.05
_TEMPERING = 0.75  # far out, the χ² tail of such small counts is too thin


def s_x2(case: Case) -> Finding:
    if case.is_rasch:
        case.require_conditioning()
        case.require_cheap(case.by_raw_score.n_cells, 100_000)
        groups = case.by_raw_score.score_groups
        chances = case.by_raw_score.conditional_residuals.chances
    else:
        case.require_fixed_design()
        groups, chances = _marginal_chances(case)
    expected_score = (chances @ np.arange(chances.shape[1])).round(7)
    ties = (1e-8 * groups.score / groups.score.max(initial=1)).repeat(groups.lengths)
    order = np.argsort(groups.item * float(chances.shape[1]) + expected_score + ties)
    statistic, n_counts = _pearson(order, groups.item, groups.counts, chances, len(case.items))
    df = n_counts - _n_fitted(case)
    p_value, n_steps = chdtrc(df, statistic), case.items.n_categories - 1
    tests = records(df > 0, statistic=statistic, df=df, p_value=p_value)
    # Posteriors bend toward the answers, so in a short test this shows what their curves hide.
    straying = Suspicion(
        "misfit",
        case.positions,
        np.where(df > 0, p_value**_TEMPERING, 1.0),
        statistic - df > _MATERIAL_EXCESS**2 * groups.totals.sum(axis=1) * n_steps,
        lambda at: (
            "Its scores do not rise with the total score as the model expects "
            f"(S-X² {statistic[at]:.0f} on {df[at]} df). Look at the curve to see for whom."
        ),
    )
    return Finding(None, case.positions, {"s_x2": tests}, [] if case.is_conditioned else [straying])


def _n_fitted(case: Case) -> Ints:
    """Each item's free parameters. An asymptote under a prior is too nearly fixed to count."""
    own = case.specification.constraints.own
    counted = own.shape[1] if case.fitted.model.priors == "none" else case.items.steps.stop
    return own[:, :counted].any(axis=1).sum(axis=1)  # type: ignore[no-any-return]


def _marginal_chances(case: Case) -> tuple[ScoreGroups, Floats]:
    responses, items = case.responses, case.items
    takers = np.bincount(responses.person_form, responses.heads, responses.n_forms)
    is_used = takers >= min(_LEAST_TAKERS, takers.sum())
    if takers[is_used].sum() < _LEAST_COVERED * takers.sum():
        raise Skipped("Too few persons answered the very same items for raw scores to compare.")
    lengths, steps = np.diff(responses.form_start)[is_used], items.steps.stop - 1
    case.require_cheap(float((lengths**2.5).sum()) * steps**2, 2e6)
    groups = case.by_raw_score.score_groups.subset(is_used[case.by_raw_score.score_groups.form])
    return groups, chances_by_score(
        groups, case.items, case.fitted.partition.population, case.fitted.estimate.populations
    )


@kernel
def _pearson(
    order: Ints, item: Ints, counts: Floats, chances: Floats, n_items: int
) -> tuple[Floats, Ints]:
    """Each item's statistic, and how many joined counts it sums over."""
    statistic, n_counts = np.zeros(n_items), np.zeros(n_items, np.int64)
    for step in range(1, counts.shape[1]):
        gap, variance, last_gap, last_variance = 0.0, 0.0, 0.0, 0.0
        for at in range(len(order)):
            cell, went_on, onward = order[at], 0.0, 0.0
            for x in range(step, counts.shape[1]):
                went_on, onward = went_on + counts[cell, x], onward + chances[cell, x]
            if onward > 0:
                reached = went_on + counts[cell, step - 1]
                chance = onward / (onward + chances[cell, step - 1])
                gap += went_on - reached * chance
                variance += reached * chance * (1 - chance)
            j = item[cell]
            is_last = at + 1 == len(order) or item[order[at + 1]] != j
            if variance >= _LEAST_VARIANCE:
                if last_variance:
                    statistic[j] += last_gap**2 / last_variance
                gap, variance, last_gap, last_variance = 0.0, 0.0, gap, variance
                n_counts[j] += 1
            if is_last:  # a remainder joins the last count
                if last_variance:
                    statistic[j] += (last_gap + gap) ** 2 / (last_variance + variance)
                gap, variance, last_gap, last_variance = 0.0, 0.0, 0.0, 0.0
    return statistic, n_counts
