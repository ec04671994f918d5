"""Adds to a calibration what `scale`, `cuts` and scoring by `sum` ask for."""

from typing import Any

import numpy as np

from ogive_engine.data.responses import Responses
from ogive_engine.decide.classification import classify
from ogive_engine.decide.conversion import graded_table, summed_table
from ogive_engine.errors import name_some
from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.base import Notice
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.results import Calibration
from ogive_engine.score.grades import Grader
from ogive_engine.score.precision import reliability_of
from ogive_engine.score.scorer import Scorer


def with_grades(
    result: Calibration, fitted: Fitted, responses: Responses, request: CalibrationRequest
) -> Calibration:
    """`responses` are those on which persons are scored."""
    if not request.is_graded:
        return result
    if request.scoring == "sum":
        result = _scored_by_sum(result, fitted, responses)
    assert result.persons is not None
    grader = Grader(request.scale or request.anchors_scale, request.cuts)
    warnings = result.warnings + _other_scale(request) + _cuts_out_of_reach(result, grader)
    warnings += _drift_held(result)
    fields: dict[str, Any] = {"scale": grader.scale, "cuts": request.cuts, "warnings": warnings}
    table = result.score_table
    if table is None and not result.learning and (table := summed_table(result, fitted)):
        fields["score_table_is_approximate"] = request.scoring != "sum"
    fields["score_table"] = table and graded_table(table, grader)
    result = result.model_copy(update=fields | {"persons": grader.graded(result.persons)})
    if not request.cuts:
        return result
    classification = classify(result, fitted, responses, grader, request.seed)
    return result.model_copy(update={"classification": classification})


def _scored_by_sum(result: Calibration, fitted: Fitted, responses: Responses) -> Calibration:
    assert result.persons is not None
    assert result.precision is not None
    scored = Scorer(result).score(responses, "sum")
    ability, se = scored["ability"].to_numpy(), scored["se"].to_numpy()
    reliability = reliability_of(ability, se, fitted.responses.mass, "eap")
    if reliability and result.precision.reliability is not None:
        # The patterns' reliability allows for overfit, and a sum cannot tell more than they do.
        reliability = min(reliability, result.precision.reliability)
    separation = reliability and float(np.sqrt(reliability / (1 - reliability)))
    precision = {"reliability": reliability, "separation": separation}
    fields = {
        "scoring": "sum",
        "persons": result.persons.with_columns(scored),
        "precision": result.precision.model_copy(update=precision),
        "score_table": None,
        "warnings": result.warnings + _incomplete(responses),
    }
    return result.model_copy(update=fields)


def _incomplete(responses: Responses) -> list[Notice]:
    lengths = responses.lengths[responses.lengths > 0]
    if not (n := int((lengths < np.count_nonzero(responses.answered)).sum())):
        return []
    message = (
        f"Not everybody has a score on every item ({n:,} of {len(lengths):,} do not). Their total "
        "is judged against the items that they answered, so equal totals may get different scores. "
        'If a blank is a wrong answer, read the data with `"blanks": "wrong"`.'
    )
    return [Notice(code="incomplete_totals", message=message)]


def _drift_held(result: Calibration) -> list[Notice]:
    held = [item.id for item in result.items if any(flag.code == "drift" for flag in item.flags)]
    if not held:
        return []
    message = (
        f"Every grade is shifted by anchors that have drifted: {name_some(held)}. Calibrate "
        "without `anchors`, link that result without the drifted items, and anchor on the link."
    )
    return [Notice(code="drift_held", message=message, items=held)]


def _other_scale(request: CalibrationRequest) -> list[Notice]:
    given, old = request.scale, request.anchors_scale
    if not (given and old) or (given.intercept, given.slope) == (old.intercept, old.slope):
        return []
    message = (
        f"The anchors were reported as {old.intercept:g} + {old.slope:g} × ability, so these scale "
        "scores do not compare with the earlier ones. Leave `scale` out to keep theirs."
    )
    return [Notice(code="other_scale", message=message)]


def _cuts_out_of_reach(result: Calibration, grader: Grader) -> list[Notice]:
    """Most often the cuts are marks, or scale scores whose `scale` was left out."""
    assert result.persons is not None
    ability = result.persons["ability"].drop_nulls().to_numpy()
    places = np.array([grader.ability_at(cut) for cut in grader.cuts.values()])
    if not (len(places) and len(ability)):
        return []
    if ((ability.min() < places) & (places <= ability.max())).any():
        return []
    lowest, highest = grader.scale_scores(np.array([ability.min(), ability.max()]))
    unit = "scale scores" if grader.scale else "abilities, as no `scale` was given,"
    message = (
        f"No cut divides these persons, whose scores run from {lowest:.4g} to {highest:.4g}. "
        f"The `cuts` are read as {unit} and not as marks."
    )
    return [Notice(code="cuts_out_of_range", message=message)]
