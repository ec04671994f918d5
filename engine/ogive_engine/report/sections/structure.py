"""The sections on dimensions, testlets, covariates and raters."""

from operator import attrgetter
from types import SimpleNamespace

from ogive_engine.report.blocks import Z_95, Column, Section, Table, section, written
from ogive_engine.report.tables import STATUS, flagged_first
from ogive_engine.schema.results import Calibration
from ogive_engine.schema.structure import Coefficient

_READINGS = {True: "tells more than the total", False: "tells no more than the total"}


def sections(result: Calibration) -> list[Section | None]:
    return [_dimensions(result), _testlets(result), _regression(result), _raters(result)]


def _dimensions(result: Calibration) -> Section | None:
    columns = [
        Column("Dimension", "name", ""),
        Column("Items", "n_items", ","),
        Column("Reliability", "reliability", meaning="Of its scores, which draw on all items."),
        Column(
            "From subscore",
            "from_subscore",
            meaning="The share of this ability's variance that its own items' raw score explains.",
        ),
        Column("From total", "from_total", meaning="The same for the raw score on all items."),
        Column("Its subscore", lambda dimension: _READINGS.get(dimension.adds_value), ""),
    ]
    return section(
        "Dimensions",
        "Each person has a score on each dimension, and their mean as the overall ability.",
        Table.of(result.dimensions or [], columns),
        _correlations(result),
    )


def _correlations(result: Calibration) -> Table:
    names, values, errors = [*result.model.dimensions], result.correlations, result.correlation_se

    def with_dimension(other: int) -> Column:
        def cell(row: int) -> str | None:
            if row <= other or not values:
                return None
            se = errors and written(errors[row][other])
            return written(values[row][other]) + (f" ({se})" if se else "")

        return Column(names[other], cell, "")

    columns = [Column("Dimension", names.__getitem__, ""), *map(with_dimension, range(len(names)))]
    title = "Correlations between the true abilities, with their standard errors"
    return Table.of(range(1, len(names)), columns, title)


def _testlets(result: Calibration) -> Section | None:
    if not result.testlets:
        return None
    columns = [
        Column("Testlet", "name", ""),
        Column("Items", lambda testlet: len(result.model.testlets[testlet.name]), ","),
        Column("SD", "sd"),
        Column("SE", "se"),
    ]
    words = (
        "Persons do better or worse on a testlet as a whole than their ability suggests. Its SD "
        f"says by how much: at 0 the items are not tied, and at {result.populations[0].sd:.2f} the "
        "testlet matters as much as ability does. Reliability and persons' errors allow for it."
    )
    return section("Testlets", words, Table.of(result.testlets, columns))


def _regression(result: Calibration) -> Section | None:
    rows = [
        SimpleNamespace(term=term, interval=_interval(term)) for term in result.regression or ()
    ]
    columns = [
        Column("Term", "term.term", ""),
        Column("Dimension", "term.dimension", ""),
        Column("Coefficient", "term.coefficient", "+#.3g"),
        Column("SE", "term.se", "#.2g"),
        Column("95% from", lambda row: row.interval and row.interval[0], "+#.3g"),
        Column("To", lambda row: row.interval and row.interval[1], "+#.3g"),
        Column("Reading", lambda row: _direction(row.term), ""),
    ]
    words = (
        "What one unit of a number adds to the mean ability, with the other terms held. A text "
        "value is compared with the first in sorted order. Covariates shape the plausible values, "
        "but never a person's own score."
    )
    return section("Covariates", words, Table.of(rows, columns))


def _interval(term: Coefficient) -> tuple[float, float] | None:
    if term.coefficient is None or term.se is None:
        return None
    return term.coefficient - Z_95 * term.se, term.coefficient + Z_95 * term.se


def _direction(term: Coefficient) -> str | None:
    if not (interval := _interval(term)):
        return "the data cannot tell" if term.coefficient is None else None
    return "higher" if interval[0] > 0 else "lower" if interval[1] < 0 else "no clear difference"


def _raters(result: Calibration) -> Section | None:
    columns = [
        Column("Rater", "id", ""),
        Column("Scores", "n", ","),
        Column("Severity", "severity", "+.2f", "On the scale of ability; above 0 is harsher."),
        Column("SE", "se"),
        Column("Infit", "infit", meaning="1 is as expected, and more is more erratic."),
        Column("Outfit", "outfit"),
        Column("Agreement", "agreement", ".0%", "How often another rater gave the same score."),
        Column("Expected", "expected_agreement", ".0%", "The same, if raters mark independently."),
        STATUS,
        Column("Flags", lambda rater: " ".join(flag.message for flag in rater.flags), ""),
    ]
    table = Table.of(flagged_first(result.raters or []), columns, mark=attrgetter("flags"))
    return section("Raters", "Persons' abilities are adjusted for who marked them.", table)
