"""What a scale records of each item: its posterior, its recent likelihood and its fit.

The columns are those of `Items.values`: the slope, the intercepts, then any asymptotes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ogive_engine.arrays import Floats, Ints, Mask

# How many responses a recent likelihood holds, by weight: more would dilute a recent change.
RECENT = 800
_SINGULAR = 1e-12  # an eigenvalue, as a share of the largest


@dataclass(frozen=True, eq=False)
class ByItem:
    """Arrays with a row for each item."""

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (getattr(self, field.name) for field in fields(self))

    @classmethod
    def none(cls, n_items: int, width: int) -> Self:
        """A vector, a matrix and two counts for each."""
        counts = np.zeros((2, n_items), np.int64)
        return cls(np.zeros((n_items, width)), np.zeros((n_items, width, width)), *counts)  # type: ignore[call-arg]

    def replaced(self, chosen: Mask, other: Self) -> Self:
        parts = zip(self, other, strict=True)
        return type(self)(*(np.where(chosen, new.T, old.T).T for old, new in parts))

    def without(self, chosen: Mask) -> Self:
        return type(self)(*((part.T * ~chosen).T for part in self))

    def resized(self, n_items: int, width: int) -> Self:
        return type(self)(*(resized(part, n_items, width) for part in self))


@dataclass(frozen=True, eq=False)
class ItemPosterior(ByItem):
    """A normal posterior of each item's parameters, with the scale taken as given."""

    values: Floats  # (items, columns), as in `Items`
    covariance: Floats  # (items, columns, columns): 0 in the directions that the model fixes
    n: Ints  # the responses behind it; 0 for an item without parameters
    through: Ints  # the last batch of the log that it has used


@dataclass(frozen=True, eq=False)
class RecentLikelihood(ByItem):
    """A weighted log likelihood of each item's responses, as a quadratic about given values.

    At a step x from them it has risen by gradient·x − xᵀ·information·x/2.
    """

    gradient: Floats  # (items, columns)
    information: Floats  # (items, columns, columns)
    weight: Floats  # summed over the responses
    squared_weight: Floats

    @property
    def n(self) -> Floats:
        """How many responses of equal weight would say as much: (Σw)²/Σw²."""
        return self.weight**2 / np.maximum(self.squared_weight, 1e-9)

    def faded(self, n_fresh: Ints) -> "RecentLikelihood":
        """So that with the fresh responses it comes to `RECENT`."""
        return self._times(np.clip((RECENT - n_fresh) / np.maximum(self.weight, 1), 0, 1))

    def plus(self, other: "RecentLikelihood") -> "RecentLikelihood":
        return RecentLikelihood(*map(np.add, self, other))

    def variance_adjusted(self) -> "RecentLikelihood":
        """Scaled so that the information is the gradient's variance, as in a plain likelihood."""
        return self._times(self.weight / np.maximum(self.squared_weight, 1e-9))

    def _times(self, factor: Floats) -> "RecentLikelihood":
        linear = ((part.T * factor).T for part in (self.gradient, self.information, self.weight))
        return RecentLikelihood(*linear, self.squared_weight * factor**2)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class FitSums(ByItem):
    """Weighted sums over each item's answers. The category is y, and the ability that the
    learner's other answers show is x. The residual r has the variance W."""

    n: Floats
    x: Floats
    y: Floats
    xx: Floats
    xy: Floats
    yy: Floats
    r: Floats
    rr: Floats
    w: Floats
    rr_by_w: Floats
    r_variance: Floats  # of Σr, which is ΣW under the squared weights

    @classmethod
    def none(cls, n_items: int, width: int = 0) -> Self:
        return cls(*np.zeros((len(fields(cls)), n_items)))

    def followed_by(self, fresh: "FitSums", most: int) -> "FitSums":
        """The earlier answers fade, so that with the fresh ones they come to `most`."""
        kept = np.where(fresh.n > 0, np.clip((most - fresh.n) / np.maximum(self.n, 1), 0, 1), 1)
        earlier = replace(self, r_variance=self.r_variance * kept)
        return FitSums(*(old * kept + new for old, new in zip(earlier, fresh, strict=True)))


@dataclass(frozen=True, eq=False)
class Marks(ByItem):
    """What has befallen each item."""

    corrected: Ints  # the correction that the parameters follow, in `ticks`; 0 for none
    changed_after: Ints  # the batch after which it drifted. Earlier answers are to another item.
    retired: Mask

    @classmethod
    def none(cls, n_items: int, width: int = 0) -> Self:
        return cls(
            np.zeros(n_items, np.int64), np.zeros(n_items, np.int64), np.zeros(n_items, np.bool_)
        )


@dataclass(frozen=True, eq=False)
class SlopePrior(ByItem):
    """The gradient that `slope_prior.py` has added to each item's log prior."""

    slope: Floats
    level: Floats
    focus: Floats  # the ability at which that prior took the logit to be independent of the slope

    @classmethod
    def none(cls, n_items: int, width: int = 0) -> Self:
        return cls(*np.zeros((3, n_items)))

    def about(self, focus: Floats, chosen: Mask) -> "SlopePrior":
        """The `chosen` items have just been estimated, under a plain prior with this focus."""
        return self.replaced(chosen, SlopePrior(0 * focus, 0 * focus, focus))


def slope_and_level(posterior: ItemPosterior, has_step: Mask) -> tuple[Floats, Floats]:
    """Each item's slope and mean intercept, (items, 2), and their covariance, (items, 2, 2)."""
    onto = np.zeros((len(has_step), 2, posterior.values.shape[1]))
    onto[:, 0, 0] = 1.0
    onto[:, 1, 1 : 1 + has_step.shape[1]] = has_step / has_step.sum(axis=1, keepdims=True)
    values = np.einsum("jab,jb->ja", onto, posterior.values)
    return values, onto @ posterior.covariance @ onto.transpose(0, 2, 1)


def logit_errors(posterior: ItemPosterior, has_step: Mask) -> Floats:
    """(items, 3), as in a `Bank`: the logit's variance at θ is least + by_slope·(θ − center)²."""
    (of_slope, of_both), (_, of_level) = slope_and_level(posterior, has_step)[1].transpose(1, 2, 0)
    center = -of_both / np.maximum(of_slope, 1e-300)
    return np.column_stack([np.maximum(of_level + center * of_both, 0), center, of_slope])


def inverse(blocks: Floats) -> Floats:
    """The Moore–Penrose inverse of each symmetric block."""
    if blocks.shape[1:] != (2, 2):
        return np.linalg.pinv(blocks, rtol=_SINGULAR, hermitian=True)  # type: ignore[return-value]
    # Most banks have a slope and an intercept, and LAPACK is slow on so many small blocks.
    a, b, d = blocks[:, 0, 0], blocks[:, 1, 0], blocks[:, 1, 1]
    determinant, largest = a * d - b * b, np.abs(a + d) / 2 + np.hypot((a - d) / 2, b)
    is_regular = np.abs(determinant) > _SINGULAR * largest**2
    # A block of rank 1 is λvvᵀ, and its inverse is vvᵀ/λ.
    entries = np.where(is_regular, [d, -b, -b, a], [a, b, b, d])
    divisor = np.where(is_regular, determinant, np.maximum(largest**2, 1e-300))
    return (entries / divisor).T.reshape(-1, 2, 2)


def resized(part: NDArray[Any], n_items: int, width: int) -> NDArray[Any]:
    """Only ordered models change in width, and their last columns are steps."""
    result = np.zeros((n_items, *[width] * (part.ndim - 1)), part.dtype)
    shared = tuple(slice(min(sizes)) for sizes in zip(part.shape, result.shape, strict=True))
    result[shared] = part[shared]
    return result
