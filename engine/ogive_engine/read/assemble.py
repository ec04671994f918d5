"""The last step for files and inline data alike: limits, repeats and the summary."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive_engine.arrays import Floats, Mask
from ogive_engine.errors import InputError
from ogive_engine.limits import MAX_ITEMS, MAX_PERSONS
from ogive_engine.read.dataset import Dataset, DatasetSummary
from ogive_engine.read.options import Repeats
from ogive_engine.schema.base import Notice

TIME = pl.Datetime("us", "UTC")
MOST_LISTED = 100


def assemble(
    persons: pl.DataFrame,
    items: pl.DataFrame,
    cells: dict[str, Any],
    repeat: Mask | None,
    rule: Repeats,
    warnings: list[Notice],
    **how_read: Any,
) -> Dataset:
    """`cells` holds the columns that `Dataset` describes, and `how_read` fields of its summary."""
    value = cells["value"]
    if not len(value):
        raise InputError("no_responses", "The data hold no responses: every score is missing.")
    n_repeats = 0 if repeat is None else int(np.count_nonzero(repeat))
    if n_repeats:
        cells = cells | {"repeat": repeat}
        warnings = [*warnings, _repeats_notice(n_repeats, rule, timed="time" in cells)]
    summary = DatasetSummary(
        n_persons=len(persons),
        n_items=len(items),
        n_responses=len(value) - n_repeats,
        n_repeats=n_repeats,
        max_value=float(value.max()),
        first_items=items["id"].head(MOST_LISTED).to_list(),
        warnings=warnings,
        **how_read,
    )
    return Dataset(summary, persons, items, pl.DataFrame(cells))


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


def _repeats_notice(n_repeats: int, rule: Repeats, timed: bool) -> Notice:
    other = "last" if rule == "first" else "first"
    order = "time and then by row" if timed else "row"
    return Notice(
        code="repeats",
        message=f"Repeated answers of a person to one item: {n_repeats:,}. Only the {rule} answer "
        f"counts, by {order}; `repeats={other}` takes the {other}.",
    )
