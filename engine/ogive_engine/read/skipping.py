"""The rows that the options or their own labels rule out, in any layout."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ogive_engine.arrays import Mask
from ogive_engine.read.codebook import Coded
from ogive_engine.read.names import SUMMARY_LABEL
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.reasons import IGNORED
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table

# How far from the table's head or foot a row of totals may stand.
EDGE = 10
MOST_SEAMS = 30  # More gaps are spacing, and part no classes.


class Rows:
    """Which rows are still taken to hold answers."""

    def __init__(self, filled: Mask, table: Table, options: ReadOptions) -> None:
        self.kept, self._table = filled, table
        self.included = {self.named(number, "include_rows") for number in options.include_rows}
        for number in options.ignore_rows:
            table.skip(self.named(number, "ignore_rows"), IGNORED)
        beneath = [number - table.first_row for number in table.skipped]
        self.kept[[row for row in beneath if row >= 0]] = False

    def named(self, number: int, option: str) -> int:
        first = self._table.first_row
        if not 0 <= number - first < len(self.kept):
            raise ReadError(
                "unknown_row",
                f"`{option}` names row {number}, but the rows beneath the header are {first} to "
                f"{first + len(self.kept) - 1}.",
            )
        return number - first

    def skip(self, row: int, reason: str) -> None:
        if row not in self.included:
            self.kept[row] = False
            self._table.skip(row, reason)

    def from_the_edges(self) -> tuple[list[int], list[int]]:
        """The first rows that are kept, and the last ones from the foot up."""
        first, last = int(self.kept.argmax()), len(self.kept) - 1 - int(self.kept[::-1].argmax())
        head = first + np.flatnonzero(self.kept[first : first + 100 * EDGE])
        foot = last - np.flatnonzero(self.kept[last::-1][: 100 * EDGE])
        return head[:EDGE].tolist(), foot[:EDGE].tolist()

    def seams(self) -> list[int]:
        """The rows on either side of a gap within the table, as where one class follows another."""
        rows = np.flatnonzero(self.kept)
        gaps = np.flatnonzero(np.diff(rows) > 1)
        return [] if len(gaps) > MOST_SEAMS else np.union1d(rows[gaps], rows[gaps + 1]).tolist()

    def skip_labelled(
        self, labels_of: Callable[[int], Sequence[Coded]], seams: Sequence[int] = ()
    ) -> None:
        """Rows such as "Total" at the table's head and foot, and at those of its parts."""
        for rows in *self.from_the_edges(), *([row] for row in seams):
            for row in rows:
                # A label stands once in a part, where a person of that name may have many rows.
                if not any(
                    SUMMARY_LABEL.fullmatch(column.text(row))
                    and np.count_nonzero(column.codes == column.codes[row]) <= 1 + len(seams)
                    for column in labels_of(row)
                ):
                    break
                self.skip(row, "totals or notes")

    def skip_headers(self, columns: dict[int, Coded]) -> None:
        """Files that were joined end to end repeat their header."""
        names = self._table.aliases or self._table.names
        said = [column.texts == names[position] for position, column in columns.items()]
        has_words = any(re.search(r"[^\W\d]", names[position]) for position in columns)
        if len(said) > 1 and has_words and all(some.any() for some in said):
            again = np.logical_and.reduce(list(map(Coded.where, columns.values(), said)))
            for row in np.flatnonzero(again).tolist():
                self.skip(row, "the header again")
