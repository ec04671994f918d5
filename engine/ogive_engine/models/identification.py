"""Refuses what the data cannot identify, and warns of what rests on an assumption."""

import numpy as np

from ogive_engine.ability.base import NARROWEST_SD
from ogive_engine.ability.groups import Groups
from ogive_engine.data.booklets import MOST_BOOKLETS
from ogive_engine.data.coding import Coding
from ogive_engine.data.design import Design
from ogive_engine.data.links import linked_sets, name_sets, sole_links
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some
from ogive_engine.items.specification import Specification, is_located
from ogive_engine.models.populations import LEAST_POPULATION, Partition
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel, Priors, RaschModel
from ogive_engine.solve.fit import MarginalFit


def origin_of(model: RaschModel) -> str:
    has_anchors = is_located(model, list(model.anchors)).any()
    if model.origin is not None and (model.origin == "anchors") != has_anchors:
        fault = "anchors already set the origin" if has_anchors else "no difficulty is anchored"
        raise InputError("invalid_origin", f"Leave out `origin` ({model.origin!r}): {fault}.")
    return model.origin or ("anchors" if has_anchors else "items")


def require_enough(coding: Coding, model: ItemModel, n_constant: int) -> None:
    responses = coding.responses
    held = is_located(model, responses.item_ids)
    if held.all():
        return
    # Each rater's score of an item counts toward that.
    least_items = (
        1 if responses.ratings and model.traits.slopes != "free" else model.traits.least_items
    )
    least_persons = 3 if model.traits.slopes == "one" else 5
    n_persons, n_varying = responses.heads.sum(), responses.n_items - n_constant
    if n_persons < least_persons:
        need = f"at least {least_persons} persons with responses, and the data have {n_persons:g}"
    elif n_varying < least_items:
        need = f"at least {least_items} items whose scores vary, and the data have {n_varying}"
    elif _most_answers(responses) < 2:
        need = "persons who answered at least 2 items, and each answered only one"
    else:
        return
    raise InputError("not_identified", f"The model {model.type!r} needs {need}.")


def _most_answers(responses: Responses) -> float:
    """Of any person who counts."""
    lengths = responses.lengths * (responses.heads > 0)
    return float(
        (np.bincount(responses.ratings.person, lengths) if responses.ratings else lengths).max()
    )


def require_conditional(responses: Responses, model: RaschModel) -> None:
    """What CML and JML need beyond that."""
    if isinstance(model.priors, Priors) or model.populations == "booklets":
        raise InputError(
            "invalid_option",
            f"The method {model.method!r} has no priors and no booklet populations. "
            'Leave those options out, or use `"method": "mml"`.',
        )
    sets = linked_sets(responses)
    anchored = np.bincount(sets, is_located(model, responses.item_ids)) > 0
    if sets.any() and not anchored.all():
        raise InputError(
            "not_linked",
            f"No person links these sets of items: {name_sets(responses.item_ids, sets)}. Add "
            "common items, anchor an item of each set, or calibrate each set alone. If their "
            'takers come from one population, `"method": "mml"` can link them by that.',
        )


def links_populations(partition: Partition, specification: Specification) -> bool:
    """Whether items and anchors put all the populations on one scale."""
    if len(partition.labels) == 1:
        return True
    sets = linked_sets(partition.responses, partition.population)
    return not sets.any() or bool((np.bincount(sets, specification.located) > 0).all())


def require_linked_populations(partition: Partition, specification: Specification) -> None:
    if not links_populations(partition, specification):
        sets = linked_sets(partition.responses, partition.population)
        raise InputError(
            "not_linked",
            "These sets of items were taken by different populations and share no person: "
            f"{name_sets(partition.responses.item_ids, sets)}. An abler population cannot be told "
            'from easier items. Add common items or anchors, or use `"populations": "one"`.',
        )


def unlinked_notices(responses: Responses, given: Specification) -> list[Notice]:
    sets, notices = linked_sets(responses), []
    if sets.any() and not (np.bincount(sets, given.located) > 0).all():
        message = (
            "No person links these sets of items, so only the assumption that their takers come "
            f"from one population puts them on one scale: {name_sets(responses.item_ids, sets)}."
        )
        apart = np.flatnonzero(sets != np.bincount(sets).argmax())
        names = [responses.item_ids[at] for at in apart]
        notices.append(Notice(code="not_linked", message=message, items=names))
    return notices


def marginal_notices(fit: MarginalFit, responses: Responses) -> list[Notice]:
    given, ability = fit.model.specification, fit.model.ability
    notices = unlinked_notices(responses, given)
    if (
        isinstance(ability, Groups)
        and not ability.free.reshape(2, -1)[1, int(not given.unit_is_fixed) :].all()
    ):
        message = (
            "A population has too few persons to estimate its spread, so that was assumed. "
            "EAP and MAP scores rest on it; WLE scores do not."
        )
        notices.append(Notice(code="population_assumed", message=message))
    if isinstance(ability, Groups) and ability.imaginary:
        message = (
            "A small group's answers cannot settle its mean or SD, so each group was drawn toward "
            "the others, as by one more person. Compare small groups with care."
        )
        notices.append(Notice(code="populations_shrunk", message=message))
    if (fit.estimate.populations.sd <= 1.02 * NARROWEST_SD * given.spread).any():
        message = "A population's abilities vary no more than chance would; its SD is at the floor."
        notices.append(Notice(code="no_variation", message=message))
    return notices


def link_notices(partition: Partition, design: Design, model: ItemModel) -> list[Notice]:
    responses = partition.responses
    anchored = is_located(model, responses.item_ids)
    part = partition.population if design.booklet is None else design.booklet
    if part.max() >= MOST_BOOKLETS:  # so many groups are schools, say, which share their tests
        part = np.zeros_like(part)
    if not part.any() and anchored.sum() != 1:
        return []
    names = [responses.item_ids[at] for at in sole_links(responses, part, anchored)]
    message = (
        "Only one item links some persons to the others, or to the anchors' scale: "
        f"{name_some(names)}. If it works differently for them, all their scores are off by as "
        "much, and neither a check nor a standard error can show it. Add common items or anchors."
    )
    return [Notice(code="weak_link", message=message, items=names)] if names else []


def conditional_notices(model: RaschModel) -> list[Notice]:
    if model.design == "fixed":
        return []
    message = (
        f"Earlier answers seem to have chosen later items, which biases {model.method!r}. Use "
        '`"method": "mml"`, or set `"design": "fixed"` if the items did not depend on the answers.'
    )
    return [Notice(code="adaptive_design", message=message)]


def group_notices(partition: Partition) -> list[Notice]:
    if not partition.merged:
        return []
    message = (
        f"These groups have fewer than {LEAST_POPULATION} persons, or only extreme scores, and "
        f"count as part of the reference population: {name_some(partition.merged)}."
    )
    return [Notice(code="groups_merged", message=message)]
