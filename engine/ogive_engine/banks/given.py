"""Starts a bank's scale from parameters that its owner already has."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ogive_engine.ability.base import Populations, whole_population
from ogive_engine.arrays import Floats
from ogive_engine.banks.by_item import ItemPosterior
from ogive_engine.banks.description import parameter_fields
from ogive_engine.banks.log import is_binary, scale_of, ticks
from ogive_engine.banks.scale import Scale
from ogive_engine.errors import InputError, quoted
from ogive_engine.items.families.base import family_of
from ogive_engine.items.parameters import Items
from ogive_engine.items.specification import specify
from ogive_engine.schema.banks import AbilityPrior, BankItem, GivenItem, ItemRule, Parameters
from ogive_engine.schema.models import ItemModel, anchors_from_items
from ogive_engine.schema.results import Calibration


def start_from(
    model: ItemModel,
    given: Mapping[str, GivenItem],
    prior: AbilityPrior | None = None,
    *,
    rules: Mapping[str, ItemRule] | None = None,
    version: int = 1,
) -> tuple[Parameters, Scale]:
    """Each item is taken to be as certain as `n` responses from the `prior` would make it."""
    ids, prior, rules = list(given), prior or AbilityPrior(), rules or {}
    scale = Scale.empty((prior.mean, prior.sd)).including(ids)
    for row, (name, item) in zip(scale.scores, given.items(), strict=True):
        row[_categories(name, item, model)] = True
    if model.traits.shares_steps and (scale.scores != scale.scores[0]).any():
        raise InputError("invalid_parameters", "In `rsm` all items need the same categories.")
    sizes = scale.scores.sum(axis=1), np.ones((len(ids), 2))
    items = specify(model.model_copy(update={"anchors": dict(given)}), ids, *sizes).start

    n = np.array([item.n for item in given.values()], np.int64)
    information = n[:, None, None] * _information(items, prior)
    # An asymptote at 0 or 1, or an item far from everybody, would be infinitely uncertain.
    information += np.diag([0.25 * prior.sd**2, *[0.25] * (items.values.shape[1] - 1)])
    covariance = specify(model, ids, *sizes).constraints.own_covariance(information)
    known = ItemPosterior(items.values, covariance, n, np.zeros_like(n))
    edits = [rules[name].edited_at if name in rules else None for name in ids]
    edited = np.array([ticks(time) for time in edits], np.int64)
    scale = replace(scale, current=known, baseline=known, edited=edited)
    described = [
        BankItem(id=name, status="anchored", n=given[name].n, edited_at=time, **fields)
        for name, time, fields in zip(
            ids, edits, parameter_fields(model, scale, known), strict=True
        )
    ]
    first = Parameters(
        version=version, model=model, prior=prior, link=None, held=[], items=described
    )
    return first, scale


def taken_from(
    calibration: Calibration, model: ItemModel
) -> tuple[dict[str, GivenItem], AbilityPrior]:
    """A finished calibration's items and population, as `start_from` takes them."""
    if scale_of(calibration.model) != scale_of(model):
        raise InputError(
            "different_models",
            f"The job fitted {scale_of(calibration.model)}, and the bank has {scale_of(model)}.",
        )
    options = "item_types", "reverse", "dimensions", "testlets"
    found = [f"`{option}`" for option in options if getattr(calibration.model, option)]
    if found := found + ["raters"] * bool(calibration.raters):
        raise InputError(
            "different_models",
            f"The job has {found[0]}, which a bank has not. Start from a job without.",
        )
    anchors = anchors_from_items(item.model_dump() for item in calibration.items)
    given = {
        item.id: GivenItem(**dict(anchors[item.id]) | {"n": max(item.n, 1)})
        for item in calibration.items
        if item.id in anchors
    }
    mean, sd = whole_population(calibration.populations)
    return given, AbilityPrior(mean=mean, sd=sd)


def _categories(name: str, item: GivenItem, model: ItemModel) -> list[int]:
    needed = ["difficulty" if is_binary(model) else "thresholds", *family_of(model.type).extras]
    if model.traits.slopes != "one":
        needed.append("discrimination")
    size = 2 if is_binary(model) else len(item.thresholds or ()) + 1
    categories = sorted(set(item.categories or range(size)))
    if missing := [field for field in needed if getattr(item, field) is None]:
        fault = f"has no `{missing[0]}`, which the model {model.type!r} needs"
    elif len(categories) != size or (is_binary(model) and categories != [0, 1]):
        fault = f"needs {size} different `categories`, or none"
    elif item.reversed_from is not None or item.item_type not in (None, model.type):
        fault = "is reversed or of another type, and a bank has no such items"
    elif item.dimension or item.testlet:
        fault = "is in a dimension or a testlet, and a bank has one plain ability"
    elif item.discrimination == 0:
        fault = "has a discrimination of 0, and so no difficulty"
    else:
        return categories
    raise InputError("invalid_parameters", f"The item {quoted(name)} {fault}.")


def _information(items: Items, prior: AbilityPrior) -> Floats:
    """Fisher's, of one response."""
    nodes = prior.mean + prior.sd * np.linspace(-4, 4, 24)
    density = np.exp(Populations.normal(prior.mean, prior.sd).log_density(nodes)[0])
    curves = items.curves(nodes)
    p, gradient = curves.p, curves.gradient
    return np.einsum("jkq,jkaq,jkbq->jab", p * density / density.sum(), gradient, gradient)  # type: ignore[no-any-return]
