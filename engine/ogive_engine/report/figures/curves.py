"""Small panels of expected score against ability, one per item."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ogive_engine.arrays import Floats
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.report.blocks import Picture
from ogive_engine.report.figures.canvas import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PALE,
    as_url,
    new_axes,
)
from ogive_engine.report.tables import is_disordered, scores_of
from ogive_engine.report.words import FAULTS
from ogive_engine.schema.results import Calibration, Item

N_NODES = 48


class Panel:
    """One frame, drawn on again and again. It has no real ticks, which are slow to draw."""

    def __init__(self, low: float, high: float) -> None:
        self.nodes = np.linspace(low, high, N_NODES)
        self.axes: Axes = new_axes(2.3, 1.55, left=0.46, bottom=0.22, top=0.05)
        self.axes.set(xlim=(low, high), ylim=(-0.04, 1.04), autoscale_on=False)
        self.axes.set_axis_off()
        self.axes.hlines([0, 0.5, 1], low, high, color=PALE, linewidth=0.8, zorder=0)
        for share in 0, 1:
            self.axes.text(
                low - (high - low) / 40,
                share,
                f"{share:.0%}",
                ha="right",
                va="center",
                size=8,
                c=FAINT,
            )
        for at in MaxNLocator(4, steps=[1, 2, 5]).tick_values(low, high):
            if low <= at <= high:
                self.axes.text(at, -0.06, f"{at:zg}", ha="center", va="top", size=8, c=FAINT)
        self._frame = set(self.axes.get_children())

    def taken(self) -> str:
        """The picture so far. The frame is then empty again."""
        url = as_url(self.axes)
        for artist in set(self.axes.get_children()) - self._frame:
            artist.remove()
        return url


def item_curves(
    result: Calibration, items: Sequence[Item], limits: tuple[float, float]
) -> list[Picture]:
    """`items` all have parameters."""
    if not items:
        return []
    panel, pictures = Panel(*limits), []
    chances = items_from_estimates(result.model, items).curves(panel.nodes).p
    observed = _observed(result, items)
    for item, by_category in zip(items, chances, strict=True):
        highest = len(item.thresholds or [0])
        if highest > 1:
            _draw_scores(panel, by_category[: highest + 1], scores_of(item))
        expected = np.arange(len(by_category)) @ by_category / highest
        panel.axes.plot(panel.nodes, expected, color=ORANGE if item.flags else BLUE, linewidth=1.8)
        if (points := observed.get(item.id)) is not None:
            ability, n, mean = points.T
            sizes = 3 + 17 * n / max(n.max(), 1)
            panel.axes.scatter(ability, mean / highest, sizes, INK, linewidths=0, zorder=3)
        fault = FAULTS[item.flags[0].code] if item.flags else ""
        caption = fault or "thresholds out of order" * is_disordered(item)
        pictures.append(Picture(panel.taken(), item.id, caption, marked=bool(fault)))
    return pictures


def _draw_scores(panel: Panel, chances: Floats, scores: list[int]) -> None:
    """Each score's chance, with the score written at its peak."""
    panel.axes.plot(panel.nodes, chances.T, color=GREY, linewidth=0.6)
    for score, own in zip(scores, chances, strict=True):
        peak = int(np.clip(own.argmax(), 2, N_NODES - 3))
        side = "top" if own[peak] > 0.85 else "bottom"
        panel.axes.text(
            panel.nodes[peak], own[peak], str(score), ha="center", va=side, size=8.5, c=FAINT
        )


def has_dots(result: Calibration, items: Sequence[Item]) -> bool:
    return bool(_observed(result, items))


def _observed(result: Calibration, items: Sequence[Item]) -> dict[str, Floats]:
    if result.curves is None:
        return {}
    wanted = pl.Series([item.id for item in items], dtype=pl.String).implode()
    points = result.curves.filter(pl.col("item").is_in(wanted)).drop_nulls("observed")
    return {
        str(name): rows["ability", "n", "observed"].to_numpy()
        for (name,), rows in points.group_by("item")
    }
