"""Reads a file of responses: table → plan of its columns → one scan → answers → dataset."""

from pathlib import Path
from typing import Any

import numpy as np

from ogive_engine.errors import name_some
from ogive_engine.limits import MAX_FILE_BYTES
from ogive_engine.read.assemble import MOST_LISTED, assemble, check_size, is_binary
from ogive_engine.read.attempts import order_attempts
from ogive_engine.read.dataset import Dataset, LeftOut
from ogive_engine.read.formats.source import open_table
from ogive_engine.read.layouts import at, read_long, read_wide
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.plan import Plan, make_plan
from ogive_engine.read.platforms import UNOBSERVED, read_platform
from ogive_engine.read.rows import describe_persons, event_ids
from ogive_engine.read.scan import scan_table
from ogive_engine.read.table import Table
from ogive_engine.schema.base import Notice


def read_file(
    path: str | Path, options: ReadOptions | None = None, max_bytes: int = MAX_FILE_BYTES
) -> Dataset:
    """The format is told from the content. `max_bytes` bounds the size once unpacked."""
    options = options or ReadOptions()
    with open_table(Path(path), options, max_bytes) as opened:
        table, plan = read_platform(opened, options) or (opened, make_plan(opened, options))
        scan = scan_table(table, plan, options)
    if plan.platform:
        options = options.model_copy(update={"missing": [*options.missing, *UNOBSERVED]})
    answers = (read_long if plan.layout == "long" else read_wide)(scan, plan, table, options)
    check_size(len(answers.person.texts), len(answers.items))
    persons = describe_persons(answers.person, answers.kept, scan, plan, table, options)
    scan.columns.clear()  # frees the codes before the sort for repeats

    person, row = at(answers.person.codes, answers.row), answers.row
    cells: dict[str, Any] = {"person": person, "item": answers.item, **answers.scored.columns}
    repeat, time = order_attempts(person, answers, scan, plan, table, options)
    if time is not None:
        cells["time"] = time
    if scan.event_ids is not None:
        cells["event_id"] = event_ids(scan.event_ids, row, plan, table)
    if not is_binary(cells["value"]):
        cells["row"] = at(np.arange(scan.n_rows, dtype=np.uint32) + table.first_row, row)
    warnings = table.warnings + answers.warnings + answers.scored.warnings + _left_out(plan, table)
    return assemble(
        persons, answers.items, cells, repeat, options.repeats, warnings, **_how_read(plan, table)
    )


def _left_out(plan: Plan, table: Table) -> list[Notice]:
    """What the reader left out unasked. A log's other columns are no news."""
    unasked = [c for c in _reported(plan, table) if c.reason not in ("ignored", "not needed")]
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
        "left_out": _reported(plan, table)[:MOST_LISTED],
    }
