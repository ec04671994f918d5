"""From a bank's log and its published scale to the next version. docs/banks.md has the method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ogive_engine.arrays import Mask
from ogive_engine.banks import description, excerpt, refit_rule, whole_fit
from ogive_engine.banks import gate as gating
from ogive_engine.banks.flat_items import with_least_slopes
from ogive_engine.banks.following import Follower
from ogive_engine.banks.history import history_rows
from ogive_engine.banks.intake import Intake, take_in
from ogive_engine.banks.item_fit import with_fit_sums
from ogive_engine.banks.log import Log
from ogive_engine.banks.new_items import toward_provisional
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.scoring import BankScorer
from ogive_engine.banks.slope_prior import about_takers, under_slope_prior, with_slope_prior
from ogive_engine.banks.update import Update, updated
from ogive_engine.banks.window import Window, open_window
from ogive_engine.compiled import quiet_blas, without_collections
from ogive_engine.progress import Progress, silent
from ogive_engine.schema.banks import AbilityPrior, BankModel, Gate, ItemRule, Recalibration, Trial
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Population, Scoring
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

_MODEL: TypeAdapter[ItemModel] = TypeAdapter(BankModel)


@dataclass(frozen=True, eq=False)
class _Version:
    window: Window  # on its own scale
    before: Scale
    update: Update
    trial: Trial | None = None
    held: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def recalibrate(
    log: Log,
    model: ItemModel | Mapping[str, Any],
    published: Scale | None = None,
    *,
    since: datetime | None = None,
    rules: Mapping[str, ItemRule] | None = None,
    gate: Gate | None = None,
    scoring: Scoring = "eap",
    version: int = 1,
    progress: Progress = silent,
    whole: excerpt.Whole | None = None,
) -> tuple[Recalibration, Scale]:
    """The result, and the scale to pass as `published` once this version is.

    `log` needs the whole history of each person who has answered from `since` on, or an item
    that was corrected. Given the `whole`, it is an excerpt, which is all that most nights read.
    """
    model, rules, gate = _MODEL.validate_python(model), rules or {}, gate or Gate()
    with quiet_blas(), without_collections():
        progress("choosing responses", 0.0)
        start, night = published or Scale.empty(), None
        taken_in = partial(take_in, model=model, scale=start, since=since, rules=rules)
        if whole and not (night := excerpt.night_of(taken_in, log, start, whole)):
            log = whole.read()
        intake, through = night.intake if night else taken_in(log), int(log.batch.max())
        if published is None:
            made = _first(intake, gate, scoring, through, progress)
        else:
            night = night or open_window(intake, intake.scale)
            made = _next(night, published, gate, scoring, through, progress)
        progress("scoring", 0.0)
        window, update, scale = made.window, made.update, made.update.scale
        scale = excerpt.settled(scale, intake, through)
        items = description.described_items(window, made.before, update, rules)
        prior = AbilityPrior(mean=scale.prior[0], sd=scale.prior[1])
        if scale.learning and scoring == "eap":
            scores = Follower.of(window, scale).persons()
        else:
            scores = BankScorer(model, items, prior).score_log(window.log, scoring).persons
        scores = scores.filter(scores["n"] > 0)

    (mean, sd), n_persons = scale.population, window.log.n_persons
    n_parameters = round(update.n_parameters)
    result = Recalibration(
        log_likelihood=update.log_likelihood,
        n_parameters=n_parameters,
        aic=2 * n_parameters - 2 * update.log_likelihood,
        bic=np.log(n_persons) * n_parameters - 2 * update.log_likelihood,
        converged=update.converged,
        iterations=update.iterations,
        n_persons=len(scores),
        n_responses=int(np.count_nonzero(intake.inside(window.log))),
        passed_over=window.passed_over,
        standard_errors="blockwise",
        populations=[Population(group=None, n=n_persons, mean=mean, sd=sd)],
        version=version,
        published=not made.held,
        held=made.held,
        link=update.link,
        trial=made.trial,
        since=since,
        model=model.model_copy(update={"ability": "changing" if scale.learning else "constant"}),
        prior=prior,
        newcomers=AbilityPrior(mean=scale.newcomers[0], sd=scale.newcomers[1]),
        learning=scale.learning,
        scoring=scoring,
        items=items,
        persons=scores,
        warnings=made.warnings + window.notices + description.warnings_about(items),
        history=history_rows(version, items),
    )
    return result, scale


def _first(
    intake: Intake, gate: Gate, scoring: Scoring, through: int, progress: Progress
) -> _Version:
    update = whole_fit.first_version(intake, scoring, through, progress)
    window = open_window(intake, update.scale, everyone=True)
    scale = _tidied(window, window.scale, window.scale.known)
    scale = with_fit_sums(Follower.of(window, scale), np.ones(len(window.log.item), np.bool_))
    scale = about_takers(scale, scale.known)
    held = gating.reasons_to_wait(gate, update.converged, window.log.n_persons)
    return _Version(window, intake.scale, replace(update, scale=scale), held=held)


def _next(
    window: Window, published: Scale, gate: Gate, scoring: Scoring, through: int, progress: Progress
) -> _Version:
    before, trial, warnings = window.scale, None, []
    if window.fresh.any():
        update = updated(under_slope_prior(window), through, progress)
        scale = with_slope_prior(window, update.scale, update.added > 0)
        follower = Follower.of(window, with_least_slopes(window, scale, update.added > 0))
        update = replace(update, scale=with_fit_sums(follower, window.fresh))
        trial = gating.trial_of(Follower.of(window, before), follower, update.n_parameters)
        warnings = gating.warnings_about(gate, window, update)
    else:
        update = _unchanged(window)
    if held := gating.reasons_to_hold(gate, trial, warnings):
        was_retired = published.including(before.item_ids).marks.retired
        if not (window.retired & ~was_retired).any():
            return _Version(window, before, update, trial, held)
        return _Version(
            window, before, _unchanged(window), warnings=[gating.set_aside(held), *held]
        )
    made = _Version(window, before, update, trial, warnings=warnings)
    return _refitted(made, gate, scoring, progress) if refit_rule.is_due(window) else made


def _refitted(night: _Version, gate: Gate, scoring: Scoring, progress: Progress) -> _Version:
    """The night's fit stands if the refit fails, or would be held."""
    window, trial = night.window, night.trial
    update = whole_fit.refitted(window, night.update, scoring, progress)
    if update.refitted is None:
        return replace(night, update=update)
    everyone = open_window(window.intake, update.scale, everyone=True)
    everyone = replace(everyone, passed_over=window.passed_over)
    scale = about_takers(everyone.scale, update.refitted)
    scale = _tidied(everyone, with_slope_prior(everyone, scale, update.refitted), update.refitted)
    # Under another kind of ability, or with other categories, other answers count.
    is_alike = bool(scale.learning) == bool(night.before.learning)
    if trial and is_alike and (scale.scores == night.before.scores).all():
        old, new = (Follower.of(window, own) for own in (night.before, scale))
        trial = gating.trial_of(old, new, update.n_parameters)
        if gating.reasons_to_hold(gate, trial, []):
            tried = whole_fit.tried(night.update.scale, window.intake)
            return replace(night, update=replace(night.update, scale=tried))
    return replace(night, window=everyone, update=replace(update, scale=scale), trial=trial)


def _unchanged(window: Window) -> Update:
    parts = Follower.of(window, window.scale).parts()
    log_likelihood = sum(float(np.log(part.steps["chance"]).sum()) for part in parts)
    return Update(window.scale, 0 * window.n_fresh, log_likelihood, 0)


def _tidied(window: Window, scale: Scale, chosen: Mask) -> Scale:
    """A scale in which a whole fit has just estimated the `chosen` items."""
    if window.model.priors == "auto":
        scale = toward_provisional(window, scale, chosen & (scale.current.n < LEAST_UNSHRUNK))
    return with_least_slopes(window, scale, chosen)
