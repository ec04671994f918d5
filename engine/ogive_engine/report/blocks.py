"""What a report is made of. The template knows these, and nothing about models."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, isfinite
from typing import Any, ClassVar

LONGEST_LINE = 30  # characters, of a cell
Z_95 = 1.96  # the standard errors to either side in a 95% interval


@dataclass(frozen=True)
class Column:
    heading: str
    value: str | Callable[[Any], Any]  # a dotted path of attributes, or a function of the record
    format: str = ".2f"  # empty for text; "p" for a p-value
    meaning: str = ""
    is_brief: bool = False  # whether a terminal has room for it

    @property
    def is_number(self) -> bool:
        return bool(self.format)

    def cells(self, records: Sequence[Any]) -> list[str]:
        if callable(self.value):
            values = [self.value(record) for record in records]
        else:
            values = list(records)
            for name in self.value.split("."):
                values = [None if value is None else getattr(value, name) for value in values]
        return [written(value, self.format) for value in values]


def written(value: Any, format: str = ".2f") -> str:
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return ", ".join(written(part, format) or "–" for part in value)
    if not format:
        return str(value)
    if format == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if not isfinite(value):
        return ""
    text = f"{value:{'.2e' if abs(value) >= 1e12 else format}}"
    return text if text.strip("+-0.") else text.lstrip("+-")


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    columns: list[Column]
    rows: list[tuple[str, ...]]
    title: str = ""
    marked: list[bool] = field(default_factory=list)  # the rows to draw attention to
    is_narrow: bool = False  # whether it shares its line with others

    @classmethod
    def of(
        cls,
        records: Sequence[Any],
        columns: Iterable[Column],
        title: str = "",
        mark: Callable[[Any], Any] = lambda record: False,
    ) -> "Table":
        """A column that is empty throughout is left out."""
        filled = [(column, cells) for column in columns if any(cells := column.cells(records))]
        rows = list(zip(*(cells for _, cells in filled), strict=True))
        marked = [bool(mark(record)) for record in records]
        return cls([column for column, _ in filled], rows, title, marked)

    @property
    def wrapping(self) -> list[int]:
        """The numbers, from 1, of the columns that need more than a line."""
        by_column = enumerate(zip(*self.rows, strict=True), 1)
        return [number for number, cells in by_column if max(map(len, cells)) > LONGEST_LINE]

    def side_by_side(self) -> list["Table"]:
        """A long table of few columns, cut into up to four."""
        size = max(ceil(len(self.rows) / 4), 6)
        return [
            Table(self.columns, self.rows[at : at + size], "", self.marked[at : at + size], True)
            for at in range(0, len(self.rows), size)
        ]

    def __bool__(self) -> bool:
        return bool(self.rows)


@dataclass(frozen=True)
class Picture:
    kind: ClassVar[str] = "picture"
    source: str  # a data URL
    title: str
    caption: str = ""
    marked: bool = False
    is_wide: bool = False  # whether a narrow screen scrolls it, as its labels would get too small


@dataclass(frozen=True)
class Gallery:
    """Small pictures of one kind, side by side."""

    kind: ClassVar[str] = "gallery"
    pictures: list[Picture]
    is_small: bool = True

    def __bool__(self) -> bool:
        return bool(self.pictures)


Facts = dict[str, str]
Block = str | Facts | Table | Picture | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table)]


def section(title: str, *blocks: Block | None) -> Section | None:
    """Of the blocks that are there. Words alone, with nothing to explain, make no section."""
    present = [block for block in blocks if block]
    return Section(title, present) if any(not isinstance(b, str) for b in present) else None
