"""The section on levels, and the table from marks to grades."""

from math import floor

from ogive_engine.report.blocks import Column, Section, Table, section
from ogive_engine.report.sentences.decisions import levels_in_words
from ogive_engine.schema.grades import Classification, GroupShares
from ogive_engine.schema.results import Calibration


def is_graded(result: Calibration) -> bool:
    return bool(result.scale or result.cuts or result.scoring == "sum")


def of_levels(result: Calibration) -> Section | None:
    if not (found := result.classification):
        return None
    columns = [
        Column("Level", "name", ""),
        Column("From", "cut", ",.10g"),
        Column("SE at the cut", "se", ".1f" if _slope(result) >= 5 else ".2f"),
        Column("From mark", "raw_score", "d", "In the conversion table."),
        Column("Persons", "n", ","),
        Column("Share", "share", ".1%"),
        Column("Accuracy", "accuracy", ".0%", "How many are on the right side of this cut."),
        Column(
            "Consistency",
            "consistency",
            ".0%",
            "How many a second test would put on the same side.",
        ),
    ]
    levels = Table.of(found.levels, columns)
    return section("Grades", levels_in_words(found), levels, _by_group(found))


def _by_group(found: Classification) -> Table:
    def of_level(at: int) -> Column:
        return Column(found.levels[at].name, lambda group: group.levels[at].share, ".1%")

    def size(group: GroupShares) -> int:
        return sum(level.n for level in group.levels)

    columns = [Column("Group", "group", ""), Column("Persons", size, ",")]
    return Table.of(found.groups, [*columns, *map(of_level, range(len(found.levels)))], "By group")


def of_marks(result: Calibration) -> Section | None:
    if not (is_graded(result) and result.score_table):
        return None
    decimals = result.scale.decimals if result.scale else None
    shown = decimals if decimals is not None else 1 if _slope(result) >= 5 else 2

    def cut_short(score: float | None) -> float | None:
        """Rounded up, a score just under a cut would seem to reach it."""
        return score and floor(round(score * 10**shown, 6)) / 10**shown

    columns = [
        Column("Marks", "raw_score", "d"),
        Column("Scale score", lambda row: cut_short(row.scale_score), f".{shown}f")
        if result.scale
        else Column("Ability", lambda row: cut_short(row.ability), f".{shown}f"),
        Column("SE", "scale_se" if result.scale else "se", f".{shown}f"),
        Column("Level", "level", ""),
    ]
    words = "What each total on all the items stands for."
    if result.raters:
        words += " The marks are those of one average rater."
    if result.score_table_is_approximate:
        words += (
            " It is the average over all ways to reach that total. A person's own score also "
            "depends on which items gave the marks, and so their level can differ from the table's."
        )
    return section(
        "From marks to grades", words, *Table.of(result.score_table, columns).side_by_side()
    )


def _slope(result: Calibration) -> float:
    return result.scale.slope if result.scale else 1.0
