"""Refuses the options that name what the data lack, or that cannot be combined."""

import numpy as np

from ogive_engine.ability.catalog import structure_of
from ogive_engine.data import intake
from ogive_engine.data.covariates import require_plain_gaps
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some
from ogive_engine.items.specification import is_located
from ogive_engine.models.assembly import has_structure
from ogive_engine.schema.models import ItemModel, Priors
from ogive_engine.schema.types import ITEM_TYPES
from ogive_engine.solve.clusters import LEAST_CLUSTERS, n_clusters

# Raters commonly differ by half an SD of ability, so the mean of fewer is off by a quarter or more.
_LEAST_PANEL = 5
# With fewer persons, even a correlation of known abilities has an error of up to 0.2.
_LEAST_FOR_STRUCTURE = 30
_ONLY_SCORE = "score them against the earlier result, with `score_with` or a `Scorer`"


def require_supported(model: ItemModel, responses: Responses) -> None:
    structure = structure_of(model)
    structure.require_known(responses.item_ids)
    _require_item_types(model, responses)
    _require_covariates(model, responses)
    _require_raters_on_scale(model, responses)
    if model.anchors and structure.sets and (n := _n_persons(responses)) < _LEAST_FOR_STRUCTURE:
        raise InputError(
            "too_few_persons",
            f"Anchors hold the items, but how the {structure.option} vary is estimated afresh. "
            f"That takes {_LEAST_FOR_STRUCTURE} persons, and there are {n:g}. So {_ONLY_SCORE}.",
        )
    if (size := n_clusters(responses)) < LEAST_CLUSTERS:
        raise InputError(
            "too_few_clusters",
            f"Standard errors need at least {LEAST_CLUSTERS} clusters, and `cluster` has {size}. "
            "Name a smaller unit, or give so few as the `group`.",
        )
    named = [
        f"`{option}`" for option in ("regression", structure.option) if getattr(model, option, 0)
    ]
    if not (named := named + ["raters"] * bool(responses.ratings)):
        return
    has_slopes, is_several = model.traits.slopes != "one", len(structure.scale_names) > 1
    on_unit = isinstance(model.priors, Priors) and (
        model.priors.discrimination or model.priors.difficulty
    )
    has_terms = model.regression or (structure.sets and len(responses.group_labels) > 1)
    faults = {
        "a prior on `discrimination` or `difficulty`, since covariates and groups leave the unit "
        "unknown until the fit ends. Leave that prior out": on_unit and has_terms and has_slopes,
        f"the method {model.method!r}, which has no model of ability. Leave `method` out": (
            model.method in ("cml", "jml")
        ),
        "the method 'mcem', which samples one ability. Leave `method` out": (
            model.method == "mcem" and structure.sets
        ),
        'a population for each booklet. Leave out `"populations": "booklets"`, and name the '
        "booklet as a covariate": model.populations == "booklets",
        "a `reference_group`, since all persons together set the scale. Leave it out": (
            model.reference_group is not None and has_structure(model)
        ),
        "raters under free slopes, since a severity would have another unit on each dimension. "
        "Use `pcm` or `rsm`": responses.ratings and has_slopes and is_several,
    }
    for fault, found in faults.items():
        if found:
            raise InputError("not_supported", f"{named[0]} cannot be combined with {fault}.")


def require_plain(responses: Responses, model: str) -> None:
    """For a model that takes one score of each person on each item, and independent persons."""
    for column, found in ("rater", responses.ratings), ("cluster", responses.cluster):
        if found is not None:
            raise InputError("not_supported", f"{model!r} takes no `{column}`. Use a plain model.")


def _n_persons(responses: Responses) -> float:
    ratings = responses.ratings
    heads = (
        np.maximum.reduceat(responses.heads, ratings.first_sheet) if ratings else responses.heads
    )
    return float(heads.sum())


def _require_raters_on_scale(model: ItemModel, responses: Responses) -> None:
    """Anchored items assume the earlier raters' average, which a few raters need not have."""
    if not (responses.ratings or model.rater_anchors):
        return
    ratings, has_scale = responses.ratings, is_located(model, responses.item_ids).any()
    active = np.unique(ratings.rater[responses.heads > 0]) if ratings else ()
    names = [ratings.rater_ids[at] for at in active] if ratings else []
    if model.rater_anchors and not has_scale:
        fault = "`rater_anchors` are on the scale of their items. Give those as `anchors`."
    elif model.rater_anchors and model.rater_anchors.keys().isdisjoint(names):
        has = f"Their raters are {name_some(names)}." if names else "Name the `rater` column."
        fault = f"Nobody in `rater_anchors` gave a score in these data. {has}"
    elif has_scale and not model.rater_anchors and 0 < len(names) < _LEAST_PANEL:
        fault = (
            "With anchored items the raters' average severity would be taken as 0, which is not "
            f"credible of only {name_some(names)}, and shifts every score. Give their earlier "
            f"severities as `rater_anchors`, or {_ONLY_SCORE}."
        )
    else:
        return
    raise InputError("invalid_rater_anchors", fault)


def _require_item_types(model: ItemModel, responses: Responses) -> None:
    intake.listed(responses.item_ids, model.item_types, "item_types")
    for kind in sorted(set(model.item_types.values()) - {model.type}):
        mixed = ITEM_TYPES[kind], model.traits
        ties_items = any(one.shares_steps or one.slopes == "shared" for one in mixed)
        if ties_items or mixed[0].slopes != mixed[1].slopes:
            items = [name for name, own in model.item_types.items() if own == kind]
            raise InputError(
                "not_supported",
                f"The items' types or `anchors` put {kind!r} beside {model.type!r}, for "
                f"{name_some(items)}. Mix the types with slope 1 (`rasch`, `pcm`), or those with a "
                "slope for each item.",
            )
        if mixed[0].is_ordered and model.link_function != "logit":
            raise InputError("not_supported", f"{kind!r} has no probit link. Leave `link` out.")


def _require_covariates(model: ItemModel, responses: Responses) -> None:
    known = [] if responses.covariates is None else responses.covariates.columns
    if unknown := [name for name in model.regression if name not in known]:
        has = f"Their covariates are {name_some(known)}." if known else "They have no covariates."
        raise InputError(
            "unknown_covariate",
            f"`regression` names {name_some(unknown)}, which the data lack. {has} Give each such "
            "column with the data, under `covariates`.",
        )
    if len(set(model.regression)) < len(model.regression):
        raise InputError("invalid_option", "`regression` names a covariate twice. Name it once.")
    for name in model.regression:
        assert responses.covariates is not None
        require_plain_gaps(responses.covariates[name].filter(responses.heads > 0))
