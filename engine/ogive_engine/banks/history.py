"""Follows items through a bank's versions."""

from collections.abc import Sequence

import polars as pl

from ogive_engine.schema.banks import BankItem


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
    return pl.DataFrame(rows, schema, orient="row")
