"""Compares groups' own estimates with the reference's, linked on the items that do not differ."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Mask
from ogive_engine.items.constraints import Constraints

# An item leaves the anchors at this p-value, divided by the number of items.
IMPURE = 0.2
_DROPPED_AT_ONCE = 0.04  # share of the anchors


class Comparison(NamedTuple):
    gap: Floats  # (groups, items, columns): the focal group's parameters less the reference's
    covariance: Floats
    statistic: Floats
    p_value: Floats
    is_anchor: Mask


def compare(
    gap: Floats, covariance: Floats, usable: Mask, ways: Floats, constraints: Constraints
) -> Comparison:
    """Tests each item in its own directions, where the other anchors set the link.

    The groups are on nearly one scale already, so the link is a regression of the gaps on the two
    `ways` in which a change of scale moves them. The worst anchors leave it a few at a time: were
    all significant ones to go at once, a large sample would keep none.
    """
    ways = constraints.onto_own @ ways
    weighted = ways.swapaxes(2, 3) @ own_inverse(constraints, covariance)
    pull, stiffness = times(weighted, gap), weighted @ ways

    df, (statistic, p_value) = constraints.n_own, np.empty((2, *usable.shape))
    found = Comparison(gap.copy(), covariance.copy(), statistic, p_value, usable.copy())
    pending, n_usable = np.arange(len(gap)), usable.sum(axis=1, keepdims=True)
    while len(pending):
        is_anchor, n_items = found.is_anchor[pending], n_usable[pending]
        of_link = np.linalg.inv(_of_others(stiffness[pending], is_anchor) + 1e-9 * np.eye(2))
        moves = ways[pending] @ of_link
        linked = gap[pending] - times(moves, _of_others(pull[pending], is_anchor))
        spread = covariance[pending] + moves @ ways[pending].swapaxes(2, 3)
        found.gap[pending], found.covariance[pending] = linked, spread
        statistic[pending] = (linked * times(own_inverse(constraints, spread), linked)).sum(axis=2)
        p_value[pending] = chdtrc(df, statistic[pending])

        is_impure = is_anchor & (p_value[pending] < IMPURE / n_items)
        n_anchors = is_anchor.sum(axis=1, keepdims=True)
        spare = n_anchors - np.maximum((n_items + 1) // 2, 2)
        rank = np.where(is_impure, -statistic[pending] / df, 0).argsort().argsort()
        leaves = is_impure & (rank <= _DROPPED_AT_ONCE * n_anchors) & (rank < spare)
        found.is_anchor[pending] &= ~leaves
        pending = pending[leaves.any(axis=1)]
    return found


def own_inverse(constraints: Constraints, blocks: Floats) -> Floats:
    """Of each group's block of each item, over the item's own directions."""
    own, flat = np.tile(constraints.own, (len(blocks), 1, 1)), blocks.reshape(-1, *blocks.shape[2:])
    return (
        Constraints(own, np.empty((*own.shape[:2], 0))).own_covariance(flat).reshape(blocks.shape)
    )


def times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ab,...b->...a", matrices, vectors)  # type: ignore[no-any-return]


def _of_others(terms: Floats, is_anchor: Mask) -> Floats:
    """For each group and item, the sum over the other anchors."""
    terms = (terms.T * is_anchor.T).T
    return terms.sum(axis=1, keepdims=True) - terms  # type: ignore[no-any-return]
