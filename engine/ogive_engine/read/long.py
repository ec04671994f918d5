"""Tables with a row per response."""

import numpy as np
import polars as pl

from ogive_engine.errors import name_some, quoted
from ogive_engine.read.answers import Answers, Marking, items_with_keys, score_answers
from ogive_engine.read.codebook import Coded, at, rows_where
from ogive_engine.read.columns import Plan
from ogive_engine.read.ids import ids_of, is_filled
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.rivals import check_repeats
from ogive_engine.read.scan import Scan
from ogive_engine.read.skipping import Rows
from ogive_engine.read.table import Table, tidy


def read_long(scan: Scan, plan: Plan, table: Table, options: ReadOptions) -> Answers:
    person, item, answers = (
        scan.ids("person", plan),
        scan.ids("item", plan),
        scan.ids("score", plan),
    )
    rows = Rows((is_filled(person) & is_filled(item)) | is_filled(answers), table, options)
    rows.skip_headers({c: scan.columns[c] for c in (plan.roles["item"], plan.roles["score"])})
    rows.skip_labelled(lambda _: [person, item])
    kept = rows.kept
    person = ids_of("person", person, kept, plan.roles["person"], table)
    item = ids_of("item", item, kept, plan.roles["item"], table)
    if scan.witnesses is not None:
        seen = scan.witnesses.filter(kept[scan.witnesses["row"].to_numpy()])
        places = seen["row"].to_numpy()
        alike = [
            scan.columns[plan.roles[role]] for role in ("rater", "skill") if role in plan.roles
        ]
        whose = np.column_stack([column.codes[places] for column in (person, *alike)])
        check_repeats(whose, item.codes[places], seen.drop("row"), plan, table, options)
    items = keyed_by_id(item.texts, plan, table, options)
    row = None if kept.all() else rows_where(kept)

    def place(cell: int) -> str:
        return table.place(plan.roles["score"], cell if row is None else row[cell])

    answers = Coded(at(answers.codes, row), answers.texts)
    marking = Marking(answers, at(item.codes, row), at(person.codes, row), place)
    scored = score_answers(marking, items, options)
    if not scored.observed.all():
        row = rows_where(scored.observed) if row is None else row[scored.observed]
    return Answers(kept, person, items, row, at(person.codes, row), at(item.codes, row), scored)


def keyed_by_id(ids: pl.Series, plan: Plan, table: Table, options: ReadOptions) -> pl.DataFrame:
    """The items of a column of ids, with their keys."""
    key = {tidy(name): answer for name, answer in options.key.items()}
    if key and (unknown := sorted(set(key) - set(ids))):
        raise ReadError(
            "unknown_item",
            f"`key` names {name_some(unknown)}, which the column "
            f"{quoted(table.names[plan.roles['item']])} does not hold. Spell the ids as the "
            "file does.",
        )
    return items_with_keys(ids, [key.get(name) for name in ids] if key else [])
