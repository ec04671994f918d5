"""The one pass over a table's rows, which keeps only codes for the columns that the plan names."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Mask
from ogive_engine.limits import MAX_CELLS, MAX_RESPONSES
from ogive_engine.read.assemble import check_size
from ogive_engine.read.codebook import Codebook, Coded, Codes
from ogive_engine.read.columns import Plan
from ogive_engine.read.dataset import Role
from ogive_engine.read.ids import joined
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.reasons import NOT_NEEDED
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, tidy_all
from ogive_engine.read.times import Ticks, TimeColumn

# A blank and a few summary rows are no persons or items yet; the exact count comes later.
SLACK = 100
# A log's unused columns are kept for its first persons only: enough to tell what their repeats are.
WITNESSES, MOST_WITNESS_CELLS = 300, 1_000_000


class Cells(NamedTuple):
    """Of the columns `Plan.items`, row by row and without the empty ones."""

    answers: Coded  # its last text is the empty one
    row: Codes
    column: Codes  # a place in `Plan.items`

    def only(self, chosen: Mask) -> "Cells":
        answers = Coded(self.answers.codes[chosen], self.answers.texts)
        return Cells(answers, self.row[chosen], self.column[chosen])


@dataclass
class Scan:
    n_rows: int
    columns: dict[int, Coded]  # by position, with tidied texts
    cells: Cells
    times: list[Ticks]  # none, one, or two if day and month could be either way round
    times_are_dates: bool
    attempts: list[Ticks]
    event_ids: pl.Series | None
    witnesses: pl.DataFrame | None  # `row`, and a log's unused columns under their positions

    def ids(self, role: Role, plan: Plan) -> Coded:
        return joined([self.columns[position] for position in plan.parts(role)], role)


def scan_table(table: Table, plan: Plan, options: ReadOptions) -> Scan:
    coded = {c for role in plan.roles if role not in ("time", "event_id") for c in plan.parts(role)}
    books = {column: Codebook() for column in {*coded, *plan.covariates, *plan.labels}}
    clocks = {
        name: (column, TimeColumn(table.values(column), options.dates))
        for name, column in (("time", plan.roles.get("time")), ("attempt", plan.attempt))
        if column is not None
    }
    unused = [column for column, why in plan.left_out.items() if why == NOT_NEEDED]
    answers, events, witnesses = Codebook(), [], []
    parts: dict[int | str, list[Codes]] = defaultdict(list)
    n_rows = n_cells = n_witnessed = 0
    for block in _read_ahead(table.blocks):
        for column, book in books.items():
            parts[column].append(book.code(block.to_series(column)))
        for column, clock in clocks.values():
            clock.add(block.to_series(column))
        if "event_id" in plan.roles:
            events.append(tidy_all(block.to_series(plan.roles["event_id"])).replace("", None))
        if plan.items:
            codes, lengths, places = _cells(block[:, plan.items], answers)
            for name, part in ("answer", codes), ("length", lengths), ("column", places):
                parts[name].append(part)
            n_cells += len(codes)
        if unused and n_witnessed * len(unused) < MOST_WITNESS_CELLS:
            rows = np.flatnonzero(parts[plan.roles["person"]][-1] < WITNESSES)
            # `+ ""` copies, where a gathered text would keep its whole block in memory.
            kept = {str(column): block.to_series(column).gather(rows) + "" for column in unused}
            witnesses.append(pl.DataFrame({"row": rows + n_rows, **kept}))
            n_witnessed += len(rows)
        n_rows += len(block)
        _check_limits(plan, books, n_rows, n_cells)
    if not n_rows:
        raise ReadError("no_responses", "The table has a header but no rows beneath it.")

    def whole(name: int | str) -> Codes:
        return np.concatenate(parts.pop(name, [np.zeros(0, dtype=np.uint32)]))

    texts = tidy_all(answers.texts.extend_constant("", 1))
    lengths = whole("length")
    row = np.arange(len(lengths), dtype=np.uint32).repeat(lengths)
    return Scan(
        n_rows,
        {column: Coded(whole(column), tidy_all(book.texts)) for column, book in books.items()},
        Cells(Coded(whole("answer"), texts), row, whole("column")),
        times=clocks["time"][1].readings() if "time" in clocks else [],
        times_are_dates="time" in clocks and not clocks["time"][1].is_counter,
        attempts=clocks["attempt"][1].readings() if "attempt" in clocks else [],
        event_ids=pl.concat(events) if events else None,
        witnesses=pl.concat(witnesses) if witnesses else None,
    )


def _read_ahead(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parses the next block while the caller codes this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _cells(block: pl.DataFrame, book: Codebook) -> tuple[Codes, ...]:
    """The codes of the cells that may hold a response, how many each row has, and their columns."""
    stacked = pl.concat([pl.Series(dtype=pl.String), *block])
    codes = book.code(stacked).reshape(block.shape[::-1]).T
    columns = np.broadcast_to(np.arange(block.width, dtype=np.uint32), block.shape)
    if not stacked.has_nulls():
        return codes.ravel(), np.full(block.height, block.width, np.uint32), columns.ravel()
    kept = codes != book.code(stacked.clear(1))[0]
    return codes[kept], kept.sum(axis=1, dtype=np.uint32), columns[kept]


def _check_limits(plan: Plan, books: dict[int, Codebook], n_rows: int, n_cells: int) -> None:
    """As the rows go by, so that a refusal does not wait for the end of the file."""
    sizes = {role: len(books[column]) for role, column in plan.roles.items() if column in books}
    n_persons = n_rows if plan.layout == "wide" else sizes.get("person", 0)
    check_size(n_persons - SLACK, sizes.get("item", 0) - SLACK)
    if max(n_rows, n_cells) > MAX_RESPONSES or n_rows * len(plan.items) > MAX_CELLS:
        raise ReadError(
            "too_many_responses",
            f"The table has more than {MAX_RESPONSES:,} responses or {MAX_CELLS:,} cells, which "
            "are the limits. Split it, or send a sparse table with a row per response.",
        )
