"""Items in two groups, or at two times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ogive_engine.arrays import Floats, Mask
from ogive_engine.report.blocks import Z_95, Picture
from ogive_engine.report.figures import canvas
from ogive_engine.report.figures.canvas import BLUE, FAINT, GREY, HALF, INK, ORANGE, WIDE
from ogive_engine.report.words import counted
from ogive_engine.schema.banks import BankItem
from ogive_engine.schema.diagnostics import GroupDifference
from ogive_engine.schema.results import Item

_MOST_NAMED = 8
_USUAL_REACH = 4.0  # logits; a small group's wild estimate must not flatten all the others


def against(
    names: Sequence[str], points: Floats, marked: Mask, labels: tuple[str, str], title: str
) -> Picture:
    """Two difficulties of each item. A row of `points` is x, y, and their standard errors."""
    axes = canvas.new_axes(HALF, 4.1, top=0.1)
    ends = [*canvas.span(points[:, :2], least=2), *(1.05 * points[marked, :2].ravel())]
    limits = min(ends), max(ends)
    x, y = np.clip(points[:, :2], *limits).T
    reach_x, reach_y = Z_95 * points[:, 2:].T
    colours = np.where(marked, ORANGE, BLUE)
    axes.plot(limits, limits, color=GREY, linewidth=1)
    has_intervals = len(names) <= canvas.MOST_LABELS and bool(points[:, 2:].any())
    if has_intervals:
        axes.hlines(y, x - reach_x, x + reach_x, colours.tolist(), linewidth=0.7, alpha=0.5)
        axes.vlines(x, y - reach_y, y + reach_y, colours.tolist(), linewidth=0.7, alpha=0.5)
    is_dense = len(names) > canvas.MOST_VECTOR_POINTS
    for chosen, colour in (~marked, BLUE), (marked, ORANGE):
        size = 4 if is_dense else 18
        axes.scatter(
            x[chosen], y[chosen], size, colour, linewidths=0, zorder=3, rasterized=is_dense
        )
    axes.set(xlim=limits, ylim=limits, xlabel=labels[0], ylabel=labels[1])
    _name_farthest(axes, names, x, y, marked, limits[1] - limits[0])
    axes.locator_params(nbins=6)
    return canvas.picture(
        axes,
        title,
        "An item that is equally hard in both lies on the diagonal.",
        bool(marked.any()) and "Flagged items are orange.",
        has_intervals and "Thin lines are 95% intervals.",
        bool((np.c_[x, y] != points[:, :2]).any()) and "Items beyond the range are at its edge.",
    )


def _name_farthest(
    axes: Axes, names: Sequence[str], x: Floats, y: Floats, marked: Mask, width: float
) -> None:
    written: list[int] = []
    labels, middle = canvas.labels(names), np.mean(axes.get_xlim())
    for at in np.lexsort((-np.abs(y - x), ~marked))[:_MOST_NAMED].tolist():
        length = width * (len(labels[names[at]]) + 3) / 30
        is_near = (abs(x[written] - x[at]) < length) & (abs(y[written] - y[at]) < width / 22)
        if not is_near.any():
            written.append(at)
            # Toward the middle, so that a long name stays in the picture.
            side, offset = ("right", (-4, 4)) if x[at] > middle else ("left", (4, 4))
            place, name = (x[at], y[at]), labels[names[at]]
            axes.annotate(name, place, offset, textcoords="offset points", ha=side, size=8)


def group_shifts(items: Sequence[Item]) -> Picture | None:
    """How much harder each item is in each group than in the reference group."""
    tested = [item for item in items if item.dif]
    if not tested:
        return None
    shown = _most_different(tested)
    gaps = [(at, gap) for at, item in enumerate(shown) for gap in item.dif or []]
    causes = [min(item.dif or [], key=_doubt) for item in shown if has_dif(item)]
    ranked = sorted(causes, key=_doubt) + sorted((gap for _, gap in gaps), key=_doubt)
    groups = list(dict.fromkeys(gap.group for gap in ranked))
    reach = min(max(1, *(abs(gap.shift) + 2.1 * gap.se for _, gap in gaps)), _USUAL_REACH)
    reach = max([reach, *(1.1 * abs(gap.shift) for gap in causes)])

    labels = canvas.labels(item.id for item in items)
    names = [labels[item.id] for item in shown] if len(shown) <= canvas.MOST_LABELS else []
    bottom, top = canvas.room_for(names or [""]), 0.15 + 0.2 * min((len(groups) + 3) // 4, 3)
    axes = canvas.new_axes(WIDE, 2.6 + bottom + top, bottom=bottom, top=top)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.set(ylabel="Shift in difficulty (logits)", ylim=(-reach, reach), xticks=[])
    _draw_groups(axes, gaps, groups, reach)
    if names:
        canvas.name_columns(axes, names, [ORANGE if has_dif(item) else INK for item in shown])
    canvas.legend_above(axes, 4)
    return canvas.picture(
        axes,
        "Differences between groups",
        "Above 0, the item is harder for that group than for equally able persons of the "
        "reference group. Lines are 95% intervals.",
        len(shown) < len(tested) and f"The {len(shown):,} items that differ most are shown.",
        any(abs(gap.shift) > reach for _, gap in gaps)
        and "Shifts beyond the range are at its edge.",
    )


def has_dif(item: Item) -> bool:
    return any(flag.code == "dif" for flag in item.flags)


def _doubt(gap: GroupDifference) -> tuple[float, float]:
    """Sorts the clearest difference first. By size alone, the smallest group would come first."""
    return gap.p_value, -gap.effect_size


def _most_different(items: list[Item]) -> list[Item]:
    """Every flagged item, and as many others as can be named."""
    if len(items) <= canvas.MOST_LABELS:
        return items
    ranked = sorted(items, key=lambda item: (not has_dif(item), min(map(_doubt, item.dif or []))))
    return ranked[: max(canvas.MOST_LABELS, sum(map(has_dif, items)))]


def _draw_groups(
    axes: Axes, gaps: list[tuple[int, GroupDifference]], groups: list[str], reach: float
) -> None:
    """The first `groups` each in a colour of its own, and the rest in grey."""
    named, labels = sorted(groups[:_MOST_NAMED]), canvas.labels(groups)
    place = np.array([named.index(gap.group) if gap.group in named else -1 for _, gap in gaps])
    x, shift, se = np.array([(at, gap.shift, gap.se) for at, gap in gaps]).T
    y, is_dense = shift.clip(-reach, reach), len(gaps) > canvas.MOST_VECTOR_POINTS
    style: dict[str, Any] = {"ls": "", "ms": 4.5, "clip_on": False, "rasterized": is_dense}
    for number, group in enumerate(named):
        own = place == number
        at, error = x[own] + 0.6 * (number - (len(named) - 1) / 2) / len(named), Z_95 * se[own]
        ends = shift[own] - error, shift[own] + error
        axes.vlines(at, *ends, canvas.colour(number), linewidth=1, rasterized=is_dense)
        axes.plot(
            at, y[own], label=canvas.in_legend(labels[group]), **canvas.series(number), **style
        )
    if (rest := place < 0).any():
        name = counted(len(groups) - len(named), "other group")
        axes.plot(
            x[rest], y[rest], ".", color=GREY, label=canvas.in_legend(name), zorder=1, **style
        )


def item_shifts(item: Item) -> Picture | None:
    """For an item whose gravest fault is a difference, which its one curve cannot show."""
    gravest = item.flags[0].code
    if gravest == "dif" and item.dif:
        gaps = sorted(item.dif, key=_doubt)[:3]
        labels = canvas.labels((gap.group for gap in item.dif), 14)
        shifts = {labels[gap.group]: gap.shift for gap in gaps}
    elif gravest == "drift" and isinstance(item, BankItem) and item.drift:
        shifts = {"lately": item.drift.shift or 0}
    elif gravest == "drift" and item.displacement is not None:
        shifts = {"in these data": item.displacement}
    else:
        return None
    reach = max(1.5, *(1.15 * abs(shift) for shift in shifts.values()))
    axes = canvas.new_axes(2.3, 1.55, left=0.1, right=0.1, bottom=0.25, top=0.05)
    axes.set(xlim=(-reach, reach), ylim=(len(shifts) - 0.3, -0.7))
    axes.set_axis_off()
    axes.axvline(0, color=GREY, linewidth=1)
    for at, (name, shift) in enumerate(shifts.items()):
        axes.barh(at, shift, 0.25 + len(shifts) / 15, color=ORANGE)
        side, x = ("right", -reach / 20) if shift > 0 else ("left", reach / 20)
        axes.text(x, at, name, ha=side, va="center", size=9)
    for x, side, words in (0.46, "right", "← easier"), (0.54, "left", "harder →"):
        axes.text(x, -0.04, words, transform=axes.transAxes, ha=side, va="top", size=8, c=FAINT)
    return canvas.picture(axes, f"How much harder {item.id} is")
