"""Data that come inside a request: a matrix, records or a table of numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from math import isfinite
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
from ogive_engine.read.assemble import TIME, GivenAnswers, assemble, check_size, is_binary, narrow
from ogive_engine.read.codebook import Coded, Codes, code_all
from ogive_engine.read.dataset import COVARIATE, Dataset
from ogive_engine.read.options import Repeats
from ogive_engine.read.repeats import NO_TIME
from ogive_engine.read.traits import trait_of_persons, with_coded_gaps
from ogive_engine.schema.base import Notice, Options

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# An earlier time is a small number, taken for seconds since 1970: it only gives the order.
FIRST_CLOCK_TIME = EPOCH + timedelta(seconds=1e8)
# One error a list is enough: a hundred thousand would take seconds to build and megabytes to send.
_FIRST_ERROR = Field(fail_fast=True)


def _as_text(value: Any) -> Any:
    """Spells an id as the file reader does, so that both name the same person."""
    if isinstance(value, str):
        return normalize("NFC", value.strip())
    if type(value) is float and not isfinite(value):
        raise ValueError("NaN and Infinity are no ids")
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (int, float) else value


_Text = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
Id = Annotated[_Text, BeforeValidator(_as_text, json_schema_input_type=_Text | float)]
Time = Annotated[datetime, AfterValidator(lambda t: t if t.tzinfo else t.replace(tzinfo=UTC))]
Matrix = Annotated[list[Annotated[list[float | None], _FIRST_ERROR]], _FIRST_ERROR]
Ids = Annotated[list[Id], _FIRST_ERROR]
# Columns of `Dataset.persons`, as a text for each row or record.
Traits = Mapping[str, Sequence[str | None]]
Covariates = dict[_Text, Annotated[list[Id | None], _FIRST_ERROR]]


# A dict, because a model apiece would triple the time that a batch takes to parse.
@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class ResponseRecord(TypedDict):
    """One answer.

    A time is ISO text (UTC unless it says otherwise), epoch seconds or milliseconds, or a small
    number that only gives the order.
    """

    person: Id
    item: Id
    score: float | None
    time: NotRequired[Time | None]
    event_id: NotRequired[Id | None]
    skill: NotRequired[Id | None]
    rater: NotRequired[Id | None]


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
    covariates: Covariates = Field(
        {}, max_length=1_000, description="By name, a number or text for each row or record."
    )
    cluster: Ids | None = Field(None, description="A class or school for each row or record.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(form is not None for form in (self.responses, self.observations, self.records)) > 1:
            raise ValueError("give only one of `responses`, `records` and `observations`")
        if self._matrix is None and (self.items is not None or self.persons is not None):
            raise ValueError("`items` and `persons` go with `responses` or `observations`")
        if not self.has_data and (self.covariates or self.cluster is not None):
            raise ValueError(
                "`covariates` and `cluster` of a dataset are named when it is uploaded"
            )
        return self

    @property
    def _matrix(self) -> list[list[float | None]] | None:
        return self.observations if self.responses is None else self.responses

    @property
    def has_data(self) -> bool:
        return self.records is not None or self._matrix is not None

    def dataset(self) -> Dataset:
        rule = self.repeats if "repeats" in self.model_fields_set else None
        traits: dict[str, Sequence[str | None]] = {
            COVARIATE + name: values for name, values in self.covariates.items()
        }
        if self.cluster is not None:
            traits["cluster"] = self.cluster
        if self.records is not None:
            return from_records(self.records, rule, self.missing, traits)
        return from_matrix(self._matrix or [], self.items, self.persons, rule, self.missing, traits)


def from_records(
    records: Sequence[ResponseRecord],
    repeats: Repeats | None = None,
    missing: Sequence[float] = (),
    traits: Traits | None = None,
) -> Dataset:
    persons, person = _number(record["person"] for record in records)
    items, item = _number(record["item"] for record in records)
    check_size(len(persons), len(items))
    persons, coded = _described(persons, person, traits or {}, missing, "record")
    value = np.array([record["score"] for record in records], dtype=np.float64)
    observed, passed_over = _observed(value, missing)
    row = np.flatnonzero(observed).astype(np.uint32)
    cells: dict[str, Any] = {"person": person[row], "item": item[row], "value": narrow(value[row])}

    scored = [records[index] for index in row.tolist()]
    if any(event_ids := [record.get("event_id") for record in scored]):
        cells["event_id"] = pl.Series(event_ids, dtype=pl.String)
    if any(raters := [record.get("rater") for record in scored]):
        if None in raters:
            raise InputError(
                "no_rater",
                f"records[{row[raters.index(None)]}] has no `rater`, though others have. Give "
                "every score its rater.",
            )
        cells["rater"] = pl.Series(raters, dtype=pl.String)
    attempts = GivenAnswers(_with_rows(cells, row), passed_over=passed_over)
    if any(skills := [record.get("skill") or "" for record in scored]):
        attempts.skill = code_all(pl.Series(skills))
    kind = None
    if any(times := [record.get("time") for record in scored]):
        ticks = [None if time is None else (time - EPOCH) // MICROSECOND for time in times]
        attempts.order = np.array([NO_TIME if tick is None else tick for tick in ticks])
        attempts.cells = attempts.cells.with_columns(time=pl.Series(ticks, dtype=TIME))
        kind = "order" if max(filter(None, times)) < FIRST_CLOCK_TIME else "clock"
    return assemble(persons, items, attempts, repeats, coded, layout="long", times=kind)


def from_matrix(
    rows: Sequence[Sequence[float | None]],
    item_ids: Sequence[str] | None = None,
    person_ids: Sequence[str] | None = None,
    repeats: Repeats | None = None,
    missing: Sequence[float] = (),
    traits: Traits | None = None,
) -> Dataset:
    if item_ids is None:
        item_ids = [f"item{n + 1}" for n in range(len(rows[0]) if rows else 0)]
    if person_ids is None:
        person_ids = [str(n + 1) for n in range(len(rows))]
    _check_shape(rows, item_ids, person_ids)
    persons, person = _number(person_ids)
    items, _ = _number(item_ids)
    values = np.array(rows, dtype=np.float64).reshape(len(rows), len(items))
    observed, passed_over = _observed(values, missing)
    row, item = (index.astype(np.uint32) for index in np.nonzero(observed))
    cells = {"person": person[row], "item": item, "value": narrow(values[observed])}
    attempts = GivenAnswers(
        _with_rows(cells, row), may_repeat=len(persons) < len(rows), passed_over=passed_over
    )
    persons, coded = _described(persons, person, traits or {}, missing, "row")
    return assemble(persons, items, attempts, repeats, coded, layout="wide")


def _described(
    persons: pl.DataFrame, person: Codes, traits: Traits, missing: Sequence[float], entry: str
) -> tuple[pl.DataFrame, list[Notice]]:
    codes = [str(code) for code in missing]
    owner, everyone = Coded(person, persons["id"]), np.ones(len(person), dtype=np.bool_)
    for name, values in traits.items():
        field = name.replace(COVARIATE, "covariates.", 1)
        if len(values) != len(person):
            raise InputError(
                "wrong_length",
                f"`{field}` has {len(values):,} values for {len(person):,} {entry}s. Give one "
                f"per {entry}.",
            )
        column = code_all(pl.Series(values, dtype=pl.String).fill_null(""))
        place = partial("{}[{}]".format, field)
        trait = trait_of_persons(name, column, owner, everyone, place, ".", codes)
        persons = persons.with_columns(trait)
    return with_coded_gaps(persons, codes, ".")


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


def _observed(values: Floats, missing: Sequence[float]) -> tuple[Mask, dict[str, int]]:
    """With the number of the other values, by kind."""
    blank, coded = np.isnan(values), np.isin(values, missing)
    return ~(blank | coded), {"blank": int(blank.sum()), "missing_code": int(coded.sum())}


def _with_rows(cells: dict[str, Any], row: Ints) -> pl.DataFrame:
    return pl.DataFrame(cells if is_binary(cells["value"]) else cells | {"row": row})


def _number(ids: Iterable[str]) -> tuple[pl.DataFrame, Codes]:
    """The distinct ids in order of first appearance, and each entry's place among them."""
    places: dict[str, int] = {}
    index = np.array([places.setdefault(name, len(places)) for name in ids], dtype=np.uint32)
    return pl.Series("id", list(places), dtype=pl.String).to_frame(), index
