"""The sections on a model's fit, on differences between groups, and on a bank's drift."""

from collections import Counter
from types import SimpleNamespace

import numpy as np

from ogive_engine.errors import quoted
from ogive_engine.report.blocks import Column, Picture, Section, Table, section, written
from ogive_engine.report.figures import comparison
from ogive_engine.report.sentences import fit
from ogive_engine.report.tables import ITEM
from ogive_engine.report.words import TESTS
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.results import Calibration

MOST_GROUP_ROWS = 20_000


def of_fit(result: Calibration) -> Section | None:
    rows = [SimpleNamespace(key=key, test=test) for key, test in result.tests.items()]
    tests = [
        Column("Test", lambda row: TESTS[row.key][0], ""),
        Column("Question", lambda row: TESTS[row.key][1], ""),
        Column("χ²", "test.statistic", ",.1f"),
        Column("df", "test.df", ","),
        Column("p", "test.p_value", "p"),
        Column("Adjusted p", "test.adjusted_p_value", "p", "Where given, the one to read."),
        Column("Bootstrap p", "test.bootstrap_p_value", "p"),
        Column("RMSEA", "test.effect_size", ".3f", "Up to 0.05 the fit is close; above 0.1, poor."),
        Column("SRMSR", "test.srmsr", ".3f"),
        Column("Reading", lambda row: fit.of_test(row.test.effect_size, row.test.best_p_value), ""),
    ]
    pairs = [
        Column("Item", lambda pair: pair.items[0], ""),
        Column("And item", lambda pair: pair.items[1], ""),
        Column("Persons", "n", ","),
        Column("Q3", "q3", meaning="The correlation that is left once ability is accounted for."),
        Column("Adjusted", "adjusted", meaning="Less the mean of all pairs."),
    ]
    sets = [Column("Items", "items", ""), Column("Largest Q3", "q3")]
    return section(
        "Fit",
        "A large sample rejects every model, so read each p beside its RMSEA." if rows else None,
        Table.of(rows, tests),
        {TESTS[key][0]: test.note for key, test in result.tests.items() if test.note},
        _low_against_high(result),
        Table.of(result.tied_sets, sets, "Sets of tied items"),
        Table.of(result.q3, pairs, "The pairs of items that are most closely tied"),
    )


def _low_against_high(result: Calibration) -> Picture | None:
    split = [(item, item.wald) for item in result.items if item.wald]
    if not split:
        return None
    return comparison.against(
        [item.id for item, _ in split],
        np.array([(own.low, own.high, own.se_low, own.se_high) for _, own in split]),
        np.array([bool(item.flags) for item, _ in split]),
        ("Difficulty among low scorers", "Difficulty among high scorers"),
        "Low scorers against high scorers",
    )


def of_groups(result: Calibration) -> Section | None:
    rows = []
    for item in result.items:
        fitted = {gap.group: gap for gap in item.dif or []}
        matched = {gap.group: gap for gap in item.mantel_haenszel or []}
        rows += [
            SimpleNamespace(
                id=item.id,
                group=group,
                dif=fitted.get(group),
                mh=matched.get(group),
                flagged=comparison.has_dif(item),
            )
            for group in fitted | matched
        ]
    rows.sort(key=lambda row: not row.flagged)
    columns = [
        ITEM,
        Column("Group", "group", ""),
        Column(
            "Shift", "dif.shift", "+.2f", "How much harder the item is for this group, in logits."
        ),
        Column("SE", "dif.se"),
        Column("Gap", "dif.effect_size", meaning="Between the two whole curves."),
        Column("p", "dif.p_value", "p"),
        Column(
            "Links",
            lambda row: row.dif and "yes" * row.dif.is_anchor,
            "",
            "Whether it helped to link the groups.",
        ),
        Column("MH delta", "mh.delta", "+.2f", "Mantel-Haenszel; below 0, harder for this group."),
        Column("MH p", "mh.p_value", "p"),
        Column("Adjusted p", "mh.adjusted_p_value", "p", "Allows for the groups' gap in ability."),
        Column("ETS", "mh.ets_class", "", "A is negligible, B moderate and C large."),
    ]
    words = "A fair item is equally hard for equally able persons, whatever their group."
    if result.model.reference_group is not None:
        words += f" The reference group is {quoted(result.model.reference_group)}."
    if len(rows) > MOST_GROUP_ROWS:
        words += f" The first {MOST_GROUP_ROWS:,} of {len(rows):,} comparisons are listed."
    table = Table.of(rows[:MOST_GROUP_ROWS], columns, mark=lambda row: row.flagged)
    return section("Groups (DIF)", words, comparison.group_shifts(result.items), table)


def of_bank(result: Calibration) -> Section | None:
    if not isinstance(result, Recalibration):
        return None
    changes = Counter(item.change for item in result.items)
    facts = {"Items": ", ".join(f"{n:,} {change}" for change, n in changes.most_common())}
    if result.since:
        facts["Responses since"] = f"{result.since:%Y-%m-%d %H:%M %Z}"
    if link := result.link:
        facts |= {
            "Link": f"{link.n_items:,} items carry the scale; {link.n_drifted:,} of "
            f"{link.n_tested:,} tested had drifted",
            "Slope": _with_error(link.slope, link.se_slope),
            "Intercept": _with_error(link.intercept, link.se_intercept),
        }
    tested = [(i, i.drift) for i in result.items if i.drift and i.drift.shift is not None]
    tested.sort(key=lambda pair: (not pair[1].flagged, -(pair[1].effect or 0)))
    columns = [
        ITEM,
        Column("Change", "change", ""),
        Column("Baseline", "drift.baseline_difficulty", meaning="Its difficulty until now."),
        Column("Answers then", "drift.baseline_n", ","),
        Column("Answers now", "drift.n", ","),
        Column("Shift", "drift.shift", "+.2f", "Below 0 if the item became easier."),
        Column("SE", "drift.se"),
        Column("Effect", "drift.effect", meaning="How far its whole curve moved, in logits."),
        Column("q", "drift.q_value", "p", "The p-value, corrected for false discoveries."),
    ]
    picture = None
    if tested:
        drifts = [drift for _, drift in tested]
        points = [
            (d.baseline_difficulty, d.baseline_difficulty + (d.shift or 0), 0, d.se or 0)
            for d in drifts
        ]
        picture = comparison.against(
            [item.id for item, _ in tested],
            np.array(points),
            np.array([drift.flagged for drift in drifts]),
            ("Difficulty at baseline", "Difficulty in recent answers"),
            "Then against now",
        )
    table = Table.of([item for item, _ in tested], columns, mark=lambda item: item.drift.flagged)
    return section("Link and drift", facts, picture, table)


def _with_error(value: float, se: float | None) -> str:
    return written(value, ".3f") + (f" (SE {se:.3f})" if se else "")
