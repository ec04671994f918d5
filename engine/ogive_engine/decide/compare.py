"""Fits rival models to the same scores, and says which to use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from ogive_engine import summary
from ogive_engine.arrays import Floats
from ogive_engine.data.anchors import with_common_anchors
from ogive_engine.data.pairs import by_person
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.integrate.choice import integration_for
from ogive_engine.models.fitting import Fitted, fit_model
from ogive_engine.models.support import require_supported
from ogive_engine.progress import Progress
from ogive_engine.schema.comparison import ComparedModel, Comparison, LikelihoodRatio
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.types import ITEM_TYPES

N_FOLDS = 5
_ENOUGH_FOR_ONE_FOLD = 1_000_000  # responses
_CLEAR_GAIN = 2  # standard errors


def compare_models(
    scores: Responses, request: CalibrationRequest, progress: Progress
) -> Comparison:
    """`scores` are those that the job's own model was fitted to: reversed, without absentees."""
    assert isinstance(request.model, ItemModel)
    models = [_marginal(model, request.model) for model in (request.model, *request.compare)]
    names, fits, losses = _names(models), [], []
    folds = _held_out(scores, request.seed)
    for at, (name, model) in enumerate(zip(names, models, strict=True)):
        progress("comparing models", at / len(models))
        try:
            model = with_common_anchors(model, scores)[0]
            require_supported(model, scores)
            fits.append(fit_model(scores, model, estimates_only=True, seed=request.seed))
        except InputError as error:
            raise InputError(error.code, f"In `compare`, {name!r}: {error.message}") from None
        losses.append(_losses(scores, fits[-1].model, folds, request.seed))
    loss, se = _mean_losses(by_person(scores).responses, folds.sum(axis=0), np.array(losses))
    rows = []
    for at, fitted in enumerate(fits):
        estimate = fitted.estimate
        fields = summary.fit_fields(
            estimate.log_likelihood, estimate.n_parameters, fitted.partition.responses
        )
        rows.append(
            ComparedModel(
                name=names[at],
                converged=estimate.converged,
                held_out_log_loss=loss[at],
                se_excess_loss=se[at],
                likelihood_ratio=_ratio(fitted, fits, names),
                **fields,
            )
        )
    recommended, words = _recommendation(rows)
    return Comparison(models=rows, recommended=recommended, recommendation=words)


def _marginal(model: ItemModel, own: ItemModel) -> ItemModel:
    """Conditional, joint and marginal likelihoods cannot be compared with each other."""
    changes: dict[str, object] = {"ability": "constant", "reverse": []}
    changes["max_score"] = model.max_score or own.max_score
    if model.method != "mcem":
        changes |= {"method": "mml"}
    if not (model.traits.is_ordered or model.item_types):
        changes["item_types"] = _ordered_types(model, own)
    return model.model_copy(update=changes)


def _ordered_types(rival: ItemModel, own: ItemModel) -> dict[str, str]:
    """A rival for right or wrong answers says nothing of the essays. They stay ordered."""
    return {
        item: "pcm" if rival.traits.slopes == "one" else "gpcm" if traits.slopes == "one" else kind
        for item, kind in own.item_types.items()
        if (traits := ITEM_TYPES[kind]).is_ordered
    }


def _names(models: Sequence[ItemModel]) -> list[str]:
    names, seen = [], Counter[str]()
    for model in models:
        options = "item_types", "regression", "dimensions", "testlets", "anchors"
        parts = [model.type, *(option for option in options if getattr(model, option))]
        name = " + ".join(parts + ["probit"] * (model.link_function == "probit"))
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _held_out(scores: Responses, seed: int) -> Floats:
    """How many of the persons behind each row each fold holds out: (folds, persons)."""
    persons = by_person(scores).responses
    order = persons.person_ids.arg_sort().to_numpy()
    held = np.empty((persons.n_persons, N_FOLDS))
    heads = persons.heads[order].astype(np.int64)
    held[order] = np.random.default_rng(seed).multinomial(heads, [1 / N_FOLDS] * N_FOLDS)
    return held.T[: 1 if len(scores.scores) > _ENOUGH_FOR_ONE_FOLD else N_FOLDS]


def _losses(scores: Responses, model: ItemModel, folds: Floats, seed: int) -> Floats:
    """Each row's −log likelihood under the fits without it; NaN if the rest are too few to fit."""
    total = np.zeros(folds.shape[1])
    for held in folds:
        left = scores.heads - (held[scores.ratings.person] if scores.ratings else held)
        try:
            fitted = fit_model(
                replace(scores, count=left.clip(0)), model, estimates_only=True, seed=seed
            )
        except InputError:
            return total + np.nan
        parameters, everybody = (
            fitted.estimate.parameters,
            replace(fitted.pairs.responses, count=None),
        )
        integration = integration_for(everybody, parameters, shortcut=False)
        total -= held * integration.settled(parameters).log_marginal
    return total / np.maximum(folds.sum(axis=0), 1)  # type: ignore[no-any-return]


def _mean_losses(
    persons: Responses, heads: Floats, losses: Floats
) -> tuple[list[float | None], list[float | None]]:
    """Per response; and the standard error of each model's excess, paired by person."""
    if not np.isfinite(losses).all() or heads.sum() < 2:
        return [None] * len(losses), [None] * len(losses)
    weight = np.ones(len(heads)) if persons.weight is None else persons.weight
    n_responses = (mass := heads * weight) @ persons.lengths
    mean = losses @ mass / n_responses
    excess = losses - losses[mean.argmin()] - np.outer(mean - mean.min(), persons.lengths)
    if persons.cluster is None:
        variance = excess**2 @ (mass * weight)
    else:
        variance = np.array(
            [(np.bincount(persons.cluster, own * mass) ** 2).sum() for own in excess]
        )
    return mean.tolist(), (np.sqrt(variance) / n_responses).tolist()


def _ratio(larger: Fitted, fits: Sequence[Fitted], names: Sequence[str]) -> LikelihoodRatio | None:
    responses, size = larger.submitted, larger.estimate.n_parameters
    if responses.weight is not None or responses.cluster is not None:
        return None  # the statistic is then no χ²
    nested = [
        at
        for at, one in enumerate(fits)
        if one.estimate.n_parameters < size and _is_nested(one, larger)
    ]
    if not nested:
        return None
    at = max(nested, key=lambda at: fits[at].estimate.n_parameters)
    smaller, ours, theirs = fits[at].estimate, larger.model, fits[at].model
    statistic = max(2 * (larger.estimate.log_likelihood - smaller.log_likelihood), 0.0)
    on_boundary = (ours.testlets, ours.dimensions) != (theirs.testlets, theirs.dimensions)
    has_priors = larger.estimate.shrunk.any() or ours.priors not in ("auto", "none")
    return LikelihoodRatio(
        against=names[at],
        statistic=statistic,
        df=size - smaller.n_parameters,
        p_value=chdtrc(size - smaller.n_parameters, statistic),
        is_approximate=bool(on_boundary or has_priors or larger.estimate.items.layout.extras),
    )


def _is_nested(smaller: Fitted, larger: Fitted) -> bool:
    ours, theirs = smaller.model, larger.model
    same = "link_function", "anchors", "populations"
    if any(getattr(ours, option) != getattr(theirs, option) for option in same):
        return False
    if not np.array_equal(smaller.coding.fitted, larger.coding.fitted):
        return False
    slopes, curves = ["one", "shared", "free"], True
    for name, size in zip(smaller.responses.item_ids, smaller.coding.n_categories, strict=True):
        here, there = (ITEM_TYPES[model.type_of(name)] for model in (ours, theirs))
        curves &= slopes.index(here.slopes) <= slopes.index(there.slopes)
        curves &= set(here.extras) <= set(there.extras)
        curves &= size == 2 or (
            here.family == there.family and here.shares_steps >= there.shares_steps
        )
    dimensions, testlets = (
        [
            {frozenset(items) for items in getattr(model, option).values()}
            for model in (ours, theirs)
        ]
        for option in ("dimensions", "testlets")
    )
    is_coarser = bool(dimensions[1]) and all(
        any(part <= whole for whole in dimensions[0]) for part in dimensions[1]
    )
    is_within = testlets[0] <= testlets[1] and set(ours.regression) <= set(theirs.regression)
    return bool(curves and is_within and (is_coarser or not dimensions[0]))


def _recommendation(rows: Sequence[ComparedModel]) -> tuple[str, str]:
    """The simplest model that predicts held-out persons about as well as the best one does."""
    by_bic = min(rows, key=lambda row: row.bic)
    losses = {row.name: row.held_out_log_loss or 0.0 for row in rows}
    best = min(rows, key=lambda row: losses[row.name])
    if best.held_out_log_loss is None:
        chosen, reason = by_bic, "It has the lowest BIC; the persons are too few to hold some out."
    else:
        close = [
            row
            for row in rows
            if losses[row.name] - losses[best.name] <= _CLEAR_GAIN * (row.se_excess_loss or 0.0)
        ]
        chosen = min(close, key=lambda row: (row.n_parameters, losses[row.name]))
        reason = (
            "It best predicts the answers of persons who were left out of the fit."
            if chosen is best
            else f"{best.name!r} predicts persons who were left out of the fit a little better, "
            "but by no more than chance would give, and is not simpler."
        )
        reason += " BIC agrees." if by_bic is chosen else f" BIC prefers {by_bic.name!r}."
    if stalled := [repr(row.name) for row in rows if not row.converged]:
        reason += f" Did not converge, and so may be underrated: {', '.join(stalled)}."
    return chosen.name, f"Use {chosen.name!r}. {reason}"
