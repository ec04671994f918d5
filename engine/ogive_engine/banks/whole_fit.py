"""Fits all of a window's histories at once, exactly as a job would.

That sets a bank's first scale. It is done again as the log grows, since only such a fit learns how
thin items are distributed and how ability changes.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask
from ogive_engine.banks.by_item import ItemPosterior, slope_and_level
from ogive_engine.banks.categories import bank_remedies
from ogive_engine.banks.intake import Intake
from ogive_engine.banks.learners import fit_learners
from ogive_engine.banks.log import Log, highest_score
from ogive_engine.banks.refit_rule import is_steered, is_switched, lacks_responses
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.update import MATURE, Update
from ogive_engine.banks.window import Window, open_window
from ogive_engine.course.result import described_skills
from ogive_engine.data.attempts import Attempts, kind_of_times
from ogive_engine.data.marks import unused_between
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
    link_items = window.scale.known & ~update.drifted & ~window.retired
    estimate_or_none = _linked(estimate, fitted.coding.fitted, window, link_items)
    if estimate_or_none is None or not estimate.converged:
        return update
    through, held = int(before.current.through.max()), window.pinned | window.retired
    was_steered = not is_switched(window) and is_steered(window)
    if was_steered or (lacks_responses(window) and not is_switched(window)):
        # The nights know the items better. Only the dynamics, if any, are worth having.
        if not isinstance(fitted.solution, ChangingFit):
            return update
        held |= before.known
    scale, adopted = _adopted(update.scale, fitted, estimate_or_none, through, held)
    if was_steered:  # the refit's dynamics go with its own items, which are stretched
        everyone = open_window(replace(intake, log=log), scale, everyone=True)
        learners = fit_learners(everyone, progress)
        mean, sd = (float(own[0]) for own in learners.held_still[1].populations)
        scale = replace(scale, newcomers=(mean, sd), learning=_learning(learners, sd))

    # What the refit changes is no drift, so a baseline moves along, unless it means something else.
    old = before.with_width(scale.current.values.shape[1])
    moved = old.baseline.values + (scale.current.values - old.current.values)
    is_other = (scale.scores != old.scores).any(axis=1) | ~old.known
    rebased = adopted & (is_other | (bool(scale.learning) != bool(old.learning)))
    baseline = replace(old.baseline, values=moved).replaced(rebased, scale.current)
    scale = replace(scale, baseline=baseline, recent=scale.recent.without(rebased))
    if scale.learning:  # the dynamics are in the units of this population
        scale = replace(scale, population=scale.newcomers)
    return replace(update, scale=scale, refitted=adopted, iterations=estimate.iterations)


def tried(scale: Scale, intake: Intake) -> Scale:
    """Whatever comes of a refit, the next one waits."""
    return replace(scale, n_refitted=len(intake.log.item), n_since_refit=0)


def _fit(intake: Intake, log: Log, ability: str, scoring: Scoring, progress: Progress) -> Fitted:
    log = log.in_order().without_absent_persons()
    responses = log.responses()
    time = pl.Series(log.time / 1e6) if log.has_order else None
    skills = pl.Series([sorted(set(own)) for own in intake.scale.skills], dtype=pl.List(pl.String))
    times = None if time is None else kind_of_times(time) if log.has_clock else "order"
    responses = replace(
        responses, attempts=Attempts(log.person, log.item, log.score, time, times, skills)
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


def _linked(estimate: Estimate, at: Ints, window: Window, link_items: Mask) -> Estimate | None:
    """The link_items keep their mean slope and mean intercept, which shrinkage leaves alone."""
    published, items = window.scale.current, estimate.items
    weight = np.minimum(published.n[at], MATURE) * link_items[at] * ~estimate.unbounded
    old_slope, old_level = weight @ slope_and_level(published, window.items.has_step)[0][at]
    slope = weight @ items.slopes
    level = weight @ (items.intercepts.sum(axis=1) / (items.n_categories - 1))
    if slope * old_slope <= 0:
        return None
    return estimate.rescaled((old_level - level) / slope, old_slope / slope)


def _learning(fit: ChangingFit, sd: float) -> Learning:
    shares = fit.log.skill_shares if "skills" in fit.likelihood.features else np.empty(0)
    return Learning(
        log_loss=-fit.summit.point.found.log_likelihood / fit.log.n_answers,
        dynamics=fit.likelihood.dynamics.named(fit.dynamics),
        skills=described_skills(fit, shares, sd, None),
    )


def _adopted(
    scale: Scale, fitted: Fitted, estimate: Estimate, through: int, held: Mask
) -> tuple[Scale, Mask]:
    """With the estimates of those items whose responses were mostly at hand; and which they are."""
    assert estimate.covariance is not None
    solution, at, learning = fitted.solution, fitted.coding.fitted, None
    mean, sd = (float(own[0]) for own in estimate.populations)
    totals = fitted.responses.totals
    if isinstance(solution, ChangingFit):
        totals, learning = solution.log.totals, _learning(solution, sd)
    n_items, width = len(scale.item_ids), estimate.items.values.shape[1]
    found, scores = ItemPosterior.none(n_items, width), np.zeros_like(scale.scores)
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
        newcomers=(mean, sd),
        learning=learning,
    ), adopted
