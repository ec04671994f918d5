"""The quiz exports of Moodle and Canvas, rewritten as plain wide tables of scores."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.errors import name_some
from ogive_engine.read.names import plain
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.plan import Columns, Plan
from ogive_engine.read.table import Table, tidy_all
from ogive_engine.read.times import holds_dates
from ogive_engine.read.values import NOT_SHOWN, UNFINISHED, UNGRADED, interpret, looks_like_score
from ogive_engine.schema.base import Notice

# "Q. 1 /2.00", and in translation "F 1 /2,00" or "P. 1 /2,00"; the total is "Grade/10.00".
_MOODLE_QUESTION = re.compile(r"(\D{1,12}\d+[a-z]?)\s*/\s*(\d+(?:[.,]\d+)?)")
_MOODLE_GRADE = re.compile(r"\D+/\s*\d+(?:[.,]\d+)?")
_MOODLE_DETAILS = 3  # the fewest columns that tell an attempt from a row of averages
_MOODLE_UNFINISHED = ["in progress", "overdue", "never submitted", "not started"]
_CANVAS_QUESTION = re.compile(r"(\d+):(?:\s.*)?", re.DOTALL)
# pandas and R tell repeated headers apart by a suffix: 1.0.1, 1.0...12.
_POINTS = re.compile(r"(\d+(?:[.,．]\d+)?(?:[eE][-+]?\d\d?)?)(?:\.+\d+)?")


class Question(NamedTuple):
    id: str
    maximum: float


def read_platform(table: Table, options: ReadOptions) -> tuple[Table, Plan] | None:
    """None for a table of any other kind."""
    names = table.names
    if options.key or options.layout == "long":
        return None
    moodle = {
        position: Question(match[1], _number(match[2]))
        for position, name in enumerate(names)
        if (match := _MOODLE_QUESTION.fullmatch(name))
    }
    grade = next((n for n, name in enumerate(names) if _MOODLE_GRADE.fullmatch(name)), None)
    # Teachers head their own columns "Q1 /2" too, but with no attempt's details before a grade.
    if moodle and grade is not None and _MOODLE_DETAILS <= grade < min(moodle):
        return _read_moodle(table, options, moodle, grade)
    canvas = {
        position: Question(match[1], _number(points[1]))
        for position, (before, name) in enumerate(pairwise(names), 1)
        if (match := _CANVAS_QUESTION.fullmatch(before)) and (points := _POINTS.fullmatch(name))
    }
    return _read_canvas(table, options, canvas) if canvas else None


def _read_moodle(
    table: Table, options: ReadOptions, questions: dict[int, Question], grade: int
) -> tuple[Table, Plan]:
    cells = _load(table)
    columns = Columns(_with_ids(table, questions), options)
    about = [n for n in range(len(cells)) if n not in questions and n != grade]
    # An average has a label, in any language, and none of an attempt's details.
    n_details = np.sum([(cells[n] != "").to_numpy() for n in [grade, *about]], axis=0)
    is_attempt = pl.Series(n_details > min(n_details.max(initial=0) // 2, 3))
    unfinished = cells[grade].is_in(["-", ""])
    for n in about:
        unfinished |= cells[n].str.to_lowercase().is_in(_MOODLE_UNFINISHED)
    for n in questions:
        is_text = ~cells[n].str.contains(r"^(-?\d.*|-?)$")  # "Requires grading"
        cells[n] = cells[n].set(is_text, UNGRADED).set(unfinished, UNFINISHED)
    warnings: list[Notice] = []
    for row in (~is_attempt & (cells[grade] != "")).arg_true():
        table.skip(row, "averages")
    cells = [column.set(~is_attempt, "") for column in cells]

    free = [n for n in about if columns.is_free(n)]
    if "person" not in columns.roles and free:
        _find_moodle_person(columns, cells, free, is_attempt, warnings)
    if dates := [n for n in free if holds_dates(cells[n].head(200).to_list())]:
        columns.roles.setdefault("time", dates[0])
    table, plan = _as_wide(columns, cells, questions, warnings)
    plan.platform = "moodle"
    return table, plan


def _find_moodle_person(
    columns: Columns, cells: list[pl.Series], free: list[int], is_attempt: pl.Series,
    warnings: list[Notice],
) -> None:  # fmt: skip
    """The address or an id, where the site exports one for everybody; else the two names."""
    names = columns.table.names
    complete = [n for n in free if (cells[n].filter(is_attempt) != "").all()]
    addresses = [n for n in complete if cells[n].filter(is_attempt).str.contains(r"\S@\S").all()]
    ids = [n for n in complete if plain(names[n]) in ("idnumber", "username")]
    person = columns.roles["person"] = [*addresses, *ids, *free][0]
    if not addresses and not ids and len(free) > 1:
        cells[person] = (cells[free[1]] + " " + cells[person]).str.strip_chars().alias(str(person))
        columns.left_out[free[1]] = "part of the person's name"
        message = (
            "The export lacks an address or id for some persons, so persons go by their names, "
            "and namesakes count as one. `person` names another column."
        )
        warnings.append(Notice(code="persons_by_name", message=message))


def _read_canvas(
    table: Table, options: ReadOptions, questions: dict[int, Question]
) -> tuple[Table, Plan]:
    cells = _load(table)
    columns = Columns(_with_ids(table, questions), options)
    for n in questions:
        no_points, no_answer = cells[n] == "", cells[n - 1] == ""
        cells[n] = cells[n].set(no_points, UNGRADED).set(no_points & no_answer, NOT_SHOWN)
    is_empty = pl.DataFrame(cells[1:]).select(pl.all_horizontal(pl.all().is_in(["", NOT_SHOWN])))
    cells = [column.set(is_empty.to_series(), "") for column in cells]
    columns.recognise("person")
    columns.recognise("time")
    table, plan = _as_wide(columns, cells, questions, [])
    plan.platform = "canvas"
    # The newest attempt comes first, so the rows' order would take the last for the first.
    attempts = [
        n for n in columns.matching("attempt") if all(map(looks_like_score, table.values(n)))
    ]
    if attempts and options.time is None:
        plan.attempt = attempts[0]
        del plan.left_out[plan.attempt]
    return table, plan


def _load(table: Table) -> list[pl.Series]:
    """A class's attempts are few enough to hold at once."""
    nothing = pl.DataFrame(schema={str(n): pl.String for n in range(len(table.names))})
    blocks = [
        block.rename(dict(zip(block.columns, nothing.columns, strict=True)))
        for block in table.blocks
    ]
    return [tidy_all(column) for column in pl.concat([nothing, *blocks], rechunk=True)]


def _with_ids(table: Table, questions: dict[int, Question]) -> Table:
    names = [questions[n].id if n in questions else name for n, name in enumerate(table.names)]
    return replace(table, names=names, aliases=table.names)


def _as_wide(
    columns: Columns, cells: list[pl.Series], questions: dict[int, Question], warnings: list[Notice]
) -> tuple[Table, Plan]:
    columns.left_out |= {n: "worth no points" for n, q in questions.items() if not q.maximum}
    items = [n for n in questions if columns.is_free(n) or n in columns.included]
    left_out = columns.left_out | {n: "not an item" for n in columns.free() if n not in questions}
    graded = {}
    for n in items:
        cells[n], marks = _as_scores(cells[n], questions[n].maximum, columns.options)
        if len(marks) > 2:
            graded[questions[n].id] = marks
    if graded:
        name, marks = next(iter(graded.items()))
        message = (
            f"There is partial credit on {name_some(list(graded))}, which needs an ordered model "
            "such as `pcm` or `gpcm`. An item's marks became the scores 0, 1, 2, … in their "
            f"order: for {name!r}, {', '.join(f'{mark:g}' for mark in marks[:32])}."
        )
        warnings.append(Notice(code="partial_credit", message=message, items=list(graded)[:100]))
    table = columns.table
    table = replace(table, blocks=iter([pl.DataFrame(cells)]), warnings=table.warnings + warnings)
    return table, Plan(
        "wide", columns.roles, left_out, items, set(items), covariates=columns.covariates
    )


def _as_scores(
    cells: pl.Series, maximum: float, options: ReadOptions
) -> tuple[pl.Series, list[float]]:
    """No credit is 0, and each higher mark up to full credit is the next score."""
    texts = cells.unique()
    points = interpret(texts.str.replace(",", "."), options.missing).number.clip(0).round(6)
    known = ~np.isnan(points)
    marks = np.union1d(points[known], [0, maximum])
    scores = pl.Series(np.searchsorted(marks, points[known])).cast(pl.String)
    return cells.replace(texts.filter(known), scores), marks.tolist()


def _number(text: str) -> float:
    return round(float(re.sub("[,．]", ".", text)), 6)
