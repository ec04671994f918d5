"""Words a fit's model of ability and its raters as the fields of a result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ogive_engine.ability.catalog import structure_of
from ogive_engine.ability.regression import Regression
from ogive_engine.arrays import Floats, finite_or_none
from ogive_engine.errors import name_some
from ogive_engine.items.specification import is_located
from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.base import Notice
from ogive_engine.schema.results import Population
from ogive_engine.schema.structure import Coefficient, Rater
from ogive_engine.solve.estimate import Estimate
from ogive_engine.solve.fit import MarginalFit

_NUDGE = 1e-7  # as a share of the value, or of a hundredth
_FIXED = 1e-9  # an error below this is rounding


def structure_fields(fitted: Fitted) -> dict[str, Any]:
    estimate, solution = fitted.estimate, fitted.solution
    fields: dict[str, Any] = {"populations": _populations(fitted), "raters": _raters(fitted)}
    if isinstance(solution, MarginalFit):
        fields["integration"] = solution.integration.name
    if isinstance(estimate.ability, Regression):
        fields["regression"] = _coefficients(fitted, estimate.ability) or None
        structure = structure_of(fitted.model)
        fields |= structure.described(estimate.ability, lambda of: _errors(estimate, of))
    return fields


def structure_notices(fitted: Fitted) -> list[Notice]:
    notices, terms = [], fitted.terms
    if terms and not terms.is_estimable.all():
        lost = [terms.names[at] for at in np.flatnonzero(~terms.is_estimable)]
        message = (
            "These terms have no coefficient, since they do not vary, follow from earlier ones, "
            f"or mark only persons with extreme scores: {name_some(lost)}."
        )
        notices.append(Notice(code="terms_left_out", message=message))
    if apart := _unconnected_raters(fitted):
        message = (
            f"No shared work connects these raters to the others: {name_some(apart)}. Their "
            "severities, and so the scores of those whom they marked, hold only if the work was "
            "dealt out at random. Have some of it marked twice."
        )
        notices.append(Notice(code="raters_not_linked", message=message))
    raters = fitted.estimate.raters
    if raters and raters.are_centered and is_located(fitted.model, fitted.responses.item_ids).any():
        doubt = raters.severity.std(ddof=1) / np.sqrt(len(raters))
        message = (
            f"The scores are on the anchors' scale only if these {len(raters):,} raters are as "
            "severe on average as the earlier ones. Another panel would shift every score by "
            f"about {doubt:.2f}. Give the earlier severities as `rater_anchors`."
        )
        notices.append(Notice(code="severities_assumed", message=message))
    return notices


def _errors(estimate: Estimate, function: Callable[[Regression], Floats]) -> Floats:
    """The delta method, by central differences."""
    ability = estimate.ability
    assert isinstance(ability, Regression)
    if estimate.covariance is None:
        return np.full(function(ability).shape, np.nan)
    sizes = _NUDGE * (0.01 + np.abs(ability.values))
    derivatives = []
    for size, direction in zip(sizes, np.eye(len(sizes)), strict=True):
        up, down = (function(ability.at(ability.values + s * direction)) for s in (size, -size))
        derivatives.append((up - down) / (2 * size))
    return np.linalg.norm(np.stack(derivatives, -1) @ estimate.covariance.further, axis=-1)  # type: ignore[no-any-return]


def _populations(fitted: Fitted) -> list[Population]:
    estimate, partition = fitted.estimate, fitted.partition
    names: list[dict[str, Any]] = [
        {"group": label, "n": round(n)}
        for label, n in zip(partition.labels, partition.heads, strict=True)
    ]
    factor = estimate.covariance and estimate.covariance.further
    if isinstance(estimate.ability, Regression):
        everybody = {"group": None, "n": round(partition.heads.sum())}
        names = [everybody | {"dimension": one} for one in structure_of(fitted.model).scale_names]
        if factor is not None:
            factor = np.concatenate(estimate.ability.union(partition.sizes)[1] @ factor)
    errors = np.zeros(2 * len(names)) if factor is None else np.linalg.norm(factor, axis=1)
    listed = [error if error > _FIXED else None for error in errors.tolist()]
    se_mean, se_sd = listed[: len(names)], listed[len(names) :]
    return [
        Population(
            **names[at],
            mean=round(mean, 12),
            sd=round(sd, 12),
            se_mean=se_mean[at],
            se_sd=se_sd[at],
        )
        for at, (mean, sd) in enumerate(np.transpose(estimate.populations).tolist())
    ]


def _coefficients(fitted: Fitted, ability: Regression) -> list[Coefficient]:
    terms, covariance = fitted.terms, fitted.estimate.covariance
    assert terms is not None
    values, errors = np.full((2, len(terms.names), ability.n_scales), np.nan)
    values[terms.is_estimable] = terms.to_coefficients @ ability.coefficients
    if covariance is not None and ability.coefficients.size:
        factor = covariance.further[-ability.coefficients.size :]
        factor = np.tensordot(
            terms.to_coefficients, factor.reshape(*ability.coefficients.shape, -1), 1
        )
        errors[terms.is_estimable] = np.linalg.norm(factor, axis=2)
    return [
        Coefficient(
            term=term,
            dimension=dimension,
            coefficient=finite_or_none(values[at, scale]),
            se=finite_or_none(errors[at, scale]),
        )
        for scale, dimension in enumerate(structure_of(fitted.model).scale_names)
        for at, term in enumerate(terms.names)
    ]


def _raters(fitted: Fitted) -> list[Rater] | None:
    estimate, solution, ratings = fitted.estimate, fitted.solution, fitted.submitted.ratings
    if ratings is None or estimate.raters is None or not isinstance(solution, MarginalFit):
        return None
    errors = np.full(len(estimate.raters), np.nan)
    if estimate.covariance is not None and len(errors) > 1:
        blocks, factor = (part[len(estimate.items) :, 0] for part in estimate.covariance[:2])
        errors = np.sqrt(blocks[:, 0] + (factor**2).sum(axis=1))
    counts = estimate.raters.sum_by_rater(fitted.partition.responses.answered)
    described = [Rater(id=name, status="no_responses", n=0) for name in ratings.rater_ids]
    for row, at in enumerate(fitted.pairs.fitted_raters.tolist()):
        is_held, is_shrunk = estimate.raters.is_held[row], solution.model.severity_precision[row]
        described[at] = Rater(
            id=ratings.rater_ids[at],
            status="anchored" if is_held else "shrunk" if is_shrunk else "estimated",
            n=round(counts[row]),
            severity=round(estimate.raters.severity[row], 12),
            se=None if is_held else finite_or_none(errors[row]),
        )
    return described


def _unconnected_raters(fitted: Fitted) -> list[str]:
    """Those whom persons with two raters do not join to a held rater or, without any, to the
    largest set."""
    sheets, ratings = fitted.responses, fitted.responses.ratings
    if ratings is None:
        return []
    counted = sheets.heads > 0
    raters, rater = np.unique(ratings.rater[counted], return_inverse=True)
    marked = csr_array((np.ones(len(rater)), (ratings.person[counted], rater)))
    component = connected_components(marked.T @ marked, directed=False)[1]
    apart = component != np.bincount(component[rater]).argmax()
    is_held = np.array([ratings.rater_ids[at] in fitted.model.rater_anchors for at in raters])
    if is_held.any():
        apart = ~np.isin(component, component[is_held])
    return [ratings.rater_ids[at] for at in raters[apart].tolist()]
