"""Refuses the options that a model would otherwise pass over.

This is no validator, since stored requests and results must open whatever they hold.
"""

import numpy as np

from ogive_engine.errors import InputError, quoted
from ogive_engine.schema.logistic_mixtures import LogisticMixtureModel
from ogive_engine.schema.models import Anchor, ItemModel, Priors
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.types import ITEM_TYPES

_ROUNDING = 0.01  # of a typed difficulty, against the mean of typed thresholds


def require_suitable(request: CalibrationRequest) -> None:
    model = request.model
    if isinstance(model, LogisticMixtureModel) and request.scoring:
        raise _unused("`scoring`", f"{model.type!r} has no abilities")
    if isinstance(model, ItemModel):
        require_suitable_model(model)
        _require_comparable(model, request.compare)
    elif request.compare or request.dif:
        raise _unused("`compare` and `dif`", f"{model.type!r} has no single set of items")
    elif request.is_graded:
        options = '`scale`, `cuts` and `"scoring": "sum"`'
        raise _unused(options, f"{model.type!r} puts persons on no common scale of ability")


def _require_comparable(model: ItemModel, rivals: list[ItemModel]) -> None:
    if rivals and any(one.ability == "changing" for one in (model, *rivals)):
        raise _unused("`compare`", "a changing ability counts other answers than a constant one")
    for rival in rivals:
        require_suitable_model(rival)
        if rival.method in ("cml", "jml"):
            raise _unused("`method` in `compare`", "only marginal likelihoods can be compared")
        if rival.reverse and set(rival.reverse) != set(model.reverse):
            raise _unused("`reverse` in `compare`", "all models see the scores as `model` has them")


def require_suitable_model(model: ItemModel) -> None:
    if getattr(model, "bias_correction", None) is not None and model.method != "jml":
        raise _unused("`bias_correction`", 'it applies only to `"method": "jml"`')
    types = {model.type, *model.item_types.values()}
    is_binary = not any(ITEM_TYPES[kind].is_ordered for kind in types)
    if is_binary and model.max_score not in (None, 1):
        raise _unused("`max_score`", f"the scores of {model.type!r} are 0 and 1")
    if isinstance(model.priors, Priors):
        extras = {name for kind in types for name in ITEM_TYPES[kind].extras}
        for name in "guessing", "upper":
            if getattr(model.priors, name) and name not in extras:
                raise _unused(f"the prior on `{name}`", f"{model.type!r} has no such parameter")
        if model.priors.discrimination and model.traits.slopes == "one":
            raise _unused("the prior on `discrimination`", f"{model.type!r} holds it at 1")
    if len({anchor.scale for anchor in model.anchors.values() if anchor.scale}) > 1:
        raise InputError("invalid_anchor", "The anchors differ in their `scale`. Use one export.")
    for name, anchor in model.anchors.items():
        _require_same_curve(name, anchor, model)
        if fault := _anchor_fault(anchor, not model.are_ordered([name])[0]):
            raise InputError(
                "invalid_anchor", f"The anchor of item {quoted(name)} {fault}. Correct it."
            )


def _require_same_curve(name: str, anchor: Anchor, model: ItemModel) -> None:
    if anchor.link not in (None, model.link_function):
        raise InputError(
            "invalid_anchor",
            f"The anchor of item {quoted(name)} was calibrated with the {anchor.link} link, and "
            f"this model has the {model.link_function} link, under which its slope means something "
            "else. Use the `link` that the anchors came from.",
        )
    kinds = anchor.item_type or anchor.model, model.type_of(name)
    if kinds[0] and len(anchor.thresholds or ()) > 1 and kinds.count("grm") == 1:
        raise InputError(
            "invalid_anchor",
            f"The thresholds of the anchor {quoted(name)} are those of {kinds[0]!r}, and mean "
            f"something else under {kinds[1]!r}. Use the model that the anchors came from.",
        )


def _anchor_fault(anchor: Anchor, is_binary: bool) -> str | None:
    if anchor.holds_nothing and not (anchor.categories or anchor.item_type or anchor.reversed_from):
        return "holds no parameter"
    if anchor.categories and is_binary and anchor.categories != [0, 1]:
        return "has `categories` other than this model's 0 and 1"
    if anchor.categories and anchor.categories != sorted(set(anchor.categories)):
        return "has `categories` that do not ascend"
    places = [] if anchor.difficulty is None else [anchor.difficulty]
    if anchor.thresholds and np.ptp([*places, np.mean(anchor.thresholds)]) > _ROUNDING:
        return "has a `difficulty` that is not the mean of its `thresholds`"
    return None


def _unused(option: str, reason: str) -> InputError:
    return InputError("invalid_option", f"Leave out {option}: {reason}.")
