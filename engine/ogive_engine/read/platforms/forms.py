"""Quizzes in Google Forms and Microsoft Forms: each question's answer, points and feedback.

Google heads the latter two `<question> [Score]` and `<question> [Feedback]`, and Microsoft
`Points - <question>` and `Feedback - <question>`, each in the teacher's language.
"""

import re
from collections import Counter, defaultdict

import polars as pl

from ogive_engine.read.options import ReadOptions
from ogive_engine.read.platforms.export import (
    NUMBER,
    Export,
    Question,
    is_empty,
    load,
    marks_in,
    number,
)
from ogive_engine.read.table import Table
from ogive_engine.read.values import UNGRADED, looks_like_score

_ADDED = re.compile(r" \[[^\[\]]+\]$"), re.compile(r"^\D{1,30}? [-–] ")
_OUT_OF = rf"^(?:(-?{NUMBER})|'?--) / ({NUMBER})$"  # Google's "1.00 / 2", and "-- / 2" for no mark


def read_form(table: Table, options: ReadOptions) -> Export | None:
    added = _added_columns(table.names)

    def holds_points(columns: dict[int, int]) -> bool:
        cells = [cell for n in columns for cell in table.values(n) if cell != "NA"]
        fits = sum(looks_like_score(cell) or bool(re.match(_OUT_OF, cell)) for cell in cells)
        return fits > 0.9 * len(cells)

    kinds = [words for words, columns in added.items() if holds_points(columns)]
    if len(kinds) != 1 or len(added) > 2 or len(points := added[kinds[0]]) < 2:
        return None
    is_google = kinds[0].endswith("]")
    # Without a column of feedback, only the cells or the words tell an export from another table.
    is_out_of = any(re.match(_OUT_OF, cell) for cell in table.values(min(points)))
    if len(added) == 1 and not is_out_of and kinds[0] not in (" [Score]", "Points - "):
        return None
    cells, questions = load(table), {}
    uses: Counter[str] = Counter()
    for n, answer in points.items():
        parts = cells[n].str.extract_groups(_OUT_OF).struct.unnest()
        mark = parts["1"].zip_with(parts["2"].is_not_null(), cells[n]).fill_null("")
        stated = parts["2"].drop_nulls()
        maximum = number(stated[0]) if len(stated) else max(marks_in(mark).drop_nulls(), default=0)
        if not len(stated) and not is_empty(mark).all():
            maximum = maximum or 1  # nobody got it right
        cells[n] = mark.set(is_empty(mark), UNGRADED).set(_is_skipped(mark, cells[answer]), "")
        uses[name := table.names[n]] += 1  # Google lets two questions have the same text.
        questions[n] = Question(name + f" ({uses[name]})" * (uses[name] > 1), maximum, answer)
    # A question that is worth no points may ask for the name.
    asked = [question.answer or 0 for question in questions.values() if not question.maximum]
    theirs = {n for columns in added.values() for pair in columns.items() for n in pair}
    details = [*(n for n in range(len(cells)) if n not in theirs), *asked]
    return Export("google-forms" if is_google else "microsoft-forms", cells, questions, details)


def _added_columns(names: list[str]) -> dict[str, dict[int, int]]:
    """By the words that they add to a question's text, such columns and their questions'."""
    places: dict[str, list[int]] = defaultdict(list)
    for n, name in enumerate(names):
        places[name].append(n)
    added: dict[str, dict[int, int]] = defaultdict(dict)
    for name, own in places.items():
        for words in filter(None, (pattern.search(name) for pattern in _ADDED)):
            if question := name[: words.start()] + name[words.end() :]:
                # Questions with one text take their columns in turn.
                added[words[0]].update(zip(own, places.get(question, []), strict=False))
    # One question's text may be part of another's, but an export adds to them all.
    most = max(map(len, added.values()), default=0)
    return {
        words: dict(sorted(columns.items()))
        for words, columns in added.items()
        if 2 * len(columns) > most
    }


def _is_skipped(mark: pl.Series, answer: pl.Series) -> pl.Series:
    return is_empty(answer) & (marks_in(mark).fill_null(0) == 0)
