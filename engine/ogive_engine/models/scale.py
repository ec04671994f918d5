"""Sets whatever part of each scale the anchors leave open: its origin, unit and direction."""

import numpy as np

from ogive_engine.items.specification import Specification
from ogive_engine.models.assembly import has_structure, open_parts
from ogive_engine.models.populations import Partition
from ogive_engine.schema.models import ItemModel
from ogive_engine.solve.estimate import Estimate

# Each item has a vote on the direction, up to this slope. So a few steep items that are keyed the
# wrong way cannot turn the scale over.
_FULL_VOTE = 0.5


def on_reported_scale(
    estimate: Estimate, model: ItemModel, specification: Specification, partition: Partition
) -> Estimate:
    """Of a marginal fit."""
    origin, unit = open_parts(estimate.ability)
    if getattr(model, "origin", "persons") != "persons":
        return estimate.centered_on_items(origin) if origin.any() else estimate
    is_pooled = partition.is_reference.sum() > 1 or has_structure(model)
    if model.traits.slopes == "shared" and unit.size > 1:
        unit = np.zeros_like(unit)  # one slope cannot follow several changes of unit
    if is_pooled and (origin.any() or unit.any()):
        sizes = partition.sizes * partition.is_reference
        estimate = estimate.centered_on_persons(sizes, origin, unit & origin)
    scale = np.full(len(estimate.items), estimate.ability.item_scale)
    votes = np.bincount(scale, estimate.items.slopes.clip(-_FULL_VOTE, _FULL_VOTE))
    is_reversed = (votes < 0) & (np.bincount(scale, specification.anchored) == 0)
    return (
        estimate.rescaled(0.0, np.where(is_reversed, -1.0, 1.0)) if is_reversed.any() else estimate
    )
