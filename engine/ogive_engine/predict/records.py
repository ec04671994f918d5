"""The records that a prediction is asked for, as columns."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data import intake
from ogive_engine.data.attempts import (
    FIRST_CLOCK_TIME,
    FIRST_IN_MILLISECONDS,
    as_seconds,
    filled_times,
)
from ogive_engine.data.skills import SEPARATOR
from ogive_engine.errors import InputError

# A list of dicts, a dict of columns, or a data frame.
Records = Sequence[Mapping[str, Any]] | Mapping[str, Any] | Any
Time = datetime | float | str | None
_FIELDS = "person", "item", "score", "time", "skill", "rater"


class Task(NamedTuple):
    """What a record is an answer to."""

    item: str
    skills: tuple[str, ...] = ()
    rater: str | None = None


class Asked(NamedTuple):
    """The records in the order given."""

    person: Ints
    person_ids: list[str]
    task: Ints
    tasks: list[Task]
    score: Ints  # −1 where it is left out
    seconds: Floats
    original: Ints  # each one's own place, or that of the record which it repeats for another skill

    @classmethod
    def of(cls, records: Records) -> "Asked":
        columns = _columns(records)
        if not columns.get("item"):
            raise InputError("no_records", "Give at least one record, each with its `item`.")
        size = len(columns["item"])
        blank = [None] * size
        persons, items, skills, raters = (
            [
                None if value is None or value != value else _text(value)
                for value in columns.get(name, blank)
            ]
            for name in ("person", "item", "skill", "rater")
        )
        if {len(column) for column in columns.values()} != {size} or None in items:
            raise InputError("no_records", "Give equally long columns, and each record's `item`.")
        if None in persons and any(persons):
            raise InputError("missing_id", f"Record {persons.index(None) + 1} has no person.")
        values = intake.as_numbers(columns.get("score", blank), "scores")
        score, _ = intake.checked_scores(values, lambda at: f"record {at + 1}")
        person, person_ids = _numbered(persons)
        seconds = np.zeros(size)
        if any(time is not None for time in columns.get("time", ())):
            seconds = filled_times(as_seconds(intake.as_series(columns["time"])), person)

        of_item: dict[str | None, set[str]] = {}
        pairs = set(zip(items, skills, strict=True))
        for item, skill in pairs:
            of_item.setdefault(item, set()).update(skill.split(SEPARATOR) if skill else ())
        task, distinct = _numbered(list(zip(items, raters, strict=True)))
        tasks = [Task(item, tuple(sorted(of_item[item] - {""})), rater) for item, rater in distinct]
        original = np.arange(size)
        if len(pairs) > len(of_item):
            answer = pl.DataFrame({"person": person, "task": task, "score": score, "time": seconds})
            # The nth row of each skill tells of the nth answer, as when a file is read.
            nth = pl.int_range(pl.len()).over(*answer.columns, "skill")
            numbered = answer.with_columns(skill=_numbered(skills)[0], row=original).with_columns(
                skill=nth
            )
            original = numbered.select(pl.col("row").min().over(*answer.columns, "skill"))[
                "row"
            ].to_numpy()
        return cls(person, person_ids, task, tasks, score, seconds, original)

    @property
    def has_clock(self) -> bool:
        return bool(self.seconds.max() >= FIRST_CLOCK_TIME)


def seconds_of(time: Time) -> float:
    """As a record's `time` is read; 0 for none."""
    if isinstance(time, int | float) and abs(time) < FIRST_IN_MILLISECONDS:
        return float(time)  # a series would take longer than the forecast
    return 0.0 if time is None else float(as_seconds(intake.as_series([time]))[0] or 0.0)


def _columns(records: Records) -> dict[str, list[Any]]:
    if isinstance(records, Sequence):
        return {name: [record.get(name) for record in records] for name in _FIELDS}
    given = getattr(records, "columns", records)
    return {name: intake.as_series(records[name]).to_list() for name in _FIELDS if name in given}


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _numbered(values: list[Any]) -> tuple[Ints, list[Any]]:
    places: dict[Any, int] = {}
    codes = [places.setdefault(value, len(places)) for value in values]
    return np.array(codes, np.int32), list(places)
