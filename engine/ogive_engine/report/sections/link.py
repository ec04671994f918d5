"""A link between two calibrations, as tables and in words."""

from ogive_engine.errors import quoted
from ogive_engine.report.blocks import Z_95, Column, Table
from ogive_engine.report.words import counted
from ogive_engine.schema.links import EquatedMark, Linking


def tables(linking: Linking) -> list[Table]:
    def reading(name: str) -> str | None:
        return (
            "dropped" if name in linking.dropped else "drifted" if name in linking.drifted else None
        )

    items = [
        Column("Common item", "id", ""),
        Column("Difficulty", "difficulty"),
        Column("Against the reference", "difference", "+.2f"),
        Column("Drift", lambda item: reading(item.id), ""),
    ]
    marks = [
        Column("Reference's mark", "reference_mark", "d"),
        Column("By true score", "true_score"),
        Column("SE", "se_true_score"),
        Column("By observed score", "observed_score"),
        Column("SE", "se_observed_score"),
    ]
    common = [item for item in linking.items if item.difference is not None]
    return [Table.of(common, items), Table.of(linking.marks, marks)]


def sentences(linking: Linking) -> list[str]:
    found = linking.transformations[linking.method]
    link = (
        f"By {linking.method} on {counted(linking.n_items, 'common item')}, an ability is "
        f"{found.slope:.3f} × its value {found.intercept:+.3f} on the reference's scale."
    )
    return [link, *(_carried(name, mark) for name, mark in linking.cuts.items())]


def _carried(level: str, mark: EquatedMark) -> str:
    equated, interval = mark.true_score, ""
    if se := mark.se_true_score:
        interval = f" (95% from {equated - Z_95 * se:.1f} to {equated + Z_95 * se:.1f})"
    took = f"{quoted(level)} took {mark.reference_mark} marks"
    return f"{took}, which equal {equated:.1f} now{interval}."
