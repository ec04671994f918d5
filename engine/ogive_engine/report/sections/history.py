"""The section on how a bank's items have moved from version to version."""

import polars as pl
from matplotlib.collections import LineCollection

from ogive_engine.banks.history import MOST_LISTED, most_moved_first
from ogive_engine.report.blocks import Column, Picture, Section, Table, section
from ogive_engine.report.figures import canvas
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.results import Calibration

MOST_LINES, MOST_NAMED, MOST_COLUMNS = 150, 8, 10


def of_items(result: Calibration) -> Section | None:
    if not isinstance(result, Recalibration) or result.history is None:
        return None
    history = result.history.drop_nulls("difficulty")
    versions = history["version"].unique().sort().to_list()
    if len(versions) < 2:
        return None
    lines = history.group_by("item").agg("version", "difficulty")
    items = most_moved_first(history).join(lines, "item", maintain_order="left")
    words = (
        "Each item's difficulty in this version and in the last ones that were published. "
        "Items that have drifted come first, the latest at the top; then those that moved most."
    )
    if items.height > MOST_LISTED:
        words += f" The first {MOST_LISTED:,} are listed."
    return section("History", words, _lines(items), _table(items, versions[-MOST_COLUMNS:]))


def _lines(items: pl.DataFrame) -> Picture:
    """Every item that has drifted, and as many others as can be told apart."""
    n_flagged, labels = int(items["flagged"].sum()), canvas.labels(items["item"])
    shown = items.head(n_flagged + MOST_LINES).select("item", "version", "difficulty")
    lines = [
        [(version, place - places[0]) for version, place in zip(versions, places, strict=True)]
        for _, versions, places in shown.iter_rows()
    ]
    n_named = min(n_flagged, MOST_NAMED)
    axes = canvas.new_axes(canvas.WIDE, 3.8, top=0.55 if n_named > 4 else 0.35)
    for some, colour in (lines[n_flagged:], canvas.GREY), (lines[n_named:n_flagged], canvas.ORANGE):
        axes.add_collection(LineCollection(some, colors=colour, linewidths=0.6, zorder=1))
    for at, name in enumerate(shown["item"][:n_named]):
        axes.plot(
            *zip(*lines[at], strict=True),
            ms=4,
            label=canvas.in_legend(labels[name]),
            **canvas.series(at),
        )
    axes.autoscale_view()
    axes.set(xlabel="Version", ylabel="Change in difficulty")
    axes.locator_params(axis="x", integer=True)
    if n_named:
        canvas.legend_above(axes, 4)
    return canvas.picture(
        axes,
        "Through the versions",
        "A line per item, from its first version shown.",
        n_flagged > 0 and "Those in colour have drifted.",
        n_flagged > n_named and f"The latest {n_named} of these {n_flagged:,} are named.",
    )


def _table(items: pl.DataFrame, versions: list[int]) -> Table:
    rows = [
        row | dict(zip(row["version"], row["difficulty"], strict=True))
        for row in items.head(MOST_LISTED).iter_rows(named=True)
    ]

    def in_version(version: int) -> Column:
        return Column(f"Version {version}", lambda row: row.get(version))

    columns = [Column("Item", lambda row: row["item"], ""), *map(in_version, versions)]
    return Table.of(rows, columns, mark=lambda row: row["flagged"])
