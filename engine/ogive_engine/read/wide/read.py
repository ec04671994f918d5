"""Reads a wide table: which rows and columns hold answers, whose they are, and their scores."""

import re

import numpy as np
import polars as pl

from ogive_engine.arrays import Mask
from ogive_engine.errors import name_some
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.answers import Answers, Marking, Scored, score_answers
from ogive_engine.read.blanks import SPARSEST
from ogive_engine.read.codebook import Coded, rows_where
from ogive_engine.read.columns import Plan
from ogive_engine.read.ids import ids_of, is_filled
from ogive_engine.read.long import keyed_by_id
from ogive_engine.read.names import USUAL_NAMES, plain
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.reasons import TEXT
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.scan import Cells, Scan
from ogive_engine.read.table import Table, brief, id_too_long
from ogive_engine.read.wide.columns import find_other_columns, text_columns
from ogive_engine.read.wide.on_its_side import check_persons_in_rows, skip_figures
from ogive_engine.read.wide.persons import find_persons
from ogive_engine.read.wide.rows import skip_other_rows
from ogive_engine.read.wide.sheet import Sheet

_CHOICE = re.compile(r"\w\w?")


def read_wide(scan: Scan, plan: Plan, table: Table, options: ReadOptions) -> Answers:
    sheet = Sheet(scan, plan, table, options)
    if not plan.shows_blanks:  # A platform's own rows are known already.
        skip_other_rows(sheet)
    plan.left_out |= find_other_columns(sheet)
    places, cells = _what_is_left(sheet)
    _check_has_items(sheet, len(places))
    scored = sheet.rows_with(cells, but=sheet.meanings.blank)
    ids = [scan.columns[plan.roles["person"]].texts] if "person" in plan.roles else []
    _check_is_wide(sheet, places, min(map(len, ids), default=scan.n_rows))
    person, notices = find_persons(sheet, scored)
    check_persons_in_rows(sheet, person, places)
    kept = sheet.rows.kept
    if (kept & ~scored).any() or not kept.all():
        cells = cells.only(kept[cells.row])
    items = sheet.items(places).with_columns(id=_column_ids(sheet, places, "item"))
    (_, row, item), marked = _score(sheet, cells, places, items)
    table.warnings[:0] = notices
    return Answers(kept, person, items, row, person.codes[row], item, marked)


def read_items_in_rows(scan: Scan, plan: Plan, table: Table, options: ReadOptions) -> Answers:
    """A wide table on its side. Persons' names follow no pattern, so only values tell."""
    sheet, item = Sheet(scan, plan, table, options), scan.ids("item", plan)
    sheet.rows.kept &= sheet.has_cells | is_filled(item)
    sheet.rows.skip_labelled(lambda _: [item])
    if not options.key:
        texts = [plan.items[place] for place in np.flatnonzero(text_columns(sheet))]
        plan.left_out |= dict.fromkeys(set(texts) - plan.certain, TEXT)
        skip_figures(sheet)
    places, cells = _what_is_left(sheet)
    _check_has_items(sheet, len(places))
    kept = sheet.rows.kept
    item = ids_of("item", item, kept, plan.roles["item"], table)
    if len(item.texts) < kept.sum() and options.repeats is None:
        raise ReadError(
            "unclear_repeats",
            f"Several rows have the same id in {brief(table.label(plan.roles['item']))}. Name each "
            "column of the id as `item`, or set `repeats` if they are second attempts.",
        )
    items = keyed_by_id(item.texts, plan, table, options)
    (_, row, column), marked = _score(sheet, cells, places, items, item)
    persons = Coded(column, _column_ids(sheet, places, "person"))
    return Answers(kept, persons, items, row, column, item.codes[row], marked)


def _what_is_left(sheet: Sheet) -> tuple[list[int], Cells]:
    """The places of the columns that are not left out, and their cells in the rows kept."""
    is_left = np.array([c not in sheet.plan.left_out for c in sheet.plan.items], dtype=np.bool_)
    cells = sheet.cells
    if not is_left.all() or not sheet.rows.kept.all():
        cells = cells.only(is_left[cells.column] & sheet.rows.kept[cells.row])
        cells = cells._replace(column=(np.cumsum(is_left) - 1).astype(np.uint32)[cells.column])
    return np.flatnonzero(is_left).tolist(), cells


def _score(
    sheet: Sheet, cells: Cells, places: list[int], items: pl.DataFrame, by_row: Coded | None = None
) -> tuple[Cells, Scored]:
    """`by_row` has each row's item, in a table on its side."""
    plan, options, kept = sheet.plan, sheet.options, sheet.rows.kept
    n_all = int(kept.sum()) * len(places)
    may_be_put = plan.platform or ("key" in items and n_all <= SPARSEST * len(cells.row))
    if options.blanks != "missing" and (options.blanks or may_be_put):
        cells = _with_empty_cells(cells, kept, len(places))
    answers, row, column = cells

    def place(cell: int) -> str:
        return sheet.table.place(plan.items[places[column[cell]]], row[cell])

    item, sitting = (column, row) if by_row is None else (by_row.codes[row], column)
    # Whether yes and no are scores depends on the cells that are left.
    meanings = None if sheet.meanings.yes_no.any() else sheet.meanings
    marking = Marking(answers, item, sitting, place, plan.shows_blanks, meanings)
    scored = score_answers(marking, items, options)
    scored.passed_over["blank"] += n_all - len(row)
    return cells if scored.observed.all() else cells.only(scored.observed), scored


def _with_empty_cells(cells: Cells, kept: Mask, width: int) -> Cells:
    """Puts back what the scan passed over."""
    rows, texts = rows_where(kept), cells.answers.texts
    codes = np.full((len(rows), width), len(texts) - 1, dtype=np.uint32)
    codes[(np.cumsum(kept) - 1)[cells.row], cells.column] = cells.answers.codes
    columns = np.tile(np.arange(width, dtype=np.uint32), len(rows))
    return Cells(Coded(codes.ravel(), texts), rows.repeat(width), columns)


def _column_ids(sheet: Sheet, places: list[int], what: str) -> pl.Series:
    if not sheet.table.has_names:
        return pl.Series([f"{what}{n + 1}" for n in range(len(places))])
    ids = pl.Series([sheet.names[place] for place in places], dtype=pl.String)
    if (too_long := ids.str.len_chars() > MAX_ID_LENGTH).any():
        position = sheet.plan.items[places[too_long.arg_true()[0]]]
        raise id_too_long(f"the name of column {position + 1}")
    if twice := ids.filter(ids.is_duplicated()).unique(maintain_order=True).to_list():
        raise ReadError(
            "duplicate_columns",
            f"Several columns are called {name_some([name[:40] for name in twice])}. Give each "
            f"{what} its own name; if these are not the names, give their row as `header`.",
            twice,
        )
    return ids


def _check_has_items(sheet: Sheet, n_items: int) -> None:
    """Refuses what would make a useless wide table, and is likelier something else."""
    plan, table = sheet.plan, sheet.table
    texts = [column for column in plan.items if plan.left_out.get(column) == TEXT]
    n_series = np.count_nonzero(sheet.numbered[np.isin(plan.items, texts)])
    is_free = not (plan.certain or sheet.options.layout)
    all_texts = sorted(column for column, why in plan.left_out.items() if why == TEXT)
    mostly_text = len(all_texts) >= 2 * n_items and (
        len(all_texts) > 4 or "person" not in plan.roles
    )
    if n_items and not (is_free and (mostly_text or n_series > max(n_items, 2))):
        return
    words = sorted({word for column in all_texts[-3:] for word in table.values(column)})
    if texts and 1 < len(words) <= 12 and not all(map(_CHOICE.fullmatch, words)):
        raise ReadError(
            "no_items",
            f"The cells hold words such as {name_some(words, 12)}. If they are ratings, list them "
            "from the lowest to the highest under `ratings`. If they are chosen answers, give the "
            "right ones as `key`, or the number of the row that holds them as `key_row`.",
            [table.names[column] for column in texts],
        )
    raise ReadError(
        "no_items",
        f"Too few columns hold scores; the columns are {table.listed()}. If they hold the chosen "
        "answers, give the right ones as `key`, or the number of their row as `key_row`. If each "
        "row is one response, name the `person`, `item` and `score` columns. Otherwise check "
        f"{'`sheet`' if table.sheet else '`separator`'} and `header`.",
        [table.names[column] for column in texts],
    )


def _check_is_wide(sheet: Sheet, places: list[int], n_persons: int) -> None:
    options = sheet.options
    has_score = any(plain(sheet.names[place]) in USUAL_NAMES["score"] for place in places[:50])
    is_free = options.layout is None and not options.rater and not sheet.plan.platform
    if is_free and (len(places) <= 3 or has_score) and sheet.rows.kept.sum() > 2 * n_persons:
        raise ReadError(
            "unknown_layout",
            f"Most persons have several rows, and the columns are {sheet.table.listed()}. If each "
            "row is one response, name the `item` and `score` columns; if not, set `layout=wide`.",
        )
