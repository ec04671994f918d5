"""Keeps the thresholds finite around a category that nobody chose, between two that some did.

The likelihood would push that category's chance to 0. Instead the distance between the steps into
and out of it stays as the starting values have it, which count half a person there, and the two
steps move as one. The category then costs no parameter.
"""

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.data.marks import unused_between
from ogive_engine.items.parameters import Items
from ogive_engine.schema.models import Anchor

# In logits. A graded category this narrow closes altogether in a batch that lacks it.
_NARROW = 0.1


def tie_around_unused(
    own: Floats, shared: Floats, totals: Floats, anchors: dict[int, Anchor], spared: Mask
) -> Floats:
    """Changes the items' `own` directions in place, and gives the `shared` ones that remain."""
    if totals.all():
        return shared
    unused = unused_between(totals) & ~spared[:, None]
    unused[[at for at, anchor in anchors.items() if anchor.thresholds]] = False
    tie_own(own, unused)
    rated = np.flatnonzero(shared[:, 1:].any(axis=(1, 2)))  # the items of a rating scale
    if not len(rated):
        return shared
    for category in np.flatnonzero(unused_between(totals[rated].sum(axis=0))).tolist():
        _hold_difference(shared, shared[rated[0], category] - shared[rated[0], category + 1])
    return shared.compress(shared.any(axis=(0, 1)), axis=2)


def tie_own(own: Floats, unused: Mask) -> None:
    """In place. `unused` is (items, categories)."""
    for item, category in np.argwhere(unused).tolist():
        _hold_difference(own[item], own[item, category] - own[item, category + 1])


def still_unused(items: Items, totals: Floats, is_new: Mask) -> Mask:
    """In a bank's fresh responses, the unused categories that earlier ones do not keep open."""
    unused = unused_between(totals)
    for item, category in np.argwhere(unused & ~is_new[:, None]).tolist():
        width = np.ptp(items.values[item, category : category + 2])
        unused[item, category] = items.layout.is_cumulative[item] and width < _NARROW
    return unused


def held_gap_covariance(items: Items, unused: Mask) -> Floats:
    """How little is known of the distances held, for a bank whose later data may fill them."""
    covariance = np.zeros((*items.values.shape, items.values.shape[1]))
    for item, category in np.argwhere(unused).tolist():
        steps = slice(category, category + 2)
        # A graded category's chance goes with the distance itself, any other's with its exponent.
        sd = 0.25 * np.ptp(items.values[item, steps]) if items.layout.is_cumulative[item] else 1.0
        covariance[item, steps, steps] += sd**2 * np.array([[1, -1], [-1, 1]])
    return covariance


def _hold_difference(directions: Floats, change: Floats) -> None:
    """Empties one direction, so that none changes the difference by its entry of `change`."""
    for last in np.flatnonzero(np.abs(change) > 1e-9)[-1:].tolist():
        directions -= directions[..., last, None] * (change / change[last])
