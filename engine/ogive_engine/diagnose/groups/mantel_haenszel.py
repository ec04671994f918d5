"""Mantel and Haenszel's test, among persons with the same items and the same purified score.

For ordered items it is Mantel's test, with Liu and Agresti's common odds ratio.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtr

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, records
from ogive_engine.diagnose.groups.linking import IMPURE
from ogive_engine.diagnose.groups.records import by_item_and_group
from ogive_engine.diagnose.groups.strata import Strata, stratify
from ogive_engine.diagnose.workings.parts import members
from ogive_engine.diagnose.workings.score_distribution import chances_by_matching_score, quadrature

_DELTA = -2.35  # ETS's unit, per log odds
_LEAST_WEIGHT = 5.0  # a form with less, or about 20 persons, is not worth a score distribution
# DIF in the matching score makes sound items seem to lean the other way, though by less. So a
# round of purification drops only the anchors whose delta is near the largest, and not trivial.
_NEAR_LARGEST, _LEAST_IMPURE_DELTA, _MOST_ROUNDS = 0.75, 0.5, 6

Columns = dict[str, NDArray[Any]]


class _Expected:
    """What the model expects of the groups at each matching score, without any DIF.

    Outside the Rasch family, the abler group is still the abler at one raw score. Left out of the
    p-value, that rejects 9% of sound 3PL items in a test of 15, and more as the sample grows.
    """

    def __init__(self, case: Case, rows_of: list[Ints]) -> None:
        self._responses, self._items, self._rows_of = case.responses, case.items, rows_of
        self._population, populations = case.group_populations
        nodes, self._weights = quadrature(
            case.items, populations, int(case.responses.lengths.max())
        )
        self._p = case.items.curves(nodes).p
        # Every group is compared with the reference, and mostly on all the items.
        self._of_reference = cache(
            lambda form: self._means(0, form, np.ones(len(self._p), np.bool_))
        )

    def lead(self, strata: Strata, focals: list[int], is_anchor: Mask) -> Floats:
        """How far the reference group would be ahead in each cell."""
        responses, (reference, other) = self._responses, strata.sizes
        weight, lead = reference * other / (reference + other), np.zeros(len(strata.item))
        pair = strata.focal * responses.n_forms + strata.form
        cuts = np.flatnonzero(np.diff(pair, prepend=-1, append=-1))
        least = _LEAST_WEIGHT * np.diff(responses.form_start)[strata.form[cuts[:-1]]]
        is_common = np.add.reduceat(weight, cuts[:-1]) >= least
        for first, last in zip(cuts[:-1][is_common], cuts[1:][is_common], strict=True):
            form, focal = int(strata.form[first]), focals[strata.focal[first]]
            means = self._of_reference(form) if is_anchor.all() else self._means(0, form, is_anchor)
            gap = means - self._means(focal, form, is_anchor)
            lead[first:last] = gap[strata.position[first:last], strata.score[first:last]]
        return weight * lead  # type: ignore[no-any-return]

    def _means(self, group: int, form: int, is_anchor: Mask) -> Floats:
        """(the form's items, matching scores)"""
        responses, rows, own = self._responses, self._rows_of[group], self._responses.items_of(form)
        takers = rows[responses.person_form[rows] == form]
        weights = responses.mass[takers] @ self._weights[self._population[takers]]
        highest = int((self._items.n_categories[own] - 1) @ is_anchor[own])
        given = self._p[own], is_anchor[own], weights / responses.mass[takers].sum(), highest
        return np.arange(self._p.shape[1]) @ chances_by_matching_score(*given)


def mantel_haenszel(case: Case) -> Finding:
    groups = case.require_groups()
    case.require_fixed_design()
    case.require_cheap(case.by_raw_score.n_cells * len(groups.labels), 2_000_000)
    rows, rows_of = {}, members(groups)
    expected = None if case.is_rasch else _Expected(case, rows_of)
    tests, focals = partial(_tests, case, rows_of, expected), list(range(1, len(rows_of)))
    on_all_items = tests(focals, np.ones(len(case.items), np.bool_))
    for focal, first in zip(focals, on_all_items, strict=True):
        columns = _purified(first, partial(tests, [focal]), len(case.items))
        rows[focal] = records(columns["se"] > 0, **columns)
    by_item = by_item_and_group(rows, groups.labels)
    if not any(by_item):
        raise Skipped("Too few persons of two groups share both their items and their raw score.")
    return Finding(None, case.positions, {"mantel_haenszel": by_item})


def _purified(columns: Columns, tests: Callable[[Mask], list[Columns]], n_items: int) -> Columns:
    """The tests once the items with DIF have left the matching score. At least half stay."""
    is_anchor = np.ones(n_items, np.bool_)
    for _ in range(_MOST_ROUNDS):
        p_value = columns.get("adjusted_p_value", columns["p_value"])
        size = np.where(is_anchor & (p_value < IMPURE / n_items), np.abs(columns["delta"]), 0)
        impure = np.flatnonzero(size >= max(_NEAR_LARGEST * size.max(), _LEAST_IMPURE_DELTA))
        spare = int(is_anchor.sum()) - max((n_items + 1) // 2, 2)
        if not len(impure) or spare <= 0:
            break
        is_anchor[impure[np.argsort(-size[impure])[:spare]]] = False
        (columns,) = tests(is_anchor)
    return columns | {"is_anchor": is_anchor}


def _tests(
    case: Case, rows_of: list[Ints], expected: _Expected | None, focals: list[int], is_anchor: Mask
) -> list[Columns]:
    """Of each of these groups against the reference, in one pass."""
    responses, sides = (
        case.by_raw_score.score_groups.responses,
        [rows_of[at] for at in (0, *focals)],
    )
    strata = stratify(responses, sides, is_anchor, int(case.items.n_categories.max()))
    shape, row = (len(focals), len(is_anchor)), strata.focal * len(is_anchor) + strata.item
    sums = _sums(strata.counts, strata.sizes, row, shape[0] * shape[1])
    variance, ahead, behind, concordant_ahead, concordant_behind = sums.T.reshape(-1, *shape)
    odds_ratio, statistic = ahead / behind, (ahead - behind) ** 2 / variance
    # Of the log odds ratio: Robins, Breslow and Greenland's for a binary item.
    concordant = concordant_ahead + odds_ratio * concordant_behind
    terms = concordant + odds_ratio * (ahead + odds_ratio * behind - concordant)
    of_log = np.where(
        case.items.n_categories == 2, terms / (2 * ahead**2), variance / (ahead * behind)
    )
    delta, se = _DELTA * np.log(odds_ratio), abs(_DELTA) * np.sqrt(of_log)
    p_value = chdtrc(1, statistic)
    is_moderate = (np.abs(delta) >= 1) & (p_value < 0.05)
    is_large = is_moderate & (np.abs(delta) >= 1.5) & (np.abs(delta) - 1 > 1.645 * se)
    columns: Columns = {
        "statistic": statistic,
        "df": np.ones(shape, np.int64),
        "p_value": p_value,
        "odds_ratio": odds_ratio,
        "delta": delta,
        "se": se,
        "ets_class": np.array(["A", "B", "C"])[is_moderate.astype(np.int64) + is_large],
    }
    if expected:
        summed = np.bincount(row, expected.lead(strata, focals, is_anchor), len(sums))
        lead, z = summed.reshape(shape) / np.sqrt(variance), np.sqrt(statistic)
        columns["adjusted_p_value"] = ndtr(lead - z) + ndtr(-lead - z)
    return [{name: own[at] for name, own in columns.items()} for at in range(len(focals))]


@kernel
def _sums(counts: Floats, sizes: Floats, row: Ints, n_rows: int) -> Floats:
    """Over each row's cells: the variance; the points by which the reference group is ahead in its
    pairs with the other, and behind; and those two times a binary item's concordant share."""
    sums = np.zeros((n_rows, 5))
    for cell in range(len(row)):
        n = sizes[0, cell] + sizes[1, cell]
        first = second = ahead = behind = 0.0
        for x in range(1, counts.shape[2]):
            both = counts[0, cell, x] + counts[1, cell, x]
            first, second = first + both * x, second + both * x * x
            for lower in range(x):
                ahead += (x - lower) * counts[0, cell, x] * counts[1, cell, lower] / n
                behind += (x - lower) * counts[1, cell, x] * counts[0, cell, lower] / n
        # Effective counts can leave a stratum with too little in it to vary.
        share = sizes[0, cell] * sizes[1, cell] / (n * max(n - 1, n / 2))
        concordant = (counts[0, cell, 1] + counts[1, cell, 0]) / n
        terms = (
            share * (second - first**2 / n),
            ahead,
            behind,
            ahead * concordant,
            behind * concordant,
        )
        for at in range(5):
            sums[row[cell], at] += terms[at]
    return sums
