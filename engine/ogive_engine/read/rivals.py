"""Refuses a column that was recognised by its name, where another column casts doubt on it."""

from collections.abc import Sequence

from ogive_engine.read.names import PERSONAL_NAMES, USUAL_NAMES, plain
from ogive_engine.read.refusal import ReadError
from ogive_engine.read.table import Table, brief
from ogive_engine.read.values import looks_like_score

_CORRECT_NAMES = "correct", "iscorrect", "answeredcorrectly"


def check_row_ids(table: Table, person: int, others: list[int]) -> None:
    """In a log from a database, `id` numbers the rows and another column names the persons."""
    ids = table.values(person)
    if plain(table.names[person]) != "id" or len(set(ids)) < len(ids):
        return
    for rival in _named(table, others, [*USUAL_NAMES["person"], "email", "emailaddress", "name"]):
        if 0 < len(set(table.values(rival))) <= len(ids) / 2:
            raise ReadError(
                "unclear_person",
                f"The column {brief(table.names[person])} may number the rows, and "
                f"{brief(table.names[rival])} name the persons. Choose one as `person`.",
                [table.names[person], table.names[rival]],
            )


def check_score(table: Table, score: int, others: list[int], missing: Sequence[str]) -> None:
    """Beside `correct`, a `score` above 1 may be a test's total, and a `resp` the chosen option."""
    rivals = _named(table, others, _CORRECT_NAMES)
    numbers = {cell for cell in table.values(score) if looks_like_score(cell)} - set(missing)
    if rivals and any(cell[0] in "23456789" or cell[1:2].isdecimal() for cell in numbers):
        raise ReadError(
            "unclear_score",
            f"Both {brief(table.names[score])} and {brief(table.names[rivals[0]])} could hold "
            "the scores, and they differ. Choose one as `score`.",
            [table.names[score], table.names[rivals[0]]],
        )


def check_namesakes(table: Table, person: int, others: list[int]) -> None:
    """Two pupils with one name, or one number in two classes, are not one pupil's two attempts."""
    if len(others) <= 2:  # likelier a long table, such as `id,name,value`
        return
    for rival in _named(table, others, PERSONAL_NAMES):
        first: dict[str, tuple[int, str]] = {}
        for number, row in enumerate(table.sample):
            if not (row[person] and row[rival]):
                continue
            earlier, detail = first.setdefault(row[person], (number, row[rival].casefold()))
            if detail != row[rival].casefold():
                raise ReadError(
                    "unclear_person",
                    f"The id at {table.place(person, number)} is also that of row "
                    f"{earlier + table.first_row}, but their {brief(table.names[rival])} differs. "
                    "If they are two persons, give each their own id, or `ignore` the column of "
                    "ids. If they are one, name that column as `person`.",
                )


def _named(table: Table, columns: list[int], names: Sequence[str]) -> list[int]:
    return [column for column in columns if plain(table.names[column]) in names]
