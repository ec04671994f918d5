"""Data as submitted, before any model has judged its values."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from ogive_engine.arrays import Floats, Mask
from ogive_engine.costs import Size
from ogive_engine.errors import InputError, quoted
from ogive_engine.limits import MAX_CATEGORIES, MAX_DIMENSIONS
from ogive_engine.read.options import Layout
from ogive_engine.schema.base import Notice, Record

# `data` is imported where it is used, since it loads numba, which reading does not need.
if TYPE_CHECKING:
    from ogive_engine.data.attempts import Attempts
    from ogive_engine.data.responses import Responses

Format = Literal["csv", "xlsx", "xls", "sav", "parquet", "jsonl", "inline"]
Platform = Literal[
    "moodle", "canvas", "gradescope", "zipgrade", "google-forms", "microsoft-forms", "qualtrics"
]
Role = Literal[
    "person", "item", "score", "time", "event_id", "rater", "skill",
    "group", "weight", "count", "cluster",
]  # fmt: skip
COVARIATE = "covariate:"  # before a covariate's name in `Dataset.persons`


class LeftOut(Record):
    column: str
    reason: str


class SkippedRow(Record):
    row: int = Field(description="As a spreadsheet numbers it.")
    reason: str


class DatasetSummary(Record):
    """What was read as what. It names rows, never persons, so it outlives an erasure."""

    layout: Layout
    n_persons: int
    n_items: int
    n_responses: int = Field(description="Without the repeats.")
    warnings: list[Notice]
    format: Format = "inline"
    platform: Platform | None = None
    sheet: str | None = None
    header_row: int | None = None
    columns: dict[Role, str] = Field({}, description="The column that was read in each role.")
    joined: dict[Role, list[str]] = Field({}, description="All the columns of an id in several.")
    left_out: list[LeftOut] = Field([], description="The first 100 columns that were not read.")
    covariates: list[str] = Field([], description="The columns that were read as covariates.")
    skipped_rows: list[SkippedRow] = Field(
        [], description="The first 100 rows that hold something, but no person's answers."
    )
    first_items: list[str] = Field([], description="The first 100 item ids.")
    n_repeats: int = Field(0, description="Further answers of a person to one item.")
    repeats_named: bool = Field(False, description="Whether the option `repeats` was given.")
    times: Literal["clock", "order"] | None = Field(
        None, description="Whether the answers have real times, or numbers that only order them."
    )
    passed_over: dict[str, int] = Field(
        {},
        description="How many cells do not count, by kind: `blank`, `missing_code`, `ungraded`, "
        "`unfinished`, `not_shown` and `repeat`.",
    )
    blanks_scored_wrong: int = 0
    n_raters: int = 0
    n_groups: int = 0
    n_values: int = Field(2, description="How many different scores occur.")
    max_value: float | None = Field(None, description="Above 1, a binary model does not apply.")

    @property
    def size(self) -> Size:
        n_categories = min(max(self.n_values, 2), MAX_CATEGORIES)
        counts = self.n_persons, self.n_items, self.n_responses + self.n_repeats, n_categories
        is_sampled = "weight" in self.columns or "cluster" in self.columns
        return Size(*counts, self.n_raters, self.times is not None, self.n_groups, is_sampled)


class Observations(NamedTuple):
    values: Floats  # (n_persons, n_columns): NaN in a gap, and all along an excluded person's row
    person_ids: pl.Series
    columns: list[str]  # without the excluded ones
    excluded: Mask  # (n_persons,)


@dataclass(frozen=True)
class Dataset:
    """Three frames that can be stored as they are; `cells` points into the other two by row.

    persons: `id` (text), in order of first appearance; optionally `group` and `cluster` (text),
             `weight`, `count`, and a `covariate:NAME` for each (Float64 or text, null in a gap).
    items:   `id` (text), in order of first appearance; optionally `key` (text, null for an item
             that came scored), `skills` (a list of text) and, where blanks are scored as wrong,
             `omitted` and `not_reached` (shares of those who were put the item).
    cells:   `person`, `item` (UInt32) and `value` (Int8 or Float64), one row for every attempt,
             in the order submitted. Optionally:
             `repeat`    true for an attempt that does not count; `counted` leaves those out
             `time`      UTC, in microseconds; may be null. A mere order is kept as seconds.
             `rater`     text
             `not_reached`  under `blanks=not-reached`, true for a blank after the last answer
             `event_id`  text; may be null
             `choice`    the answer that `key` scored, as text; null for a blank
             `row`       the place in the file or list, kept if some value is neither 0 nor 1
    """

    summary: DatasetSummary
    persons: pl.DataFrame
    items: pl.DataFrame
    cells: pl.DataFrame

    def counted(self, *columns: str) -> pl.DataFrame:
        """These columns of the cells that count: at most one per person, item and rater."""
        cells = self.cells[list(columns)]
        return cells.filter(~self.cells["repeat"]) if "repeat" in self.cells else cells

    def reached(self) -> "Dataset":
        """Without the cells that were not reached."""
        if "not_reached" not in self.cells:
            return self
        return replace(self, cells=self.cells.filter(~self.cells["not_reached"]))

    def responses(
        self, exclude_items: Collection[str] = (), exclude_persons: Collection[str] = ()
    ) -> "Responses":
        from ogive_engine.data.responses import Responses

        cells = self.counted(*(c for c in ("person", "item", "value", "rater") if c in self.cells))
        described = self.persons.drop("id").to_dict()
        counted = Responses.from_indices(
            cells["person"].to_numpy(),
            cells["item"].to_numpy(),
            cells["value"].to_numpy(),
            person_ids=self.persons["id"],
            item_ids=self.items["id"].to_list(),
            exclude_items=exclude_items,
            exclude_persons=exclude_persons,
            traits=described,
            covariates={
                name.removeprefix(COVARIATE): column
                for name, column in described.items()
                if name.startswith(COVARIATE)
            },
            rater=cells.get_column("rater", default=None),
            locate=self.locate,
        )
        return replace(counted, attempts=self.attempts().if_needed(self.summary.n_repeats))

    def attempts(self) -> "Attempts":
        from ogive_engine.data.attempts import Attempts

        person, item, value = (self.cells[c].to_numpy() for c in ("person", "item", "value"))
        return Attempts(
            person,
            item,
            value,
            self.cells.get_column("time", default=None),
            self.summary.times,
            self.items.get_column("skills", default=None),
            self.summary.repeats_named,
        )

    def observations(
        self, exclude_items: Collection[str] = (), exclude_persons: Collection[str] = ()
    ) -> Observations:
        """The values as a table of real numbers, for models of measurements."""
        from ogive_engine.data.intake import listed

        kept = ~listed(self.items["id"], exclude_items, "exclude_items")
        excluded = listed(self.persons["id"], exclude_persons, "exclude_persons")
        if kept.sum() > MAX_DIMENSIONS:
            raise InputError(
                "too_many_dimensions",
                f"The data have {kept.sum():,} columns of numbers, and the limit is "
                f"{MAX_DIMENSIONS}. Leave some out with `exclude_items`.",
            )
        person, item, value = (c.to_numpy() for c in self.counted("person", "item", "value"))
        used = kept[item] & ~excluded[person]
        values = np.full((len(excluded), kept.sum()), np.nan)
        values[person[used], (np.cumsum(kept) - 1)[item[used]]] = value[used]
        columns = self.items["id"].filter(kept).to_list()
        return Observations(values, self.persons["id"], columns, excluded)

    def locate(self, person: int, item: int) -> str:
        """Words the place of a response as its sender would look for it."""
        person_id, item_id = self.persons["id"][int(person)], self.items["id"][int(item)]
        person_id, item_id = quoted(person_id), quoted(item_id)
        whose = f"person {person_id}, item {item_id}"
        if "row" not in self.cells:
            return whose
        cells = self.counted("person", "item", "row")
        row = cells.filter(person=int(person), item=int(item))["row"].first()
        match self.summary.format, self.summary.layout:
            case "inline", "long":
                return f"records[{row!s}] ({whose})"
            case "inline", "wide":
                return f"responses[{row!s}][{item}] ({whose})"
            case _, "long":
                column = quoted(self.summary.columns["score"])
                return f"column {column}, row {row!s} (item {item_id})"
            case _, "items-in-rows":
                return f"column {person_id}, row {row!s}"
        return f"column {item_id}, row {row!s}"
