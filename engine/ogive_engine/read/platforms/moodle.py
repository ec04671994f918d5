"""Moodle's quiz grades: an attempt's details, `Grade/10.00`, then `Q. 1 /1.00` for each slot."""

import re

import polars as pl

from ogive_engine.read.names import plain
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.platforms.export import (
    CLOCK,
    NUMBER,
    Export,
    Question,
    attempts_among,
    is_empty,
    load,
    marks_in,
    n_clocks,
    number,
)
from ogive_engine.read.table import Table
from ogive_engine.read.values import NOT_SHOWN, UNFINISHED, UNGRADED
from ogive_engine.schema.base import Notice

# In translation "F 1 /2,00" or "P. 1 /2,00"; and teachers may number a question "3.a" or "B".
_OUT_OF = re.compile(rf"(.+?)\s*/\s*({NUMBER})")
_FEWEST_DETAILS = 3  # to tell an attempt from a row of averages
_UNFINISHED = ["in progress", "overdue", "never submitted", "not started"]
_DASHES = ["-", "'-"]


def read_moodle(table: Table, options: ReadOptions) -> Export | None:
    found = {n: match for n, name in enumerate(table.names) if (match := _OUT_OF.fullmatch(name))}
    unnumbered = [n for n, match in found.items() if not re.search(r"\d", match[1])]
    if len(found) < 2 or not unnumbered:
        return None
    grade = max(unnumbered, key=lambda n: number(found[n][2]))
    questions = {n: Question(m[1], number(m[2])) for n, m in found.items() if n != grade}
    details = [n for n in range(len(table.names)) if n not in questions]
    # Teachers head their own columns "Q1 /2" too, but with no attempt's details before a grade,
    # and with no times of its start and end.
    is_as_exported = _FEWEST_DETAILS <= grade < min(questions)
    is_export = is_as_exported or n_clocks(table, details) >= 2
    if not is_export or len({question.id[0] for question in questions.values()}) > 1:
        return None
    cells = load(table)
    unfinished = cells[grade].is_in(_DASHES) | is_empty(cells[grade])
    for n in details:
        unfinished |= cells[n].str.to_lowercase().is_in(_UNFINISHED)
    for n in questions:
        is_text = marks_in(cells[n]).is_null() & (cells[n] != table.names[n])  # "Requires grading"
        marked = cells[n].set(is_text, UNGRADED).set(is_empty(cells[n]), NOT_SHOWN)
        cells[n] = marked.set(cells[n].is_in(_DASHES), "").set(unfinished, UNFINISHED)
    export = Export("moodle", cells, questions, details)
    if not options.person:
        ignored = set(map(plain, options.ignore))
        free = [n for n in details if n != grade and plain(table.names[n]) not in ignored]
        _find_person(export, table, free, attempts_among(cells, details))
    return export


def _find_person(export: Export, table: Table, free: list[int], is_attempt: pl.Series) -> None:
    """The address or an id, where the site exports one for everybody; else the two names."""
    cells = {
        n: export.cells[n].filter(is_attempt & (export.cells[n] != table.names[n])) for n in free
    }
    complete = [n for n in free if not is_empty(cells[n]).any()]
    addresses = [n for n in complete if cells[n].str.contains(r"\S@\S").all()]
    if addresses:
        export.person = addresses[:1]
        return
    timed = [n for n in free if cells[n].str.contains(CLOCK).any()]
    if min(export.questions) < max([*free[:2], *timed], default=0) or {*free[:2]} & {*timed}:
        return  # The columns were moved, so their places say nothing.
    names = pl.DataFrame([cells[n] for n in free[:2]])
    # What follows the first time describes the attempt, and would tell a person's attempts apart.
    end = min([*timed, *export.questions])
    ids = [
        n for n in complete[2:]
        if n < end and not cells[n].str.contains(" ").any()
        and names.with_columns(cells[n]).n_unique() == cells[n].n_unique()
    ]  # fmt: skip
    export.person = ids[:1] or free[:2][::-1]
    if not ids:
        message = (
            "The export lacks an address or id for some persons, so persons go by their names, "
            "and namesakes count as one. `person` names another column."
        )
        export.warnings.append(Notice(code="persons_by_name", message=message))
