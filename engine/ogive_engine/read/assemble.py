"""The last step for files and inline data alike: skills, repeats, blanks and the summary."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.skills import copies_for_skills, skills_of_items
from ogive_engine.errors import InputError
from ogive_engine.limits import MAX_ITEMS, MAX_PERSONS
from ogive_engine.read.codebook import Coded, code_all
from ogive_engine.read.dataset import Dataset, DatasetSummary
from ogive_engine.read.options import Repeats
from ogive_engine.read.repeats import find_repeats
from ogive_engine.schema.base import Notice

TIME = pl.Datetime("us", "UTC")
MOST_LISTED = 100


@dataclass
class GivenAnswers:
    """Every answer given, before it is settled which of them count."""

    # As `Dataset.cells`, without `repeat`. Where blanks are scored as wrong, `blank` marks them,
    # and `trailing` those after a sitting's last answer.
    cells: pl.DataFrame
    order: Ints | None = None  # None: by position
    skill: Coded | None = None
    may_repeat: bool = True  # False saves the search
    passed_over: Mapping[str, int] = field(default_factory=dict)

    def repeats(self, rule: Repeats | None) -> Mask:
        if not self.may_repeat:
            return np.zeros(len(self.cells), dtype=np.bool_)
        person = self.cells["person"].to_numpy()
        if "rater" in self.cells:
            rater = code_all(self.cells["rater"]).codes
            person = np.unique(person.astype(np.int64) << 32 | rater, return_inverse=True)[1]
        return find_repeats(person, self.cells["item"].to_numpy(), self.order, rule or "first")

    def without(self, dropped: Mask) -> "GivenAnswers":
        order = None if self.order is None else self.order[~dropped]
        return GivenAnswers(
            self.cells.filter(~dropped), order, None, self.may_repeat, self.passed_over
        )


def assemble(
    persons: pl.DataFrame,
    items: pl.DataFrame,
    attempts: GivenAnswers,
    rule: Repeats | None,
    warnings: list[Notice],
    **how_read: Any,
) -> Dataset:
    """`how_read` holds fields of the summary."""
    if attempts.cells.is_empty():
        raise no_responses()
    if attempts.skill is not None:
        skills = skills_of_items(attempts.cells["item"].to_numpy(), *attempts.skill, len(items))
        items = items.with_columns(skills=skills)
        copies = copies_for_skills(attempts.cells, attempts.order, attempts.skill.codes, skills)
        if copies.any():
            attempts = attempts.without(copies)
            message = f"Rows that only repeat an answer for another skill: {copies.sum():,}."
            warnings = [*warnings, Notice(code="rows_per_skill", message=message)]
    cells, repeat = attempts.cells, attempts.repeats(rule)
    if n_repeats := int(np.count_nonzero(repeat)):
        cells = cells.with_columns(repeat=repeat)
        warnings = [*warnings, _repeats_notice(n_repeats, rule, attempts.order is not None)]
    n_wrong = 0
    if "blank" in cells:
        counted = cells.filter(~repeat)
        items, n_wrong = _with_rates_of_blanks(items, counted), int(counted["blank"].sum())
        cells = cells.drop("blank", "trailing")
    if n_wrong:
        message = f"Blank cells scored as wrong: {n_wrong:,}. `blanks=missing` leaves them out."
        warnings = [*warnings, Notice(code="blanks_scored_wrong", message=message)]
    passed_over = {**attempts.passed_over, "repeat": n_repeats}
    summary = DatasetSummary(
        n_persons=len(persons),
        n_items=len(items),
        n_responses=len(cells) - n_repeats,
        n_repeats=n_repeats,
        n_raters=cells["rater"].n_unique() if "rater" in cells else 0,
        n_groups=persons["group"].n_unique() if "group" in persons else 0,
        repeats_named=rule is not None,
        passed_over={kind: n for kind, n in passed_over.items() if n},
        blanks_scored_wrong=n_wrong,
        n_values=cells["value"].n_unique(),
        max_value=float(cells["value"].to_numpy().max()),
        first_items=items["id"].head(MOST_LISTED).to_list(),
        warnings=warnings,
        **how_read,
    )
    return Dataset(summary, persons, items, cells)


def no_responses() -> InputError:
    return InputError("no_responses", "The data hold no responses: every score is missing.")


def check_size(n_persons: int, n_items: int) -> None:
    for what, n, most in ("persons", n_persons, MAX_PERSONS), ("items", n_items, MAX_ITEMS):
        if n > most:
            raise InputError(
                f"too_many_{what}",
                f"The data have more than {most:,} {what}, which is the limit. Check that the "
                f"right column names the {what}, or split the data.",
            )


def narrow(values: Floats) -> NDArray[np.int8] | Floats:
    """One byte a value, where that loses nothing."""
    small = values.clip(0, 127).astype(np.int8)
    return small if (small == values).all() else values


def is_binary(values: NDArray[Any]) -> bool:
    return bool(values.dtype == np.int8 and values.max(initial=0) <= 1)


def _with_rates_of_blanks(items: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Of those who were put an item, the shares who skipped it and who never came to it."""
    item, blank, trailing = (cells[name].to_numpy() for name in ("item", "blank", "trailing"))
    n_put = np.bincount(item, minlength=len(items)).clip(1)
    return items.with_columns(
        omitted=np.bincount(item[blank & ~trailing], minlength=len(items)) / n_put,
        not_reached=np.bincount(item[trailing], minlength=len(items)) / n_put,
    )


def _repeats_notice(n_repeats: int, rule: Repeats | None, timed: bool) -> Notice:
    counts, other = ("last", "first") if rule == "last" else ("first", "last")
    order = "time and then by row" if timed else "row"
    return Notice(
        code="repeats",
        message=f"Repeated answers of a person to one item: {n_repeats:,}. Under a constant "
        f"ability only the {counts} answer counts, by {order}; `repeats={other}` takes the "
        f"{other}. Under a changing ability each attempt counts.",
    )
