"""What all the exports share: a row per attempt, and marks that become a wide table's scores."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.errors import name_some, quoted
from ogive_engine.read.columns import Columns, Plan
from ogive_engine.read.dataset import Platform
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.reasons import NOT_AN_ITEM
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, brief, tidy_all
from ogive_engine.read.times import holds_dates
from ogive_engine.read.values import BLANKS, UNSCORED, interpret
from ogive_engine.schema.base import Notice

NUMBER = r"\d+(?:[.,]\d+)?"
CLOCK = r"\d:\d\d"


class Question(NamedTuple):
    id: str
    maximum: float
    answer: int | None = None  # the column of what was chosen or written


@dataclass
class Export:
    """Columns go by their positions.

    A question's cell holds its mark, one of `UNSCORED`, or nothing if it was put and left blank.
    """

    platform: Platform
    cells: list[pl.Series]
    questions: dict[int, Question]
    details: list[int]  # the columns that describe the attempt
    person: list[int] = field(default_factory=list)  # none: found as in any wide table
    attempt: int | None = None
    key: dict[int, str] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)


def load(table: Table) -> list[pl.Series]:
    """A class's attempts are few enough to hold at once."""
    nothing = pl.DataFrame(schema={str(n): pl.String for n in range(len(table.names))})
    blocks = [
        block.rename(dict(zip(block.columns, nothing.columns, strict=True)))
        for block in table.blocks
    ]
    return [tidy_all(column) for column in pl.concat([nothing, *blocks], rechunk=True)]


def n_clocks(table: Table, columns: list[int]) -> int:
    """A platform notes the time of day, as a teacher's own sheet does not."""
    return sum(bool(re.search(CLOCK, " ".join(table.values(n)))) for n in columns)


def is_empty(cells: pl.Series) -> pl.Series:
    """Also where R or pandas has saved the export again, with NA."""
    return cells.is_in(["", "NA", "NaN", "nan"])


def marks_in(cells: pl.Series, missing: list[str] | None = None) -> pl.Series:
    """Null for all but numbers."""
    return pl.Series(interpret(cells.str.replace(",", "."), missing or []).number).fill_nan(None)


def number(text: str) -> float:
    return round(float(text.replace(",", ".").replace("．", ".")), 6)


def attempts_among(cells: list[pl.Series], details: list[int]) -> pl.Series:
    """An average has a label, in any language, and none of an attempt's details."""
    n_details = np.sum([~is_empty(cells[n]).to_numpy() for n in details], axis=0, dtype=np.int64)
    n_details = np.broadcast_to(n_details, len(cells[0]))
    is_timed = np.any([cells[n].str.contains(CLOCK).to_numpy() for n in details], axis=0)
    return pl.Series(is_timed | (n_details > min(n_details.max(initial=0) // 2, 3)))


def as_wide(export: Export, table: Table, options: ReadOptions) -> tuple[Table, Plan]:
    cells, questions = export.cells, export.questions
    is_attempt = attempts_among(cells, export.details)
    is_header = (cells[0] == table.names[0]) & (cells[-1] == table.names[-1])
    filled = _frame([cells[n] for n in export.details]).select(pl.any_horizontal(pl.all() != ""))
    for row in ((~is_attempt & filled.to_series()) | is_header).arg_true():
        table.skip(row, "the header again" if is_header[row] else "averages")
    ignored = pl.Series(np.isin(np.arange(len(is_attempt)) + table.first_row, options.ignore_rows))
    cells = [column.set(~is_attempt | is_header | ignored, "") for column in cells]

    names = [questions[n].id if n in questions else name for n, name in enumerate(table.names)]
    table = replace(
        table, names=names, aliases=table.names, warnings=table.warnings + export.warnings
    )
    columns = Columns(table, options)
    plan = columns.plan("wide")
    plan.platform, plan.shows_blanks = export.platform, True
    plan.left_out |= {n: "worth no points" for n, q in questions.items() if not q.maximum}
    plan.items = [n for n in questions if columns.is_free(n) or n in columns.included]
    plan.certain, plan.key = set(plan.items), export.key | _key(columns, questions)
    _assign_details(export, columns, plan, cells)
    graded = {}
    for n in plan.items:
        if n in plan.key and (answer := questions[n].answer) is not None:
            cells[n] = cells[n].zip_with(cells[n].is_in(list(UNSCORED)), cells[answer])
            continue
        cells[n], marks = _as_scores(cells[n], questions[n].maximum, options)
        if len(marks) > 2:
            graded[questions[n].id] = marks
    if graded:
        table.warnings.append(_partial_credit(graded))
    return replace(table, blocks=iter([_frame(cells)])), plan


def _frame(cells: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(n): column for n, column in enumerate(cells)})


def _assign_details(export: Export, columns: Columns, plan: Plan, cells: list[pl.Series]) -> None:
    details = [n for n in export.details if columns.is_free(n)]
    if dates := [n for n in details if _holds_dates(cells[n])]:
        plan.roles.setdefault("time", dates[0])
    if columns.options.time is None and export.attempt in details:
        plan.attempt = export.attempt
    plan.left_out |= {n: NOT_AN_ITEM for n in columns.free() if n not in export.questions}
    plan.left_out.pop(plan.attempt or -1, None)
    if "person" not in plan.roles and export.person and set(export.person) <= set(details):
        plan.assign("person", export.person)
    plan.retakes = "person" in plan.roles
    plan.labels = [n for n in details if n in plan.left_out]


def _holds_dates(cells: pl.Series) -> bool:
    """An id of nine digits would pass for seconds since 1970."""
    some = cells.filter(~cells.str.to_lowercase().is_in(BLANKS)).head(50)
    return some.str.contains(r"\d\D+\d+\D+\d").any() and holds_dates(some.to_list())


def _key(columns: Columns, questions: dict[int, Question]) -> dict[int, str]:
    """A `key` marks the answers anew. It may name a question by either of its columns."""
    asked = {q.answer: n for n, q in questions.items()} | {n: n for n in questions}
    key = {}
    for column, right in columns.key().items():
        if column not in asked or questions[asked[column]].answer is None:
            raise ReadError(
                "key_matches_nothing",
                f"The export holds no answers to {brief(columns.table.names[column])}, so `key` "
                "has nothing to mark. Leave it out.",
            )
        key[asked[column]] = right
    return key


def _as_scores(
    cells: pl.Series, maximum: float, options: ReadOptions
) -> tuple[pl.Series, list[float]]:
    """No credit is 0, and each higher mark up to full credit is the next score."""
    texts = cells.unique()
    points = marks_in(texts, options.missing).to_numpy().clip(0).round(6)
    known = ~np.isnan(points)
    marks = np.union1d(points[known], [0, maximum])
    scores = pl.Series(np.searchsorted(marks, points[known])).cast(pl.String)
    return cells.replace(texts.filter(known), scores), marks.tolist()


def _partial_credit(graded: dict[str, list[float]]) -> Notice:
    name, marks = next(iter(graded.items()))
    message = (
        f"There is partial credit on {name_some(list(graded))}, which needs an ordered model "
        "such as `pcm` or `gpcm`. An item's marks became the scores 0, 1, 2, … in their "
        f"order: for {quoted(name)}, {', '.join(f'{mark:g}' for mark in marks[:32])}."
    )
    return Notice(code="partial_credit", message=message, items=list(graded)[:100])
