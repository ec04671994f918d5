"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO, TextIOWrapper
from itertools import chain, islice

import polars as pl

from ogive_engine.read.formats.header import Row, find_heading
from ogive_engine.read.formats.text import BLOCK_LENGTH, lines, read_block
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import SAMPLE_ROWS, Table, brief, tidy

# In order of preference: commas also stand inside names and numbers, the others seldom do.
SEPARATORS = "\t;|,"
NAMED_SEPARATORS = {"tab": "\t", "space": " "}
CELLS_PER_BLOCK = 4_000_000


def read_delimited(text: TextIOWrapper, options: ReadOptions) -> Table:
    start = read_block(text, BLOCK_LENGTH // 4)
    if "\0" in start[:4]:
        raise UnicodeError
    separator = options.separator or _find_separator(start)
    separator = NAMED_SEPARATORS.get(separator, separator)
    first_rows = _parse(start, text, separator, first_row=1, most=SAMPLE_ROWS)
    heading = find_heading(first_rows, options.header)
    text.seek(0)
    for _ in islice(_reader(lines(text), separator), heading.first_row - 1):
        pass
    n_fields = max(map(len, first_rows[heading.first_row - 1 :]), default=0)
    blocks = _blocks(text, separator, len(heading.names), n_fields, heading.first_row)
    return Table("csv", blocks=blocks, **heading._asdict())


def _find_separator(start: str) -> str:
    """The one that splits the most rows into the same number of cells."""

    def agreement(separator: str) -> float:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            for row in islice(csv.reader(StringIO(start), delimiter=separator), SAMPLE_ROWS):
                widths[len(row)] += 1
        n_split = widths.total() - widths[0] - widths[1]
        # Half as much credit for rows of other lengths, whose empty ends may have been dropped.
        return (n_split + max((n for w, n in widths.items() if w > 1), default=0)) / 2

    best = max(SEPARATORS, key=agreement)
    # Spaces are what R's `write.table` puts between cells, unless told otherwise.
    if not agreement(best) and agreement(" ") > max(min(start.count("\n"), SAMPLE_ROWS) / 2, 2):
        return " "
    header, _, body = start.strip().partition("\n")
    is_one_column = "," not in header and re.fullmatch(r"(?:\s*-?\d+(?:,\d+)?\n)+", body + "\n")
    return ";" if is_one_column and not header.isdecimal() else best


def _reader(source: Iterator[str], separator: str) -> Iterator[Row]:
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)


def _blocks(
    text: TextIOWrapper, separator: str, width: int, n_fields: int, row: int
) -> Iterator[pl.DataFrame]:
    """polars parses a regular block. The csv module takes any other, and can name a faulty row."""
    names = [str(n) for n in range(max(width, n_fields))]
    # Longer blocks for wide tables, where polars' cost per column would otherwise dominate.
    while block := read_block(text, min(max(BLOCK_LENGTH, 500 * width), 4 * BLOCK_LENGTH)):
        frame = _parse_regular(block, separator, names)
        if frame is not None and all(extra.count() == 0 for extra in frame.get_columns()[width:]):
            row += len(frame)
            yield frame[:, :width]
            continue
        rows = _parse(block, text, separator, row)
        if len(rows) * width > 2 * len(block) + 5 * CELLS_PER_BLOCK:
            raise ReadError(
                "too_few_cells",
                f"From row {row} on, most rows are far shorter than the table's {width:,} columns. "
                "Check `separator` and `header`.",
            )
        step = max(CELLS_PER_BLOCK // width, 1)
        for start in range(0, len(rows), step):
            yield _as_frame(rows[start : start + step], names[:width], row + start)
        row += len(rows)


def _parse_regular(block: str, separator: str, names: list[str]) -> pl.DataFrame | None:
    # polars would fill a million short lines out to the table's width.
    if len(names) > 16 and block.count("\n") * len(names) > 2 * len(block) + CELLS_PER_BLOCK:
        return None
    # It takes a quote inside a cell (5" disk) for the start of one, and joins rows up to the next.
    if '"' in block or separator == " ":
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\n]*)'
        well_quoted = pl.Series([block]).str.contains(f"^{cell}(?:[{separator}\n]{cell})*$")
        if separator == " " or not well_quoted.item():
            return None
    source = f"{separator.join(names)}\n{block}".encode()
    with suppress(pl.exceptions.ComputeError):
        return pl.read_csv(source, separator=separator, infer_schema=False)
    return None


def _parse(
    block: str, rest: TextIOWrapper, separator: str, first_row: int, most: int | None = None
) -> list[Row]:
    """The rows that start in a block. The last may run on into the rest, inside quotes."""
    source = StringIO(block)
    rows: list[Row] = []
    try:
        for row in islice(_reader(chain(source, lines(rest)), separator), most):
            rows.append(row)
            if source.tell() == len(block):
                break
    except csv.Error:
        raise ReadError(
            "broken_quotes",
            f'Row {first_row + len(rows)} has a cell whose opening quote (") is not closed at the '
            f"cell's end, or that is longer than {csv.field_size_limit():,} characters. "
            "Mend the cell, or save the file again from a spreadsheet.",
        ) from None
    return rows


def _as_frame(rows: list[Row], names: list[str], first_row: int) -> pl.DataFrame:
    width = len(names)
    for number, row in enumerate(rows, first_row):
        if extra := next(filter(tidy, row[width:]), None):
            raise ReadError(
                "too_many_cells",
                f"Row {number} has {len(row)} cells, but the table has {width} columns: "
                f"{brief(extra)} belongs to none. Put quotes around a cell that holds the "
                "separator, or say what is what with `separator` and `header`.",
            )
    padded = [[cell or None for cell in row[:width]] + [None] * (width - len(row)) for row in rows]
    return pl.DataFrame(padded, schema=dict.fromkeys(names, pl.String), orient="row")
