"""Data that come inside a request: a matrix, records or a table of numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NotRequired, Self
from unicodedata import normalize

import numpy as np
import polars as pl
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.errors import InputError, name_some
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.assemble import TIME, assemble, check_size, is_binary, narrow
from ogive_engine.read.dataset import Dataset
from ogive_engine.read.options import Repeats
from ogive_engine.read.repeats import NO_TIME, find_repeats
from ogive_engine.schema.base import Options

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# One error a list is enough: a hundred thousand would take seconds to build and megabytes to send.
_FIRST_ERROR = Field(fail_fast=True)


def _as_text(value: Any) -> Any:
    """Spells an id as the file reader does, so that both name the same person."""
    if isinstance(value, str):
        return normalize("NFC", value.strip())
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (int, float) else value


_Text = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
Id = Annotated[_Text, BeforeValidator(_as_text, json_schema_input_type=_Text | float)]
Time = Annotated[datetime, AfterValidator(lambda t: t if t.tzinfo else t.replace(tzinfo=UTC))]
Matrix = Annotated[list[Annotated[list[float | None], _FIRST_ERROR]], _FIRST_ERROR]
Ids = Annotated[list[Id], _FIRST_ERROR]


# A dict, because a model apiece would triple the time that a batch takes to parse.
@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class ResponseRecord(TypedDict):
    """One answer. A time is ISO text (UTC unless it says otherwise) or epoch seconds or ms."""

    person: Id
    item: Id
    score: float | None
    time: NotRequired[Time | None]
    event_id: NotRequired[Id | None]


Records = Annotated[list[ResponseRecord], _FIRST_ERROR, Field(min_length=1)]


class InlineData(Options):
    """At most one of `responses`, `records` and `observations`."""

    responses: Matrix | None = Field(None, description="A row per person; null: not observed.")
    observations: Matrix | None = Field(None, description="A row of real numbers per person.")
    items: Ids | None = Field(None, description="An id per column. Left out: item1, …")
    persons: Ids | None = Field(None, description="An id per row. Left out: 1, 2, …")
    records: Records | None = Field(None, description="A record per response.")
    missing: list[float] = Field([], max_length=100, description="Codes for 'not observed'.")
    repeats: Repeats = Field("first", description="Which of a person's answers to an item counts.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(form is not None for form in (self.responses, self.observations, self.records)) > 1:
            raise ValueError("give only one of `responses`, `records` and `observations`")
        if self._matrix is None and (self.items is not None or self.persons is not None):
            raise ValueError("`items` and `persons` go with `responses` or `observations`")
        return self

    @property
    def _matrix(self) -> list[list[float | None]] | None:
        return self.observations if self.responses is None else self.responses

    @property
    def has_data(self) -> bool:
        return self.records is not None or self._matrix is not None

    def dataset(self) -> Dataset:
        if self.records is not None:
            return from_records(self.records, self.repeats, self.missing)
        return from_matrix(self._matrix or [], self.items, self.persons, self.repeats, self.missing)


def from_records(
    records: Sequence[ResponseRecord], repeats: Repeats = "first", missing: Sequence[float] = ()
) -> Dataset:
    persons, person = _number(record["person"] for record in records)
    items, item = _number(record["item"] for record in records)
    check_size(len(persons), len(items))
    value = np.array([record["score"] for record in records], dtype=np.float64)
    row = np.flatnonzero(_is_observed(value, missing)).astype(np.uint32)
    person, item = person[row], item[row]
    cells: dict[str, Any] = {"person": person, "item": item, "value": narrow(value[row])}

    scored = [records[index] for index in row.tolist()]
    times, order = [record.get("time") for record in scored], None
    if any(times):
        ticks = [None if time is None else (time - EPOCH) // MICROSECOND for time in times]
        order = np.array([NO_TIME if tick is None else tick for tick in ticks])
        cells["time"] = pl.Series(ticks, dtype=TIME)
    if any(event_ids := [record.get("event_id") for record in scored]):
        cells["event_id"] = pl.Series(event_ids, dtype=pl.String)
    repeat = find_repeats(person, item, order, repeats)
    return assemble(persons, items, _with_rows(cells, row), repeat, repeats, [], layout="long")


def from_matrix(
    rows: Sequence[Sequence[float | None]],
    item_ids: Sequence[str] | None = None,
    person_ids: Sequence[str] | None = None,
    repeats: Repeats = "first",
    missing: Sequence[float] = (),
) -> Dataset:
    if item_ids is None:
        item_ids = [f"item{n + 1}" for n in range(len(rows[0]) if rows else 0)]
    if person_ids is None:
        person_ids = [str(n + 1) for n in range(len(rows))]
    _check_shape(rows, item_ids, person_ids)
    persons, person = _number(person_ids)
    items, _ = _number(item_ids)
    values = np.array(rows, dtype=np.float64).reshape(len(rows), len(items))
    observed = _is_observed(values, missing)
    row, item = (index.astype(np.uint32) for index in np.nonzero(observed))
    cells = {"person": person[row], "item": item, "value": narrow(values[observed])}
    repeat = find_repeats(person[row], item, None, repeats) if len(persons) < len(rows) else None
    return assemble(persons, items, _with_rows(cells, row), repeat, repeats, [], layout="wide")


def _check_shape(
    rows: Sequence[Sequence[float | None]], item_ids: Sequence[str], person_ids: Sequence[str]
) -> None:
    check_size(len(rows), len(item_ids))
    if len(person_ids) != len(rows):
        raise InputError(
            "wrong_length",
            f"`persons` has {len(person_ids):,} ids for {len(rows):,} rows. Give one id per row.",
        )
    if twice := [name for name, n in Counter(item_ids).items() if n > 1]:
        raise InputError(
            "duplicate_items", f"`items` repeats {name_some(twice)}. Give each column its own id."
        )
    for index, row in enumerate(rows):
        if len(row) != len(item_ids):
            raise InputError(
                "wrong_length",
                f"Row [{index}] has {len(row):,} values for {len(item_ids):,} items. "
                "Give one per item, with null where nothing was observed.",
            )


def _is_observed(values: Floats, missing: Sequence[float]) -> Mask:
    return ~(np.isnan(values) | np.isin(values, missing) if missing else np.isnan(values))


def _with_rows(cells: dict[str, Any], row: Ints) -> dict[str, Any]:
    return cells if is_binary(cells["value"]) else cells | {"row": row}


def _number(ids: Iterable[str]) -> tuple[pl.DataFrame, Ints]:
    """The distinct ids in order of first appearance, and each entry's place among them."""
    places: dict[str, int] = {}
    index = np.array([places.setdefault(name, len(places)) for name in ids], dtype=np.uint32)
    return pl.Series("id", list(places), dtype=pl.String).to_frame(), index
