"""The paths and the mastery of a dataset's own learners, as they are exported."""

from collections.abc import Collection, Iterator

import polars as pl

from ogive_engine.data.skills import SEPARATOR
from ogive_engine.predict.mastery import masteries
from ogive_engine.predict.predictor import Predictor
from ogive_engine.read.dataset import Dataset

_ANSWERS_AT_ONCE = 200_000


def paths(predictor: Predictor, records: pl.DataFrame) -> pl.DataFrame:
    """A row per answer: the score expected before it, and the ability after it."""
    return predictor.paths(records).drop("record")


def mastery(predictor: Predictor, records: pl.DataFrame) -> pl.DataFrame:
    """A row per person and skill that they have answered in."""
    return masteries(predictor, records).filter(pl.col("n") > 0)


def counted_records(
    predictor: Predictor,
    dataset: Dataset,
    exclude_items: Collection[str],
    exclude_persons: Collection[str],
    person: str | None = None,
) -> Iterator[pl.DataFrame]:
    """The answers that counted, of all persons or of one, in parts that keep each person whole."""
    dataset = dataset.reached()
    persons, items = dataset.persons["id"], dataset.items["id"]
    is_kept = ~persons.is_in(exclude_persons) & (person is None or persons == person)
    if predictor.allows_change and dataset.summary.n_repeats:
        cells = dataset.cells.filter(~dataset.attempts().logged_twice)
    else:
        cells = dataset.counted(*dataset.cells.columns)
    cells = cells.filter(
        is_kept.gather(cells["person"]) & ~items.is_in(exclude_items).gather(cells["item"])
    ).sort("person", maintain_order=True)
    first_row = pl.int_range(pl.len()).alias("part")
    parts = cells.with_columns(first_row).with_columns(
        pl.col("part").min().over("person") // _ANSWERS_AT_ONCE
    )
    for part in parts.partition_by("part"):
        columns = {
            "person": persons.gather(part["person"]),
            "item": items.gather(part["item"]),
            "score": part["value"],
        }
        if "time" in part:
            columns["time"] = part["time"].dt.epoch("us") / 1e6
        if "rater" in part:
            columns["rater"] = part["rater"]
        if "skills" in dataset.items:
            columns["skill"] = dataset.items["skills"].list.join(SEPARATOR).gather(part["item"])
        yield pl.DataFrame(columns)
