"""The one pass over a table's rows, which keeps only codes for the columns that the plan names."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ogive_engine.limits import MAX_CELLS, MAX_RESPONSES
from ogive_engine.read.assemble import check_size
from ogive_engine.read.codebook import Codebook, Coded, Codes
from ogive_engine.read.dataset import COVARIATE
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.plan import Plan
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, tidy_all
from ogive_engine.read.times import Ticks, TimeColumn

# A blank and a few summary rows are no persons or items yet; the exact count comes later.
SLACK = 100
LABEL_COLUMNS = 4  # A label such as "Total" stands in one of the first columns.


@dataclass
class Scan:
    n_rows: int
    # By role, with tidied texts. A wide table adds `label0`, `label1`, … for its first columns,
    # and as `score` the cells of its item columns, row by row and without the empty ones.
    columns: dict[str, Coded]
    cell_row: Codes
    cell_column: Codes  # a place in `Plan.items`
    times: list[Ticks]  # none, one, or two if day and month could be either way round
    times_are_dates: bool
    attempts: list[Ticks]
    event_ids: pl.Series | None


def scan_table(table: Table, plan: Plan, options: ReadOptions) -> Scan:
    coded: dict[str, int] = {r: c for r, c in plan.roles.items() if r not in ("time", "event_id")}
    coded |= {COVARIATE + table.label(column): column for column in plan.covariates}
    if plan.layout == "wide":
        labels = {0, *(column for column in plan.left_out if column < LABEL_COLUMNS)}
        coded |= {f"label{column}": column for column in labels - {plan.roles.get("person")}}
    clocks = {
        name: (column, TimeColumn(table.values(column), options.dates))
        for name, column in (("time", plan.roles.get("time")), ("attempt", plan.attempt))
        if column is not None
    }
    books: dict[str, Codebook] = defaultdict(Codebook)
    parts: dict[str, list[Any]] = defaultdict(list)
    n_rows = n_responses = 0
    for block in _read_ahead(table.blocks):
        for name, column in coded.items():
            parts[name].append(books[name].code(block.to_series(column)))
        for column, clock in clocks.values():
            clock.add(block.to_series(column))
        if "event_id" in plan.roles:
            parts["event_id"].append(
                tidy_all(block.to_series(plan.roles["event_id"])).replace("", None)
            )
        if plan.layout == "wide":
            row, place, codes = _cells(block[:, plan.items], books["score"])
            for name, part in ("row", row + n_rows), ("column", place), ("score", codes):
                parts[name].append(part)
        n_rows += len(block)
        n_responses += len(parts["score"][-1])
        _check_limits(books, n_rows, len(plan.items), n_responses)
    if not n_rows:
        raise ReadError("no_responses", "The table has a header but no rows beneath it.")

    def joined(name: str) -> Codes:
        return np.concatenate(parts.pop(name, [np.zeros(0, dtype=np.uint32)]))

    return Scan(
        n_rows,
        {name: Coded(joined(name), tidy_all(book.texts)) for name, book in books.items()},
        cell_row=joined("row"),
        cell_column=joined("column"),
        times=clocks["time"][1].readings() if "time" in clocks else [],
        times_are_dates="time" in clocks and not clocks["time"][1].is_counter,
        attempts=clocks["attempt"][1].readings() if "attempt" in clocks else [],
        event_ids=pl.concat(parts["event_id"]) if "event_id" in plan.roles else None,
    )


def _read_ahead(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parses the next block while the caller codes this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _cells(block: pl.DataFrame, book: Codebook) -> tuple[Codes, ...]:
    """The row, column and code of each cell that may hold a response."""
    stacked = pl.concat([pl.Series(dtype=pl.String), *block])
    codes = book.code(stacked).reshape(block.shape[::-1]).T.ravel()
    row = np.arange(block.height, dtype=np.uint32).repeat(block.width)
    column = np.tile(np.arange(block.width, dtype=np.uint32), block.height)
    if not stacked.has_nulls():
        return row, column, codes
    kept = codes != book.code(stacked.clear(1))[0]
    return row[kept], column[kept], codes[kept]


def _check_limits(books: dict[str, Codebook], n_rows: int, width: int, n_responses: int) -> None:
    """As the rows go by, so that a refusal does not wait for the end of the file."""
    sizes = {name: len(book) - SLACK for name, book in books.items()}
    check_size(n_rows - SLACK if width else sizes.get("person", 0), sizes.get("item", 0))
    if max(n_rows, n_responses) > MAX_RESPONSES or n_rows * width > MAX_CELLS:
        raise ReadError(
            "too_many_responses",
            f"The table has more than {MAX_RESPONSES:,} responses or {MAX_CELLS:,} cells, which "
            "are the limits. Split it, or send a sparse table with a row per response.",
        )
