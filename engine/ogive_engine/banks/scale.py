"""All that one version of a bank hands on to the next."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from io import BytesIO
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.banks.by_item import (
    ByItem,
    FitSums,
    ItemPosterior,
    Marks,
    RecentLikelihood,
    SlopePrior,
)
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.repeats import NO_TIME
from ogive_engine.schema.learning import Learning

_PARTS: dict[str, type[ByItem]] = {
    "current": ItemPosterior,
    "baseline": ItemPosterior,
    "recent": RecentLikelihood,
    "fit_sums": FitSums,
    "latest_fit_sums": FitSums,
    "marks": Marks,
    "slope_prior": SlopePrior,
}
_COUNTS = "n_refitted", "n_since_refit", "settled", "settled_from"


class Debuts(NamedTuple):
    """What `targeting.py` learns from: the latest new items' first nights, oldest first."""

    for_takers: Floats  # the logit of a usual item of its skill, for its takers
    for_everyone: Floats
    found: Floats  # how much higher its own seemed for them,
    error: Floats  # with this variance
    spread: Floats  # the SD of usual items' logits

    @classmethod
    def none(cls) -> "Debuts":
        return cls(*np.empty((5, 0)))


@dataclass(frozen=True, eq=False)
class Scale:
    item_ids: list[str]
    scores: Mask  # (items, MAX_SCORE + 1): the scores that stand for a category
    edited: Ints  # the edit of each item that its parameters describe, in `ticks`
    current: ItemPosterior
    baseline: ItemPosterior  # an earlier `current`, frozen so that slow drift shows against it
    recent: RecentLikelihood  # of the responses since the baseline, about its values
    fit_sums: FitSums  # for its item fit,
    latest_fit_sums: FitSums  # and the same from its last few answers
    marks: Marks
    slope_prior: SlopePrior
    skills: list[Sequence[str]]
    prior: tuple[float, float]  # the mean and SD of ability at the first version
    population: tuple[float, float]  # and among this one's fresh responses
    newcomers: tuple[float, float]  # and where a prediction starts
    learning: Learning | None = None  # None where ability is constant
    debuts: Debuts = field(default_factory=Debuts.none)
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

    def categories(self, item: Ints, score: Ints) -> Ints:
        """Of each answer: the rank of its score among its item's."""
        rank = (self.scores.cumsum(axis=1) - 1).astype(np.int8)
        return rank[item, score]  # type: ignore[no-any-return]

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
        further["debuts"] = [own.tolist() for own in self.debuts]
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
        """The first release's arrays end after `recent`, and its JSON after the population."""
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
            debuts=Debuts(*np.array(further.get("debuts", Debuts.none()))),
            **{name: further[name] for name in _COUNTS if name in further},
        )
