"""Andersen's tests: the items must be the same for any division of the persons by raw score,
or by anything outside the test."""

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, chi_square_test, records
from ogive_engine.diagnose.rasch.parts import PartFit
from ogive_engine.diagnose.weights import noted
from ogive_engine.schema.diagnostics import FitTest, Part
from ogive_engine.solve.products import MOST_DENSE


def andersen(case: Case) -> Finding:
    case.require_conditioning()
    if not case.is_conditioned:  # after MML, `equal_slopes` is the test that always runs
        case.require_cheap(len(case.responses.scores), 500_000)
    labels = _score_ranges(case, np.array([case.by_raw_score.median_score]))
    return Finding(_compared(case, case.by_raw_score.halves, labels))


def score_groups(case: Case) -> Finding:
    case.require_conditioning()
    case.require_cheap(case.by_raw_score.score_groups.counts.size, 4_000 * case.is_conditioned)
    groups = case.by_raw_score.pooled.groups
    cuts = _closing_scores(groups)
    if not len(cuts):
        raise Skipped("No two ranges of raw scores each have every item both passed and failed.")
    part = np.searchsorted(cuts, groups.score)
    fits = [case.by_raw_score.pooled.part(part == at) for at in range(len(cuts) + 1)]
    return Finding(_compared(case, fits, _score_ranges(case, cuts)))


def between_groups(case: Case) -> Finding:
    case.require_rasch()
    partition = case.groups
    case.require_conditioning()
    fits = case.group_fits
    parts = [Part(label=str(partition.labels[at]), n=round(partition.heads[at])) for at in fits]
    return Finding(_compared(case, list(fits.values()), parts))


def wald(case: Case) -> Finding:
    """Over the items that have finite estimates in both halves, each half centred on those."""
    case.require_conditioning()
    case.require_cheap(len(case.items), 300 * case.is_conditioned)
    pooled, (low, high) = case.by_raw_score.pooled, case.by_raw_score.halves
    items, both = pooled.fit.estimate.items, low.is_finite & high.is_finite
    if both.sum() < 2:
        raise Skipped("Fewer than two items have finite estimates in both halves of the persons.")
    if items.values.size > 2 * MOST_DENSE:
        raise Skipped("There are too many items for the whole covariance matrix.")
    steps = items.has_step & both[:, None]
    (at_low, of_low), (at_high, of_high) = (_centred_thresholds(fit, steps) for fit in (low, high))
    gap, spread = at_high - at_low, np.concatenate([of_low, of_high], axis=2)
    statistic, df = _quadratic_forms(gap[steps][None], spread[steps][None])
    by_item, item_df = _quadratic_forms(gap, spread)

    share = items.has_step / items.has_step.sum(axis=1, keepdims=True)
    origin = _reported_origin(case, steps)
    split = records(
        both & (item_df > 0),
        statistic=by_item,
        df=item_df,
        p_value=chdtrc(item_df, by_item),
        low=origin + (share * at_low).sum(axis=1),
        high=origin + (share * at_high).sum(axis=1),
        se_low=np.linalg.norm(np.einsum("jk,jkr->jr", share, of_low), axis=1),
        se_high=np.linalg.norm(np.einsum("jk,jkr->jr", share, of_high), axis=1),
    )
    notes = []
    if not both.all():
        notes.append(f"Without {(~both).sum()} items that one of the halves cannot estimate.")
    test = chi_square_test(
        statistic[0],
        int(df[0]),
        pooled.groups.mass.sum(),
        parts=_score_ranges(case, np.array([case.by_raw_score.median_score])),
        note=noted(case.responses, *notes),
    )
    return Finding(test, pooled.coding.fitted, {"wald": split})


def _compared(case: Case, fits: list[PartFit], parts: list[Part]) -> FitTest:
    statistic, df = case.by_raw_score.pooled.likelihood_ratio(fits)
    n_persons, note = case.by_raw_score.pooled.groups.mass.sum(), noted(case.responses)
    return chi_square_test(statistic, df, n_persons, parts=parts, note=note)


def _score_ranges(case: Case, cuts: Ints) -> list[Part]:
    """The persons up to each of the `cuts`, and those above the last."""
    raw, heads = case.by_raw_score.pooled.groups.raw_score, case.responses.heads
    sizes = np.bincount(np.searchsorted(cuts, raw), heads, len(cuts) + 1).tolist()
    bounds = zip([0, *(cuts + 1).tolist()], [*cuts.tolist(), int(raw.max())], sizes, strict=True)
    return [
        Part(label=f"scores {low} to {high}" if low < high else f"score {low}", n=round(size))
        for low, high, size in bounds
    ]


def _closing_scores(groups: ScoreGroups) -> Ints:
    """Going up, the raw scores at which a range has seen every category of every item."""
    cells, categories = np.nonzero(groups.counts)
    score = groups.score.repeat(groups.lengths)[cells]
    seen = np.zeros((int(groups.score.max()) + 1, *groups.totals.shape), np.bool_)
    seen[score, groups.item[cells], categories] = True
    needed, so_far, cuts = np.count_nonzero(groups.totals), np.zeros_like(seen[0]), []
    for at, own in enumerate(seen):
        so_far |= own
        if np.count_nonzero(so_far) == needed:
            cuts.append(at)
            so_far[:] = False
    return np.array(cuts[:-1], np.int64)  # the remainder joins the last range


def _centred_thresholds(part: PartFit, steps: Mask) -> tuple[Floats, Floats]:
    """Those marked, as (items, steps), and a factor (items, steps, rank) of their covariance."""
    estimate = part.with_covariance()
    assert estimate.covariance is not None
    values, factor = -estimate.items.intercepts, estimate.covariance.factor[:, 1:]
    centred = (factor - factor[steps].mean(axis=0)) * steps[:, :, None]
    return (values - values[steps].mean()) * steps, centred


def _quadratic_forms(gap: Floats, factor: Floats) -> tuple[Floats, Ints]:
    """gᵀ(FFᵀ)⁺g and the rank, for each of a stack."""
    values, vectors = np.linalg.eigh(factor @ factor.transpose(0, 2, 1))
    kept = values > 1e-10 * values[:, -1:]
    along = np.einsum("nab,na->nb", vectors, gap)
    return (along**2 / np.where(kept, values, np.inf)).sum(axis=1), kept.sum(axis=1)


def _reported_origin(case: Case, steps: Mask) -> float:
    """Where the mean of these thresholds lies on the reported scale."""
    kept = np.isin(case.positions, case.by_raw_score.pooled.coding.fitted[steps.any(axis=1)])
    return -float(case.items.intercepts[case.items.has_step & kept[:, None]].mean())
