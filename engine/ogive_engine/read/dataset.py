"""Data as submitted, before any model has judged its values."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import polars as pl

from ogive_engine.schema.base import Notice, Record

if TYPE_CHECKING:
    from ogive_engine.data.responses import Responses


class DatasetSummary(Record):
    layout: Literal["wide", "long"]
    n_persons: int
    n_items: int
    n_responses: int
    warnings: list[Notice]


@dataclass(frozen=True)
class Dataset:
    """Three frames that can be stored as they are; `cells` points into the other two by row.

    persons: `id` (text), in order of first appearance; optionally `group`, `weight`, `count`.
    items:   `id` (text), in order of first appearance; optionally `key`.
    cells:   `person`, `item` (UInt32) and `value` (any numeric type), one row per response that
             counts; optionally `time`, `event_id`, `choice`.
    """

    summary: DatasetSummary
    persons: pl.DataFrame
    items: pl.DataFrame
    cells: pl.DataFrame

    def responses(
        self, exclude_items: Collection[str] = (), exclude_persons: Collection[str] = ()
    ) -> "Responses":
        from ogive_engine.data.responses import Responses

        return Responses.from_indices(
            self.cells["person"].to_numpy(),
            self.cells["item"].to_numpy(),
            self.cells["value"].to_numpy(),
            person_ids=self.persons["id"],
            item_ids=self.items["id"].to_list(),
            exclude_items=exclude_items,
            exclude_persons=exclude_persons,
            **{name: self.persons[name] for name in self.persons.columns if name != "id"},
        )
