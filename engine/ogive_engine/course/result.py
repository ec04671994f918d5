"""Words a fit with an ability that changes as the fields of its result."""

from typing import Any

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats
from ogive_engine.course.learners import growth_curve, present
from ogive_engine.course.residuals import Residuals
from ogive_engine.diagnose.flags import raise_flags, shown_flags
from ogive_engine.learning import filter as rows
from ogive_engine.learning.filter import SKILL
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.models.fitting import Fitted
from ogive_engine.progress import Progress
from ogive_engine.schema.learning import Learning, Skill
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.results import Precision
from ogive_engine.score.persons import persons_table, raw_scores_of_attempts
from ogive_engine.score.precision import reliability_of

_ALWAYS_RUN = ("classical", "item_fit")
_NOT_FOR_CHANGE = 'It assumes that ability is constant. To run it, set `"ability": "constant"`.'
_IN_A_ROW = 10  # answers, for a skill's `gain`


def with_learning(
    fields: dict[str, Any], fitted: Fitted, request: CalibrationRequest, progress: Progress
) -> dict[str, Any]:
    """The fields of a `Calibration`, whose `items` are filled in where they are."""
    fit, items, positions = fitted.solution, fields["items"], fitted.coding.fitted
    assert isinstance(fit, ChangingFit)
    (mean, sd), log = (float(own[0]) for own in fitted.estimate.populations), fit.log
    shares = log.skill_shares if "skills" in fit.likelihood.features else np.empty(0)
    least, center, by_slope = fit.logit_errors_on(mean, sd).T
    errors = np.column_stack([np.sqrt(np.maximum(least, 0)), center, np.sqrt(by_slope)]).round(5)
    for at, (own, where, slope) in zip(positions.tolist(), errors.tolist(), strict=True):
        items[at]["logit_error"] = {"sd": own, "at": where, "slope_sd": slope}
    heads = np.repeat(fitted.responses.heads[log.person], np.diff(log.start))
    for at, n in zip(positions.tolist(), np.bincount(log.run.item, heads).tolist(), strict=True):
        items[at]["n"] = round(n)
    if (attempts := fitted.submitted.attempts) and attempts.skills is not None:
        for item, skills in zip(items, attempts.skills.to_list(), strict=True):
            item["skills"] = skills

    fields = fields | {"n_responses": len(log.run.item), "growth": growth_curve(fit, shares, sd)}
    residuals = None
    if request.diagnostics != "none" or request.plausible_values or request.is_graded:
        progress("scoring", 0.0)
        fields |= _persons(fitted, fit, shares, request)
    if request.diagnostics != "none":
        progress("diagnostics", 0.0)
        weight = fitted.responses.weight
        residuals = Residuals.of(
            fit, np.ones(log.n_learners) if weight is None else weight[log.person]
        )
        with np.errstate(all="ignore"):  # what does not exist comes out as NaN, and then null
            finding = residuals.finding(fit, positions, fitted.responses.item_ids, mean, sd)
            raised = raise_flags(finding.suspicions)
        for name, values in finding.items.items():
            listed = pl.Series(values, nan_to_null=True).to_list()
            for at, value in zip(positions.tolist(), listed, strict=True):
                items[at][name] = value
        for at, own in raised.items():
            items[at]["flags"] = shown_flags(own)
        named = [] if request.diagnostics == "auto" else request.diagnostics
        skipped = {name: _NOT_FOR_CHANGE for name in named if name not in _ALWAYS_RUN}
        fields |= finding.result | {"skipped": skipped}
    learning = Learning(
        log_loss=-fitted.estimate.log_likelihood / log.n_answers,
        dynamics=fit.likelihood.dynamics.named(fit.dynamics),
        skills=described_skills(fit, shares, sd, residuals),
        curve=residuals and residuals.curve(0),
    )
    return fields | {"learning": learning}


def _persons(
    fitted: Fitted, fit: ChangingFit, shares: Floats, request: CalibrationRequest
) -> dict[str, Any]:
    (mean, sd), log = (own[0] for own in fitted.estimate.populations), fit.log
    found = np.full((5, fitted.submitted.n_persons), np.nan)
    found[:3, log.person] = sd * np.array(present(fit, shares))
    found[3, log.person] = np.diff(log.start)
    ability, se, gain = mean + found[0], found[1], found[2]
    persons = persons_table(fitted.submitted, fitted.responses, ability, se).with_columns(
        raw_scores_of_attempts(fitted.submitted),
        n=pl.Series(np.nan_to_num(found[3]).astype(np.int64)),
        gain=pl.Series(gain, nan_to_null=True),
    )
    if n_draws := request.plausible_values:
        draws = np.full((len(ability), n_draws), np.nan)
        draws[log.person] = np.random.default_rng(request.seed).normal(
            size=(log.n_learners, n_draws)
        )
        lists = pl.Series(ability[:, None] + se[:, None] * draws).arr.to_list()
        persons = persons.with_columns(plausible_values=pl.when(pl.col("n") > 0).then(lists))
    reliability = reliability_of(ability, se, fitted.responses.mass, "eap")
    separation = reliability and np.sqrt(reliability / (1 - reliability))
    precision = Precision(
        reliability=reliability, alpha=None, separation=separation, information=[]
    )
    return {"persons": persons, "precision": precision}


def described_skills(
    fit: ChangingFit, shares: Floats, sd: float, residuals: Residuals | None
) -> list[Skill]:
    log, (variance, practice) = fit.log, fit.tables.owners[SKILL:].T
    curves, count = (
        fit.tables.curves[SKILL * rows.ROWS_PER_KIND :],
        rows.CODED.searchsorted(_IN_A_ROW + 1, "right") - 1,
    )
    common = curves[rows.BY_COUNT, count] + curves[rows.BY_LAG, 0] + curves[rows.AFTER_MISS, 0] / 2
    sizes = np.bincount(log.skill, minlength=len(shares))
    return [
        Skill(
            name=log.skill_names[at],
            n_items=sizes[at],
            share=share,
            sd=sd * np.sqrt(variance[at]),
            gain=sd * (common + practice[at] * rows.LOG_CODED[count]),
            curve=residuals and residuals.curve(1 + at),
        )
        for at, share in enumerate(shares.tolist())
    ]
