"""The sections on rival models, and on fairness."""

from ogive_engine.errors import name_some
from ogive_engine.report.blocks import Column, Gallery, Picture, Section, Table, section
from ogive_engine.report.figures import canvas
from ogive_engine.schema.comparison import ComparedModel
from ogive_engine.schema.fairness import ComparedItem, Fairness
from ogive_engine.schema.results import Calibration


def of_models(result: Calibration) -> Section | None:
    if not (found := result.comparison):
        return None

    def note(row: ComparedModel) -> str | None:
        return (
            "approximate" if row.likelihood_ratio and row.likelihood_ratio.is_approximate else None
        )

    columns = [
        Column("Model", "name", ""),
        Column("Parameters", "n_parameters", ","),
        Column("Log likelihood", "log_likelihood", ",.1f", "Marginal, for every model."),
        Column("AIC", "aic", ",.1f"),
        Column("BIC", "bic", ",.1f"),
        Column("Held-out loss", "held_out_log_loss", ".4f", "Per response; lower is better."),
        Column("Against", "likelihood_ratio.against", "", "The model that is nested in this one."),
        Column("χ²", "likelihood_ratio.statistic", ",.1f", "Their likelihood ratio."),
        Column("df", "likelihood_ratio.df", ",.0f"),
        Column("p", "likelihood_ratio.p_value", "p"),
        Column("Note", note, ""),
    ]
    return section("Models compared", found.recommendation, Table.of(found.models, columns))


def of_fairness(result: Calibration) -> list[Section | None]:
    return [_of_covariate(found) for found in result.fairness]


def fairness_in_words(found: Fairness) -> str:
    if not any(item.dif or item.mantel_haenszel for item in found.items):
        reason = next(iter(found.skipped.values()), "")
        return f"By {found.covariate!r}, no item could be tested. {reason}"
    if not (flagged := [item.id for item in found.items if item.flag]):
        return f"By {found.covariate!r}, no item is found to work differently."
    effects = "".join(
        f" They give {group.group!r} {abs(effect):.2f} marks {'more' if effect > 0 else 'less'}."
        for group in sorted(found.groups, key=lambda group: -abs(group.effect_on_total or 0))[:3]
        if (effect := group.effect_on_total)
    )
    against = f"against equally able persons in {found.groups[0].group!r}"
    return (
        f"By {found.covariate!r}, {against}, the flagged items are {name_some(flagged)}.{effects}"
    )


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
        # A label that starts with an underscore would be left out of the legend.
        axes.plot(
            found.abilities, curves[name], label=f" {labels[name]}", markevery=4, ms=4, **style
        )
    axes.set(xlabel="Ability", ylabel="Expected mark")
    canvas.legend_above(axes, 3)
    return canvas.picture(
        axes,
        item.id,
        "Each group's own curve.",
        len(shown) < len(curves) and "Only the groups that differ most are drawn.",
    )
