"""Proportions correct and item-rest correlations, and the flags for items that measure nothing."""

import numpy as np
from scipy.special import betainc, ndtr

from ogive_engine.arrays import Floats, Ints
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Suspicion
from ogive_engine.diagnose.flags import discoveries
from ogive_engine.diagnose.workings.direction import CLEARLY
from ogive_engine.items.families.base import SLOPE
from ogive_engine.schema.base import Notice

# A share of the top score that is trivial, and the one that it must significantly exceed.
_TRIVIAL, _ORDINARY = 0.97, 0.93
# As shares of the median item's: a slope that is low, and one that it must be significantly below.
_LOW_SLOPE, _FAIR_SLOPE = 0.3, 0.75
_FARTHEST = 10.0  # SDs from the mean ability; no answers can place an item so far out
_LEAST_FOR_STEP = 20  # answers; with fewer, one surprise would decide
_NEARLY_HALF = 0.45  # of the items; with this many reversed, neither set is the exception


def classical(case: Case) -> Finding:
    fitted, rest = case.fitted, case.rest_scores
    totals = fitted.submitted.totals
    # Items without an estimate have no categories, so their own scores stand in for those.
    proportion = totals @ np.arange(totals.shape[1]) / totals.sum(axis=1) / (totals.shape[1] - 1)
    for at, status in fitted.coding.left_out.items():
        proportion[at] = {"all_highest": 1.0, "all_lowest": 0.0}.get(status, proportion[at])
    proportion[case.positions] = _share_of_marks(case)
    correlation, n = np.full(len(totals), np.nan), fitted.submitted.answered.copy()
    correlation[case.positions] = rest.correlation
    n[case.positions] = np.where(rest.n > 0, rest.n, n[case.positions])
    if fitted.responses.cluster is not None:  # a mean score also varies with the cluster's ability
        answers = case.answers
        scores = answers.responses.scores.astype(np.float64)
        n[case.positions] /= answers.design_effects(scores, answers.item)
    weak, notices = _weak_items(case)
    return Finding(
        positions=np.arange(len(totals)),
        items={"proportion_correct": proportion, "item_rest_correlation": correlation},
        suspicions=[_placeless_items(case), *weak, *trivial_items(np.clip(proportion, 0, 1), n)],
        notices=notices,
    )


def _share_of_marks(case: Case) -> Floats:
    """The mean mark, from the scale's lowest to the item's highest. Where nobody got the lowest
    mark, the item has no such category, but the other items show it."""
    is_mark, totals = case.fitted.coding.scores, case.fitted.responses.totals
    marks = np.argsort(~is_mark, axis=1, kind="stable")[:, : totals.shape[1]]
    lowest, highest = marks[:, 0], is_mark.shape[1] - 1 - is_mark[:, ::-1].argmax(axis=1)
    lowest = np.minimum(lowest, np.quantile(lowest, 0.5, method="lower"))
    mean = (totals * marks).sum(axis=1) / totals.sum(axis=1)
    return (mean - lowest) / (highest - lowest)  # type: ignore[no-any-return]


def trivial_items(proportion: Floats, n: Floats) -> list[Suspicion]:
    def tail(share: Floats) -> Floats:
        return betainc(n * share, n * (1 - share) + 1, _ORDINARY)  # type: ignore[return-value]

    def easy(at: int) -> str:
        return f"Nearly everybody gets it right ({proportion[at]:.0%}), so it tells few apart."

    def hard(at: int) -> str:
        return f"Hardly anybody gets it right ({proportion[at]:.0%}). Check its key and wording."

    every = np.arange(len(n))
    return [
        Suspicion("too_easy", every, tail(proportion), proportion >= _TRIVIAL, easy),
        Suspicion("too_hard", every, tail(1 - proportion), 1 - proportion >= _TRIVIAL, hard),
    ]


def weak_slopes(positions: Ints, slope: Floats, se: Floats) -> tuple[Suspicion, Suspicion]:
    """Slopes, as shares of the median item's, that are negative or small, and clearly below it."""

    def reversed_item(at: int) -> str:
        return (
            "Abler persons do worse on it. Its key is probably wrong, or its scale reversed. If it "
            "is worded the other way, name it under `reverse`."
        )

    def flat_item(at: int) -> str:
        return (
            "It hardly tells abler persons from weaker ones. Check its key and wording, and "
            "whether it belongs in this test."
        )

    p_value, is_negative = ndtr((slope - 1) / se), slope < -CLEARLY * se
    below_fair = ndtr((slope - _FAIR_SLOPE) / se)
    return (
        Suspicion("negative_discrimination", positions, p_value, is_negative, reversed_item),
        Suspicion("low_discrimination", positions, below_fair, slope < _LOW_SLOPE, flat_item),
    )


def _placeless_items(case: Case) -> Suspicion:
    """A difficulty is the intercept over the slope, and so runs away as that nears 0. This is a
    fact about the estimate, which takes no test."""
    items, (mean, sd) = (
        case.items,
        case.fitted.estimate.ability.union(case.fitted.partition.sizes)[0],
    )
    intercept = items.intercepts.sum(axis=1) / (items.n_categories - 1)
    away = (intercept / items.slopes + mean[case.item_scale]) / sd[case.item_scale]
    is_lost = (np.abs(away) > _FARTHEST) & (np.abs(items.slopes) < 2 * _slope_errors(case))
    message = (
        "Its slope cannot be told from 0, so its difficulty means nothing. To see how hard it is, "
        "read its proportion correct."
    )
    return Suspicion(
        "low_discrimination", case.positions, 1.0 * ~is_lost, is_lost, lambda _: message
    )


def _slope_errors(case: Case) -> Floats:
    covariance = case.fitted.estimate.covariance
    assert covariance is not None
    blocks, factor = (part[: len(case.items), SLOPE] for part in covariance[:2])
    return np.sqrt(blocks[:, SLOPE] + (factor**2).sum(axis=1))  # type: ignore[no-any-return]


def _weak_items(case: Case) -> tuple[list[Suspicion], list[Notice]]:
    slope, se = _relative_slopes(case)
    negative, low = weak_slopes(case.positions, slope, se)
    p_value, is_negative = negative.p_value, negative.is_material
    if case.fitted.model.design == "fixed":
        # A 3PL can explain a reversed item away as a very hard one; the correlation cannot.
        z = case.directed_rest_scores.z
        is_negative |= z < -2 * CLEARLY
        p_value = np.where(z < -2 * CLEARLY, np.fmin(p_value, ndtr(z)), p_value)
    n_directed = (is_negative | (slope > CLEARLY * se)).sum()
    is_split = is_negative.sum() >= _NEARLY_HALF * n_directed and 2 * n_directed >= len(slope)
    is_undecided = is_split and not case.fitted.model.anchors
    negative = negative._replace(p_value=p_value, is_material=is_negative)
    if is_undecided:
        either = "It runs against the unflagged items. Either its set or theirs is reversed."
        negative = negative._replace(message=lambda at: either)
    names = [case.responses.item_ids[at] for at in np.sort(discoveries(negative))]
    if not (is_undecided and names):
        return [negative, low], []
    message = (
        "The items form two sets that run against each other, so the direction of the scale is "
        "undecided: a high score may mean the opposite of what you intend. One set is flagged. "
        "Correct the keys of one, or name the one that is worded the other way under `reverse`."
    )
    return [negative, low], [Notice(code="direction_undecided", message=message, items=names)]


def _relative_slopes(case: Case) -> tuple[Floats, Floats]:
    """Each item's slope as a share of the median, and its standard error.

    That is the estimate where the item has a free and unshrunk one. Otherwise it is the slope on
    the rest score or, in an adaptive design, one Newton step from the model's slope.
    """
    is_own, (slope, se) = case.has_own_slope, _by_median(case.items.slopes, _slope_errors(case))
    if is_own.all():
        return slope, se
    if case.fitted.model.design == "fixed":
        rest = case.directed_rest_scores
        other = _by_median(rest.correlation / rest.sd, 1 / (rest.sd * np.sqrt(rest.n)))
    else:
        other = _by_median(*_stepped_slopes(case))
    return np.where(is_own, slope, other[0]), np.where(is_own, se, other[1])


def _stepped_slopes(case: Case) -> tuple[Floats, Floats]:
    levels = case.posterior_residuals.levels
    ability = np.nan_to_num(levels.ability / levels.n)
    centre = (levels.information * ability).sum(axis=1) / levels.information.sum(axis=1)
    away = ability - centre[:, None]
    information = (levels.information * away**2).sum(axis=1)
    step = ((levels.observed - levels.expected) * away).sum(axis=1) / information
    se = np.sqrt((levels.variance * away**2).sum(axis=1)) / information
    slope = case.to_logit * case.items.slopes + step
    return np.where(case.responses.answered >= _LEAST_FOR_STEP, slope, np.nan), se


def _by_median(slope: Floats, se: Floats) -> tuple[Floats, Floats]:
    """The median is of sizes, so that many reversed items do not bring it to 0."""
    known = np.abs(slope[np.isfinite(slope)])
    typical = np.median(known) if len(known) else np.nan
    return slope / typical, se / typical
