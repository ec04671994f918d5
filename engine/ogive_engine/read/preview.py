"""A few rows of a file as they stand, marked with what the reader made of each row and column."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ogive_engine.limits import MAX_FILE_BYTES
from ogive_engine.read.assemble import MOST_LISTED
from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.read.formats.source import open_table
from ogive_engine.read.formats.strings import split_answer_strings
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.platforms.recognise import read_platform
from ogive_engine.read.table import SAMPLE_ROWS, Table, tidy_row

FIRST_ROWS, LAST_ROWS = 6, 2
SKIPPED_ROWS = 6
# What describes the persons stands at either end of a wide table.
FIRST_COLUMNS, LAST_COLUMNS = 150, 50
CELL_LENGTH = 60


class Column(NamedTuple):
    name: str
    id: str  # of its item, which a platform's export has in a longer name
    can_be_named: bool  # in an option: not if the name is empty, or another column's too
    reading: str  # a role, `answers`, `covariates` or `ignore`; empty if that is not known
    reason: str = ""  # for leaving it out


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]
    skipped: str  # why, or empty


class Preview(NamedTuple):
    columns: list[Column]
    rows: list[Row]
    n_hidden_columns: int


def preview_file(
    path: Path,
    options: ReadOptions,
    summary: DatasetSummary | None,
    doubtful: Collection[str] = (),
    max_bytes: int = MAX_FILE_BYTES,
) -> Preview:
    """`summary` is from reading the file with these options, or None if that was refused."""
    skipped = {row.row: row.reason for row in summary.skipped_rows} if summary else {}
    with open_table(path, options, max_bytes) as opened:
        # The reader's own names for the places in answer strings.
        was_split = summary and "item1" in summary.first_items and "item1" not in opened.names
        table = split_answer_strings(opened) if was_split else opened
        last = len(table.names) - LAST_COLUMNS
        shown = [
            at
            for at, name in enumerate(table.names)
            if at < FIRST_COLUMNS or at >= last or name in doubtful
        ]
        rows = [
            Row(number, [_clipped(cells[at]) for at in shown], skipped.get(number, ""))
            for number, cells in sorted(_rows(table, skipped).items())
        ]
    as_read = table
    if summary and summary.platform:
        with open_table(path, options, max_bytes) as again:
            as_read, _ = read_platform(again, options) or (table, None)
    columns = [_column(table, as_read, at, summary) for at in shown]
    return Preview(columns, rows, len(table.names) - len(shown))


def _rows(table: Table, skipped: Collection[int]) -> dict[int, list[str]]:
    """The first filled ones, and the first that were skipped, wherever those are.

    Also the last of a short table, where a row of sums may have passed for a person.
    """
    filled = [(n, row) for n, row in enumerate(table.sample, table.first_row) if any(row)]
    rows = dict(
        filled[:FIRST_ROWS] + (filled[-LAST_ROWS:] if len(table.sample) < SAMPLE_ROWS else [])
    )
    wanted = sorted(n for n in skipped if n >= table.first_row and n not in rows)[:SKIPPED_ROWS]
    start = table.first_row
    for block in table.blocks if wanted else ():
        end = start + len(block)
        rows |= {n: tidy_row(block.row(n - start)) for n in wanted if start <= n < end}
        if end > wanted[-1]:
            break
        start = end
    return rows


def _clipped(cell: str) -> str:
    return cell if len(cell) <= CELL_LENGTH else cell[:CELL_LENGTH] + "…"


def _column(table: Table, as_read: Table, at: int, summary: DatasetSummary | None) -> Column:
    name = table.names[at]
    can_be_named = bool(name) and table.names.count(name) == 1
    reading = _reading(as_read, at, summary) if summary else ("", "")
    return Column(name, as_read.names[at], can_be_named, *reading)


def _reading(table: Table, at: int, summary: DatasetSummary) -> tuple[str, str]:
    label = table.label(at)
    for role, name in summary.columns.items():
        if label in summary.joined.get(role, [name]):
            return role, ""
    if label in summary.covariates:
        return "covariates", ""
    for left_out in summary.left_out:
        if left_out.column == label:
            return "ignore", left_out.reason
    if summary.layout == "long" or not (table.names[at] or table.values(at)):
        return "ignore", ""
    if table.names[at] in summary.first_items:
        return "answers", ""
    # The summary's lists are cut short, and omit a platform's count of attempts.
    is_known = len(summary.left_out) < MOST_LISTED and not summary.platform
    return "answers" if is_known else "", ""
