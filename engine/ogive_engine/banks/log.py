"""A bank's responses, as they arrived."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints, Mask, renumbered
from ogive_engine.data.responses import Responses
from ogive_engine.data.skills import SEPARATOR
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.inline import EPOCH, MICROSECOND
from ogive_engine.read.repeats import NO_TIME, find_repeats
from ogive_engine.schema.models import ItemModel


def ticks(time: datetime | None) -> int:
    """Microseconds since 1970. None is before everything."""
    return int(NO_TIME) if time is None else (time - EPOCH) // MICROSECOND


def is_binary(model: ItemModel) -> bool:
    return not model.traits.is_ordered


def scale_of(model: ItemModel) -> str:
    """Words the options that say what a model's parameters mean."""
    return f"{model.type!r}" + " with the probit link" * (model.link_function == "probit")


def highest_score(model: ItemModel) -> int | None:
    return 1 if is_binary(model) else model.max_score


@dataclass(frozen=True, eq=False)
class Log:
    """Equally long arrays with an entry per attempt, each person's in the order of arrival."""

    person_ids: pl.Series
    item_ids: list[str]
    person: Ints  # a position in `person_ids`
    item: Ints
    score: Ints
    time: Ints  # see `ticks`
    batch: Ints  # from 1, rising with each delivery: it tells what an earlier version has used
    skills: Sequence[Sequence[str]] | None = None  # beside `item_ids`
    dated: Mask | None = None  # False where `time` is only the date of arrival. None: nowhere.
    has_clock: bool = True  # else most times were sent as a mere order, and only keep that

    def where(self, chosen: Mask) -> "Log":
        return self if chosen.all() else self._at(np.flatnonzero(chosen))

    def _at(self, chosen: Ints) -> "Log":
        columns = "person", "item", "score", "time", "batch"
        kept = {name: getattr(self, name)[chosen] for name in columns}
        return replace(self, **kept, dated=None if self.dated is None else self.dated[chosen])

    def of_persons_with(self, chosen: Mask) -> Mask:
        """Every response of the persons who gave one of those chosen."""
        wanted = np.zeros(len(self.person_ids), np.bool_)
        wanted[self.person[chosen]] = True
        return wanted[self.person]

    def with_scores_among(
        self, scores: Mapping[str, tuple[int, ...]], of_others: tuple[int, ...] | range
    ) -> "Log":
        """The answers whose score is one of their item's."""
        kinds: dict[Sequence[int], int] = {}
        kind = [kinds.setdefault(scores.get(name, of_others), len(kinds)) for name in self.item_ids]
        allowed = np.zeros((len(kinds), MAX_SCORE + 1), np.bool_)
        for row, own in zip(allowed, kinds, strict=True):
            row[list(own)] = True
        return self.where(allowed[np.array(kind, np.int32)[self.item], self.score])

    def per_item(self, chosen: Mask) -> Ints:
        return np.bincount(self.item[chosen], minlength=len(self.item_ids))

    @property
    def n_persons(self) -> int:
        """Those with answers, in a log that is `in_order`."""
        return int(np.count_nonzero(np.diff(self.person))) + 1

    def responses(self) -> Responses:
        """With a row for each of the `person_ids`."""
        return Responses.from_indices(
            self.person, self.item, self.score, person_ids=self.person_ids, item_ids=self.item_ids
        )

    def without_absent_persons(self) -> "Log":
        """Whose `person_ids` are only those with answers."""
        persons, person = renumbered(self.person)
        return replace(self, person_ids=self.person_ids.gather(persons), person=person)

    def n_after(self, batch: int) -> int:
        return int(np.count_nonzero(self.batch > batch))

    def records(self) -> pl.DataFrame:
        """As a `Predictor` takes them."""
        skills = [SEPARATOR.join(own) for own in self.skills or [()] * len(self.item_ids)]
        columns = {
            "person": self.person_ids.gather(self.person),
            "item": pl.Series(self.item_ids, dtype=pl.String).gather(self.item),
            "skill": pl.Series(skills, dtype=pl.String).gather(self.item),
        }
        return pl.DataFrame(columns | {"score": self.score, "time": self.time / 1e6})

    def raw_scores(self) -> pl.Series:
        """Each person's sum over every attempt; null without any."""
        size = len(self.person_ids)
        sums = pl.Series("raw_score", np.bincount(self.person, self.score, size).astype(np.int64))
        return sums.set(pl.Series(np.bincount(self.person, minlength=size) == 0), None)

    def since_edits(self, edited_at: Mapping[str, datetime | None]) -> "Log":
        """The answers to each item in its present wording."""
        if not any(edited_at.values()):
            return self
        begins = np.array([ticks(edited_at.get(name)) for name in self.item_ids], np.int64)
        return self.where(self.time >= begins[self.item])

    def in_order(self) -> "Log":
        """Person by person, and each one's by time."""
        person, time = self.person, self.time
        is_next = person[1:] > person[:-1]
        if (is_next | (person[1:] == person[:-1]) & (time[1:] >= time[:-1])).all():
            return self
        keys = pl.DataFrame({"person": person, "time": time})
        order = keys.select(pl.arg_sort_by("person", "time", maintain_order=True))
        return self._at(order.to_series().to_numpy())

    @property
    def is_dated(self) -> bool:
        """Whether the times tell in which order most answers were given."""
        return self.dated is None or 2 * int(np.count_nonzero(self.dated)) > len(self.dated)

    @property
    def has_order(self) -> bool:
        """Whether anybody's answers are known to follow one another in time."""
        is_later = (self.person[1:] == self.person[:-1]) & (self.time[1:] > self.time[:-1])
        return self.is_dated and bool(is_later.any())

    def first_attempts(self) -> "Log":
        """Each person's first answer ever to each item."""
        repeat = find_repeats(self.person, self.item, self.time, "first")
        if not repeat.any():
            return self
        # An earlier attempt that arrives late takes its rival's place, and is not further evidence.
        pairs = pl.DataFrame({"person": self.person, "item": self.item, "batch": self.batch})
        batch = pairs.select(pl.col("batch").min().over("person", "item")).to_series().to_numpy()
        return replace(self, batch=batch).where(~repeat)
