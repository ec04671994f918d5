"""Whose ability `scale` and `cuts` refer to, where no anchors bring a scale along."""

import numpy as np

from ogive_engine.data.responses import Responses
from ogive_engine.models.assembly import has_structure
from ogive_engine.schema.base import Notice
from ogive_engine.schema.grades import Grading
from ogive_engine.schema.models import ItemModel, RaschModel

# With this share of the table filled, the persons' common answers show how the groups differ.
_ONE_PAPER = 0.8


def with_cohort_as_standard(
    model: ItemModel, responses: Responses, grading: Grading
) -> tuple[ItemModel, list[Notice]]:
    """The first group would set the scale, so that asking for shares by group would move the cuts.

    Groups that sat different papers need their own populations, and there one of them must set it.
    """
    rests_on_items = isinstance(model, RaschModel) and model.origin != "persons"
    is_chosen = model.anchors or model.reference_group is not None or model.populations != "auto"
    has_groups = len(responses.group_labels) > 1 and not has_structure(model)
    if not (has_groups and (grading.scale or grading.cuts)) or is_chosen or rests_on_items:
        return model, []
    lengths = responses.lengths[responses.lengths > 0]
    if lengths.sum() >= _ONE_PAPER * len(lengths) * np.count_nonzero(responses.answered):
        return model.model_copy(update={"populations": "one"}), []
    message = (
        "Not all persons took the same items, so `scale` and `cuts` refer to the mean and SD of "
        "the first group, not of everybody. Choose that group with `reference_group`."
    )
    return model, [Notice(code="scale_of_one_group", message=message)]
