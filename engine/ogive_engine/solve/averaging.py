"""What the likelihood loses, on average, to the errors of thin items, in a form that fits can use.

The loss is tr(covariance · information)/2 for each item. As a function of the item and its takers
it is matched, to first order, by a flatter curve and by the two further terms of `ItemErrors`.
"""

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.items.distribution import LEVEL, Posteriors
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import ItemErrors, Items

_LEAST_SPREAD = 1e-3  # the variance of an item's takers' abilities, which may be just one's
# What a binary answer tells of its logit, as `Items.attenuation` assumes. An answer that tells
# more, as one in many categories does, is blurred as much more by the same error.
_USUAL_INFORMATION = 0.22


def item_errors(
    items: Items,
    information: Floats,
    posteriors: Posteriors,
    focus: Floats,
    takers: Floats,
    thin: Mask,
) -> ItemErrors:
    """`information` is that of the complete data, and the `posteriors` are about the `focus`."""
    size, center = takers[0], takers[1] / takers[0]
    spread = np.maximum(takers[2] / size - center**2, _LEAST_SPREAD)
    # An error matters for the takers whose answers are in doubt: their mean and variance.
    of_level = information[:, items.steps, items.steps].sum(axis=(1, 2)) + 1e-12
    middle = information[:, SLOPE, items.steps].sum(axis=1) / of_level
    width = (information[:, SLOPE, SLOPE] / of_level - middle**2).clip(0, spread)

    covariance, apart = posteriors.covariance, middle - focus
    of_slope = covariance[:, SLOPE, SLOPE]
    variance = covariance[:, LEVEL, LEVEL] + 2 * apart * covariance[:, SLOPE, LEVEL]
    variance += (apart**2 + width) * of_slope
    variance *= np.maximum(of_level / size / _USUAL_INFORMATION, 1)

    # The slope's error costs half its reliability. That grows as the takers spread, but less than
    # their variance does, since the outer ones are in no doubt; and a steeper slope lessens it.
    reliability, growth = posteriors.reliability[:, SLOPE] * thin, width / spread
    by_slope = reliability * (1 - growth) * items.slopes / (items.slopes**2 + of_slope + 1e-12)
    return ItemErrors(variance * thin, reliability * growth / (size * spread), center, by_slope)
