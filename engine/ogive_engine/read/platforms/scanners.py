"""Exams on paper, as Gradescope and ZipGrade export them."""

import re
from collections import defaultdict

from ogive_engine.read.options import ReadOptions
from ogive_engine.read.platforms.export import (
    NUMBER,
    Export,
    Question,
    is_empty,
    load,
    marks_in,
    n_clocks,
    number,
)
from ogive_engine.read.table import Table
from ogive_engine.read.values import NOT_SHOWN, UNFINISHED, UNGRADED
from ogive_engine.schema.base import Notice

_WITH_POINTS = re.compile(rf"\d.*\(({NUMBER}) \w+\.?\)", re.DOTALL)  # "2.1: Limits (5.0 pts)"
_BUBBLES = re.compile(r"(stu|prikey|points|mark)(\d+)")


def read_gradescope(table: Table, options: ReadOptions) -> Export | None:
    questions = {
        n: Question(name, number(match[1]))
        for n, name in enumerate(table.names)
        if (match := _WITH_POINTS.fullmatch(name))
    }
    details = [n for n in range(len(table.names)) if n not in questions]
    # Teachers head their own columns so too, but without a submission's many details.
    if not questions or len(details) < 6 or not (min(questions) >= 6 or n_clocks(table, details)):
        return None
    cells = load(table)
    statuses = [cells[n] == "Missing" for n in details if table.names[n] == "Status"]
    for n in questions:
        cells[n] = cells[n].set(is_empty(cells[n]), UNGRADED)
        for is_missing in statuses:
            cells[n] = cells[n].set(is_missing, UNFINISHED)
    return Export("gradescope", cells, questions, details)


def read_zipgrade(table: Table, options: ReadOptions) -> Export | None:
    """Each question has the answer, the key, the points and a mark."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for n, name in enumerate(table.plain_names):
        if match := _BUBBLES.fullmatch(name):
            found[match[2]][match[1]] = n
    if not found or not all({"stu", "prikey"} <= own.keys() for own in found.values()):
        return None
    cells = load(table)
    details = [n for n, name in enumerate(table.plain_names) if not _BUBBLES.fullmatch(name)]
    export = Export("zipgrade", cells, {}, details or [0])
    has_versions = False
    for question, own in found.items():
        answer, key, n = cells[own["stu"]], cells[own["prikey"]], own.get("points", own["prikey"])
        is_right = (answer.str.to_uppercase() == key.str.to_uppercase()) & ~is_empty(key)
        points = cells[n] if "points" in own else is_right.cast(int).cast(str)
        marks, keys = marks_in(points), key.filter(~is_empty(key)).unique()
        has_versions |= len(keys) > 1
        # Where the key alone gives the points, marking by it keeps the choices for their analysis.
        if (
            len(keys) == 1
            and ((marks.fill_null(0) > 0) == is_right).all()
            and marks.n_unique() <= 2
        ):
            export.key[n] = keys[0]
        skipped = is_empty(answer) & (marks.fill_null(0) == 0)
        cells[n] = points.set(skipped, "").set(is_empty(key), NOT_SHOWN)
        maximum = max(marks.drop_nulls(), default=0) or float(len(keys) > 0)
        export.questions[n] = Question(f"Q{question}", maximum, own["stu"])
    if len(export.key) < len(found):
        export.key = {}
    if has_versions:
        message = (
            "The papers have different keys. Each question is taken to be the same in every "
            "version; if their order was shuffled too, export each version on its own."
        )
        export.warnings.append(Notice(code="key_versions", message=message))
    return export
