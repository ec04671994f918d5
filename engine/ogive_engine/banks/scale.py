"""All that one version of a bank hands on to the next."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from io import BytesIO
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.repeats import NO_TIME

# How many responses a trail holds, by weight: more would dilute a recent change.
RECENT = 800


@dataclass(frozen=True, eq=False)
class _ByItem:
    """A vector, a matrix and two counts for each item."""

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (getattr(self, field.name) for field in fields(self))

    @classmethod
    def none(cls, n_items: int, width: int) -> Self:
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
class Knowledge(_ByItem):
    """A normal posterior of each item's parameters, with the scale taken as given."""

    values: Floats  # (items, columns), as in `Items`
    covariance: Floats  # (items, columns, columns): 0 in the directions that the model fixes
    n: Ints  # the responses behind it; 0 for an item without parameters
    through: Ints  # the last batch of the log that it has used


@dataclass(frozen=True, eq=False)
class Trail(_ByItem):
    """A weighted log likelihood of each item's responses, as a quadratic about given values."""

    gradient: Floats
    information: Floats
    weight: Floats  # summed over the responses
    squared_weight: Floats

    @property
    def n(self) -> Floats:
        """How many responses of equal weight would say as much."""
        return self.weight**2 / np.maximum(self.squared_weight, 1e-9)

    def making_room(self, n_fresh: Ints) -> "Trail":
        """Faded, so that with the fresh responses it comes to `RECENT`."""
        return self._times(np.clip((RECENT - n_fresh) / np.maximum(self.weight, 1), 0, 1))

    def plus(self, other: "Trail") -> "Trail":
        return Trail(*map(np.add, self, other))

    def at_full_strength(self) -> "Trail":
        """Scaled so that the information is the gradient's variance, as in a plain likelihood."""
        return self._times(self.weight / np.maximum(self.squared_weight, 1e-9))

    def _times(self, factor: Floats) -> "Trail":
        linear = ((part.T * factor).T for part in (self.gradient, self.information, self.weight))
        return Trail(*linear, self.squared_weight * factor**2)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class Scale:
    item_ids: list[str]
    scores: Mask  # (items, MAX_SCORE + 1): the scores that stand for a category
    edited: Ints  # the edit of each item that its parameters describe, in `ticks`
    current: Knowledge
    baseline: Knowledge  # an earlier `current`, frozen so that slow drift shows against it
    trail: Trail  # of the responses since the baseline, about its values
    prior: tuple[float, float]  # the mean and SD of ability at the first version
    population: tuple[float, float]  # and at this one

    @classmethod
    def empty(cls, prior: tuple[float, float] = (0.0, 1.0)) -> "Scale":
        scores, nothing = np.zeros((0, MAX_SCORE + 1), np.bool_), Knowledge.none(0, 2)
        return cls(
            [], scores, np.zeros(0, np.int64), nothing, nothing, Trail.none(0, 2), prior, prior
        )

    @property
    def known(self) -> Mask:
        return self.current.n > 0

    def including(self, item_ids: list[str]) -> "Scale":
        """With the items that it lacks at the end, without parameters."""
        ids = list(dict.fromkeys([*self.item_ids, *item_ids]))
        added = len(ids) - len(self.item_ids)
        scores = np.pad(self.scores, ((0, added), (0, 0)))
        edited = np.append(self.edited, np.full(added, NO_TIME))
        longer = replace(self, item_ids=ids, scores=scores, edited=edited)
        return longer.with_width(self.current.values.shape[1])

    def with_width(self, width: int) -> "Scale":
        return self._each(lambda part: part.resized(len(self.item_ids), width))

    def forgetting(self, chosen: Mask) -> "Scale":
        return self._each(lambda part: part.without(chosen))

    def _each(self, change: Callable[[Any], Any]) -> "Scale":
        current, baseline, trail = map(change, (self.current, self.baseline, self.trail))
        return replace(self, current=current, baseline=baseline, trail=trail)

    def to_bytes(self) -> bytes:
        buffer = BytesIO()
        plain = json.dumps([self.item_ids, self.prior, self.population]).encode()
        arrays = self.scores, self.edited, *self.current, *self.baseline, *self.trail
        np.savez_compressed(buffer, np.frombuffer(plain, np.uint8), *arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scale":
        plain, scores, edited, *parts = np.load(BytesIO(data)).values()
        item_ids, prior, population = json.loads(plain.tobytes())
        knowledge = Knowledge(*parts[:4]), Knowledge(*parts[4:8]), Trail(*parts[8:])
        return cls(item_ids, scores, edited, *knowledge, tuple(prior), tuple(population))


def inverse(blocks: Floats) -> Floats:
    """Of each symmetric block, within the directions that it spans."""
    return np.linalg.pinv(blocks, rtol=1e-12, hermitian=True)  # type: ignore[return-value]


def resized(part: NDArray[Any], n_items: int, width: int) -> NDArray[Any]:
    """Only ordered models change in width, and their last columns are steps."""
    result = np.zeros((n_items, *[width] * (part.ndim - 1)), part.dtype)
    shared = tuple(slice(min(sizes)) for sizes in zip(part.shape, result.shape, strict=True))
    result[shared] = part[shared]
    return result
