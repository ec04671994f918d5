"""Latent classes: how they differ, and what mixing them does to an item's curve."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ogive_engine.mixtures.modality import bimodal_interval, critical_separation
from ogive_engine.report.blocks import Z_95, Picture
from ogive_engine.report.figures import canvas
from ogive_engine.report.figures.canvas import GREY, INK, ORANGE, PALE, WIDE
from ogive_engine.report.figures.curves import Panel
from ogive_engine.schema.latent_classes import LatentClassFit

_PROFILES = {
    "proportion_correct": ("Share right", "The share of each class that gets an item right."),
    "discrimination": ("Slope", "Where a slope is near 0, the item's difficulty means little."),
    "difficulty": (
        "Difficulty",
        "On each class's own scale. Where the lines part, the item is harder for one class than "
        "its other items would suggest.",
    ),
}


def profile(result: LatentClassFit, shown: Sequence[int], field: str) -> Picture | None:
    """Of the items at these positions."""
    classes = [[group.items[at] for at in shown] for group in result.classes]
    values = np.array([[getattr(item, field) for item in items] for items in classes], np.float64)
    if np.isnan(values).all():
        return None
    labels = canvas.labels(item.id for item in result.items)
    names, (quantity, caption) = [labels[result.items[at].id] for at in shown], _PROFILES[field]
    has_errors = field == "difficulty" and any(item.se for items in classes for item in items)
    bottom, top = canvas.room_for(names), 0.35 if len(classes) <= 6 else 0.55
    axes = canvas.new_axes(WIDE, 2.7 + bottom, bottom=bottom, top=top)
    for at, (group, items) in enumerate(zip(result.classes, classes, strict=True)):
        x = np.arange(len(shown)) + 0.3 * (at - (len(classes) - 1) / 2) / len(classes)
        name = f"Class {at + 1} ({group.weight:.0%})"
        axes.plot(x, values[at], linewidth=1, markersize=4.5, label=name, **canvas.series(at))
        if has_errors:
            reach = Z_95 * np.array([item.se and item.se.difficulty for item in items], np.float64)
            ends = values[at] - reach, values[at] + reach
            axes.vlines(x, *ends, color=canvas.colour(at), linewidth=0.8, alpha=0.6)
    limits = (-0.02, 1.02) if field == "proportion_correct" else canvas.span(values, least=2)
    axes.set(ylabel=quantity, ylim=limits)
    canvas.name_columns(axes, names)
    canvas.legend_above(axes)
    return canvas.picture(
        axes, f"{quantity} by class", caption, has_errors and "Upright lines are 95% intervals."
    )


def mixed_curves(result: LatentClassFit, shown: Sequence[int]) -> list[Picture]:
    panel, pictures = Panel(-5, 5), []
    weights = np.array([group.weight for group in result.classes])
    for at in shown:
        own = [group.items[at] for group in result.classes]
        lines = np.array([(item.discrimination, item.difficulty) for item in own], np.float64)
        if np.isnan(lines).any():
            continue
        curves = expit(lines[:, :1] * (panel.nodes - lines[:, 1:]))
        for number, curve in enumerate(curves):
            panel.axes.plot(panel.nodes, curve, color=canvas.colour(number), linewidth=0.9)
        mixed = weights @ curves / weights.sum()
        panel.axes.plot(panel.nodes, mixed, color=INK, linewidth=1.8)
        modality = result.items[at].modality
        modes = modality.modes if modality else []
        panel.axes.plot(
            modes, np.interp(modes, panel.nodes, mixed), "o", color=INK, mfc="white", ms=5
        )
        has_two = len(modes) > 1
        pictures.append(Picture(panel.taken(), own[0].id, "two modes" * has_two, marked=has_two))
    return pictures


def bimodal_region(result: LatentClassFit) -> Picture | None:
    found = [(item.id, item.modality) for item in result.items if item.modality]
    if not found:
        return None
    gaps, weights = np.array([(own.separation, own.effective_weight) for _, own in found]).T
    widest = float(np.clip(1.1 * gaps.max(), 6, 14))
    is_clipped, gaps = bool(gaps.max() > widest), np.minimum(gaps, widest)
    axes = canvas.new_axes(WIDE, 3.8)
    # The region opens like a cusp, so the grid is densest there.
    grid = critical_separation(1) + np.linspace(0, np.sqrt(widest), 30) ** 2
    lower, upper = np.array([bimodal_interval(gap, 1) or (0.5, 0.5) for gap in grid]).T
    axes.fill_between(grid, lower, upper, color=PALE, label="Two modes, if slopes are equal")
    unequal = [
        (gap, *own.bimodal_interval)
        for gap, (_, own) in zip(gaps, found, strict=True)
        if own.bimodal_interval and abs(own.scale_ratio - 1) > 1e-6
    ]
    if unequal:
        axes.vlines(*np.transpose(unequal), color=GREY, label="Two modes, at the item's own slopes")
    has_two = np.array([len(own.modes) > 1 for _, own in found])
    for chosen, colour, name in (~has_two, INK, "One mode"), (has_two, ORANGE, "Two modes"):
        if chosen.any():
            axes.scatter(
                gaps[chosen], weights[chosen], 22, colour, label=name, zorder=3, clip_on=False
            )
    last, labels = np.inf, canvas.labels(item.id for item in result.items)
    for at in np.argsort(-gaps)[:6]:
        if last - gaps[at] > widest / 90:  # else it would be written over its neighbour
            name, last = labels[found[at][0]], gaps[at]
            axes.text(last, weights[at] + 0.03, name, rotation=90, ha="center", va="bottom", size=8)
    axes.set(xlim=(0, widest), ylim=(0, 1), ylabel="Effective weight of class 1")
    axes.set_xlabel("Distance between the item's difficulties, times its slope in class 1")
    canvas.legend_above(axes)
    caption = (
        "An item in this region has a mixed curve that rises in two steps, which no single "
        "logistic curve can imitate."
    )
    clipped = is_clipped and "Distances beyond the range are drawn at its edge."
    return canvas.picture(axes, "The bimodal region", caption, clipped)
