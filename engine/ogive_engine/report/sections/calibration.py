"""The sections on the items of a one-population model, and on its scale."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

import polars as pl

from ogive_engine.report.blocks import (
    Column,
    Facts,
    Gallery,
    Picture,
    Section,
    Table,
    section,
    written,
)
from ogive_engine.report.figures import scale
from ogive_engine.report.figures.curves import has_dots, item_curves
from ogive_engine.report.names import short_names
from ogive_engine.report.sections import (
    evidence,
    fairness,
    grades,
    history,
    learning,
    rivals,
    structure,
)
from ogive_engine.report.tables import (
    ANSWERS,
    ITEM,
    flagged_first,
    is_ordered,
    main_table,
    thresholds_table,
)
from ogive_engine.schema.results import Calibration, Item

# A test of up to the first number shows every curve, and a longer one the second number.
ALL_CURVES, SOME_CURVES = 100, 50
MOST_DISTRACTORS = 5
MOST_EXPLAINED = 2_000


def curves(result: Calibration, first: Sequence[str]) -> dict[str, Picture]:
    """By item. If there are too many: those named, the other flagged, then the most answered."""
    items = _estimated(result)
    if len(items) > ALL_CURVES:
        items.sort(key=lambda item: (item.id not in first, not item.flags, -item.n))
        del items[SOME_CURVES:]
    pictures = item_curves(result, items, scale.ability_limits(result))
    return {picture.title: picture for picture in pictures}


def sections(result: Calibration, curves: dict[str, Picture]) -> list[Section | None]:
    return [
        evidence.of_bank(result),
        history.of_items(result),
        grades.of_levels(result),
        grades.of_marks(result),
        rivals.of_models(result),
        *fairness.sections(result),
        *structure.sections(result),
        learning.of_learners(result),
        section("Items", main_table(result), thresholds_table(result)),
        _curves(result, curves),
        _choices(result),
        section(
            "Persons and items",
            *scale.wright_maps(result, _estimated(result)),
            _groups(result),
            _persons(result),
        ),
        _precision(result),
        evidence.of_fit(result),
        evidence.of_groups(result),
    ]


def more_flagged(flagged: Sequence[Item]) -> Section | None:
    """Those for which the top of the page has no room."""
    columns = [
        ITEM,
        ANSWERS,
        Column("Why", lambda item: " ".join(flag.message for flag in item.flags), ""),
    ]
    words = f"The gravest {MOST_EXPLAINED:,}." if len(flagged) > MOST_EXPLAINED else None
    return section("More flagged items", words, Table.of(flagged[:MOST_EXPLAINED], columns))


def _estimated(result: Calibration) -> list[Item]:
    return [item for item in result.items if item.discrimination is not None]


def _curves(result: Calibration, curves: dict[str, Picture]) -> Section | None:
    words = "Each line is the score that the model expects at each ability, out of the top score."
    drawn = [item for item in result.items if item.id in curves]
    if has_dots(result, drawn):
        words += " Dots are the answers; a larger dot stands for more persons."
    if any(map(is_ordered, drawn)):
        words += " Thin lines are the chances of each single score, which is written at its peak."
    if result.model.dimensions:
        words += " The ability is that of the item's own dimension."
    if result.model.testlets:
        words += " For an item in a testlet, the ability includes the testlet's effect."
    if result.raters:
        words += " The curves are those of an average rater."
    if (n_estimated := len(_estimated(result))) > len(curves):
        words += f" Of {n_estimated:,} items, these {len(curves)} are flagged or most answered."
    return section("Item curves", words, Gallery(list(curves.values())))


def _choices(result: Calibration) -> Section | None:
    keyed = flagged_first([item for item in result.items if item.distractors])
    columns = [
        ITEM,
        Column("Key", partial(_choice, is_key=True, place=0), ""),
        *(
            Column(f"Other {at + 1}", partial(_choice, is_key=False, place=at), "")
            for at in range(MOST_DISTRACTORS)
        ),
        Column("Better key", "better_key", ""),
    ]
    words = (
        "Each answer, how many chose it, and in brackets how those persons did on the other items "
        "(0 is average, +1 is far above it). The key should draw the strongest persons."
    )
    if any(len(item.distractors or []) > MOST_DISTRACTORS + 1 for item in keyed):
        words += " Rare answers are left out."
    return section("Answer choices", words, Table.of(keyed, columns, mark=attrgetter("better_key")))


def _choice(item: Item, is_key: bool, place: int) -> str | None:
    choices = [choice for choice in item.distractors or [] if choice.is_key == is_key]
    if place >= len(choices):
        return None
    choice = choices[place]
    strength = "" if choice.mean_rest is None else f" ({written(choice.mean_rest, '+.1f')})"
    label = short_names((one.choice for one in item.distractors or []), 32)[choice.choice]
    return f"{label or 'blank'}: {choice.share:.0%}{strength}"


def _groups(result: Calibration) -> Table:
    columns = [
        Column("Population", lambda population: population.group or "everyone", ""),
        Column("Dimension", "dimension", ""),
        Column("Persons", "n", ","),
        Column("Mean ability", "mean"),
        Column("SE", "se_mean"),
        Column("Link error", "link_error", meaning="The part of the SE due to the anchors."),
        Column("SD", "sd"),
        Column("SE", "se_sd"),
    ]
    return Table.of(result.populations, columns)


def _persons(result: Calibration) -> Facts:
    if (persons := result.persons) is None:
        return {}
    if "count" not in persons:
        persons = persons.with_columns(count=pl.lit(1, pl.Int64))
    by_status = persons.group_by("status").agg(pl.sum("count"))
    tally = by_status.sort("count", "status", descending=True).rows()
    facts = {"Scores": ", ".join(f"{n:,} {status.replace('_', ' ')}" for status, n in tally)}
    if "lz" in persons and (n_tested := persons.drop_nulls("lz")["count"].sum()):
        n_erratic = persons.filter(pl.col("lz") < -2)["count"].sum()
        facts["Person fit"] = (
            f"{n_erratic:,} of {n_tested:,} have an lz below −2; chance alone gives up to 2%"
        )
    return facts


def _precision(result: Calibration) -> Section | None:
    if not (precision := result.precision):
        return None
    facts = {
        "Reliability": written(precision.reliability),
        "With tied items counted once": written(precision.reliability_by_sets),
        "Cronbach's alpha": written(precision.alpha),
        "Separation": written(precision.separation),
    }
    columns = [
        Column("Raw score", "raw_score", "d"),
        Column("Ability", "ability"),
        Column("SE", "se"),
    ]
    rows = [] if grades.is_graded(result) else result.score_table or []  # else they have a section
    return section(
        "Precision",
        {label: value for label, value in facts.items() if value},
        Gallery(scale.information(precision), is_small=False),
        "The ability that each raw score stands for:" if rows else None,
        *Table.of(rows, columns).side_by_side(),
    )
