"""Tests the items for differences between the groups of each covariate.

Each covariate has fits of its own, so that it never touches anybody's score.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ogive_engine.ability.base import whole_population
from ogive_engine.ability.catalog import structure_of
from ogive_engine.arrays import Floats
from ogive_engine.data.responses import Responses
from ogive_engine.diagnose.flags import shown_flags
from ogive_engine.errors import InputError, name_some, quoted
from ogive_engine.models.fitting import Fitted, fit_model
from ogive_engine.schema.diagnostics import DiagnosticName, FlagCode
from ogive_engine.schema.fairness import ComparedGroup, ComparedItem, Fairness
from ogive_engine.schema.models import ItemModel, anchors_from_items
from ogive_engine.schema.results import Calibration, Item

TESTS: tuple[DiagnosticName, ...] = "dif", "mantel_haenszel"
_MOST_GROUPS, _MOST_CODES, _LEAST_PERSONS = 50, 10, 20
_Z = np.linspace(-3, 3, 25)
_NORMAL = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()

# Calibrates, with the `TESTS` as its diagnostics.
Examine = Callable[[Responses, ItemModel], Calibration]


def require_covariates(names: Sequence[str], responses: Responses) -> None:
    known = [] if responses.covariates is None else responses.covariates.columns
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            "unknown_covariate",
            f"`dif` names {name_some(unknown)}, which the data lack. Give each such column with "
            "the data, under `covariates`.",
        )
    if names and responses.ratings:
        raise InputError(
            "not_supported",
            "`dif` needs one score for each person and item, and these data have raters.",
        )
    for name in names:
        if not 2 <= (size := _labels(name, responses).drop_nulls().n_unique()) <= _MOST_GROUPS:
            message = (
                f"`dif` compares 2 to {_MOST_GROUPS} groups, and {quoted(name)} forms {size:,}."
            )
            raise InputError("invalid_option", f"{message} Name another column.")


def fairness(covariate: str, fitted: Fitted, examine: Examine) -> Fairness:
    scores = _grouped(covariate, fitted.submitted)
    plain: dict[str, object] = {
        "reverse": [],
        "regression": [],
        "reference_group": None,
        "ability": "constant",
    }
    # The scores are reversed already, which an anchor must not ask for again.
    held = {
        n: a.model_copy(update={"reversed_from": None}) for n, a in fitted.model.anchors.items()
    }
    model = fitted.model.model_copy(update=plain | {"populations": "auto", "anchors": held})
    assert scores.group is not None
    sizes = dict(zip(scores.group_labels, np.bincount(scores.group, scores.heads), strict=True))
    groups = [ComparedGroup(group=g, n=round(n), effect_on_total=None) for g, n in sizes.items()]
    try:
        result = examine(scores, model)
    except InputError as error:  # as where each group had a paper of its own
        return Fairness(
            covariate=covariate, groups=groups, skipped=dict.fromkeys(TESTS, error.message)
        )
    flags = {item.id: why for item in result.items if (why := _flag(item, groups[0].group))}
    mean, sd = whole_population(result.populations)
    abilities, fits = mean + sd * _Z, _own_fits(scores, result, [*flags]) if flags else {}
    tested = {
        row.group for i in result.items for row in (*(i.dif or ()), *(i.mantel_haenszel or ()))
    }
    reference = fits.get(groups[0].group)
    for at, group in enumerate(groups):
        if not flags and group.group in tested:
            groups[at] = group.model_copy(update={"effect_on_total": 0.0})
        elif at and reference and (own := fits.get(group.group)):
            groups[at] = group.model_copy(
                update={"effect_on_total": _effect(own, reference, flags)}
            )
    items = [
        ComparedItem(
            id=item.id,
            flag=flags.get(item.id),
            dif=item.dif,
            mantel_haenszel=item.mantel_haenszel,
            curves={
                label: _expected(own, item.id, abilities).round(4).tolist()
                for label, own in fits.items()
                if item.id in own.responses.item_ids
            }
            if item.id in flags
            else None,
        )
        for item in result.items
    ]
    skipped = {name: why for name, why in result.skipped.items() if name in TESTS}
    return Fairness(
        covariate=covariate,
        groups=groups,
        items=items,
        abilities=abilities.tolist(),
        skipped=skipped,
    )


def _flag(item: Item, reference: str) -> str | None:
    """By the model's test; where that did not run, by Mantel and Haenszel's class C."""
    if item.dif:
        return next((flag.message for flag in item.flags if flag.code == "dif"), None)
    large = [row for row in item.mantel_haenszel or () if row.ets_class == "C"]
    if not (worst := max(large, key=lambda row: abs(row.delta), default=None)):
        return None
    return (
        f"At equal totals, it is {'harder' if worst.delta < 0 else 'easier'} for group "
        f"{quoted(worst.group)} than for {quoted(reference)} (ETS class C). Check it for bias."
    )


def with_flags(items: Sequence[Item], found: Sequence[Fairness]) -> list[Item]:
    """So that a result never calls an item sound that a covariate shows to be unfair."""
    reasons = defaultdict[str, list[str]](list)
    for one in found:
        for item in filter(lambda item: item.flag, one.items):
            reasons[item.id].append(f"By {quoted(one.covariate)}: {item.flag}")

    def flagged(item: Item) -> Item:
        own: dict[FlagCode, str] = {flag.code: flag.message for flag in item.flags}
        own["dif"] = " ".join([own.get("dif", ""), *reasons[item.id]]).strip()
        return item.model_copy(update={"flags": shown_flags(own)})

    return [flagged(item) if item.id in reasons else item for item in items]


def _labels(covariate: str, scores: Responses) -> pl.Series:
    """Text and a few codes are groups as they stand. Other numbers are split at their median."""
    assert scores.covariates is not None
    values = scores.covariates[covariate].set(pl.Series(scores.heads == 0), None)
    if not values.dtype.is_numeric():
        return values.cast(pl.String)
    if values.drop_nulls().n_unique() <= _MOST_CODES:
        return values.cast(pl.String).str.strip_suffix(".0")
    middle = np.quantile(values.drop_nulls().to_numpy(), 0.5, method="lower")
    sides = {False: f"up to {middle:g}", True: f"over {middle:g}"}
    return pl.Series(values > middle).replace_strict(sides, return_dtype=pl.String)


def _grouped(covariate: str, scores: Responses) -> Responses:
    """The largest group first, as the reference. Persons without a value do not count."""
    labels = _labels(covariate, scores)
    sizes = pl.DataFrame({"label": labels, "n": scores.heads}).drop_nulls().group_by("label").sum()
    names = sizes.sort("n", "label", descending=[True, False])["label"].to_list()
    group = labels.cast(pl.Enum(names)).to_physical().fill_null(0).to_numpy().astype(np.int32)
    known = scores.of_persons(labels.is_not_null().to_numpy()) if labels.has_nulls() else scores
    return replace(known, group=group, group_labels=names)


def _own_fits(scores: Responses, result: Calibration, flagged: Sequence[str]) -> dict[str, Fitted]:
    """Each group's own flagged items and population, with the other items holding the scale."""
    anchors = anchors_from_items(i.model_dump() for i in result.items if i.id not in flagged)
    changes = {"anchors": anchors, "method": "mml", "origin": None, "reference_group": None}
    model, fits = result.model.model_copy(update=changes | {"populations": "one"}), {}
    for at, label in enumerate(scores.group_labels):
        own = replace(
            scores.of_persons(np.asarray(scores.group) == at), group=None, group_labels=()
        )
        if own.heads.sum() >= _LEAST_PERSONS:
            fits[label] = fit_model(own, model, estimates_only=True)
    return fits


def _expected(fitted: Fitted, item: str, abilities: Floats) -> Floats:
    at = fitted.responses.item_ids.index(item)
    marks, own = (
        np.flatnonzero(fitted.coding.scores[at]),
        fitted.estimate.items.take(np.array([at])),
    )
    return marks @ own.curves(abilities).p[0, : len(marks)]


def _effect(group: Fitted, reference: Fitted, flagged: Collection[str]) -> float:
    """Over the group's own abilities, on the flagged items that both answered."""
    (means, sds), total = group.estimate.populations, 0.0
    for item in sorted({*flagged} & {*group.responses.item_ids} & {*reference.responses.item_ids}):
        scale = structure_of(group.model).numbers([item])[0] if group.model.dimensions else 0
        abilities = means[scale] + sds[scale] * _Z
        total += _NORMAL @ (
            _expected(group, item, abilities) - _expected(reference, item, abilities)
        )
    return float(total)
