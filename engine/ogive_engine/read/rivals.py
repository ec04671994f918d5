"""Refuses a column that was recognised by its name, where another column casts doubt on it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints
from ogive_engine.errors import name_some
from ogive_engine.read.columns import Plan
from ogive_engine.read.dataset import Role
from ogive_engine.read.names import RATER_NAMES, USUAL_NAMES, plain
from ogive_engine.read.options import ReadOptions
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


def check_repeats(
    whose: Ints, item: Ints, others: pl.DataFrame, plan: Plan, table: Table, options: ReadOptions
) -> None:
    """Repeats must be repeats: refuses the columns that tell seemingly repeated rows apart.

    `whose` has a column for the person, and for whatever else is known to part rows. `others` has
    the unused columns under their positions.
    """
    if options.repeats or others.is_empty():
        return
    group = np.unique(np.column_stack([whose, item]), axis=0, return_inverse=True)[1].ravel()
    rows = others.fill_null("").with_columns(group=group, item=item)
    rows = rows.with_columns(size=pl.len().over("group"))
    if (repeated := rows.filter(pl.col("size") > 1)).is_empty():
        return
    is_timed = "time" in plan.roles or plan.attempt is not None
    # Learners try an item as often as they need, where a design gives each the same number of rows.
    is_uneven = rows.select(
        pl.col("size").mean() < 0.8 * pl.col("size").max().over("item").mean()
    ).item()
    is_uneven |= 4 * len(repeated) < len(rows)
    share_dropped = 1 - (group.max() + 1) / len(group)
    n_pairs = _pairs(repeated, "group")

    def tells_apart(column: str) -> bool:
        name, values = plain(table.names[int(column)]), repeated[column]
        n_alike = _pairs(repeated, "group", column)
        if n_alike == n_pairs or values.head(200).str.contains(r"\d:\d\d|\d{4}-\d\d-").all():
            return False
        if name in RATER_NAMES or (share_dropped > 0.9 and not is_timed):
            return True
        steps = pl.col(column).cast(pl.Float64, strict=False).diff().over("group") > 0
        if is_uneven and (is_timed or repeated.select(steps.sum()).item() == _later(repeated)):
            return False
        # A duration or a count of hints differs by chance, and so is sometimes equal too.
        by_chance = n_pairs * _pairs(repeated, column) / (len(values) * (len(values) - 1) / 2)
        return by_chance >= (2 if share_dropped >= 0.5 else 5) and n_alike <= by_chance / 20

    if found := [table.names[int(column)] for column in others.columns if tells_apart(column)]:
        role: Role = "item" if plan.layout == "long" else "person"
        advice = [
            f"If that is part of an id, name it and {brief(table.names[plan.roles[role]])} as "
            f"`{role}`.",
            "If it is who gave the score, name it as `rater`.",
        ]
        if any(plain(name) in RATER_NAMES for name in found):
            advice.reverse()
        raise ReadError(
            "unclear_repeats",
            f"Rows that seem to repeat a person's answer differ in {name_some(found)}. "
            f"{' '.join(advice)} If it orders attempts, name it as `time`. If the rows are "
            "repeats all the same, set `repeats` to first or last.",
            found,
        )


def _pairs(rows: pl.DataFrame, *columns: str) -> float:
    """How many pairs of rows are equal in these columns."""
    sizes = rows.group_by(columns).len()["len"].to_numpy().astype(np.float64)
    return float(sizes @ (sizes - 1) / 2)


def _later(rows: pl.DataFrame) -> int:
    return len(rows) - rows["group"].n_unique()


def _named(table: Table, columns: list[int], names: Sequence[str]) -> list[int]:
    return [column for column in columns if plain(table.names[column]) in names]
