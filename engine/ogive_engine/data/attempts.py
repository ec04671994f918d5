"""Every answer of a log, repeats included, with its time and its item's skills."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data import intake
from ogive_engine.data.forms import NOT_OBSERVED
from ogive_engine.data.skills import copies_for_skills, skills_of_items
from ogive_engine.errors import InputError

Times = Literal["clock", "order"]
_TOLD_APART = 0.95  # the share of answers with a time of their own, in a log of exact times
NO_SCORE = np.int8(NOT_OBSERVED)
# In seconds since 1970. A smaller number only gives the order, and a larger is in milliseconds.
FIRST_CLOCK_TIME, FIRST_IN_MILLISECONDS = 1e8, 1e11


@dataclass(frozen=True, eq=False)
class Attempts:
    """In the order submitted. The persons and items are positions among those submitted."""

    person: Ints
    item: Ints
    value: Floats | Ints  # not yet checked as scores
    time: pl.Series | None = None  # dates, or seconds; may have nulls
    times: Times | None = None
    skills: pl.Series | None = None  # a list for each item
    repeats_named: bool = False  # whether the user chose which attempt counts
    rater: pl.Series | None = None

    @classmethod
    def of_records(
        cls,
        person: Ints,
        item: Ints,
        score: Ints,
        n_items: int,
        time: ArrayLike | None,
        skill: ArrayLike | None,
        rater: ArrayLike | None,
    ) -> "Attempts":
        """A record that only names a further skill of an answer loses its score."""
        seconds, skills, times = None, None, None
        raters = None if rater is None else _one_each(rater, len(person), "rater")
        if time is not None:
            seconds = as_seconds(_one_each(time, len(person), "time"))
            times = kind_of_times(seconds)
        if skill is not None:
            names, texts = intake.numbered(_skill_names(skill, len(person)), "skill")
            skills = skills_of_items(item, names, texts.cast(pl.String), n_items)
            cells = pl.DataFrame({"person": person, "item": item, "value": score, "rater": raters})
            order = None if seconds is None else seconds.to_numpy()
            score = np.where(copies_for_skills(cells, order, names, skills), NO_SCORE, score)
        return cls(person, item, score, seconds if times else None, times, skills, rater=raters)

    def if_needed(self, n_repeats: int) -> "Attempts | None":
        """None if they say no more than the first attempts do, which stand in the order of rows."""
        return self if n_repeats or self.times or self.skills is not None else None

    @cached_property
    def logged_twice(self) -> Mask:
        """The rows that give an earlier one again, time and all. Where many answers to different
        items share a time, as under mere dates, such a row may well be another attempt."""
        twice = np.zeros(len(self.person), np.bool_)
        if self.time is None:
            return twice
        rows = pl.DataFrame({"person": self.person, "item": self.item, "value": self.value})
        rows = rows.with_columns(time=self.time)
        if np.diff(np.sort(rows.hash_rows().to_numpy())).all():  # much the quickest way to tell
            return twice
        counts = (self.value >= 0) & self.time.is_not_null().to_numpy()
        rows = rows.filter(counts)
        is_first = rows.to_struct().is_first_distinct()
        if rows.n_unique(["person", "time"]) >= _TOLD_APART * np.count_nonzero(is_first):
            twice[counts] = ~is_first.to_numpy()
        return twice

    def cells(self, order: Ints | slice = slice(None)) -> tuple[Ints, Ints, Ints, pl.Series | None]:
        """Persons, items, scores and raters."""
        raters = None if self.rater is None else self.rater[order]
        return self.person[order], self.item[order], self.value[order].astype(np.int8), raters

    def order_by_time(self) -> Ints | None:
        """None if the rows are in that order already."""
        seconds, person = self.seconds(), self.person
        if seconds is None or (is_later := seconds[1:] >= seconds[:-1]).all():
            return None
        if np.where(person[1:] == person[:-1], is_later, person[1:] > person[:-1]).all():
            return None
        return np.argsort(seconds, kind="stable")

    def seconds(self) -> Floats | None:
        return None if self.time is None else filled_times(as_seconds(self.time), self.person)


def filled_times(seconds: pl.Series, person: Ints) -> Floats:
    """An answer without a time comes just after the person's last with one."""
    if seconds.has_nulls():
        last = pl.col("time").max().over("person").fill_null(0.0) + 1e-3
        frame = pl.DataFrame({"person": person, "time": seconds})
        seconds = frame.select(pl.col("time").fill_null(last)).to_series()
    return seconds.to_numpy()


def kind_of_times(seconds: pl.Series) -> Times | None:
    if seconds.null_count() == len(seconds):
        return None
    return "clock" if (seconds >= FIRST_CLOCK_TIME).any() else "order"


def _one_each(values: Any, n_records: int, what: str) -> pl.Series:
    series = intake.as_series(values)
    if len(series) != n_records:
        raise InputError(f"invalid_{what}", f"Give one {what} for each record.")
    return series


def _skill_names(skill: ArrayLike, n_records: int) -> ArrayLike | pl.Series:
    series = _one_each(skill, n_records, "skill")
    if series.dtype.is_float() and (series == series.round()).all():  # whole numbers with gaps
        series = series.cast(pl.Int64)
    is_whole = series.dtype.is_integer() and not series.has_nulls()
    return series.to_numpy() if is_whole else series.cast(pl.String).fill_null("")


def as_seconds(time: pl.Series) -> pl.Series:
    try:
        if time.dtype == pl.String:
            time = time.str.to_datetime(time_zone="UTC")
        if time.dtype in (pl.Datetime, pl.Date):
            return time.dt.epoch("us") / 1e6
        seconds = time.cast(pl.Float64)
    except pl.exceptions.PolarsError:
        raise InputError(
            "invalid_time", "Give each `time` as a date and time, as ISO text, or as a number."
        ) from None
    if seconds.is_infinite().any():
        raise InputError("invalid_time", "A `time` is infinite.")
    return seconds / 1e3 if (seconds >= FIRST_IN_MILLISECONDS).any() else seconds
