"""Decides from a table's names and first rows what its layout is, and which column is what."""

import re
from collections import Counter
from itertools import groupby, pairwise

from ogive_engine.read.columns import ROLES, Columns, Plan
from ogive_engine.read.names import (
    ATTEMPT_NAMES,
    CHOICE_NAMES,
    ORDER_NAMES,
    SUMMARY_LABEL,
    is_never_an_item,
    names_a_role,
    names_an_id,
    plain,
)
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.reasons import NOT_AN_ITEM, NOT_NEEDED, TEXT
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.rivals import check_row_ids, check_score
from ogive_engine.read.table import Table, brief
from ogive_engine.read.values import is_blank, looks_like_score

MOST_LABELS = 24
MOST_CHOICES = 12  # A column with more distinct texts holds names or remarks, not answers.

_MAYBE_DURATION = (
    "it does not rise along the rows, so may be the time taken; if it orders the answers, name it "
    "as `time`, so that learning is allowed for"
)


def make_plan(columns: Columns) -> Plan:
    options = columns.options
    if options.layout != "wide":
        columns.recognise("item")
    if options.layout == "items-in-rows" or (not options.layout and _has_items_in_rows(columns)):
        return _plan_items_in_rows(columns, options)
    if columns.roles.keys() & {"item", "score", "skill"} or options.layout == "long":
        return _plan_long(columns, options)
    return _plan_wide(columns)


def _plan_long(columns: Columns, options: ReadOptions) -> Plan:
    table = columns.table
    if options.layout == "wide":
        raise _conflict("`item`, `score` and `skill` are for long tables, but `layout` is wide.")
    if options.key_row is not None:
        raise _conflict("`key_row` is for wide tables. Give a long table's right answers as `key`.")
    columns.recognise("score", CHOICE_NAMES if options.key else ())
    for role in "person", "time", "event_id", "skill":
        columns.recognise(role)
    if lacking := [f"`{role}`" for role in ROLES[:3] if role not in columns.roles]:
        raise ReadError(
            "unknown_layout",
            "The table seems to have a row per response, but no column was recognised as "
            f"{' or '.join(lacking)}. Name it with that option; the columns are {table.listed()}. "
            "For a column per item set `layout=wide`, and per person `layout=items-in-rows`.",
        )
    if options.layout is None and not options.item and _could_be_wide(columns):
        raise ReadError(
            "unknown_layout",
            f"The column {brief(table.names[columns.roles['item']])} could name the items "
            "or be one. Set `layout` to long (a row per response) or wide (a column per item).",
            [table.names[columns.roles["item"]]],
        )
    if not options.person:
        check_row_ids(table, columns.roles["person"], columns.free())
    if options.score is None and not options.key:
        check_score(table, columns.roles["score"], columns.free(), options.missing)
    numbered = _numbers_named(columns, ORDER_NAMES)
    for column in numbered:
        if plain(table.names[column]) != "time" or _rises(table, column, columns.roles["person"]):
            columns.roles.setdefault("time", column)
    plan = _with_attempt(columns, columns.plan("long"))
    unused = {*columns.free(), *columns.included} - {plan.attempt}
    plan.left_out |= {column: NOT_NEEDED for column in unused if table.names[column]}
    if "time" not in plan.roles:
        plan.left_out |= dict.fromkeys(unused.intersection(numbered), _MAYBE_DURATION)
    return plan


def _could_be_wide(columns: Columns) -> bool:
    """As a questionnaire is, with an item called "exercise" and a total called "score"."""
    table, item = columns.table, columns.roles["item"]
    persons = table.values(columns.roles["person"])
    if len(set(persons)) < len(persons) or plain(table.names[item]).endswith("id"):
        return False
    digits = [c for c in [item, *columns.free()] if {*table.values(c)} <= {*"0123456789"}]
    return item in digits and len(digits) > 3 and len({*table.values(item)}) > 1


def _numbers_named(columns: Columns, names: list[str]) -> list[int]:
    """The free columns of these names that hold nothing but whole numbers."""
    found = [column for name in names for column in columns.matching(name)]
    values = columns.table.values
    return [c for c in found if columns.is_free(c) and "".join(values(c)).isdecimal()]


def _rises(table: Table, column: int, person: int) -> bool:
    """Seconds taken go up and down, where an order rises along each person's rows."""
    rows = sorted((row for row in table.sample if row[column]), key=lambda row: row[person])
    steps = [
        float(later[column]) - float(row[column])
        for _, own in groupby(rows, lambda row: row[person])
        for row, later in pairwise(own)
    ]
    return sum(step > 0 for step in steps) >= 10 and min(steps) >= 0


def _with_attempt(columns: Columns, plan: Plan) -> Plan:
    if "time" not in plan.roles:
        plan.attempt = next(iter(_numbers_named(columns, ATTEMPT_NAMES)), None)
    return plan


def _has_items_in_rows(columns: Columns) -> bool:
    """Item ids that never come twice, beside several columns of scores and none of persons."""
    table, free = columns.table, columns.free()
    if set(columns.roles) != {"item"} or any(names_an_id(table.names[c]) for c in free[:50]):
        return False
    ids = list(zip(*map(table.values, columns.plan("long").parts("item")), strict=False))
    scored = [c for c in free[:50] if all(map(looks_like_score, _filled(table, c)))]
    is_long = any(
        is_never_an_item(table.names[c]) or names_a_role(table.names[c]) for c in free[:2]
    )
    return len(set(ids)) == len(ids) > 2 and len(scored) > 2 and not is_long


def _plan_items_in_rows(columns: Columns, options: ReadOptions) -> Plan:
    unsuited: list[str] = [role for role in columns.roles if role != "item"]
    if unsuited := unsuited + [
        name for name in ("covariates", "key_row") if getattr(options, name)
    ]:
        raise _conflict(f"`{unsuited[0]}` does not apply where `layout` is items-in-rows.")
    if "item" not in columns.roles:
        columns.roles["item"] = next(iter(columns.free()), 0)
    for column in columns.free():
        name = columns.table.names[column]
        if not name or is_never_an_item(name) or SUMMARY_LABEL.fullmatch(name):
            columns.left_out[column] = "not a person"
    plan = columns.plan("items-in-rows")
    plan.items, plan.certain = sorted([*columns.free(), *columns.included]), columns.included
    return plan


def _plan_wide(columns: Columns) -> Plan:
    table, key = columns.table, columns.key()
    key = {c: right for c, right in key.items() if columns.is_free(c) or c in columns.included}
    columns.included.update(key)
    columns.recognise("person")
    columns.recognise("time")
    plan = _with_attempt(columns, columns.plan("wide"))
    free = [column for column in columns.free() if column != plan.attempt]
    reasons = {column: why for column in free if (why := _why_no_item(columns, column))}
    if len(reasons) == len(free) and not columns.included:
        # With no items beside it, a score is no total: it is the one measurement.
        reasons = {c: why for c, why in reasons.items() if c not in columns.matching("score")}
    plan.left_out |= reasons
    plan.labels = [c for c in reasons if table.names[c] or table.values(c)][:MOST_LABELS]
    plan.items = sorted({*free, *columns.included} - set(reasons))
    plan.certain, plan.key = columns.included, key
    return plan


def _why_no_item(columns: Columns, column: int) -> str | None:
    """As far as its name and first rows tell. The rest is judged once all the rows are read."""
    table = columns.table
    if not table.names[column]:
        return "no name"
    if is_never_an_item(table.names[column]) or (column < 4 and _numbers_rows(table, column)):
        return NOT_AN_ITEM
    middle = table.sample[len(table.sample) // 2] if table.sample else [""] * len(table.names)
    is_gap = column < 4 and not any(middle[1:])  # between two classes
    # Spares nearly all items the look at their column.
    if not is_gap and (not middle[column] or looks_like_score(middle[column])):
        return None
    values = _filled(table, column)
    words = {value for value in values if not looks_like_score(value)}
    is_varied = len(words) > MOST_CHOICES or len(words) == len(values) > 1
    is_text = sum(map(looks_like_score, values)) < len(values) / 10
    is_answer = max(map(len, words), default=0) <= 1 or words & set(columns.options.ratings)
    return TEXT if is_varied and is_text and not is_answer else None


def _filled(table: Table, column: int) -> list[str]:
    return [value for value in table.values(column) if not is_blank(value)]


def _numbers_rows(table: Table, column: int) -> bool:
    """Whether a column's distinct numbers count or name the rows, rather than measure them."""
    numbers = [cell for cell in table.values(column) if cell.isdecimal()]
    if len(set(numbers)) < max(len(numbers) * 0.9, 3):
        return False
    runs = ([str(n + start) for n in range(len(numbers[:20]))] for start in (0, 1))
    if (len(numbers) >= 6 and numbers[:20] in runs) or names_an_id(table.names[column]):
        return True
    after = (
        cell for row in table.sample for cell in row[column + 1 : 50] if looks_like_score(cell)
    )
    others = Counter(after)
    scores = dict(others.most_common(MOST_CHOICES))
    beside_scores = len(table.names) > column + 2 and sum(scores.values()) > 0.7 * others.total()
    are_many = len(numbers) >= 15 and not re.search(r"\d", table.names[column])
    return beside_scores and (are_many or len(set(numbers) - set(scores)) > max(len(scores), 3))


def _conflict(message: str) -> ReadError:
    return ReadError("conflicting_options", message)
