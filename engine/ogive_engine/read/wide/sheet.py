"""A wide table once it is scanned, and the sample of its rows on which it is judged."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.limits import MAX_SCORE
from ogive_engine.read.answers import items_with_keys, marked, meanings_of
from ogive_engine.read.codebook import Coded, code_all
from ogive_engine.read.columns import Plan
from ogive_engine.read.ids import is_filled
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.scan import Cells, Scan
from ogive_engine.read.skipping import EDGE, Rows
from ogive_engine.read.table import Table

SAMPLE_ROWS, SAMPLE_CELLS = 500, 200_000
# Columns that mostly stay at or below this hold item scores, not measurements.
SMALL_SCORE = 10


class Sample(NamedTuple):
    """Rows from all over the table and from both its ends, by the columns `Plan.items`."""

    rows: Ints
    answers: Coded  # with a matrix of codes
    number: Floats  # marked against the key where there is one; NaN in a gap and for text
    is_text: Mask

    def only(self, chosen: Mask) -> "Sample":
        answers = Coded(self.answers.codes[chosen], self.answers.texts)
        return Sample(self.rows[chosen], answers, self.number[chosen], self.is_text[chosen])

    def text_columns(self) -> Mask:
        """With any more numbers, it is an item with faulty cells, which the user must hear of."""
        found: Mask = self.is_text.sum(axis=0) > 9 * (~np.isnan(self.number)).sum(axis=0)
        return found


class Sheet:
    def __init__(self, scan: Scan, plan: Plan, table: Table, options: ReadOptions) -> None:
        self.scan, self.plan, self.table, self.options = scan, plan, table, options
        self.cells = cells = scan.cells
        self.meanings = meanings_of(cells.answers, options)
        self.starts = self._starts(cells)
        self.has_cells = self.rows_with(cells, but=cells.answers.texts == "")
        filled = np.logical_or.reduce([self.has_cells, *map(is_filled, scan.columns.values())])
        self.rows = Rows(filled, table, options)
        self.names = [table.names[position] for position in plan.items]

    def _starts(self, cells: Cells) -> Ints:
        return np.searchsorted(cells.row, np.arange(self.scan.n_rows + 1, dtype=np.uint32))

    def rows_with(self, cells: Cells, but: Mask | pl.Series) -> Mask:
        """Those that have any of the cells, apart from cells with these texts."""
        sizes = np.diff(self.starts if cells is self.cells else self._starts(cells))
        return sizes > np.bincount(cells.row[cells.answers.where(but)], minlength=len(sizes))

    def column(self, position: int) -> Coded:
        """Any column that was scanned, whether on its own or among the cells."""
        if position not in self.scan.columns:
            answers, row, _ = self.cells.only(self.cells.column == self.plan.items.index(position))
            codes = np.full(self.scan.n_rows, len(answers.texts) - 1)
            codes[row] = answers.codes
            self.scan.columns[position] = code_all(answers.texts.gather(codes))
        return self.scan.columns[position]

    def sample(self) -> Sample:
        rows = np.flatnonzero(self.rows.kept & self.has_cells)
        width = len(self.names)
        if len(rows) > (most := min(SAMPLE_ROWS, max(SAMPLE_CELLS // max(width, 1), 4 * EDGE))):
            # At random, since every nth row could be of one booklet or one rater.
            spread = np.random.default_rng(0).choice(rows, most, replace=False)
            seams = filter(self.has_cells.__getitem__, self.rows.seams())
            rows = np.unique([*rows[:EDGE], *spread, *rows[-EDGE:], *seams])
        answers, meanings = self.answers_in(rows), self.meanings
        number = meanings.number[answers.codes]
        is_gap = (meanings.blank | meanings.missing | meanings.unclear)[answers.codes]
        if self.plan.key:
            keys = self.items(range(width))["key"]
            flat = Coded(answers.codes.ravel(), answers.texts)
            right = marked(flat, np.tile(np.arange(width), len(rows)), keys)[1]
            is_marked = keys.is_not_null().to_numpy() & ~is_gap
            number = np.where(is_marked, right.reshape(number.shape), number)
        return Sample(rows, answers, number, np.isnan(number) & ~is_gap)

    def answers_in(self, rows: Ints) -> Coded:
        """With a matrix of codes."""
        answers, lengths = self.cells.answers, self.starts[rows + 1] - self.starts[rows]
        cells = np.arange(lengths.sum()) + (self.starts[rows + 1] - lengths.cumsum()).repeat(
            lengths
        )
        codes = np.full((len(rows), len(self.names)), len(answers.texts) - 1, dtype=np.uint32)
        codes[np.arange(len(rows)).repeat(lengths), self.cells.column[cells]] = answers.codes[cells]
        return Coded(codes, answers.texts)

    def items(self, places: Sequence[int]) -> pl.DataFrame:
        ids = pl.Series([self.names[place] for place in places], dtype=pl.String)
        keys = [self.plan.key.get(self.plan.items[place]) for place in places]
        return items_with_keys(ids, keys if self.plan.key else [])

    @cached_property
    def numbered(self) -> Mask:
        """The columns that are named as a series is: Q1, Q2, … or trait_a, trait_b, …

        None of them, unless such names set the tone of the table.
        """
        stems = [f"{m[0]}#" if (m := _STEM.match(name.lower())) else None for name in self.names]
        sizes = Counter(filter(None, stems))
        in_series = np.array([sizes[stem or ""] >= 3 for stem in stems], dtype=np.bool_)
        has_digit = np.array([bool(_DIGIT.search(name)) for name in self.names], dtype=np.bool_)
        numbered: Mask = in_series | has_digit
        return numbered & (in_series.any() and 3 * numbered.sum() >= len(numbered))

    def score_columns(self, sample: Sample) -> Mask:
        """Those that most surely are items. None, in a table of measurements."""
        filled = (~np.isnan(sample.number)).sum(axis=0)

        def mostly_up_to(most: int) -> Mask:
            found: Mask = 2 * is_score(sample.number, most).sum(axis=0) > filled
            return found

        for most in SMALL_SCORE, MAX_SCORE:
            if (found := mostly_up_to(most) & self.numbered).sum() >= 3:
                return found
        found = mostly_up_to(SMALL_SCORE)
        found &= found.sum() >= max(2, np.count_nonzero(filled) / 3)
        return found


_DIGIT = re.compile(r"\d")
# A name up to its first digit, or else up to its last `_` or `.`.
_STEM = re.compile(r"\D*(?=\d)|\S*[_.](?=\S+$)")


def is_score(number: Floats, most: float) -> Mask:
    """Teachers also give half points."""
    steps = np.where(number > 0, 2 * number, number)
    found: Mask = (steps == np.rint(steps)) & (number <= most)
    return found
