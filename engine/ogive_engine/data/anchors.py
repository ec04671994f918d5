"""Keeps those anchors that the data hold, so that last year's whole export can serve."""

import numpy as np

from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError, name_some
from ogive_engine.schema.base import Notice
from ogive_engine.schema.models import ItemModel


def with_common_anchors(model: ItemModel, responses: Responses) -> tuple[ItemModel, list[Notice]]:
    """The model without the anchors that nobody answered, and a notice that lists them."""
    if not model.anchors:
        return model, []
    answered = {responses.item_ids[at] for at in np.flatnonzero(responses.answered)}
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
