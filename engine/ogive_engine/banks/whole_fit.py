"""Fits all of a window's histories at once, exactly as a job would.

That sets a bank's first scale. It is done again as the log grows, since only such a fit learns how
thin items are distributed and how ability changes.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.fresh_fit import renumbered
from ogive_engine.banks.log import Log, highest_score, ticks
from ogive_engine.banks.scale import Knowledge, Scale, slope_and_level
from ogive_engine.banks.update import MATURE, Update
from ogive_engine.banks.window import Intake, Window, bank_remedies
from ogive_engine.course.result import described_skills
from ogive_engine.data.attempts import Attempts, kind_of_times
from ogive_engine.data.marks import unused_between
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.items.unused import held_gap_covariance
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.models.changing import fit_as_ability_needs
from ogive_engine.models.fitting import Fitted
from ogive_engine.models.scale import on_reported_scale
from ogive_engine.progress import Progress
from ogive_engine.schema.learning import Learning
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.results import Scoring
from ogive_engine.solve.covariance import Covariance
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.fit import MarginalFit
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# With a refit at each such growth of the log, all of them together cost five times the last.
_GROWTH = 1.25
# The share of the responses behind the parameters that must be at hand. A window lets go of them,
# and those behind given parameters were never there.
_AT_HAND = 0.9
# Where fewer answers than this are to thin items, adding fresh responses is as good as a refit.
_MATERIALLY_THIN = 0.02
# A refit stretches the items by about 1.00 after random choice, and by 1.1 after adaptive choice.
_MOST_STRETCH = 1.03


def first_version(intake: Intake, scoring: Scoring, through: int, progress: Progress) -> Update:
    highest, log = highest_score(intake.model), intake.log
    log = log if highest is None else log.where(log.score <= highest)
    fitted = _fit(intake, log, intake.model.ability, scoring, progress)
    estimate = _with_own_errors(fitted)
    if estimate.unbounded.all():
        raise InputError(
            "not_identified",
            'No item in the window has a finite estimate. Leave `priors` at "auto".',
        )
    scale, _ = _adopted(intake.scale, fitted, estimate, through, np.zeros_like(intake.pinned))
    start = scale.newcomers
    scale = replace(
        scale, baseline=scale.current, prior=start, population=start, n_refitted=len(log.item)
    )
    outcome = estimate.log_likelihood, estimate.n_parameters, estimate.converged
    return Update(scale, scale.current.n, *outcome, estimate.iterations)


def is_due(window: Window) -> bool:
    if not may_be_due(window, len(window.intake.log.item)):
        return False
    return _is_switched(window) or _has_moved_on(window) or not _let_go(window).any()


def may_be_due(window: Window, n_responses: int) -> bool:
    """As far as the night's own persons tell, in a log of at most so many responses."""
    intake, scale, wanted = window.intake, window.scale, window.model.ability
    if _is_switched(window) or _has_moved_on(window):
        return True
    if n_responses < max(_GROWTH * scale.n_refitted, _AT_HAND * scale.current.n.sum()):
        return False
    n = scale.current.n + window.n_fresh
    is_thin = (
        window.model.priors == "auto" and n[n < LEAST_UNSHRUNK].sum() > _MATERIALLY_THIN * n.sum()
    )
    # Finding change means fitting every item anew, and a window lets go of what that takes.
    may_change = wanted == "auto" and intake.begins == ticks(None) and _has_order(window.log)
    return bool(scale.learning or is_thin or may_change)


def _has_moved_on(window: Window) -> bool:
    """A window's log does not grow, and yet the dynamics of learning must follow its learners."""
    scale, is_bounded = window.scale, window.intake.begins != ticks(None)
    n_added = scale.n_since_refit + window.n_fresh.sum()
    return bool(scale.learning and is_bounded and n_added >= (_GROWTH - 1) * scale.n_refitted)


def _let_go(window: Window) -> Mask:
    """The items whose responses are no longer at hand; none while those are few in all."""
    log, current = window.intake.log, window.scale.current
    used = np.minimum(log.per_item(log.batch <= current.through[log.item]), current.n)
    return (used < _AT_HAND * current.n) & (used.sum() < _AT_HAND * current.n.sum())  # type: ignore[no-any-return]


def _is_switched(window: Window) -> bool:
    """Whether the owner asks for another kind of ability than the scale has."""
    wanted = window.model.ability
    return wanted != "auto" and (wanted == "changing") != bool(window.scale.learning)


def refitted(window: Window, update: Update, scoring: Scoring, progress: Progress) -> Update:
    """The `update` with the parameters of a whole fit, which is put on the published scale."""
    intake, before, log = window.intake, update.scale, window.intake.log
    counts = log.batch > before.marks.changed_after[log.item]
    log = log.where(counts & before.scores[log.item, log.score])
    ability = "changing" if before.learning and intake.model.ability == "auto" else None
    update = replace(update, scale=tried(before, intake))
    try:
        fitted = _fit(intake, log, ability or intake.model.ability, scoring, progress)
    except InputError:  # too few responses to stand without the earlier parameters
        return update
    estimate = _with_own_errors(fitted)
    carriers = window.scale.known & ~update.drifted & ~window.retired
    estimate_or_none = _linked(estimate, fitted.coding.fitted, window, carriers)
    if estimate_or_none is None or not estimate.converged:
        return update
    through, held = int(before.current.through.max()), window.pinned | window.retired
    if not _is_switched(window):
        held |= _let_go(window)
    scale, adopted = _adopted(update.scale, fitted, estimate_or_none, through, held)
    if not (scale.learning or before.learning) and _stretches(scale, before, adopted & carriers):
        return update

    # What the refit changes is no drift, so a baseline moves along, unless it means something else.
    old = before.with_width(scale.current.values.shape[1])
    moved = old.baseline.values + (scale.current.values - old.current.values)
    is_other = (scale.scores != old.scores).any(axis=1) | ~old.known
    rebased = adopted & (is_other | (bool(scale.learning) != bool(old.learning)))
    baseline = replace(old.baseline, values=moved).replaced(rebased, scale.current)
    scale = replace(scale, baseline=baseline, trail=scale.trail.without(rebased))
    if scale.learning:  # the dynamics are in the units of this population
        scale = replace(scale, population=scale.newcomers)
    return replace(update, scale=scale, refitted=adopted, iterations=estimate.iterations)


def tried(scale: Scale, intake: Intake) -> Scale:
    """Whatever comes of a refit, the next one waits."""
    return replace(scale, n_refitted=len(intake.log.item), n_since_refit=0)


def _stretches(refit: Scale, night: Scale, chosen: Mask) -> bool:
    """Whether the items lie farther apart than the nights, which had the same answers, found.

    A job draws a thin item toward those who were given it. If they were given it for its own
    estimate, as by `next-items`, its answers count twice.
    """
    if chosen.sum() < 2:
        return False
    both = (slope_and_level(scale.current, scale.has_step)[0][chosen] for scale in (night, refit))
    (variance, covariance), _ = np.cov([own @ [night.newcomers[0], 1] for own in both])
    return bool(covariance > _MOST_STRETCH * variance)


def _has_order(log: Log) -> bool:
    is_later = (log.person[1:] == log.person[:-1]) & (log.time[1:] > log.time[:-1])
    return log.is_dated and bool(is_later.any())


def _fit(intake: Intake, log: Log, ability: str, scoring: Scoring, progress: Progress) -> Fitted:
    log = log.in_order()
    persons, person = renumbered(log.person)
    responses = Responses.from_indices(
        person,
        log.item,
        log.score,
        person_ids=log.person_ids.gather(persons),
        item_ids=log.item_ids,
    )
    time = pl.Series(log.time / 1e6) if _has_order(log) else None
    skills = pl.Series([sorted(set(own)) for own in intake.scale.skills], dtype=pl.List(pl.String))
    times = None if time is None else kind_of_times(time) if log.has_clock else "order"
    responses = replace(
        responses, attempts=Attempts(person, log.item, log.score, time, times, skills)
    )
    model = intake.model.model_copy(update={"ability": ability})
    own = scoring if ability == "auto" else "eap"
    request = CalibrationRequest(model=model, scoring=own)
    with bank_remedies():
        return fit_as_ability_needs(responses, model, request, None, True, progress)


def _with_own_errors(fitted: Fitted) -> Estimate:
    """Without the error of the scale: from here on that is a given."""
    solution = fitted.solution

    def as_covariance(blocks: np.ndarray, n_further: int) -> Covariance:
        return Covariance(blocks, blocks[:, :, :0], np.empty((n_further, 0)), "blockwise")

    if isinstance(solution, ChangingFit):
        given, point = solution.summit.climbed.specification, solution.summit.point
        blocks = given.constraints.own_covariance(point.found.information + point.prior.information)
        covariance = as_covariance(blocks, len(point.found.by_further))
        estimate = replace(solution, covariance=covariance).estimate()
    else:
        assert isinstance(solution, MarginalFit)
        given, covariance = (
            solution.model.specification,
            as_covariance(solution.own_covariances(), 2),
        )
        estimate = replace(solution.estimate, covariance=covariance)
    return on_reported_scale(estimate, fitted.model, given, fitted.partition)


def _linked(estimate: Estimate, at: Ints, window: Window, carriers: Mask) -> Estimate | None:
    """The carriers keep their mean slope and mean intercept, which shrinkage leaves alone."""
    published, items = window.scale.current, estimate.items
    weight = np.minimum(published.n[at], MATURE) * carriers[at] * ~estimate.unbounded
    old_slope, old_level = weight @ slope_and_level(published, window.items.has_step)[0][at]
    slope = weight @ items.slopes
    level = weight @ (items.intercepts.sum(axis=1) / (items.n_categories - 1))
    if slope * old_slope <= 0:
        return None
    return estimate.rescaled((old_level - level) / slope, old_slope / slope)


def _adopted(
    scale: Scale, fitted: Fitted, estimate: Estimate, through: int, held: Mask
) -> tuple[Scale, Mask]:
    """With the estimates of those items whose responses were mostly at hand; and which they are."""
    assert estimate.covariance is not None
    solution, at, learning = fitted.solution, fitted.coding.fitted, None
    mean, sd = (float(own[0]) for own in estimate.populations)
    totals = fitted.responses.totals
    if isinstance(solution, ChangingFit):
        log, dynamics = solution.log, solution.likelihood.dynamics
        shares = log.skill_shares if "skills" in solution.likelihood.features else np.empty(0)
        totals, learning = (
            log.totals,
            Learning(
                log_loss=-estimate.log_likelihood / log.n_answers,
                dynamics=dynamics.named(solution.dynamics),
                skills=described_skills(solution, shares, sd, None),
            ),
        )
    n_items, width = len(scale.item_ids), estimate.items.values.shape[1]
    found, scores = Knowledge.none(n_items, width), np.zeros_like(scale.scores)
    found.values[at], found.covariance[at] = estimate.items.values, estimate.covariance.blocks
    found.covariance[at] += held_gap_covariance(estimate.items, unused_between(totals))
    found.n[at], found.through[at] = totals.sum(axis=1) * ~estimate.unbounded, through
    scores[at, : fitted.coding.scores.shape[1]] = fitted.coding.scores[:, : scores.shape[1]]
    is_recounted = bool(learning) != bool(scale.learning)  # with or without repeats
    adopted = (found.n > 0) & ~held & ((2 * found.n >= scale.current.n) | is_recounted)
    scale = scale.with_width(width := max(width, scale.current.values.shape[1]))
    return replace(
        scale,
        scores=np.where(adopted[:, None], scores, scale.scores),
        current=scale.current.replaced(adopted, found.resized(n_items, width)),
        tilt=scale.tilt.without(adopted),
        newcomers=(mean, sd),
        learning=learning,
    ), adopted
