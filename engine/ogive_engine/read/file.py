"""Reads a file of responses: table → plan of its columns → one scan → answers → dataset."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive_engine.errors import list_some, name_some
from ogive_engine.limits import MAX_FILE_BYTES
from ogive_engine.read.answers import Answers
from ogive_engine.read.assemble import (
    MOST_LISTED,
    GivenAnswers,
    assemble,
    check_size,
    is_binary,
    no_responses,
)
from ogive_engine.read.attempts import order_attempts
from ogive_engine.read.codebook import Coded, at
from ogive_engine.read.columns import Columns, Plan
from ogive_engine.read.dataset import COVARIATE, Dataset, LeftOut, SkippedRow
from ogive_engine.read.formats.source import open_table
from ogive_engine.read.formats.strings import split_answer_strings
from ogive_engine.read.ids import event_ids, raters
from ogive_engine.read.long import read_long
from ogive_engine.read.names import SUMMARY_LABEL, USUAL_NAMES, names_an_id
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.plan import make_plan
from ogive_engine.read.platforms.recognise import read_platform
from ogive_engine.read.reasons import IGNORED, NOT_NEEDED, THE_KEY
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.scan import Scan, scan_table
from ogive_engine.read.table import Table
from ogive_engine.read.traits import TRAITS, as_labels, trait_of_persons, with_coded_gaps
from ogive_engine.read.values import BLANKS, UNSCORED
from ogive_engine.read.wide.read import read_items_in_rows, read_wide
from ogive_engine.schema.base import Notice

_LAYOUTS = {"wide": read_wide, "long": read_long, "items-in-rows": read_items_in_rows}


def read_file(
    path: str | Path, options: ReadOptions | None = None, max_bytes: int = MAX_FILE_BYTES
) -> Dataset:
    """The format is told from the content. `max_bytes` bounds the size once unpacked."""
    options = options or ReadOptions()
    with open_table(Path(path), options, max_bytes) as opened:
        table, plan = read_platform(opened, options) or _planned(opened, options)
        scan = scan_table(table, plan, options)
    if plan.shows_blanks:
        options = options.model_copy(update={"missing": [*options.missing, *UNSCORED]})
    _check_formulas(scan, plan, table, options)
    answers = _LAYOUTS[plan.layout](scan, plan, table, options)
    if not len(answers.person):
        raise no_responses()
    check_size(len(answers.persons.texts), len(answers.items))
    persons = _persons(answers, scan, plan, table, options)
    persons, coded = with_coded_gaps(persons, options.missing, options.decimal)
    attempts = _attempts(answers, scan, plan, table)
    scan.columns.clear()  # frees the codes before the sort for repeats
    order_attempts(attempts, answers.row, scan, plan, table, options)
    warnings = table.warnings + _skipped(plan, table) + answers.scored.warnings
    warnings += _left_out(plan, table) + coded
    how_read = _how_read(plan, table)
    if "time" in attempts.cells:
        how_read["times"] = "clock" if scan.times_are_dates else "order"
    return assemble(persons, answers.items, attempts, options.repeats, warnings, **how_read)


def _planned(table: Table, options: ReadOptions) -> tuple[Table, Plan]:
    last = table.names[-1]
    is_named = last in [*options.person, *options.ignore, *options.include, *options.covariates]
    is_long = options.item or options.score or {*USUAL_NAMES["item"]} & {*table.plain_names}
    if options.layout in (None, "wide") and not (is_named or is_long or names_an_id(last)):
        table = split_answer_strings(table)
    return table, make_plan(Columns(table, options))


def _check_formulas(scan: Scan, plan: Plan, table: Table, options: ReadOptions) -> None:
    """A formula that was never worked out reads as blank, and must not pass for one."""
    read = {*plan.items, *plan.covariates, *(c for role in plan.roles for c in plan.parts(role))}
    labels = [scan.columns[c] for c in [*plan.parts("person"), *plan.labels[:4]]]
    unsaved = [
        (column, row)
        for row, column in table.unsaved
        if column in read and row + table.first_row not in options.ignore_rows
        and not any(row < scan.n_rows and SUMMARY_LABEL.fullmatch(c.text(row)) for c in labels)
    ]  # fmt: skip
    if unsaved:
        names = [table.names[column] for column in sorted({column for column, _ in unsaved})]
        raise ReadError(
            "formula_without_value",
            f"The formula at {table.place(*unsaved[0])} has no stored value. Open the workbook in "
            f"a spreadsheet and save it again, or `ignore` the columns: {name_some(names, 30)}.",
            names,
        )


def _persons(
    answers: Answers, scan: Scan, plan: Plan, table: Table, options: ReadOptions
) -> pl.DataFrame:
    traits: dict[str, int] = {role: c for role, c in plan.roles.items() if role in TRAITS}
    traits |= {COVARIATE + table.label(column): column for column in plan.covariates}
    person, kept = answers.persons, answers.kept
    return person.texts.to_frame("id").with_columns(
        trait_of_persons(
            name,
            scan.columns[column],
            person,
            kept,
            partial(table.place, column),
            options.decimal,
            options.missing,
        )
        for name, column in traits.items()
    )


def _attempts(answers: Answers, scan: Scan, plan: Plan, table: Table) -> GivenAnswers:
    row, roles = answers.row, plan.roles
    cells: dict[str, Any] = {"person": answers.person, "item": answers.item}
    cells |= answers.scored.columns
    if scan.event_ids is not None:
        cells["event_id"] = event_ids(scan.event_ids, row, roles["event_id"], table)
    if "rater" in roles:
        cells["rater"] = raters(scan.columns[roles["rater"]], row, roles["rater"], table)
    if not is_binary(cells["value"]):
        cells["row"] = at(np.arange(scan.n_rows, dtype=np.uint32) + table.first_row, row)
    attempts = GivenAnswers(pl.DataFrame(cells), passed_over=answers.scored.passed_over)
    n_ids = len(answers.items if plan.layout == "items-in-rows" else answers.persons.texts)
    attempts.may_repeat = n_ids < int(answers.kept.sum())
    if "skill" in roles:
        skill = scan.columns[roles["skill"]]
        names = as_labels(skill.texts).set(skill.texts.str.to_lowercase().is_in(BLANKS), "")
        attempts.skill = Coded(at(skill.codes, row), names)
    return attempts


def _skipped(plan: Plan, table: Table) -> list[Notice]:
    if not table.skipped:
        return []
    rows = [f"{row} ({reason})" for row, reason in sorted(table.skipped.items())]
    message = f"These rows hold no person's answers, and were left out: {list_some(rows)}."
    judged = [row for row, why in table.skipped.items() if why not in (IGNORED, THE_KEY)]
    if plan.layout == "wide" and not plan.platform and max(judged, default=0) >= table.first_row:
        message += " If one is a person, name it under `include_rows`."
    return [Notice(code="skipped_rows", message=message)]


def _left_out(plan: Plan, table: Table) -> list[Notice]:
    """What the reader left out unasked. A log's other columns are no news."""
    unasked = [c for c in _reported(plan, table) if c.reason not in (IGNORED, NOT_NEEDED)]
    if not unasked:
        return []
    message = f"These columns were left out: {name_some([c.column for c in unasked])}."
    if plan.layout == "wide" and not plan.platform:
        message += " If one is an item, name it under `include`."
    return [Notice(code="columns_left_out", message=message)]


def _reported(plan: Plan, table: Table) -> list[LeftOut]:
    return [
        LeftOut(column=table.label(column), reason=reason)
        for column, reason in sorted(plan.left_out.items())
        if table.names[column] or table.values(column)
    ]


def _how_read(plan: Plan, table: Table) -> dict[str, Any]:
    return {
        "layout": plan.layout,
        "format": table.format,
        "platform": plan.platform,
        "sheet": table.sheet,
        "header_row": table.header_row,
        "columns": {role: table.label(column) for role, column in plan.roles.items()},
        "joined": {role: list(map(table.label, parts)) for role, parts in plan.joined.items()},
        "left_out": _reported(plan, table)[:MOST_LISTED],
        "covariates": [table.label(column) for column in plan.covariates],
        "skipped_rows": [
            SkippedRow(row=row, reason=reason)
            for row, reason in sorted(table.skipped.items())[:MOST_LISTED]
        ],
    }
