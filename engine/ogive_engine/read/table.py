"""A file as named columns of text: what every format yields and every layout starts from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import SupportsInt
from unicodedata import normalize

import polars as pl

from ogive_engine.errors import name_some, quoted
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.dataset import Format
from ogive_engine.read.names import plain
from ogive_engine.read.refusal import ReadError
from ogive_engine.schema.base import Notice

SAMPLE_ROWS = 200
# Spaces, and what copying and fixed-width exports leave behind unseen.
PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Table:
    format: Format
    names: list[str]  # by position, since they may be empty or repeat
    sample: list[list[str]]  # the first rows, tidied, each as long as `names`
    blocks: Iterator[pl.DataFrame]  # every row, as text or null; can be read once
    first_row: int = 1  # the number that a spreadsheet shows beside the first of them
    header_row: int | None = None
    sheet: str | None = None
    warnings: list[Notice] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # the names in the file, if they were changed
    unsaved: list[tuple[int, int]] = field(default_factory=list)  # formulas without a value
    skipped: dict[int, str] = field(default_factory=dict)  # why, by a spreadsheet's row number
    above: dict[int, list[str]] = field(default_factory=dict)  # the rows above the header, likewise

    @cached_property
    def plain_names(self) -> list[str]:
        return list(map(plain, self.names))

    @property
    def has_names(self) -> bool:
        """False for a table without a header, whose columns go by their numbers."""
        return self.header_row is not None or self.format in ("parquet", "jsonl", "sav")

    def skip(self, row: SupportsInt, reason: str) -> None:
        self.skipped[int(row) + self.first_row] = reason

    def values(self, column: int) -> list[str]:
        """The filled cells of a column within the sample."""
        return [row[column] for row in self.sample if row[column]]

    def label(self, column: int) -> str:
        return self.names[column][:100] or f"(unnamed column {column + 1})"

    def listed(self) -> str:
        return name_some([name[:40] for name in self.names], most=12)

    def place(self, column: int, row: SupportsInt) -> str:
        return f"column {brief(self.label(column))}, row {int(row) + self.first_row}"


def tidy(cell: str | None) -> str:
    """Without padding, and with each accent in one form, so that equal text compares equal."""
    return normalize("NFC", cell.strip(PADDING)) if cell else ""


def tidy_row(cells: Iterable[str | None]) -> list[str]:
    row = [cell or "" for cell in cells]
    if "".join(row).isalnum() and "".join(row).isascii():  # nothing to tidy, as in most rows
        return row
    row = [cell.strip(PADDING) for cell in row]
    return row if "".join(row).isascii() else list(map(tidy, row))


def tidy_all(cells: pl.Series) -> pl.Series:
    cells = cells.fill_null("").str.strip_chars(PADDING)
    return cells.str.normalize("NFC") if cells.str.contains("[[:^ascii:]]").any() else cells


def brief(text: str) -> str:
    return quoted(text if len(text) <= 60 else text[:60] + "…")


def id_too_long(place: str) -> ReadError:
    return ReadError(
        "id_too_long",
        f"The text in {place} is longer than {MAX_ID_LENGTH:,} characters, which is the limit "
        "for an id. Shorten it, or check that the right column is being read.",
    )
