"""What a row says beside its scores: whether it counts, whose it is, and that person's traits."""

import re

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Mask
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.codebook import Coded, Codes, code_all
from ogive_engine.read.dataset import Role
from ogive_engine.read.names import SUMMARY_LABEL
from ogive_engine.read.plan import Plan
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, id_too_long

# How far from the table's head or foot a row of totals may stand.
EDGE = 10
_LEAST_TO_SUM = 4  # rows; with fewer, a person may equal the others' sums by chance
_NO_IDS = ["NA", "NULL", "null", "NaN", "nan", "None", "<NA>", "#N/A", "\\N"]
_ROUNDED_ID = r"^\d[.,]\d{1,5}E\+[1-9]\d$"


def is_filled(column: Coded) -> Mask:
    return ~column.where(column.texts == "")


def drop_summary_rows(kept: Mask, ids: list[Coded], labels: list[Coded], table: Table) -> None:
    """Clears `kept` for rows such as "Total" or "Answer key" at the table's head and foot.

    `labels` are other columns. They speak only for a row without an id, as Key may be a surname.
    """
    found: dict[int, str] = {}
    for start, step in (int(kept.argmax()), 1), (len(kept) - 1 - int(kept[::-1].argmax()), -1):
        for row in (row for row in range(start, start + step * EDGE, step) if 0 <= row < len(kept)):
            for column in ids if any(column.text(row) for column in ids) else labels:
                # A label stands once, where a person of that name may have many rows.
                is_label = re.search(SUMMARY_LABEL, column.text(row))
                if is_label and np.count_nonzero(column.codes == column.codes[row]) == 1:
                    found[row] = column.text(row)
            if kept[row] and row not in found:
                break
    kept[list(found)] = False
    for row in found:
        table.skip(row, "totals or notes")


def drop_computed_rows(
    kept: Mask, ids: list[Coded], cells: tuple[Codes, Codes, Codes], numbers: Floats, table: Table
) -> None:
    """For a wide table's outer rows that only their values give away.

    `cells` has each cell's row, column and code, and `numbers` each code's value.
    """
    row, column, code = cells
    if np.count_nonzero(kept) <= _LEAST_TO_SUM:
        return
    foot = len(kept) - 1 - int(kept[::-1].argmax())
    for edge in int(kept.argmax()), foot:
        label = "".join(own.text(edge) for own in ids).lower()
        is_max, is_bare = label in ("max", "max."), edge == foot and not label
        own = slice(*np.searchsorted(row, np.array([edge, edge + 1], row.dtype)))
        is_number = ~np.isnan(numbers[code[own]])
        columns, values = column[own][is_number], numbers[code[own]][is_number]
        if len(values) < 2 or not (is_max or (is_bare and values.max() > 1)):
            continue
        others = np.nan_to_num(numbers[code]) * (kept[row] & (row != edge))
        highest = np.zeros(int(column.max()) + 1)
        np.maximum.at(highest, column, others)
        place = f"Row {edge + table.first_row}"
        if is_max and (values >= highest[columns]).all():
            raise ReadError(
                "ambiguous_row",
                f"{place} is called 'Max' and has the top score on every item, so it may be a "
                "person or the points possible. Call it 'Max points', or give the full name.",
            )
        is_sum = np.allclose(values, np.bincount(column, others)[columns])
        if is_bare and is_sum and (values > highest[columns]).any():
            kept[edge] = False
            table.skip(edge, "sums")


def number_ids(column: Coded, kept: Mask, position: int, table: Table) -> Coded:
    """The distinct ids of the rows that are kept, and each row's place among them."""
    if (too_long := column.texts.str.len_chars() > MAX_ID_LENGTH).any():
        raise id_too_long(table.place(position, column.where(too_long).argmax()))
    if (rounded := column.texts.str.contains(_ROUNDED_ID)).any():
        row = int(column.where(rounded).argmax())
        raise ReadError(
            "rounded_id",
            f"The id {column.text(row)!r} at {table.place(position, row)} was rounded by a "
            "spreadsheet, so different ids may now be equal. Format the column as text and save "
            "the file again, or send the workbook itself.",
        )
    _check_no_gaps(column, kept, position, table)
    if column.texts.str.contains(r"^(\d+\.0)?$").all():  # whole numbers, written as floats
        column = Coded(column.codes, column.texts.str.strip_suffix(".0"))
    used = np.ones(len(column.texts), dtype=np.bool_)
    if not kept.all():
        used[:] = False
        used[column.codes[kept]] = True
    # Tidying may have made two texts equal.
    ids = code_all(column.texts.filter(used))
    if len(ids.texts) == len(column.texts):
        return column
    places = np.zeros(len(used), dtype=np.uint32)
    places[used] = ids.codes
    return Coded(places[column.codes], ids.texts)


def _check_no_gaps(column: Coded, kept: Mask, position: int, table: Table) -> None:
    """Among numbers, NULL or NA is no id: taken for one, it would join all rows without one."""
    is_gap = column.texts.is_in(_NO_IDS)
    if not is_gap.any() or not column.texts.filter(~is_gap).str.contains(r"^[\d.]*$").all():
        return
    if (gaps := kept & column.where(is_gap)).any():
        row = int(gaps.argmax())
        raise ReadError(
            "no_id",
            f"The cell at {table.place(position, row)} says {column.text(row)!r} in place of an "
            "id. Fill in the id, or remove the rows that have none.",
        )


def event_ids(ids: pl.Series, rows: Codes | None, plan: Plan, table: Table) -> pl.Series:
    if (too_long := ids.str.len_chars() > MAX_ID_LENGTH).any():
        raise id_too_long(table.place(plan.roles["event_id"], too_long.arg_true()[0]))
    return ids if rows is None else ids.gather(rows)


def raters(column: Coded, rows: Codes | None, plan: Plan, table: Table) -> pl.Series:
    """Who gave the score of each response."""
    scored = np.full(len(column.codes), rows is None)
    if rows is not None:
        scored[rows] = True
    if (lacking := scored & ~is_filled(column)).any():
        raise no_id("rater", table.place(plan.roles["rater"], lacking.argmax()))
    rater = number_ids(column, scored, plan.roles["rater"], table)
    return rater.texts.gather(rater.codes if rows is None else rater.codes[rows])


def no_id(role: Role, place: str) -> ReadError:
    return ReadError(
        f"no_{role}",
        f"The cell at {place} is empty, but the rest of its row is not. Fill in the {role}, or "
        "remove the row if it holds no responses.",
    )
