"""The sections on fairness, one for each covariate."""

from ogive_engine.report.blocks import Column, Gallery, Picture, Section, Table, section
from ogive_engine.report.figures import canvas
from ogive_engine.report.sentences.decisions import fairness_in_words
from ogive_engine.schema.fairness import ComparedItem, Fairness
from ogive_engine.schema.results import Calibration


def sections(result: Calibration) -> list[Section | None]:
    return [_of_covariate(found) for found in result.fairness]


def _tables(found: Fairness) -> list[Table]:
    groups = [
        Column(found.covariate, "group", ""),
        Column("Persons", "n", ","),
        Column("Effect on the total", "effect_on_total", "+.2f", "In marks, of the flagged items."),
    ]
    flagged = [item for item in found.items if item.flag]
    items = [Column("Item", "id", ""), Column("Why", "flag", "")]
    return [Table.of(found.groups, groups), Table.of(flagged, items)]


def _of_covariate(found: Fairness) -> Section | None:
    pictures = [_curves(found, item) for item in found.items if item.curves]
    return section(
        f"Fairness by {found.covariate}",
        fairness_in_words(found),
        *_tables(found),
        Gallery(pictures, is_small=False),
    )


def _curves(found: Fairness, item: ComparedItem) -> Picture:
    """Of many groups, the reference and those that differ most."""
    curves = item.curves or {}
    gaps = {row.group: row.effect_size for row in item.dif or ()}
    shown = sorted(curves, key=lambda name: (name != found.groups[0].group, -gaps.get(name, 0)))[:6]
    axes, labels = canvas.new_axes(canvas.HALF, 2.9, top=0.55), canvas.labels(shown, 16)
    for at, name in enumerate(shown):
        style = canvas.series(at)
        axes.plot(
            found.abilities,
            curves[name],
            label=canvas.in_legend(labels[name]),
            markevery=4,
            ms=4,
            **style,
        )
    axes.set(xlabel="Ability", ylabel="Expected mark")
    canvas.legend_above(axes, 3)
    return canvas.picture(
        axes,
        item.id,
        "Each group's own curve.",
        len(shown) < len(curves) and "Only the groups that differ most are drawn.",
    )
