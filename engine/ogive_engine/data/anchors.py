"""Keeps those anchors that the data hold, so that last year's whole export can serve."""

import numpy as np

from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel


def with_anchors_sets(model: ItemModel, responses: Responses) -> tuple[ItemModel, list[Notice]]:
    """Anchors bring their dimensions and testlets, without which their slopes mean something else.

    One that the model already lists stays where it is.
    """
    notices = []
    for field in "dimension", "testlet":
        named: dict[str, list[str]] = getattr(model, f"{field}s")
        listed = {item for items in named.values() for item in items}
        brought = {
            item: own
            for item, anchor in model.anchors.items()
            if (own := getattr(anchor, field)) and item not in listed
        }
        sets = {name: list(items) for name, items in named.items()}
        for item, name in brought.items():
            sets.setdefault(name, []).append(item)
        if not brought or (field == "dimension" and len(sets) == 1):
            continue
        message = (
            f"The anchors were calibrated in the {field}s {name_some(sorted({*brought.values()}))}"
            f", which hold here too. To fit without, remove their `{field}`."
        )
        if field == "testlet":
            alone = {name for name in sets.keys() - named.keys() if len(sets[name]) < 2}
            sets = {name: items for name, items in sets.items() if name not in alone}
            if alone:
                message += (
                    f" Of {name_some(sorted(alone))} only one item is left, which counts as untied "
                    "and so may seem too flat."
                )
        elif loose := sorted(set(_answered(responses)) - listed - brought.keys()):
            raise InputError(
                "invalid_dimensions",
                f"The anchors were calibrated in the dimensions {name_some(list(sets))}. Add the "
                f"other items to those, under `dimensions` or in a sheet: {name_some(loose)}.",
            )
        model = model.model_copy(update={f"{field}s": sets})
        notices.append(Notice(code=f"anchors_{field}s", message=message))
    if model.dimensions and model.testlets and notices:
        raise InputError(
            "not_supported",
            "With those that the anchors bring, the model has both `dimensions` and `testlets`, "
            "which cannot be combined. Use the model that the anchors came from.",
        )
    return model, notices


def _answered(responses: Responses) -> list[str]:
    return [responses.item_ids[at] for at in np.flatnonzero(responses.answered)]


def with_common_anchors(model: ItemModel, responses: Responses) -> tuple[ItemModel, list[Notice]]:
    """The model without the anchors that nobody answered, and a notice that lists them."""
    if not model.anchors:
        return model, []
    answered = set(_answered(responses))
    common = {name: anchor for name, anchor in model.anchors.items() if name in answered}
    if not common:
        raise InputError(
            "invalid_anchor",
            f"No anchor is an item that somebody answered, so none can fix the scale. The anchors "
            f"are {name_some(list(model.anchors), 4)}, and the items "
            f"{name_some(responses.item_ids, 4)}. Give the common items the same ids.",
        )
    if not (unused := [name for name in model.anchors if name not in common]):
        return model, []
    # An anchor brings its type and direction into the model, and takes them away again.
    absent = set(unused) - set(responses.item_ids)
    kept = {
        "anchors": common,
        "reverse": [name for name in model.reverse if name not in absent],
        "item_types": {name: kind for name, kind in model.item_types.items() if name not in absent},
    }
    message = (
        f"The scale rests on {len(common):,} of the {len(model.anchors):,} anchors. The others are "
        f"not in the data or have no responses, and were passed over: {name_some(unused)}."
    )
    notice = Notice(code="unused_anchors", message=message, items=unused)
    return model.model_copy(update=kept), [notice]
