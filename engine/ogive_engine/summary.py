"""Words a fitted model as the fields of its result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive_engine.arrays import Mask, any_along
from ogive_engine.data.marks import unused_between
from ogive_engine.data.responses import Responses
from ogive_engine.errors import name_some
from ogive_engine.items.reporting import item_fields
from ogive_engine.items.specification import is_located
from ogive_engine.models.fitting import Fitted
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.base import Notice
from ogive_engine.schema.request import Result

_NOTES = {
    "not_converged": "Iteration stopped while these items were still moving: {}. Raise "
    "`max_iterations`, or fit a simpler model.",
    "negative_discrimination": "Abler persons score lower on these items: {}. Check their keys.",
    "unbounded": "These items have no finite estimate, and are shown at a bound: {}. "
    'Leave `priors` at "auto" to shrink them.',
    "shrunk": "These items have few responses or no finite estimate of their own, and were shrunk "
    "toward the others: {}.",
    "not_estimated": "These items have no estimate, and each one's `status` says why: {}.",
    "recoded": "The scores of these items were numbered 0, 1, … without gaps, as their "
    "`categories` show: {}.",
    "unused_score": "These items have a middle score that nobody got: {}. It keeps its place and "
    "can be scored, but the distance between the thresholds around it is assumed.",
}


def fit_fields(log_likelihood: float, n_parameters: int, responses: Responses) -> dict[str, Any]:
    """The likelihood and the information criteria of any `Fit`."""
    return {
        "log_likelihood": log_likelihood,
        "n_parameters": n_parameters,
        "aic": 2 * n_parameters - 2 * log_likelihood,
        "bic": float(n_parameters * np.log(responses.heads.sum()) - 2 * log_likelihood),
        "n_persons": responses.n_persons,
    }


def described_items(fitted: Fitted, mirror: Mapping[str, int]) -> list[dict[str, Any]]:
    """The fields of an `ItemEstimate` for every submitted item, fitted or not."""
    submitted, coding = fitted.submitted, fitted.coding
    estimate, model = fitted.estimate, fitted.model
    covariance = estimate.covariance and estimate.covariance.within_rows()[: len(estimate.items)]
    is_ordered = np.array(model.are_ordered(coding.responses.item_ids))
    fields = item_fields(estimate.items, covariance, coding.scores, is_ordered)
    anchored = is_located(model, coding.responses.item_ids)
    reasons = {"unbounded": estimate.unbounded, "anchored": anchored, "shrunk": estimate.shrunk}
    counts = submitted.answered.round().astype(np.int64).tolist()
    described: list[dict[str, Any]] = [
        {"id": name, "status": coding.left_out.get(at, "estimated"), "n": counts[at]}
        for at, name in enumerate(submitted.item_ids)
    ]
    for item in described if model.item_types else ():
        item["item_type"] = model.type_of(item["id"])
    for item in described if mirror else ():
        item["reversed_from"] = mirror.get(item["id"])
    link = model.link_function
    for at, own in zip(coding.fitted.tolist(), fields, strict=True):
        described[at].update(own, link=link)
    totals = submitted.tally(np.ones(submitted.n_persons)) if fitted.absentees else submitted.totals
    seen = totals[coding.fitted] > 0
    for row, score in np.argwhere(seen & ~coding.scores[:, : seen.shape[1]]).tolist():
        described[coding.fitted[row]].setdefault("merged_scores", []).append(score)
    for status, applies in reversed(reasons.items()):
        for at in coding.fitted[applies].tolist():
            described[at]["status"] = status
    return described


def notices(fitted: Fitted) -> list[Notice]:
    submitted, coding, estimate = fitted.submitted, fitted.coding, fitted.estimate

    def named(chosen: Mask) -> list[str]:
        return [coding.responses.item_ids[at] for at in chosen.nonzero()[0].tolist()]

    has_own_steps = ~is_located(fitted.model, coding.responses.item_ids)
    has_own_steps &= not fitted.model.traits.shares_steps
    lost = sorted(at for at, why in coding.left_out.items() if why != "excluded")
    concerned: dict[str, Sequence[str]] = {
        "not_converged": named(estimate.moving),
        "negative_discrimination": named(estimate.items.slopes < 0),
        "unbounded": named(estimate.unbounded),
        "shrunk": named(estimate.shrunk),
        "not_estimated": [submitted.item_ids[at] for at in lost],
        "recoded": named(any_along(coding.scores[:, 1:] > coding.scores[:, :-1])),
        "unused_score": named(any_along(unused_between(coding.responses.totals)) & has_own_steps),
    }
    found = [
        Notice(code=code, message=_NOTES[code].format(name_some(names)), items=list(names))
        for code, names in concerned.items()
        if names
    ]
    if fitted.absentees:
        message = (
            f"{fitted.absentees.n:,.0f} persons have the lowest score on every item, far more than "
            "the other totals lead one to expect. They were taken for absentees: they have scores, "
            "marked `absent`, but do not shape the items or the population. To count them, set "
            '`absentees` to "keep".'
        )
        found.insert(0, Notice(code="absentees", message=message))
    if submitted.n_repeats and fitted.model.ability != "changing":
        message = (
            f"{submitted.n_repeats:,} later answers to an item already answered were left out."
        )
        found.append(Notice(code="repeats", message=message))
    return found


def with_group_unused(mixture: Result, data: object) -> Result:
    """The column belongs to the data, which other models may share, so it is not refused."""
    if isinstance(data, Dataset):
        has_group = "group" in data.persons.columns
    else:
        has_group = isinstance(data, Responses) and data.group is not None
    if not has_group:
        return mixture
    message = "A mixture finds its own classes, so the `group` column played no part in this fit."
    warnings = [*mixture.warnings, Notice(code="group_unused", message=message)]
    return mixture.model_copy(update={"warnings": warnings})
