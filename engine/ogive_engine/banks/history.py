"""Follows items through a bank's versions."""

from collections.abc import Sequence

import polars as pl

from ogive_engine.schema.banks import BankItem

# The columns that a report draws, and how many items it lists beside those that have drifted.
DRAWN = ["version", "item", "difficulty", "flagged"]
MOST_LISTED = 2_000


def history_rows(version: int, items: Sequence[BankItem]) -> pl.DataFrame:
    """The little of a version that it takes to follow an item through many."""
    schema = pl.Schema(
        {"version": pl.Int64, "item": pl.String, "change": pl.String, "n": pl.Int64}
        | dict.fromkeys(["discrimination", "difficulty", "se", "shift"], pl.Float64)
        | {"flagged": pl.Boolean}
    )
    rows = [
        (
            *(version, item.id, item.change, item.n, item.discrimination, item.difficulty),
            item.se and item.se.difficulty,
            item.drift and item.drift.shift,
            bool(item.drift and item.drift.flagged),
        )
        for item in items
    ]
    return pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")


def most_moved_first(history: pl.DataFrame) -> pl.DataFrame:
    """A row per `item`: those ever `flagged`, the latest first, and then by range of difficulty."""
    difficulty = pl.col("difficulty")
    items = history.group_by("item", maintain_order=True).agg(
        pl.col("flagged").any(),
        last_flagged=(pl.col("version") * pl.col("flagged")).max(),
        reach=difficulty.max() - difficulty.min(),
    )
    return items.sort("last_flagged", "reach", descending=True, maintain_order=True)


def for_report(earlier: pl.DataFrame, latest: pl.DataFrame) -> pl.DataFrame:
    """As much of these rows as a report shows. All of them would outweigh the rest of a result."""
    history = pl.concat([earlier.select(DRAWN), latest.select(DRAWN)]).drop_nulls("difficulty")
    history = history.with_columns(pl.col("difficulty").round(3))
    items = most_moved_first(history)
    # One more, so that the report can tell that there are more.
    shown = items["item"].head(int(items["flagged"].sum()) + MOST_LISTED + 1)
    return history.filter(pl.col("item").is_in(shown.implode()))
