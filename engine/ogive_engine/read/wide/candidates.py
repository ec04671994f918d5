"""The columns that may say who a row is, and what kind of id each would make."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from ogive_engine.arrays import Mask
from ogive_engine.read.codebook import Coded, n_distinct
from ogive_engine.read.ids import NO_IDS, is_filled, joined
from ogive_engine.read.names import (
    INDEX_NAMES,
    NAME_NAMES,
    is_doubtful_item,
    is_never_an_item,
    names_an_id,
    plain,
)
from ogive_engine.read.values import looks_like_score
from ogive_engine.read.wide.sheet import Sheet

# A code is a number or text that was given out as an id; a counter merely counts the rows.
Kind = Literal["address", "code", "name", "counter", "number"]
_DATE = re.compile(r"\d:\d\d|^\d{1,4}([-/.])\d\d?\1\d{2,4}\b")


@dataclass
class Candidate:
    """One or several columns that are no items, as far as the rows with scores show them."""

    sheet: Sheet
    positions: list[int]
    scored: Mask

    @cached_property
    def column(self) -> Coded:
        return joined([self.sheet.column(position) for position in self.positions], "person")

    @cached_property
    def values(self) -> pl.Series:
        """The filled ones."""
        texts = self.column.texts.gather(self.column.codes[self.scored])
        return texts.filter(~texts.is_in(["", "-", *NO_IDS]))

    @cached_property
    def n_values(self) -> int:
        return n_distinct(self.values)

    @property
    def name(self) -> str:
        return self.sheet.table.names[self.positions[0]]

    @property
    def filled(self) -> float:
        return len(self.values) / max(int(self.scored.sum()), 1)

    @cached_property
    def distinct(self) -> float:
        """The share of the rows that it tells apart, together with their rater."""
        plan = self.sheet.plan
        if "rater" not in plan.roles or self.filled < 1:
            return self.n_values / max(len(self.values), 1)
        rater = self.sheet.column(plan.roles["rater"]).codes[self.scored]
        return self.values.to_frame().with_columns(rater=rater).n_unique() / max(len(rater), 1)

    @property
    def identifies(self) -> bool:
        return self.filled == self.distinct == 1

    @cached_property
    def kind(self) -> Kind | None:
        some = self.values.head(200).to_list()

        def mostly(pattern: str | re.Pattern[str]) -> bool:
            return sum(bool(re.search(pattern, text)) for text in some) >= 0.9 * len(some)

        if self.filled < 0.8 or mostly(_DATE):
            return None
        if mostly(r"^\S+@\S+$"):
            return "address"
        leads = self.positions[0] < first_item(self.sheet)
        is_id, is_name = names_an_id(self.name), plain(self.name) in NAME_NAMES
        is_index = plain(self.name) in ["", *INDEX_NAMES]
        if is_never_an_item(self.name) and not (is_id or is_name or is_index):
            return None
        if all(re.fullmatch(r"[0-9]{1,18}(\.0)?", text) for text in some):
            return self._kind_of_numbers(is_id, is_index) if leads or is_id else None
        if 2 * sum(map(looks_like_score, some)) > len(some) and not (is_id or is_index):
            return None
        if mostly(r"^\S*\d\S*$") and not is_name:
            return "code" if leads or is_id else "name"
        is_short = np.mean([len(text.split()) for text in some]) <= 5
        is_mark = mostly(r"^[\d.,]+ ?[/%][\d., ]*$") and not (is_id or is_name)
        return "name" if is_short and not is_mark else None

    def _kind_of_numbers(self, is_id: bool, is_index: bool) -> Kind | None:
        numbers = self.values.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        n_ids = len(np.unique(numbers))
        counts_rows = numbers[0] <= 1 and numbers[-1] < 2 * n_ids and (np.diff(numbers) > 0).all()
        # "Student number" is the person's own, where a bare "No." or "ID" may be the row's.
        is_own = is_id and len(plain(self.name)) > 6 and not self.sheet.plan.platform
        if is_index or (counts_rows and not is_own):
            return "counter"
        if is_id:
            return "code"
        if is_doubtful_item(self.name):
            return None
        # Measurements within so narrow a range would mostly come out equal somewhere.
        is_given_out = self.distinct == 1 and n_ids**2 > 5 * np.ptp(numbers)
        widths = self.values.str.len_chars().unique()
        return "code" if is_given_out or (len(widths) == 1 and widths[0] >= 4) else "number"

    def agrees_with(self, other: "Candidate") -> bool:
        """Whether rows that are equal here are equal there."""
        return not len(differing(self.column, other.column, self.scored))


def first_item(sheet: Sheet) -> int:
    plan = sheet.plan
    return next(c for c in plan.items if c not in plan.left_out and c not in plan.parts("person"))


def differing(ids: Coded, other: Coded, scored: Mask) -> list[int]:
    """The rows that have an earlier row's id, but not its text in the other column."""
    rows = np.flatnonzero(scored & is_filled(other))
    texts = other.texts.str.to_lowercase().gather(other.codes[rows])
    frame = pl.DataFrame({"row": rows, "id": ids.codes[rows], "text": texts})
    return frame.filter(pl.col("text") != pl.col("text").first().over("id"))["row"].to_list()
