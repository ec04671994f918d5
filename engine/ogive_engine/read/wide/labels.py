"""What stands beside a row's scores, and whether it looks like a person's id or name."""

import re
from enum import IntEnum

import numpy as np

from ogive_engine.arrays import Ints
from ogive_engine.read.codebook import Coded
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import brief
from ogive_engine.read.values import is_blank, looks_like_score
from ogive_engine.read.wide.sheet import Sheet

LABEL_COLUMNS = 4  # A label such as "Total" stands in one of the first columns.


class Label(IntEnum):
    """What stands before a row's scores, as against the other rows."""

    PERSON = 0  # a number or an address like theirs
    PLAIN = 1  # nothing to go by
    ODD = 2  # of a shape that they do not have, or lacking a part, or set apart
    UNLIKE = 3  # without the number or address that they all have, or without anything


class Labels:
    """The columns that may say whose a row is."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, plan = sheet, sheet.plan
        first_item = min(plan.items, default=0)
        self.ids = plan.parts("person")
        self.positions = [*self.ids, *(c for c in plan.labels if c < first_item)]
        if not self.positions:  # Names may also stand behind the scores.
            self.positions = [c for c in plan.labels if not _holds_numbers(sheet.table.values(c))]
        first = sheet.table.values(0)
        if first_item == 0 and plan.items and not _holds_numbers(first):
            self.positions += [0] if len(set(first)) == len(first) else []

    def speaking_for(self, row: int) -> list[Coded]:
        """Other columns speak only for a row without an id, as Key may be a surname."""
        ids = [self._sheet.column(position) for position in self.ids]
        if any(not is_blank(column.text(row)) for column in ids):
            return ids
        others = [self._sheet.column(position) for position in self.positions[:LABEL_COLUMNS]]
        n_filled = sum(not is_blank(column.text(row)) for column in others)
        return [] if n_filled > 1 and self.of(row) <= Label.PLAIN else others

    def text(self, row: int) -> str:
        texts = (self._sheet.column(position).text(row) for position in self.positions)
        return " ".join(text for text in texts if not is_blank(text))

    def of(self, row: int) -> Label:
        kept = np.flatnonzero(self._sheet.rows.kept & self._sheet.has_cells)
        # Not the outer rows, where one row about the items would vouch for the next.
        margin = min(4, len(kept) // 5)
        inner = kept[margin : len(kept) - margin]
        others = inner[inner != row][:: 1 + len(kept) // 200]
        fits, lacks, coded_fits, coded_misses = [], False, False, False
        for position in self.positions:
            column = self._sheet.column(position)
            texts = [
                text for text in column.texts.gather(column.codes[others]) if not is_blank(text)
            ]
            if 2 * len(texts) <= len(others):
                continue
            is_coded = sum(map(_is_coded, texts)) >= 0.8 * len(texts)
            if is_blank(own := column.text(row)):
                lacks = True
                continue
            is_familiar = _shape(own) in map(_shape, texts)
            fits.append(is_familiar and (_is_coded(own) or not is_coded))
            if is_coded and fits[-1] and position in self.ids:
                return Label.PERSON
            coded_fits |= is_coded and fits[-1]
            coded_misses |= is_coded and not _is_coded(own)
        if (lacks or coded_misses) and not any(fits):
            return Label.UNLIKE
        if coded_fits and not lacks:
            return Label.PERSON if all(fits) or not coded_misses else Label.ODD
        return Label.ODD if lacks or not all(fits) or self.is_apart(row) else Label.PLAIN

    def is_apart(self, row: int) -> bool:
        """Whether it lies beyond an empty or skipped row, in a table that has none within it."""
        kept = self._sheet.rows.kept
        runs = np.split(np.flatnonzero(kept), np.flatnonzero(np.diff(np.flatnonzero(kept)) > 1) + 1)
        body = max(runs, key=len)
        return bool(self.positions) and len(body) > 0.7 * kept.sum() and row not in body

    def is_remark(self, row: int) -> bool:
        """Whether a row without scores is a heading or a note, rather than somebody absent."""
        label, text = self.of(row), self.text(row)
        is_prose = len(text.split()) > 4 or bool(re.search(r"\s\d|\d\s|:", text))
        return label == Label.UNLIKE or (label == Label.ODD and is_prose)

    def are_in_order(self, rows: Ints) -> bool:
        """Whether they follow the alphabet, by first name or by surname."""
        columns = map(self._sheet.column, self.positions)
        texts = [column.texts.gather(column.codes[rows]) for column in columns]
        surnames = [names.str.extract(r"(\S*)$") for names in texts]
        initials = (names.str.normalize("NFD").str.head(1) for names in texts + surnames)
        return any(letters.n_unique() > 1 and letters.is_sorted() for letters in initials)


def _holds_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(looks_like_score, cells)) >= len(cells)


def _is_coded(text: str) -> bool:
    return bool(re.search(r"[\d@]", text))


def _shape(text: str) -> str:
    """'Ann Lee' and 'Bo Roy' have one shape, and 'Max. points' another."""
    kinds = (
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text
    )
    return "@" if "@" in text else re.sub(r"(.)\1+", r"\1", "".join(kinds))


def doubtful_row(
    sheet: Sheet, labels: Labels, row: int, why: str, is_key: bool = False
) -> ReadError:
    number = row + sheet.table.first_row
    key = f"If it is the key, set `key_row={number}`. " if is_key else ""
    return ReadError(
        "ambiguous_row",
        f"Row {number} is called {brief(labels.text(row))} and {why}, so it may be no person. "
        f"{key}To leave it out, set `ignore_rows={number}`; for a person, `include_rows={number}`.",
    )
