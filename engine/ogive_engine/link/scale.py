"""All that one version of a bank hands on to the next."""

import json
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.repeats import NO_TIME


class Knowledge(NamedTuple):
    """A normal posterior of each item's parameters, with the scale taken as given."""

    values: Floats  # (items, columns), as in `Items`
    covariance: Floats  # (items, columns, columns): 0 in the directions that the model fixes
    n: Ints  # the responses behind it; 0 for an item without parameters
    through: Ints  # the last batch of the log that it has used

    @classmethod
    def none(cls, n_items: int, width: int) -> "Knowledge":
        counts = np.zeros((2, n_items), np.int64)
        return cls(np.zeros((n_items, width)), np.zeros((n_items, width, width)), *counts)

    def replaced(self, chosen: Mask, other: "Knowledge") -> "Knowledge":
        parts = zip(self, other, strict=True)
        return Knowledge(*(np.where(chosen, new.T, old.T).T for old, new in parts))

    def resized(self, n_items: int, width: int) -> "Knowledge":
        return Knowledge(*(resized(part, n_items, width) for part in self))


@dataclass(frozen=True, eq=False)
class Scale:
    item_ids: list[str]
    scores: Mask  # (items, MAX_SCORE + 1): the scores that stand for a category
    edited: Ints  # the edit of each item that its parameters describe, in `ticks`
    current: Knowledge
    baseline: Knowledge  # an earlier `current`, frozen so that slow drift shows against it
    prior: tuple[float, float]  # the mean and SD of ability at the first version
    population: tuple[float, float]  # and at this one

    @classmethod
    def empty(cls, prior: tuple[float, float] = (0.0, 1.0)) -> "Scale":
        scores, nothing = np.zeros((0, MAX_SCORE + 1), np.bool_), Knowledge.none(0, 2)
        return cls([], scores, np.zeros(0, np.int64), nothing, nothing, prior, prior)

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
        size = len(self.item_ids), width
        return replace(
            self, current=self.current.resized(*size), baseline=self.baseline.resized(*size)
        )

    def forgetting(self, chosen: Mask) -> "Scale":
        nothing = Knowledge.none(*self.current.values.shape)
        current, baseline = (k.replaced(chosen, nothing) for k in (self.current, self.baseline))
        return replace(self, current=current, baseline=baseline)

    def to_bytes(self) -> bytes:
        buffer = BytesIO()
        plain = json.dumps([self.item_ids, self.prior, self.population]).encode()
        arrays = self.scores, self.edited, *self.current, *self.baseline
        np.savez_compressed(buffer, np.frombuffer(plain, np.uint8), *arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scale":
        plain, scores, edited, *parts = np.load(BytesIO(data)).values()
        item_ids, prior, population = json.loads(plain.tobytes())
        knowledge = Knowledge(*parts[:4]), Knowledge(*parts[4:])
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
