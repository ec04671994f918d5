"""Answer strings, as scanners and older programs write them: `P017 0110100` or `P017 ACBD.A`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from ogive_engine.read.formats.size import check_width
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, brief, tidy_all

_SHORTEST, _MOST_SIGNS = 5, 8
_MOST_COLUMNS = 5  # A table of many columns has its answers in those.


def are_answer_strings(cells: Sequence[str]) -> bool:
    """Of one length and few signs. Ids and measurements use all ten digits, or begin alike."""
    cells = [cell for cell in cells if cell]
    lengths = sorted(map(len, cells))
    if len(cells) < 3 or lengths[len(cells) // 10] != lengths[-1 - len(cells) // 10]:
        return False
    signs = set("".join(cells).upper())
    n_constant = sum(len(set(place)) == 1 for place in zip(*cells, strict=False))
    is_number = all(cell.count(".") == 1 for cell in cells)
    length = lengths[len(cells) // 2]
    is_varied = 2 * n_constant < length and not is_number
    return length >= _SHORTEST and len(signs) <= _MOST_SIGNS and is_varied


def split_answer_strings(table: Table) -> Table:
    """Gives each place in the last column's strings a column of its own; other tables stay."""
    last = len(table.names) - 1
    if last >= _MOST_COLUMNS or not are_answer_strings(strings := table.values(last)):
        return table
    length = sorted(map(len, strings))[len(strings) // 2]
    check_width(last + length)

    def split(block: pl.DataFrame, first_row: int) -> pl.DataFrame:
        cells = tidy_all(block.to_series(last))
        if (faulty := ~cells.str.len_chars().is_in([0, length])).any():
            row = faulty.arg_true()[0]
            raise ReadError(
                "wrong_length",
                f"The answers {brief(cells[row])} at {table.place(last, first_row + row)} are not "
                f"{length} signs long, as the others are. Write a dot for each missing one.",
            )
        places = [cells.str.slice(n, 1).replace(["", " "], None) for n in range(length)]
        return pl.DataFrame({str(n): some for n, some in enumerate([*block[:, :last], *places])})

    def blocks() -> Iterator[pl.DataFrame]:
        n_rows = 0
        for block in table.blocks:
            yield split(block, n_rows)
            n_rows += len(block)

    names = [*table.names[:last], *(f"item{n + 1}" for n in range(length))]
    sample = [
        [*row[:last], *(row[last][n : n + 1].strip() for n in range(length))]
        for row in table.sample
    ]
    return replace(table, names=names, sample=sample, blocks=blocks(), above={})
