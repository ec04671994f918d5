"""Compares two groups' own estimates of the items, linked on those that do not differ."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.items.parameters import Items
from ogive_engine.solve.estimate import Estimate

# An item leaves the anchors at this p-value, divided by the number of items.
IMPURE = 0.2
_DROPPED_AT_ONCE = 0.04  # share of the anchors


class Comparison(NamedTuple):
    gap: Floats  # (items, columns): the focal group's parameters less the reference's
    covariance: Floats  # (items, columns, columns)
    statistic: Floats
    df: Ints
    is_anchor: Mask


def compare(
    reference: Estimate, focal: Estimate, pooled: Items, own: Floats, usable: Mask
) -> Comparison:
    """Lord's Wald tests, in each item's `own` directions.

    The two are on nearly one scale already, so the link is a regression of the gaps on the ways in
    which a change of scale moves the items. The worst anchors leave it a few at a time: were all
    significant ones to go at once, a large sample would keep none.
    """
    assert reference.covariance is not None
    assert focal.covariance is not None
    n_items, is_free = len(pooled), np.abs(own).sum(axis=1) > 0
    onto = own.transpose(0, 2, 1) / np.maximum((own**2).sum(axis=1), 1e-300)[:, :, None]
    blocks = reference.covariance.blocks[:n_items] + focal.covariance.blocks[:n_items]
    factors = [
        estimate.covariance.factor[:n_items]
        for estimate in (reference, focal)
        if estimate.covariance
    ]
    gaps = _Gaps(
        onto @ (focal.items.values - reference.items.values)[:, :, None],
        onto @ blocks @ onto.transpose(0, 2, 1),
        onto @ np.concatenate(factors, axis=2),
        onto @ pooled.scale_directions().transpose(1, 2, 0),
    )
    idle, df = ~is_free[:, None, :] * np.eye(own.shape[1]), is_free.sum(axis=1)
    # A first link with equal weights gives covariances that no arbitrary origin enters.
    unweighted = gaps.linked(usable[:, None, None] * np.eye(own.shape[1]))[1]
    precision = np.linalg.inv(unweighted + idle + 1e-12 * np.eye(own.shape[1]))
    is_anchor = usable.copy()
    while True:
        gap, covariance = gaps.linked(precision * is_anchor[:, None, None])
        solved = np.linalg.solve(covariance + idle + 1e-12 * np.eye(own.shape[1]), gap)
        statistic = (gap * solved).sum(axis=(1, 2))
        impure = np.flatnonzero(is_anchor & (chdtrc(df, statistic) < IMPURE / usable.sum()))
        spare = int(is_anchor.sum()) - max((int(usable.sum()) + 1) // 2, 2)
        if not len(impure) or spare <= 0:
            break
        n_dropped = min(1 + int(_DROPPED_AT_ONCE * is_anchor.sum()), spare)
        is_anchor[impure[np.argsort(-statistic[impure] / df[impure])[:n_dropped]]] = False
    in_parameters = own @ covariance @ own.transpose(0, 2, 1)
    return Comparison((own @ gap)[:, :, 0], in_parameters, statistic, df, is_anchor)


class _Gaps(NamedTuple):
    value: Floats  # (items, directions, 1)
    blocks: Floats  # with `factor`, their covariance
    factor: Floats
    ways: Floats  # (items, directions, 2): how a shift and a stretch of the scale move them

    def linked(self, weights: Floats) -> tuple[Floats, Floats]:
        """The residuals of the weighted regression, and each item's covariance of them."""
        ways, turned = self.ways, self.ways.transpose(0, 2, 1)
        pull = np.linalg.pinv((turned @ weights @ ways).sum(axis=0), 1e-10) @ turned @ weights
        factor = self.factor - ways @ np.tensordot(pull, self.factor, ([0, 2], [0, 1]))
        of_link = (pull @ self.blocks @ pull.transpose(0, 2, 1)).sum(axis=0)
        cross = ways @ pull @ self.blocks
        covariance = self.blocks - cross - cross.transpose(0, 2, 1) + ways @ of_link @ turned
        covariance += factor @ factor.transpose(0, 2, 1)
        return self.value - ways @ (pull @ self.value).sum(axis=0), covariance
