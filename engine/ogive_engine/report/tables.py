"""The table of a result's items or components, for the report and for a terminal."""

from functools import partial
from itertools import pairwise
from operator import attrgetter
from types import SimpleNamespace
from typing import TypeVar

from ogive_engine.report.blocks import Column, Table
from ogive_engine.report.words import FAULTS
from ogive_engine.schema.frames import set_by_item
from ogive_engine.schema.latent_classes import LatentClassFit
from ogive_engine.schema.logistic_mixtures import LogisticMixtureFit
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration, Item
from ogive_engine.schema.structure import Rater
from ogive_engine.schema.types import ITEM_TYPES

_Flagged = TypeVar("_Flagged", Item, Rater)

Brief = partial(Column, is_brief=True)
ITEM = Brief("Item", "id", "")
ANSWERS = Brief("Answers", "n", ",")
STATUS = Brief("Status", lambda item: _status(item.status), "")
_THRESHOLDS = Column("Thresholds", lambda item: item.thresholds if is_ordered(item) else None)
_MEAN_SQUARE = "1 is as expected, and more is more erratic."


def main_table(result: Result, brief: bool = False) -> Table:
    if isinstance(result, Calibration):
        columns = [column for column in _item_columns(result) if column.is_brief or not brief]
        if brief:
            columns.insert(-2, _THRESHOLDS)
        return Table.of(flagged_first(result.items), columns, mark=attrgetter("flags"))
    if isinstance(result, LatentClassFit):
        return _class_items(result, brief)
    return _components(result)


def flagged_first(items: list[_Flagged]) -> list[_Flagged]:
    """In a long test. A short one keeps its order, which its author knows."""
    return items if len(items) <= 100 else sorted(items, key=lambda item: not item.flags)


def _status(status: str) -> str | None:
    return None if status == "estimated" else status.replace("_", " ")


def _item_columns(result: Calibration) -> list[Column]:
    has_slopes = result.model.traits.slopes != "one"
    has_steps = any(map(is_ordered, result.items))
    is_conditional = any(item.conditional_infit is not None for item in result.items)
    slopes = [
        Brief("Slope", "discrimination", meaning="How sharply the item tells strong from weak."),
        Column("SE", "se.discrimination"),
    ]
    mean_squares = "conditional_" if is_conditional else ""
    given = " Given the raw scores." if is_conditional else ""
    return [
        ITEM,
        _set_of("Dimension", result.model.dimensions),
        _set_of("Testlet", result.model.testlets),
        Brief("Type", "item_type", ""),
        Brief("Scored", lambda item: None if item.reversed_from is None else "reversed", ""),
        ANSWERS,
        Brief(
            "Mean" if has_steps else "Right",
            "proportion_correct",
            ".0%",
            "Of the highest score that anybody got." * has_steps,
        ),
        Brief("Difficulty", "difficulty", meaning="On the scale of ability; higher is harder."),
        Brief("SE", "se.difficulty", meaning="The standard error of the figure to its left."),
        Brief(
            "Displacement",
            "displacement",
            "+.2f",
            "An anchor's difficulty in these data, less the value held.",
        ),
        Column("SE", "se.displacement"),
        *(slopes if has_slopes else []),
        Brief("Guessing", "guessing"),
        Column("SE", "se.guessing"),
        Brief("Upper", "upper"),
        Column("SE", "se.upper"),
        Column("Item-rest", "item_rest_correlation", meaning="Correlation with the other items."),
        Brief("Infit", f"{mean_squares}infit", meaning=_MEAN_SQUARE + given),
        Column(
            "Outfit", f"{mean_squares}outfit", meaning="The same, with more weight on surprises."
        ),
        Column("RMSD", "rmsd", ".3f", "The gap between the observed and the model's curve."),
        Column("S-X² p", "s_x2.p_value", "p"),
        STATUS,
        Brief("Flags", lambda item: [FAULTS[flag.code] for flag in item.flags], ""),
    ]


def _set_of(heading: str, sets: dict[str, list[str]]) -> Column:
    name_of = set_by_item(sets)
    return Brief(heading, lambda item: name_of.get(item.id), "")


def thresholds_table(result: Calibration) -> Table:
    items = [item for item in result.items if is_ordered(item) or _recoded(item)]
    columns = [
        ITEM,
        Column("Thresholds", "thresholds", meaning="One for each step from a score to the next."),
        Column("SE", "se.thresholds"),
        Column("Scores", _recoded, "d", "The scores that became categories 0, 1, …"),
        Column("Order", lambda item: "out of order" if is_disordered(item) else None, ""),
    ]
    return Table.of(items, columns, "Items with ordered scores")


def is_ordered(item: Item) -> bool:
    return len(item.thresholds or []) > 1


def is_disordered(item: Item) -> bool:
    """Whether some score is nowhere the likeliest, beyond what noise explains.

    Neighbouring thresholds err in opposite directions, so the error of their gap is nearly the sum
    of theirs. Under a negative slope, thresholds fall.
    """
    if not (item.thresholds and item.se and item.se.thresholds):
        return False
    sign = -1 if (item.discrimination or 1) < 0 else 1
    steps = pairwise(zip(item.thresholds, (se or 0.0 for se in item.se.thresholds), strict=True))
    return any(sign * (one - later) > 2 * (se + other) for (one, se), (later, other) in steps)


def scores_of(item: Item) -> list[int]:
    return item.categories or list(range(len(item.thresholds or [0]) + 1))


def _recoded(item: Item) -> list[int] | None:
    scores = item.categories
    return scores if scores and scores[-1] >= len(scores) else None


def classes_have_slopes(result: LatentClassFit) -> bool:
    return ITEM_TYPES[result.model.type.removesuffix("-mixture")].slopes != "one"


def _class_items(result: LatentClassFit, brief: bool) -> Table:
    fields = [("Right", "proportion_correct", ".0%"), ("Difficulty", "difficulty", ".2f")]
    if not brief:
        fields.append(("SE", "se.difficulty", ".2f"))
    if classes_have_slopes(result):
        fields.append(("Slope", "discrimination", ".2f"))
    own = [
        Column(f"{heading} {at + 1}", f"{at}.{path}", format)
        for at in range(len(result.classes))
        for heading, path, format in fields
    ]
    shared = [
        Column("Separation", "item.separation", meaning="How far the classes differ: 0 to 0.5."),
        Column("Status", lambda row: _status(row.item.status), ""),
    ]
    rows = [
        SimpleNamespace(
            item=item, **{str(n): group.items[at] for n, group in enumerate(result.classes)}
        )
        for at, item in enumerate(result.items)
    ]
    columns = [Column("Item", "item.id", ""), Column("Answers", "item.n", ","), *own, *shared]
    return Table.of(rows, columns)


def _components(result: LogisticMixtureFit) -> Table:
    rows = [
        SimpleNamespace(
            number=number,
            column=name,
            weight=None if at else part.weight,
            se_weight=part.se and (None if at else part.se.weight),
            location=part.location[at],
            se_location=part.se and part.se.location[at],
            scale=part.scale[at],
            se_scale=part.se and part.se.scale[at],
        )
        for number, part in enumerate(result.components, 1)
        for at, name in enumerate(result.columns)
    ]
    columns = [
        Column("Component", "number", "d"),
        Column("Weight", "weight", ".3f"),
        Column("SE", "se_weight", ".3f"),
        Column("Column", "column", ""),
        Column("Location", "location", "#.5g"),
        Column("SE", "se_location", "#.2g"),
        Column("Scale", "scale", "#.4g", "The standard deviation is 1.81 times this."),
        Column("SE", "se_scale", "#.2g"),
    ]
    return Table.of(rows, columns)
