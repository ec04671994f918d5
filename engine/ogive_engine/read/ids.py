"""From a column of text to the ids of persons, items, raters or events."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive_engine.arrays import Mask
from ogive_engine.errors import quoted
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.codebook import Coded, Codes, code_all, n_distinct
from ogive_engine.read.dataset import Role
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, id_too_long

NO_IDS = ["NA", "NULL", "null", "NaN", "nan", "None", "<NA>", "#N/A", "\\N"]
BETWEEN_PARTS = {"person": " ", "item": "/"}
_ROUNDED_ID = r"^\d[.,]\d{1,5}E\+[1-9]\d$"


def is_filled(column: Coded) -> Mask:
    return ~column.where(column.texts == "")


def joined(parts: Sequence[Coded], role: Role) -> Coded:
    """An id that stands in several columns, such as a surname and a first name."""
    if len(parts) == 1:
        return parts[0]
    texts = pl.DataFrame(
        {
            str(n): _whole_numbers(part.texts).replace(["", "NA"], None).gather(part.codes)
            for n, part in enumerate(parts)
        }
    )
    whole = pl.concat_str(pl.all(), separator=BETWEEN_PARTS[role], ignore_nulls=True)
    return code_all(texts.select(whole).to_series())


def ids_of(role: Role, column: Coded, kept: Mask, position: int, table: Table) -> Coded:
    """The distinct ids of the rows that are kept, and each row's place among them."""
    if (lacking := kept & ~is_filled(column)).any():
        row = int(lacking.argmax())
        raise ReadError(
            f"no_{role}",
            f"The cell at {table.place(position, row)} is empty, but the rest of its row is not. "
            f"Fill in the {role}, or leave the row out: `ignore_rows={row + table.first_row}`.",
            [table.names[position]],
        )
    if (too_long := column.texts.str.len_chars() > MAX_ID_LENGTH).any():
        raise id_too_long(table.place(position, column.where(too_long).argmax()))
    if (rounded := column.texts.str.contains(_ROUNDED_ID)).any():
        row = int(column.where(rounded).argmax())
        raise ReadError(
            "rounded_id",
            f"The id {quoted(column.text(row))} at {table.place(position, row)} was rounded by a "
            "spreadsheet, so different ids may now be equal. Format the column as text and save "
            "the file again, or send the workbook itself.",
        )
    used = np.ones(len(column.texts), dtype=np.bool_)
    if not kept.all():
        used[:] = False
        used[column.codes[kept]] = True
    texts = column.texts.filter(used)
    _check_no_gaps(column, texts, kept, position, table)
    # Tidying may have made two texts equal.
    if n_distinct(texts := _whole_numbers(texts)) == len(column.texts):
        return Coded(column.codes, texts)
    ids = code_all(texts)
    places = np.zeros(len(used), dtype=np.uint32)
    places[used] = ids.codes
    return Coded(places[column.codes], ids.texts)


def event_ids(ids: pl.Series, rows: Codes | None, position: int, table: Table) -> pl.Series:
    if (too_long := ids.str.len_chars() > MAX_ID_LENGTH).any():
        raise id_too_long(table.place(position, too_long.arg_true()[0]))
    ids = ids.set(ids.is_in(NO_IDS), None)  # one id for all those rows would make them one event
    return ids if rows is None else ids.gather(rows)


def raters(column: Coded, rows: Codes | None, position: int, table: Table) -> pl.Series:
    """Who gave the score of each response."""
    scored = np.full(len(column.codes), rows is None)
    if rows is not None:
        scored[rows] = True
    rater = ids_of("rater", column, scored, position, table)
    return rater.texts.gather(rater.codes if rows is None else rater.codes[rows])


def _whole_numbers(texts: pl.Series) -> pl.Series:
    """A data frame writes 7 as 7.0, but then does so throughout."""
    return texts.str.strip_suffix(".0") if texts.str.contains(r"^(\d+\.0)?$").all() else texts


def _check_no_gaps(column: Coded, used: pl.Series, kept: Mask, position: int, table: Table) -> None:
    """Among numbers, NULL or NA is no id: taken for one, it would join all rows without one."""
    is_gap = used.is_in(NO_IDS)
    if is_gap.any() and used.filter(~is_gap).str.contains(r"^[\d.]*$").all():
        row = int((kept & column.where(column.texts.is_in(NO_IDS))).argmax())
        raise ReadError(
            "no_id",
            f"The cell at {table.place(position, row)} says {quoted(column.text(row))} in place "
            "of an id. Fill in the id, or remove the rows that have none.",
            [table.names[position]],
        )
