"""Canvas's student analysis: for each question `<id>: <text>`, then a column headed by its points.

Before them stand name, id, …, section, section id, …, the time and perhaps the attempt; an
anonymous survey begins with the section. After them comes the number correct.
"""

import re
from itertools import pairwise

import polars as pl

from ogive_engine.errors import name_some
from ogive_engine.read.names import plain
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.platforms.export import (
    CLOCK,
    Export,
    Question,
    is_empty,
    load,
    marks_in,
    number,
)
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table
from ogive_engine.read.values import NOT_SHOWN, UNGRADED
from ogive_engine.schema.base import Notice

_QUESTION = re.compile(r"(\d+):(?:\s.*)?", re.DOTALL)
# pandas and R tell repeated headers apart by a suffix: 1.0.1, 1.0...12.
_POINTS = re.compile(r"(\d+(?:[.,．]\d+)?(?:[eE][-+]?\d\d?)?)(?:\.+\d+)?")


def read_canvas(table: Table, options: ReadOptions) -> Export | None:
    questions = {
        n: Question(match[1], number(points[1]), n - 1)
        for n, (before, name) in enumerate(pairwise(table.names), 1)
        if (match := _QUESTION.fullmatch(before)) and (points := _POINTS.fullmatch(name))
    }
    if not questions or min(questions) < 2:
        return None
    answers = {question.answer for question in questions.values()}
    rest = [name for n, name in enumerate(table.names) if n not in questions and n not in answers]
    if any(map(_QUESTION.fullmatch, rest)) and any(map(_POINTS.fullmatch, rest)):
        raise ReadError(
            "unknown_layout",
            "This looks like a Canvas export whose columns were moved, so that it does not show "
            "which points are for which question. Export it again.",
        )
    cells = load(table)
    details = list(range(min(questions) - 1))
    export = Export("canvas", cells, questions, details)
    for n in questions:
        no_answer, marks = is_empty(cells[n - 1]), marks_in(cells[n])
        marked = cells[n].set(is_empty(cells[n]), UNGRADED).set(no_answer & (marks == 0), "")
        cells[n] = marked.set(is_empty(cells[n]) & no_answer, NOT_SHOWN)
    _find_ungraded(export)

    def has_dates(n: int) -> bool:
        return cells[n].str.contains(CLOCK).any()

    # The newest attempt comes first, so the rows' order would take the last for the first.
    last = details[-1]
    if not has_dates(last) and (has_dates(last - 1) or plain(table.names[last]) == "attempt"):
        export.attempt = last
    ids = [n for n in details if plain(table.names[n]) == "id"]
    is_named = len(details) - (export.attempt is not None) >= 5
    export.person = ids[:1] or [1] * is_named
    return export


def _find_ungraded(export: Export) -> None:
    """Canvas gives an essay 0 points until it is graded, and yet counts it as correct."""
    cells, after = export.cells, max(export.questions) + 1
    marks = {n: marks_in(cells[n]) for n, question in export.questions.items() if question.maximum}
    if not marks:
        return
    n_earned = pl.DataFrame({str(n): some > 0 for n, some in marks.items()}).sum_horizontal()
    n_correct = marks_in(cells[after]) if after < len(cells) else n_earned
    # So it does a text that asks nothing.
    surplus = (n_correct - n_earned - (len(export.questions) - len(marks))).fill_null(0)
    essays = []
    for n, some in marks.items():
        is_zero = (some == 0).fill_null(False)
        answers = cells[n - 1].filter(some.is_not_null())
        is_prose = len(answers) > 2 and answers.n_unique() > 0.9 * len(answers)
        is_prose = is_prose and 2 * answers.str.contains(r"\S \S+ \S").sum() > len(answers)
        is_uncounted = is_zero.any() and (surplus.filter(is_zero) > 0).all()
        if not (some > 0).any() and (is_uncounted or is_prose):
            cells[n] = cells[n].set(is_zero | (cells[n] == ""), UNGRADED)
            surplus -= is_zero.cast(pl.Int64)
        elif is_zero.any() and (is_prose or is_uncounted):
            essays.append(n)
    doubtful = [export.questions[n].id for n in essays if (surplus.filter(marks[n] == 0) > 0).all()]
    if doubtful:
        message = (
            f"Some answers to {name_some(doubtful)} have 0 points, which Canvas also writes for an "
            "essay that is not graded yet. Finish grading and export again, or `ignore` these."
        )
        export.warnings.append(Notice(code="perhaps_ungraded", message=message, items=doubtful))
