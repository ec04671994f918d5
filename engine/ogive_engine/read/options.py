"""How a file is to be read. Each field settles one thing that a file may leave open."""

import io
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator

from ogive_engine.limits import MAX_CATEGORIES, MAX_ID_LENGTH, MAX_ITEMS
from ogive_engine.read.key import as_key
from ogive_engine.schema.base import Options

Name = Annotated[str, Field(max_length=MAX_ID_LENGTH)]
Layout = Literal["wide", "long", "items-in-rows"]
Repeats = Literal["first", "last"]
Blanks = Literal["missing", "wrong", "not-reached"]


class ReadOptions(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    person: list[Name] = Field(
        [], max_length=10, description="The column of person ids, or several that make them up."
    )
    item: list[Name] = Field(
        [], max_length=10, description="The column of item ids, or several that make them up."
    )
    score: Name | None = Field(None, description="In a long table, the column of scores.")
    time: Name | None = Field(None, description="The column that orders repeated answers.")
    event_id: Name | None = Field(None, description="In a long table, the column of row ids.")
    group: Name | None = Field(None, description="The column of each person's group.")
    weight: Name | None = Field(None, description="The column of sampling weights.")
    count: Name | None = Field(None, description="The column of how many persons a row stands for.")
    cluster: Name | None = Field(None, description="The column of each person's class or school.")
    covariates: list[Name] = Field(
        [], max_length=1_000, description="Columns that describe the person, by number or text."
    )
    rater: Name | None = Field(None, description="The column of who gave the row's scores.")
    skill: Name | None = Field(None, description="In a long table, the column of items' skills.")
    ignore: list[Name] = Field([], max_length=MAX_ITEMS, description="Columns to leave out.")
    include: list[Name] = Field(
        [], max_length=MAX_ITEMS, description="Columns that are items, whatever they look like."
    )
    ignore_rows: list[int] = Field([], max_length=10_000, description="Rows to leave out.")
    include_rows: list[int] = Field(
        [], max_length=10_000, description="Rows that are persons, whatever they look like."
    )
    ratings: list[Name] = Field(
        [], max_length=MAX_CATEGORIES, description="The words of a rating scale, lowest first."
    )
    missing: list[Name] = Field([], max_length=100, description="Codes for 'not observed'.")
    blanks: Blanks | None = Field(
        None,
        description="`missing`: blank and `NA` cells are not observed. `wrong`: they score 0. "
        "`not-reached`: so they do, but those at the end do not count against the items. "
        "Left out: wrong where the file shows that the question was put.",
    )
    key: dict[Name, Name] = Field(
        {},
        max_length=MAX_ITEMS,
        description="Each item's right answer, as a JSON object or as CSV. `A|C` allows either, "
        "and `*` gives credit to all.",
    )
    key_row: int | None = Field(None, description="The row that holds the right answers.")
    repeats: Repeats | None = Field(
        None,
        description="Which of a person's answers to one item counts, by time and else by row. "
        "Left out: the first.",
    )
    layout: Layout | None = Field(
        None,
        description="`wide`: a column per item. `long`: a row per response. `items-in-rows`: a "
        "column per person.",
    )
    header: int | None = Field(
        None, ge=0, le=100, description="The row of the column names, or 0 if there is none."
    )
    sheet: Name | None = Field(None, description="The name of a workbook's sheet.")
    separator: Literal[",", ";", "tab", "|", "space"] | None = None
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark in `1,234`.")
    dates: Literal["day-first", "month-first"] | None = Field(
        None, description="How to read `01/02/2024`."
    )
    encoding: Name = Field("utf-8", description="Of a text file, such as `cp1252` or `utf-16`.")

    @field_validator(
        *("person", "item", "covariates", "ignore", "include"),
        *("ignore_rows", "include_rows", "ratings", "missing"),
        mode="before",
    )
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        if value is None:
            return []
        return [value] if isinstance(value, str | int | float) else value

    @field_validator("key", mode="before")
    @classmethod
    def _from_form_field(cls, value: Any) -> Any:
        return as_key(value)

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, value: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=value)
        except LookupError:
            raise ValueError("must name a text encoding, such as cp1252 or utf-16") from None
        return value
