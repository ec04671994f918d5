"""The data of a logistic mixture: a table of real numbers, with a row per person."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Mask
from ogive_engine.data import intake
from ogive_engine.data.indexes import person_names
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.limits import MAX_DIMENSIONS, MAX_PERSONS
from ogive_engine.read.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Measurements:
    values: Floats  # (n, D); NaN is not observed
    person_ids: pl.Series
    columns: list[str]
    excluded: Mask
    count: Floats | None = None
    weight: Floats | None = None

    @classmethod
    def of(
        cls, data: Any, exclude_items: Collection[str], exclude_persons: Collection[str]
    ) -> Self:
        """From a `Dataset`, an array or a data frame."""
        if isinstance(data, Responses):
            raise InputError(
                "no_observations",
                "A logistic mixture fits real numbers, which `Responses` cannot hold. Pass the "
                "array or data frame itself.",
            )
        if not isinstance(data, Dataset):
            return cls._from_table(data)._without(exclude_items, exclude_persons)
        traits = {
            name: intake.person_numbers(data.persons[name], name, data.persons["id"])
            for name in ("count", "weight")
            if name in data.persons
        }
        observations = data.observations(exclude_items, exclude_persons)
        return cls(*observations, traits.get("count"), traits.get("weight"))

    @classmethod
    def _from_table(cls, table: Any) -> Self:
        values = intake.as_numbers(table, "observations").astype(np.float64, copy=False)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or not values.size:
            raise InputError("no_observations", "Give a table of numbers with a row per person.")
        n, dimensions = values.shape
        if n > MAX_PERSONS or dimensions > MAX_DIMENSIONS:
            raise InputError(
                "too_large",
                f"The table has {n:,} rows and {dimensions:,} columns; the limits are "
                f"{MAX_PERSONS:,} and {MAX_DIMENSIONS}. Each row should be a person.",
            )
        names = getattr(table, "columns", [f"x{column + 1}" for column in range(dimensions)])
        persons = person_names(table)
        ids = pl.Series(np.arange(1, n + 1))
        ids = ids if persons is None else intake.distinct_ids(persons, n, "persons")
        return cls(values, ids, list(map(str, names)), np.zeros(n, bool))

    def _without(self, columns: Collection[str], persons: Collection[str]) -> Self:
        kept = ~intake.listed(self.columns, columns, "exclude_items")
        excluded = intake.listed(self.person_ids, persons, "exclude_persons")
        values = np.where(excluded[:, None], np.nan, self.values[:, kept])
        return type(self)(values, self.person_ids, list(compress(self.columns, kept)), excluded)

    @cached_property
    def empty(self) -> Mask:
        return np.logical_and.reduce([np.isnan(column) for column in self.values.T])  # type: ignore[no-any-return]

    @cached_property
    def heads(self) -> Floats:
        """How many persons each row stands for in the fit."""
        heads = np.where(self.empty, 0.0, 1.0 if self.count is None else self.count)
        return heads if self.weight is None else heads * (self.weight > 0)

    @cached_property
    def mass(self) -> Floats:
        """Each row's weight in the likelihood. Sampling weights are scaled to a mean of 1."""
        if self.weight is None:
            return self.heads
        return self.heads * self.weight * float(self.heads.sum() / (self.heads @ self.weight or 1))
