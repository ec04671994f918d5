"""Items in two groups, or at two times."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ogive_engine.arrays import Floats, Mask
from ogive_engine.report.blocks import Picture
from ogive_engine.report.figures import canvas
from ogive_engine.report.figures.canvas import BLUE, FAINT, GREY, INK, ORANGE, WIDE
from ogive_engine.schema.banks import BankItem
from ogive_engine.schema.results import Item

_MOST_NAMED = 8


def against(
    names: Sequence[str], points: Floats, marked: Mask, labels: tuple[str, str], title: str
) -> Picture:
    """Two difficulties of each item. A row of `points` is x, y, and their standard errors."""
    axes = canvas.new_axes(WIDE, 4.4, left=0.7, top=0.1, right=3.3)
    limits = canvas.span(points[:, :2], least=2)
    x, y = np.clip(points[:, :2], *limits).T
    reach_x, reach_y = 1.96 * points[:, 2:].T
    colours = np.where(marked, ORANGE, BLUE)
    axes.plot(limits, limits, color=GREY, linewidth=1)
    caption = "An item that is equally hard in both lies on the diagonal."
    if len(names) <= canvas.MOST_LABELS:
        axes.hlines(y, x - reach_x, x + reach_x, colours.tolist(), linewidth=0.7, alpha=0.5)
        axes.vlines(x, y - reach_y, y + reach_y, colours.tolist(), linewidth=0.7, alpha=0.5)
        caption += " Thin lines are 95% intervals."
    is_dense = len(names) > canvas.MOST_VECTOR_POINTS
    for chosen, colour in (~marked, BLUE), (marked, ORANGE):
        size = 4 if is_dense else 18
        axes.scatter(
            x[chosen], y[chosen], size, colour, linewidths=0, zorder=3, rasterized=is_dense
        )
    _name_farthest(axes, names, x, y, marked, limits[1] - limits[0])
    axes.set(xlim=limits, ylim=limits, xlabel=labels[0], ylabel=labels[1])
    axes.locator_params(nbins=6)
    return Picture(canvas.as_url(axes), title, caption)


def _name_farthest(
    axes: Axes, names: Sequence[str], x: Floats, y: Floats, marked: Mask, width: float
) -> None:
    written: list[int] = []
    for at in np.lexsort((-np.abs(y - x), ~marked))[:_MOST_NAMED].tolist():
        is_near = (abs(x[written] - x[at]) < width / 5) & (abs(y[written] - y[at]) < width / 28)
        if not is_near.any():
            written.append(at)
            side, offset = ("right", (-4, 4)) if y[at] > x[at] else ("left", (4, -10))
            place, name = (x[at], y[at]), canvas.label(names[at])
            axes.annotate(name, place, offset, textcoords="offset points", ha=side, size=8)


def group_shifts(items: Sequence[Item]) -> Picture | None:
    """How much harder each item is in each group than in the reference group."""
    tested = [item for item in items if item.dif]
    if not tested:
        return None
    caption = "Above 0, the item is harder for that group than for equally able persons of the "
    caption += "reference group. Lines are 95% intervals."
    if len(tested) > canvas.MOST_LABELS:
        tested.sort(key=lambda item: -max(gap.effect_size for gap in item.dif or []))
        tested = tested[: canvas.MOST_LABELS]
        caption += f" The {len(tested)} items that differ most are shown."
    gaps = [(at, gap) for at, item in enumerate(tested) for gap in item.dif or []]
    groups = list(dict.fromkeys(gap.group for _, gap in gaps))
    if len(groups) > _MOST_NAMED:
        caption += f" The first {_MOST_NAMED} of {len(groups)} groups are shown."
    groups, names = groups[:_MOST_NAMED], [item.id for item in tested]
    bottom = canvas.room_for(names)
    axes = canvas.new_axes(WIDE, 2.9 + bottom, bottom=bottom, top=0.35 if len(groups) < 5 else 0.55)
    axes.axhline(0, color=GREY, linewidth=1)
    for number, group in enumerate(groups):
        x, shift, se = np.array([(at, g.shift, g.se) for at, g in gaps if g.group == group]).T
        x += 0.6 * (number - (len(groups) - 1) / 2) / len(groups)
        axes.vlines(x, shift - 1.96 * se, shift + 1.96 * se, canvas.colour(number), linewidth=1)
        name = f"Group {canvas.label(group)}"
        axes.plot(x, shift, ls="", ms=4.5, label=name, **canvas.series(number))
    reach = np.clip(max(abs(gap.shift) + 2.1 * gap.se for _, gap in gaps), 1, 4)
    axes.set(ylabel="Shift in difficulty (logits)", ylim=(-reach, reach))
    is_flagged = [any(flag.code == "dif" for flag in item.flags) for item in tested]
    canvas.name_columns(axes, names, [ORANGE if flagged else INK for flagged in is_flagged])
    canvas.legend_above(axes, 4)
    return Picture(canvas.as_url(axes), "Differences between groups", caption)


def item_shifts(item: Item) -> Picture | None:
    """For an item whose gravest fault is a difference, which its one curve cannot show."""
    gravest = item.flags[0].code
    if gravest == "dif" and item.dif:
        gaps = sorted(item.dif, key=lambda gap: -gap.effect_size)[:3]
        shifts = {gap.group: gap.shift for gap in gaps}
    elif gravest == "drift" and isinstance(item, BankItem) and item.drift:
        shifts = {"lately": item.drift.shift or 0}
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
        axes.text(x, at, canvas.label(name, 14), ha=side, va="center", size=9)
    for x, side, words in (0.46, "right", "← easier"), (0.54, "left", "harder →"):
        axes.text(x, -0.04, words, transform=axes.transAxes, ha=side, va="top", size=8, c=FAINT)
    return Picture(canvas.as_url(axes), f"How much harder {item.id} is")
