"""Raters' severities (Linacre's many-facet model).

A severity s is added to each threshold, so the step logits are a(θ − s) + c_k. The E-step sees
each *pair* of an item and a rater as an item of its own, and needs to know nothing of raters.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.layout import Layout
from ogive_engine.items.parameters import Items


@dataclass(frozen=True, eq=False)
class Raters:
    item: Ints  # of each pair
    rater: Ints
    layout: Layout  # of the pairs
    by_item: csr_array  # (items, pairs), which adds over each item's pairs
    severity: Floats  # (raters,), with mean 0 unless some are held
    is_held: Mask
    variance: Floats | None = None  # of each severity, where curves are to average over it
    # The items', by which that counts in logits. If these followed the estimates, the objective
    # would have a gradient that no step knows of.
    slopes: Floats | None = None

    @classmethod
    def of(cls, items: Items, item: Ints, rater: Ints) -> "Raters":
        pairs = np.arange(len(item))
        by_item = csr_array((np.ones(len(item)), (item, pairs)), shape=(len(items), len(item)))
        severity = np.zeros(int(rater.max()) + 1)
        return cls(item, rater, items.layout.take(item), by_item, severity, severity != 0)

    def holding(self, severity: Floats) -> "Raters":
        """With these severities fixed, except where they are NaN."""
        return replace(self, severity=np.nan_to_num(severity), is_held=~np.isnan(severity))

    @property
    def are_centered(self) -> bool:
        return not self.is_held.any()

    @property
    def n_free(self) -> int:
        return int((~self.is_held).sum()) - self.are_centered

    def __len__(self) -> int:
        return len(self.severity)

    def at(self, severity: Floats) -> "Raters":
        return replace(self, severity=severity)

    def of_pairs(self, items: Items, item: Ints, chosen: Ints) -> "Raters":
        """With only the `chosen` pairs, whose `item` is now a place among these `items`."""
        some = Raters.of(items, item, self.rater[chosen])
        if self.slopes is not None:
            slopes = np.zeros(len(items))
            slopes[item] = self.slopes[self.item[chosen]]
            some = replace(some, slopes=slopes)
        return replace(some, severity=self.severity, is_held=self.is_held, variance=self.variance)

    def pairs(self, items: Items) -> Items:
        values = items.values[self.item]
        errors = items.errors and items.errors.take(self.item)
        if errors and self.variance is not None:
            slopes = items.slopes if self.slopes is None else self.slopes
            own = slopes[self.item] ** 2 * self.variance[self.rater]
            errors = errors._replace(logit_variance=errors.logit_variance + own)
        return Items(self.layout, values, errors).rescaled(-self.severity[self.rater], 1.0)

    def jacobians(self, items: Items) -> Floats:
        """Of each pair's values by its item's and the severity: (pairs, columns, columns + 1)."""
        width, has_step = items.layout.width, self.layout.has_step
        jacobians = np.tile(np.eye(width, width + 1), (len(self.item), 1, 1))
        jacobians[:, items.steps, SLOPE] = -self.severity[self.rater, None] * has_step
        jacobians[:, items.steps, width] = -items.slopes[self.item, None] * has_step
        return jacobians

    def sum_by_item(self, of_pairs: Floats) -> Floats:
        sums = self.by_item @ of_pairs.reshape(len(of_pairs), -1)
        return sums.reshape(-1, *of_pairs.shape[1:])  # type: ignore[no-any-return]

    def sum_by_rater(self, of_pairs: Floats) -> Floats:
        return np.bincount(self.rater, of_pairs, len(self))  # type: ignore[return-value]
