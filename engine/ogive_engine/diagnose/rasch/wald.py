"""Wald's test of each item's difficulty in the two halves of the raw scores, and of all at once."""

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.conditional.newton import fits_in_memory
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, chi_square_test, records
from ogive_engine.diagnose.rasch.splits import score_ranges
from ogive_engine.diagnose.workings.parts import PartFit
from ogive_engine.diagnose.workings.weights import noted


def wald(case: Case) -> Finding:
    """Over the items that have finite estimates in both halves, each half centred on those."""
    case.require_conditioning()
    case.require_cheap(len(case.items), 300 * case.is_conditioned)
    pooled, (low, high) = case.by_raw_score.pooled, case.by_raw_score.halves
    items, both = pooled.fit.estimate.items, low.is_finite & high.is_finite
    if both.sum() < 2:
        raise Skipped("Fewer than two items have finite estimates in both halves of the persons.")
    if not fits_in_memory(pooled.specification):
        raise Skipped("There are too many items for the whole covariance matrix.")
    steps = items.has_step & both[:, None]
    (at_low, of_low), (at_high, of_high) = (_centred_thresholds(fit, steps) for fit in (low, high))
    gap, spread = at_high - at_low, np.concatenate([of_low, of_high], axis=2)
    statistic, df = _quadratic_form(gap[steps], spread[steps])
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
        statistic,
        df,
        pooled.groups.mass.sum(),
        parts=score_ranges(case, np.array([case.by_raw_score.median_score])),
        note=noted(case.responses, *notes),
    )
    return Finding(test, pooled.coding.fitted, {"wald": split})


def _centred_thresholds(part: PartFit, steps: Mask) -> tuple[Floats, Floats]:
    """Those marked, as (items, steps), and a factor (items, steps, rank) of their covariance."""
    estimate = part.with_covariance()
    assert estimate.covariance is not None
    values, factor = -estimate.items.intercepts, estimate.covariance.factor[:, 1:]
    centred = (factor - factor[steps].mean(axis=0)) * steps[:, :, None]
    return (values - values[steps].mean()) * steps, centred


def _quadratic_form(gap: Floats, factor: Floats) -> tuple[float, int]:
    """gᵀ(FFᵀ)⁺g and the rank, for g in the span of F. A large matrix is quicker to pivot."""
    matrix = factor @ factor.T
    upper, order, rank, _ = lapack.dpstrf(matrix, tol=1e-10 * matrix.diagonal().max())
    along = solve_triangular(upper[:rank, :rank], gap[order[:rank] - 1], trans="T")
    return float(along @ along), int(rank)


def _quadratic_forms(gap: Floats, factor: Floats) -> tuple[Floats, Ints]:
    """The same for each of a stack of small ones."""
    values, vectors = np.linalg.eigh(factor @ factor.transpose(0, 2, 1))
    kept = values > 1e-10 * values[:, -1:]
    along = np.einsum("nab,na->nb", vectors, gap)
    return (along**2 / np.where(kept, values, np.inf)).sum(axis=1), kept.sum(axis=1)


def _reported_origin(case: Case, steps: Mask) -> float:
    """Where the mean of these thresholds lies on the reported scale."""
    kept = np.isin(case.positions, case.by_raw_score.pooled.coding.fitted[steps.any(axis=1)])
    return -float(case.items.intercepts[case.items.has_step & kept[:, None]].mean())
