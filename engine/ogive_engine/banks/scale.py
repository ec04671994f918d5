"""All that one version of a bank hands on to the next."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from io import BytesIO
from typing import Any, Self
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.typing import NDArray

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.repeats import NO_TIME
from ogive_engine.schema.learning import Learning

# How many responses a trail holds, by weight: more would dilute a recent change.
RECENT = 800
_SINGULAR = 1e-12  # an eigenvalue, as a share of the largest


@dataclass(frozen=True, eq=False)
class _ByItem:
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
class Evidence(_ByItem):
    """Weighted sums over each item's answers. The category is y, and the ability that the
    learner's other answers show is x. The residual r has the variance W."""

    n: Floats
    x: Floats
    y: Floats
    xx: Floats
    xy: Floats
    yy: Floats
    rr: Floats
    w: Floats
    rr_by_w: Floats

    @classmethod
    def none(cls, n_items: int, width: int = 0) -> Self:
        return cls(*np.zeros((len(fields(cls)), n_items)))

    def followed_by(self, fresh: "Evidence", most: int) -> "Evidence":
        """The earlier answers fade, so that with the fresh ones they come to `most`."""
        kept = np.where(fresh.n > 0, np.clip((most - fresh.n) / np.maximum(self.n, 1), 0, 1), 1)
        return Evidence(*(old * kept + new for old, new in zip(self, fresh, strict=True)))


@dataclass(frozen=True, eq=False)
class Marks(_ByItem):
    corrected: Ints  # the correction that the parameters follow, in `ticks`; 0 for none
    changed_after: Ints  # the batch after which it drifted. Earlier answers are to another item.
    retired: Mask

    @classmethod
    def none(cls, n_items: int, width: int = 0) -> Self:
        return cls(
            np.zeros(n_items, np.int64), np.zeros(n_items, np.int64), np.zeros(n_items, np.bool_)
        )


@dataclass(frozen=True, eq=False)
class Tilt(_ByItem):
    """The gradient that `tilt.py` has added to each item's log prior."""

    slope: Floats
    level: Floats

    @classmethod
    def none(cls, n_items: int, width: int = 0) -> Self:
        return cls(*np.zeros((2, n_items)))


_PARTS: dict[str, type[_ByItem]] = {
    "current": Knowledge,
    "baseline": Knowledge,
    "trail": Trail,
    "evidence": Evidence,
    "latest": Evidence,
    "marks": Marks,
    "tilt": Tilt,
}
_COUNTS = "n_refitted", "n_since_refit", "settled", "settled_from"


@dataclass(frozen=True, eq=False)
class Scale:
    item_ids: list[str]
    scores: Mask  # (items, MAX_SCORE + 1): the scores that stand for a category
    edited: Ints  # the edit of each item that its parameters describe, in `ticks`
    current: Knowledge
    baseline: Knowledge  # an earlier `current`, frozen so that slow drift shows against it
    trail: Trail  # of the responses since the baseline, about its values
    evidence: Evidence  # of its fit,
    latest: Evidence  # and the same from its last few answers
    marks: Marks
    tilt: Tilt
    skills: list[Sequence[str]]
    prior: tuple[float, float]  # the mean and SD of ability at the first version
    population: tuple[float, float]  # and among this one's fresh responses
    newcomers: tuple[float, float]  # and where a prediction starts
    learning: Learning | None = None  # None where ability is constant
    n_refitted: int = 0  # the answers that were last fitted as a whole
    n_since_refit: int = 0  # and those that nights have added
    # It has used every answer up to the batch `settled` that is dated `settled_from` or later.
    settled: int = 0
    settled_from: int = int(NO_TIME)

    @classmethod
    def empty(cls, prior: tuple[float, float] = (0.0, 1.0)) -> "Scale":
        parts: dict[str, Any] = {name: kind.none(0, 2) for name, kind in _PARTS.items()}
        parts |= dict.fromkeys(["prior", "population", "newcomers"], prior)
        scores = np.zeros((0, MAX_SCORE + 1), np.bool_)
        return cls([], scores, np.zeros(0, np.int64), skills=[], **parts)

    @property
    def known(self) -> Mask:
        return self.current.n > 0

    @property
    def has_step(self) -> Mask:
        """(items, steps), as in `Items`."""
        n_steps = np.maximum(self.scores.sum(axis=1) - 1, 1)
        return np.arange(n_steps.max()) < n_steps[:, None]  # type: ignore[no-any-return]

    def including(self, item_ids: list[str]) -> "Scale":
        """With the items that it lacks at the end, without parameters."""
        ids = list(dict.fromkeys([*self.item_ids, *item_ids]))
        added = len(ids) - len(self.item_ids)
        scores = np.pad(self.scores, ((0, added), (0, 0)))
        edited = np.append(self.edited, np.full(added, NO_TIME))
        skills = [*self.skills, *[()] * added]
        longer = replace(self, item_ids=ids, scores=scores, edited=edited, skills=skills)
        return longer.with_width(self.current.values.shape[1])

    def with_skills(self, skills: Mapping[str, Sequence[str]]) -> "Scale":
        """An item that is not among the `skills` keeps its own."""
        pairs = zip(self.item_ids, self.skills, strict=True)
        return replace(self, skills=[skills.get(name) or own for name, own in pairs])

    def with_width(self, width: int) -> "Scale":
        return self._each(lambda part: part.resized(len(self.item_ids), width))

    def forgetting(self, chosen: Mask) -> "Scale":
        return self._each(lambda part: part.without(chosen)) if chosen.any() else self

    def _each(self, change: Callable[[Any], Any]) -> "Scale":
        return replace(self, **{name: change(getattr(self, name)) for name in _PARTS})

    def to_bytes(self) -> bytes:
        buffer, learning = BytesIO(), self.learning and self.learning.model_dump()
        further: dict[str, Any] = {"skills": self.skills, "newcomers": self.newcomers}
        further |= {"learning": learning} | {name: getattr(self, name) for name in _COUNTS}
        plain = json.dumps([self.item_ids, self.prior, self.population, further]).encode()
        arrays = [array for name in _PARTS for array in getattr(self, name)]
        arrays = [np.frombuffer(plain, np.uint8), self.scores, self.edited, *arrays]
        # An `.npz`. Floats hardly compress, and numpy's own level takes much longer to find that.
        with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for at, array in enumerate(arrays):
                with archive.open(f"arr_{at}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scale":
        """The first release's end after the trail, and after the population."""
        plain, scores, edited, *arrays = np.load(BytesIO(data)).values()
        item_ids, prior, population, *rest = json.loads(plain.tobytes())
        further, size, parts = dict(*rest), len(item_ids), dict[str, Any]()
        for name, kind in _PARTS.items():
            own, arrays = arrays[: len(fields(kind))], arrays[len(fields(kind)) :]
            parts[name] = kind(*own) if own else kind.none(size, 0)
        learning = further.get("learning")
        return cls(
            item_ids,
            scores,
            edited,
            **parts,
            skills=further.get("skills", [()] * size),
            prior=tuple(prior),
            population=tuple(population),
            newcomers=tuple(further.get("newcomers", population)),
            learning=learning and Learning.model_validate(learning),
            **{name: further[name] for name in _COUNTS if name in further},
        )


def slope_and_level(knowledge: Knowledge, has_step: Mask) -> tuple[Floats, Floats]:
    """Each item's slope and mean intercept, and their covariance."""
    onto = np.zeros((len(has_step), 2, knowledge.values.shape[1]))
    onto[:, 0, 0] = 1.0
    onto[:, 1, 1 : 1 + has_step.shape[1]] = has_step / has_step.sum(axis=1, keepdims=True)
    values = np.einsum("jab,jb->ja", onto, knowledge.values)
    return values, onto @ knowledge.covariance @ onto.transpose(0, 2, 1)


def doubts_of(knowledge: Knowledge, has_step: Mask) -> Floats:
    """The errors of the items' logits, as the filter takes them."""
    (of_slope, of_both), (_, of_level) = slope_and_level(knowledge, has_step)[1].transpose(1, 2, 0)
    center = -of_both / np.maximum(of_slope, 1e-300)
    return np.column_stack([np.maximum(of_level + center * of_both, 0), center, of_slope])


def inverse(blocks: Floats) -> Floats:
    """Of each symmetric block, within the directions that it spans."""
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
