"""Mantel and Haenszel's test, among persons with the same items and the same purified score.

For ordered items it is Mantel's test, with Liu and Agresti's common odds ratio.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped
from ogive_engine.diagnose.groups.linking import IMPURE
from ogive_engine.diagnose.groups.records import Columns, by_item_and_group
from ogive_engine.diagnose.groups.strata import N_SUMS, add_strata
from ogive_engine.diagnose.workings.parts import members
from ogive_engine.diagnose.workings.score_distribution import means_by_matching_score, quadrature

_DELTA = -2.35  # ETS's unit, per log odds
_LEAST_WEIGHT = 5.0  # a form with less, or about 20 persons, is not worth a score distribution
# DIF in the matching score makes sound items seem to lean the other way, though by less. So a
# round of purification drops only the anchors whose delta is near the largest, and not trivial.
_NEAR_LARGEST, _LEAST_IMPURE_DELTA, _MOST_ROUNDS = 0.75, 0.5, 6

_NO_GAPS = np.empty((0, 0, 0))


def mantel_haenszel(case: Case) -> Finding:
    groups = case.require_groups()
    case.require_fixed_design()
    case.require_cheap(case.by_raw_score.n_cells * len(groups.labels), 2_000_000)
    matching, focals = _Matching(case, members(groups)), np.arange(1, len(groups.labels))
    is_anchor = np.ones((len(focals), len(case.items)), np.bool_)
    columns = _tests(case, matching.sums(focals, is_anchor[0]))
    for _ in range(_MOST_ROUNDS):
        leaves = _impure(columns, is_anchor)
        is_anchor &= ~leaves
        if not len(again := np.flatnonzero(leaves.any(axis=1))):
            break
        sums = np.concatenate([matching.sums(focals[[at]], is_anchor[at]) for at in again])
        for name, own in _tests(case, sums).items():
            columns[name][again] = own
    columns["is_anchor"] = is_anchor
    by_item = by_item_and_group(columns["se"] > 0, columns, groups.labels, focals)
    if not any(by_item):
        raise Skipped("Too few persons of two groups share both their items and their raw score.")
    return Finding(None, case.positions, {"mantel_haenszel": by_item})


def _impure(columns: Columns, is_anchor: Mask) -> Mask:
    """The items that are to leave each group's matching score next. At least half stay."""
    p_value, n_items = columns.get("adjusted_p_value", columns["p_value"]), is_anchor.shape[1]
    size = np.where(is_anchor & (p_value < IMPURE / n_items), np.abs(columns["delta"]), 0)
    least = np.maximum(_NEAR_LARGEST * size.max(axis=1, keepdims=True), _LEAST_IMPURE_DELTA)
    spare = is_anchor.sum(axis=1, keepdims=True) - max((n_items + 1) // 2, 2)
    return (size >= least) & ((-size).argsort().argsort() < spare)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class _Matching:
    case: Case
    rows_of: list[Ints]

    def sums(self, focals: Ints, is_anchor: Mask) -> Floats:
        """Of each of these groups against the reference: (groups, items, N_SUMS)."""
        responses, rows_of = self.case.by_raw_score.score_groups.responses, self.rows_of
        sides = [rows_of[at] for at in (0, *focals)]
        persons, side = np.concatenate(sides), np.arange(len(sides)).repeat([*map(len, sides)])
        form = responses.person_form[persons]
        first, others = (
            np.bincount(form[own], responses.mass[persons[own]], responses.n_forms)
            for own in (side == 0, side > 0)
        )
        weight = np.nan_to_num(first * others / (first + others))
        order = np.argsort(form, kind="stable")
        order = order[weight[form[order]] > 0]
        persons, side, form = persons[order], side[order], form[order]
        sums = np.zeros((len(sides), len(is_anchor), N_SUMS))

        def add(own: Mask | slice, gaps: Floats) -> None:
            given = responses.layout, responses.mass, persons[own], side[own], is_anchor
            add_strata(*given, self.case.items.steps.stop, gaps, sums)

        is_common = (weight >= _LEAST_WEIGHT) & (not self.case.is_rasch)
        add(~is_common[form], _NO_GAPS)
        for at in np.flatnonzero(is_common):
            own = slice(*np.searchsorted(form, [at, at + 1]))
            add(own, self._gaps(persons[own], side[own], is_anchor))
        return sums[1:]

    def _gaps(self, persons: Ints, side: Ints, is_anchor: Mask) -> Floats:
        """How far the model expects the reference to lead at each matching score, without any DIF.

        Outside the Rasch family, the abler group is still the abler at one raw score. Left out of
        the p-value, that rejects 9% of sound 3PL items in a test of 15, and more as samples grow.
        """
        responses, (p, weights) = self.case.responses, self._on_nodes
        own = responses.items_of(responses.person_form[persons[0]])
        mix = np.zeros((side[-1] + 1, len(weights)))
        np.add.at(mix, (side, self.case.group_populations[0][persons]), responses.mass[persons])
        mix /= mix.sum(axis=1, keepdims=True) + 1e-300
        highest = int((self.case.items.n_categories[own] - 1) @ is_anchor[own])
        means = means_by_matching_score(p[own], is_anchor[own], mix @ weights, highest)
        return means[0] - means  # type: ignore[no-any-return]

    @cached_property
    def _on_nodes(self) -> tuple[Floats, Floats]:
        """The items' chances, and the populations' weights."""
        case, length = self.case, int(self.case.responses.lengths.max())
        nodes, weights = quadrature(case.items, case.group_populations[1], length)
        return case.items.curves(nodes).p, weights


def _tests(case: Case, sums: Floats) -> Columns:
    variance, ahead, behind, concordant_ahead, concordant_behind, expected = np.moveaxis(sums, 2, 0)
    odds_ratio, statistic = ahead / behind, (ahead - behind) ** 2 / variance
    # Of the log odds ratio: Robins, Breslow and Greenland's for a binary item.
    concordant = concordant_ahead + odds_ratio * concordant_behind
    terms = concordant + odds_ratio * (ahead + odds_ratio * behind - concordant)
    of_log = np.where(
        case.items.n_categories == 2, terms / (2 * ahead**2), variance / (ahead * behind)
    )
    delta, se = _DELTA * np.log(odds_ratio), abs(_DELTA) * np.sqrt(of_log)
    z = np.sqrt(statistic)
    p_value = 2 * ndtr(-z)
    is_moderate = (np.abs(delta) >= 1) & (p_value < 0.05)
    is_large = is_moderate & (np.abs(delta) >= 1.5) & (np.abs(delta) - 1 > 1.645 * se)
    columns: Columns = {
        "statistic": statistic,
        "df": np.ones(se.shape, np.int64),
        "p_value": p_value,
        "odds_ratio": odds_ratio,
        "delta": delta,
        "se": se,
        "ets_class": np.array(["A", "B", "C"])[is_moderate.astype(np.int64) + is_large],
    }
    if not case.is_rasch:
        lead = expected / np.sqrt(variance)
        columns["adjusted_p_value"] = ndtr(lead - z) + ndtr(-lead - z)
    return columns
