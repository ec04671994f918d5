"""The section on how a bank's items have moved from version to version."""

import polars as pl

from ogive_engine.report.blocks import Column, Picture, Section, Table, section
from ogive_engine.report.figures import canvas
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.results import Calibration

MOST_LINES, MOST_NAMED, MOST_ROWS, MOST_COLUMNS = 150, 8, 2_000, 10


def of_items(result: Calibration) -> Section | None:
    if not isinstance(result, Recalibration) or result.history is None:
        return None
    history = result.history.drop_nulls("difficulty")
    versions = history["version"].unique().sort().to_list()
    if len(versions) < 2:
        return None
    difficulty = pl.col("difficulty")
    items = history.group_by("item", maintain_order=True).agg(
        "version", difficulty, pl.col("flagged").any(), reach=difficulty.max() - difficulty.min()
    )
    items = items.sort("flagged", "reach", descending=True, maintain_order=True)
    words = (
        "Each item's difficulty in this version and in the last ones that were published. "
        "Items that have drifted come first, then those that moved most."
    )
    if items.height > MOST_ROWS:
        words += f" The first {MOST_ROWS:,} are listed."
    return section("History", words, _lines(items), _table(items, versions[-MOST_COLUMNS:]))


def _lines(items: pl.DataFrame) -> Picture:
    axes = canvas.new_axes(canvas.WIDE, 3.6)
    shown = items.head(MOST_LINES).select("item", "version", "difficulty", "flagged")
    for at, (name, versions, places, flagged) in enumerate(shown.iter_rows()):
        moves = [place - places[0] for place in places]
        if flagged and at < MOST_NAMED:
            # The space keeps a name that starts with an underscore in the legend.
            axes.plot(versions, moves, ms=4, label=f" {canvas.label(name)}", **canvas.series(at))
        else:
            axes.plot(versions, moves, color=canvas.GREY, linewidth=0.6, zorder=1)
    axes.set(xlabel="Version", ylabel="Change in difficulty")
    axes.locator_params(axis="x", integer=True)
    if items["flagged"].any():
        canvas.legend_above(axes, MOST_NAMED)
    caption = "A line per item, from its first version shown. Those in colour have drifted."
    return Picture(canvas.as_url(axes), "Through the versions", caption)


def _table(items: pl.DataFrame, versions: list[int]) -> Table:
    rows = [
        row | dict(zip(row["version"], row["difficulty"], strict=True))
        for row in items.head(MOST_ROWS).iter_rows(named=True)
    ]

    def in_version(version: int) -> Column:
        return Column(f"Version {version}", lambda row: row.get(version))

    columns = [Column("Item", lambda row: row["item"], ""), *map(in_version, versions)]
    return Table.of(rows, columns, mark=lambda row: row["flagged"])
