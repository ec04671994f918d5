"""Long and wide tables, brought to one form: who gave which answer to what, in which row."""

from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive_engine.arrays import Mask
from ogive_engine.errors import name_some
from ogive_engine.limits import MAX_ID_LENGTH
from ogive_engine.read.answers import Scored, as_choices, meanings_of, score_answers
from ogive_engine.read.codebook import Coded, Codes
from ogive_engine.read.extra_columns import find_extra_columns
from ogive_engine.read.names import USUAL_NAMES, plain
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.plan import ROLES, Plan
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.rows import (
    drop_computed_rows,
    drop_summary_rows,
    is_filled,
    no_id,
    number_ids,
)
from ogive_engine.read.scan import Scan
from ogive_engine.read.table import Table, id_too_long, tidy
from ogive_engine.schema.base import Notice

Number = TypeVar("Number", bound=np.generic)


class Answers(NamedTuple):
    kept: Mask  # the rows that belong to a person
    person: Coded  # by row
    items: pl.DataFrame
    row: Codes | None  # by response; None where each row is one
    item: Codes
    scored: Scored
    warnings: list[Notice]


def read_long(scan: Scan, plan: Plan, table: Table, options: ReadOptions) -> Answers:
    person, item, answers = (scan.columns[role] for role in ("person", "item", "score"))
    has_person, has_item, has_score = map(is_filled, (person, item, answers))
    kept = (has_person & has_item) | has_score
    drop_summary_rows(kept, [person, item], [], table)
    for role, has_id in zip(ROLES, (has_person, has_item), strict=False):
        if (lacking := kept & ~has_id).any():
            raise no_id(role, table.place(plan.roles[role], lacking.argmax()))
    person = number_ids(person, kept, plan.roles["person"], table)
    item = number_ids(item, kept, plan.roles["item"], table)
    key = {tidy(name): answer for name, answer in options.key.items()}
    if unknown := sorted(set(key) - set(item.texts)):
        raise ReadError(
            "unknown_item",
            f"`key` names {name_some(unknown)}, which the column "
            f"{table.names[plan.roles['item']]!r} does not hold. Spell the ids as the file does.",
        )
    items = _items(item.texts, [key.get(name) for name in item.texts] if key else [])
    row = None if kept.all() else _rows(kept)
    answers, item_codes = Coded(at(answers.codes, row), answers.texts), at(item.codes, row)

    def place(cell: int) -> str:
        return table.place(plan.roles["score"], cell if row is None else row[cell])

    meanings = meanings_of(answers, options)
    scored = score_answers(
        answers, meanings, item_codes, items, at(person.codes, row), options, place
    )
    if not scored.observed.all():
        row = _rows(scored.observed) if row is None else row[scored.observed]
    return Answers(kept, person, items, row, at(item.codes, row), scored, [])


def read_wide(scan: Scan, plan: Plan, table: Table, options: ReadOptions) -> Answers:
    answers, row, column = scan.columns["score"], scan.cell_row, scan.cell_column
    ids = [scan.columns["person"]] if "person" in plan.roles else []
    labels = [column for name, column in scan.columns.items() if name.startswith("label")]
    first = [scan.columns["label0"]] if "label0" in scan.columns else []
    n_cells = np.diff(np.searchsorted(row, np.arange(scan.n_rows + 1, dtype=np.uint32)))
    has_cells = n_cells > np.bincount(row[~is_filled(answers)], minlength=scan.n_rows)
    kept = np.logical_or.reduce([has_cells, *map(is_filled, ids + first)])
    warnings: list[Notice] = []
    drop_summary_rows(kept, ids, labels, table)
    numbers = meanings_of(answers, options).number
    drop_computed_rows(kept, ids, (row, column, answers.codes), numbers, table)
    person = _persons_of_wide(scan, plan, table, kept, has_cells, warnings)
    if not kept.all():
        cells = kept[row]
        answers, row, column = Coded(answers.codes[cells], answers.texts), row[cells], column[cells]

    meanings = meanings_of(answers, options)  # of the cells that are left
    plan.left_out |= find_extra_columns(answers, meanings, row, column, plan, table)
    is_item = np.array([position not in plan.left_out for position in plan.items], dtype=np.bool_)
    plan.items = [position for position in plan.items if position not in plan.left_out]
    item = column
    if not is_item.all():
        cells = is_item[column]
        answers, row = Coded(answers.codes[cells], answers.texts), row[cells]
        item = (np.cumsum(is_item) - 1).astype(np.uint32)[column[cells]]
    _check_is_wide(plan, table, options, len(person.texts), int(kept.sum()))
    items = _items_of_wide(plan, table, options)
    if options.blanks in ("wrong", "not-reached"):
        answers, row, item = _with_empty_cells(answers, row, item, kept, len(items))
        meanings = meanings_of(answers, options)

    def place(cell: int) -> str:
        return table.place(plan.items[item[cell]], row[cell])

    scored = score_answers(answers, meanings, item, items, row, options, place)
    scored.passed_over["blank"] += int(kept.sum()) * len(items) - len(row)
    if not scored.observed.all():
        row, item = row[scored.observed], item[scored.observed]
    return Answers(kept, person, items, row, item, scored, warnings)


def _with_empty_cells(
    answers: Coded, row: Codes, item: Codes, kept: Mask, n_items: int
) -> tuple[Coded, Codes, Codes]:
    """Puts back what the scan passed over."""
    rows = _rows(kept)
    codes = np.full((len(rows), n_items), len(answers.texts), dtype=np.uint32)
    codes[np.searchsorted(rows, row), item] = answers.codes
    texts = pl.concat([answers.texts, pl.Series([""])])
    every_item = np.tile(np.arange(n_items, dtype=np.uint32), len(rows))
    return Coded(codes.ravel(), texts), rows.repeat(n_items), every_item


def at(values: NDArray[Number], rows: Codes | None) -> NDArray[Number]:
    return values if rows is None else values[rows]


def _rows(chosen: Mask) -> Codes:
    return np.arange(len(chosen), dtype=np.uint32)[chosen]


def _items(ids: pl.Series, keys: list[str | None]) -> pl.DataFrame:
    items = ids.to_frame("id")
    if not keys:
        return items
    choices = as_choices(pl.Series(keys, dtype=pl.String))
    return items.with_columns(key=choices.set(choices == "", None))


def _persons_of_wide(
    scan: Scan, plan: Plan, table: Table, kept: Mask, has_cells: Mask, warnings: list[Notice]
) -> Coded:
    if "person" in plan.roles:
        column, position = scan.columns["person"], plan.roles["person"]
        unnamed = kept & ~is_filled(column)
        lacking = unnamed & has_cells
        if lacking.any() and not plan.person_is_guess:
            raise no_id("person", table.place(position, lacking.argmax()))
        person = number_ids(column, kept & ~unnamed, position, table)
        # Two pupils may share a name, so a guess stands only if it tells all the rows apart.
        if not plan.person_is_guess or len(person.texts) == (kept & (has_cells | ~unnamed)).sum():
            kept &= ~unnamed
            return person
        plan.left_out[plan.roles.pop("person")] = "not an item"
    # Empty rows keep their numbers, so that results can be set beside the table.
    numbers = np.flatnonzero(kept) + 1
    if len(numbers) and (n_empty := numbers[-1] - len(numbers)):
        message = f"Rows that hold no person, but count in the numbering of persons: {n_empty:,}."
        warnings.append(Notice(code="empty_rows", message=message))
    places = (np.cumsum(kept) - 1).clip(0).astype(np.uint32)
    return Coded(places, pl.Series(numbers).cast(pl.String))


def _items_of_wide(plan: Plan, table: Table, options: ReadOptions) -> pl.DataFrame:
    ids = pl.Series([table.names[position] for position in plan.items], dtype=pl.String)
    if table.header_row is None and table.format in ("csv", "xlsx"):
        ids = pl.Series([f"item{n + 1}" for n in range(len(ids))])
    if (too_long := ids.str.len_chars() > MAX_ID_LENGTH).any():
        raise id_too_long(f"the name of column {plan.items[too_long.arg_true()[0]] + 1}")
    if twice := ids.filter(ids.is_duplicated()).unique(maintain_order=True).to_list():
        raise ReadError(
            "duplicate_columns",
            f"Several columns are called {name_some([name[:40] for name in twice])}. Give each "
            "item its own name; if these are not the names, give their row's number as `header`.",
        )
    return _items(ids, [plan.key.get(position) for position in plan.items] if options.key else [])


def _check_is_wide(
    plan: Plan, table: Table, options: ReadOptions, n_persons: int, n_rows: int
) -> None:
    """Refuses what would make a useless wide table, and is likelier something else."""
    texts = [table.names[column] for column, why in plan.left_out.items() if why == "text"]
    mostly_text = len(texts) >= 2 * len(plan.items) and not (plan.certain or options.layout)
    if not plan.items or (mostly_text and (len(texts) > 4 or "person" not in plan.roles)):
        check = "`sheet`" if table.sheet else "`separator`"
        raise ReadError(
            "no_items",
            f"Too few columns hold scores; the columns are {table.listed()}. If they hold the "
            "chosen answers, give the right ones as `key`. If each row is one response, name the "
            f"`person`, `item` and `score` columns. Otherwise check {check} and `header`, or "
            "name the items under `include`.",
        )
    has_score = any(plain(table.names[column]) in USUAL_NAMES["score"] for column in plan.items)
    if (
        options.layout is None
        and not options.rater
        and (len(plan.items) <= 3 or has_score)
        and n_rows > 2 * n_persons
    ):
        raise ReadError(
            "unknown_layout",
            f"Most persons have several rows, and the columns are {table.listed()}. If each row "
            "is one response, name the `item` and `score` columns; if not, set `layout=wide`.",
        )
