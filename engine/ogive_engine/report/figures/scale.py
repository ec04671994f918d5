"""Persons and items on their common scale, and how well each part of it is measured."""

import numpy as np
from matplotlib.axes import Axes

from ogive_engine.arrays import Floats
from ogive_engine.report.blocks import Picture
from ogive_engine.report.figures import canvas
from ogive_engine.report.figures.canvas import BLUE, GREY, HALF, INK, ORANGE, WIDE
from ogive_engine.report.tables import is_disordered, is_ordered, scores_of
from ogive_engine.schema.results import Calibration, Item, Precision

_BINS = 30


def ability_limits(result: Calibration) -> tuple[float, float]:
    """Where nearly all persons are."""
    if not result.populations:
        return canvas.span(np.array([item.difficulty for item in result.items], float), least=6)
    reach = [(p.mean, 3 * max(p.sd, 0.5)) for p in result.populations]
    if result.growth:  # the populations are the learners at their start
        reach += [(mean + result.growth[-1].gain, by) for mean, by in reach]
    return min(mean - by for mean, by in reach), max(mean + by for mean, by in reach)


def wright_maps(result: Calibration, items: list[Item]) -> list[Picture | None]:
    """One for each scale. `items` all have parameters."""
    if not result.model.dimensions:
        return [_wright_map(result, items, None)]
    return [
        _wright_map(result, [item for item in items if item.id in own], name)
        for name, own in zip(
            result.model.dimensions, map(set, result.model.dimensions.values()), strict=True
        )
    ]


def _wright_map(result: Calibration, items: list[Item], dimension: str | None) -> Picture | None:
    if not items:
        return None
    items = sorted(items, key=lambda item: item.difficulty or 0)
    steps = [item.thresholds or [item.difficulty or 0] for item in items]
    places = np.concatenate(steps)
    ends = [*ability_limits(result), *canvas.span(places)]
    low, high = min(ends), max(ends)
    labels = canvas.labels(item.id for item in result.items)
    names = [labels[item.id] for item in items] if len(items) <= canvas.MOST_LABELS else []
    bottom = canvas.room_for(names) if names else 0.55
    left = WIDE * (0.26 if names else 0.53)
    axes = canvas.new_axes(WIDE, 3.5 + bottom, left=left, bottom=bottom)
    axes.set(ylim=(low, high), yticks=[])
    axes.set_title("Items: the harder, the higher", size=9.5, loc="left")
    shown = np.clip(places, low, high)
    if names:
        for at, (item, own) in enumerate(zip(items, steps, strict=True)):
            _draw_item(axes, at, item, np.array(own), np.clip(own, low, high))
        canvas.name_columns(axes, names, [ORANGE if item.flags else INK for item in items])
    else:
        axes.stairs(
            *np.histogram(shown, _BINS, (low, high)),
            orientation="horizontal",
            fill=True,
            color=BLUE,
        )
        axes.set_xlabel("Thresholds" if len(places) > len(items) else "Items")

    share = (left - 0.8) / (WIDE - left - 0.15)
    persons = axes.inset_axes((-share - 0.1 / (WIDE - left - 0.15), 0, share, 1))
    persons.set(ylim=(low, high), xticks=[], ylabel="Ability and difficulty")
    persons.set_title(
        "Persons: the abler, the higher" if not names else "Persons", size=9.5, loc="right"
    )
    abilities, counts = _abilities(result, dimension)
    if counts.any():
        clipped = np.clip(abilities, low, high)
        density = np.histogram(clipped, _BINS, (low, high), density=True, weights=counts)
        persons.stairs(*density, orientation="horizontal", fill=True, color=GREY, alpha=0.6)
    nodes = np.linspace(low, high, 120)
    if (fitted := _density(result, dimension, nodes)).any():
        persons.plot(fitted, nodes, color=INK, linewidth=1)
    persons.invert_xaxis()
    has_steps = len(places) > len(items)
    ability = "ability at the start" if result.learning else "ability"
    return canvas.picture(
        axes,
        "Wright map" if dimension is None else f"Wright map of {dimension}",
        "Items measure best the persons at their own height.",
        bool(counts.any()) and "Bars on the left are the persons' scores.",
        bool(fitted.any()) and f"The line on the left is the fitted distribution of {ability}.",
        has_steps and bool(names) and "A number marks the threshold that leads up to that score.",
        bool(names)
        and any(map(is_disordered, items))
        and "Where a higher score stands below a lower one, the thresholds are out of order.",
        bool((shown != places).any()) and "Items beyond the range are drawn at its edge.",
    )


def _draw_item(axes: Axes, at: int, item: Item, places: Floats, shown: Floats) -> None:
    """Its thresholds go from left to right, each under the score that it leads to."""
    colour = ORANGE if item.flags else BLUE
    if not is_ordered(item):
        marker = "o" if shown[0] == places[0] else "^" if shown[0] < places[0] else "v"
        axes.plot(at, shown[0], marker, color=colour, ms=5.3, clip_on=False)
        return
    x = at + np.linspace(-0.22, 0.22, len(shown))
    axes.plot(x, shown, color=colour, linewidth=0.8)
    badge = {"boxstyle": "circle,pad=0.1", "fc": "white", "ec": colour, "linewidth": 0.7}
    for left, height, score in zip(x, shown, scores_of(item)[1:], strict=True):
        axes.text(left, height, str(score), ha="center", va="center", size=8, c=colour, bbox=badge)


def _abilities(result: Calibration, dimension: str | None) -> tuple[Floats, Floats]:
    """And how many persons have each."""
    if result.persons is None:
        return np.empty(0), np.empty(0)
    column = "ability" if dimension is None else f"ability_{dimension}"
    scored = result.persons.filter(result.persons[column].is_not_null())
    counts = scored["count"].to_numpy() if "count" in scored else np.ones(len(scored))
    return scored[column].to_numpy(), counts


def _density(result: Calibration, dimension: str | None, nodes: Floats) -> Floats:
    populations = [p for p in result.populations if p.dimension == dimension]
    density, everyone = np.zeros(len(nodes)), sum(p.n for p in populations)
    for p in populations:
        if p.sd > nodes[1] - nodes[0]:
            peak = p.n / everyone / (p.sd * np.sqrt(2 * np.pi))
            density += peak * np.exp(-0.5 * ((nodes - p.mean) / p.sd) ** 2)
    return density


def information(precision: Precision) -> list[Picture]:
    if not precision.information:
        return []
    ability, value = np.array([(at.ability, at.information) for at in precision.information]).T
    error = 1 / np.sqrt(np.maximum(value, 1e-12))
    pictures = []
    for title, values, top, caption in [
        ("Test information", value, 1.1 * value.max(), "Of the items that an average person took."),
        ("Standard error", error, 3 * error.min(), "The lower, the more exact a score here."),
    ]:
        axes = canvas.new_axes(HALF, 2.5, left=0.5, top=0.1)
        axes.plot(ability, values, color=BLUE, linewidth=1.8)
        axes.set(xlabel="Ability", ylim=(0, max(top, 1e-6)))
        axes.locator_params(nbins=5)
        pictures.append(canvas.picture(axes, title, caption))
    return pictures
