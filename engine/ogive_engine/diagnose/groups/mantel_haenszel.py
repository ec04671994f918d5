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

    def lead(self, strata: Strata, focal: int, is_anchor: Mask) -> Floats:
        """How far the reference group would be ahead in each cell."""
        responses, sizes = self._responses, strata.sizes
        weight, lead = sizes.prod(axis=0) / sizes.sum(axis=0), np.zeros(len(strata.item))
        by_form = np.bincount(strata.form, weight, responses.n_forms)
        is_common = by_form >= _LEAST_WEIGHT * np.maximum(np.diff(responses.form_start), 1)
        for form in np.flatnonzero(is_common).tolist():
            cells = slice(*np.searchsorted(strata.form, [form, form + 1]))
            means = self._of_reference(form) if is_anchor.all() else self._means(0, form, is_anchor)
            gap = means - self._means(focal, form, is_anchor)
            lead[cells] = gap[strata.position[cells], strata.score[cells]]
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
    for focal in range(1, len(groups.labels)):
        columns = _purified(partial(_tests, case, rows_of, expected, focal), len(case.items))
        rows[focal] = records(columns["se"] > 0, **columns)
    by_item = by_item_and_group(rows, groups.labels)
    if not any(by_item):
        raise Skipped("Too few persons of two groups share both their items and their raw score.")
    return Finding(None, case.positions, {"mantel_haenszel": by_item})


def _purified(tests: Callable[[Mask], Columns], n_items: int) -> Columns:
    """The tests once the items with DIF have left the matching score. At least half stay."""
    is_anchor = np.ones(n_items, np.bool_)
    columns = tests(is_anchor)
    for _ in range(_MOST_ROUNDS):
        p_value = columns.get("adjusted_p_value", columns["p_value"])
        size = np.where(is_anchor & (p_value < IMPURE / n_items), np.abs(columns["delta"]), 0)
        impure = np.flatnonzero(size >= max(_NEAR_LARGEST * size.max(), _LEAST_IMPURE_DELTA))
        spare = int(is_anchor.sum()) - max((n_items + 1) // 2, 2)
        if not len(impure) or spare <= 0:
            break
        is_anchor[impure[np.argsort(-size[impure])[:spare]]] = False
        columns = tests(is_anchor)
    return columns | {"is_anchor": is_anchor}


def _tests(
    case: Case, rows_of: list[Ints], expected: _Expected | None, focal: int, is_anchor: Mask
) -> Columns:
    responses, sides = case.by_raw_score.score_groups.responses, (rows_of[0], rows_of[focal])
    strata = stratify(responses, sides, is_anchor, int(case.items.n_categories.max()))

    def by_item(by_cell: Floats) -> Floats:
        return np.bincount(strata.item, by_cell, len(is_anchor)).astype(np.float64)

    (reference, other), sizes = strata.counts, strata.sizes
    categories, both, n = np.arange(reference.shape[1]), reference + other, sizes.sum(axis=0)
    spread = both @ categories**2 - (both @ categories) ** 2 / n
    # Effective counts can leave a stratum with too little in it to vary.
    variance = by_item(sizes.prod(axis=0) * spread / (n * np.maximum(n - 1, n / 2)))
    ahead, behind = _ahead(reference, other) / n, _ahead(other, reference) / n
    odds_ratio = by_item(ahead) / by_item(behind)
    statistic = by_item(ahead - behind) ** 2 / variance
    # Of the log odds ratio: Robins, Breslow and Greenland's for a binary item.
    ratio, concordant = odds_ratio[strata.item], (reference[:, 1] + other[:, 0]) / n
    terms = (ahead + ratio * behind) * (concordant + ratio * (1 - concordant))
    of_log = np.where(
        case.items.n_categories == 2,
        by_item(terms) / (2 * by_item(ahead) ** 2),
        variance / (by_item(ahead) * by_item(behind)),
    )
    delta, se = _DELTA * np.log(odds_ratio), abs(_DELTA) * np.sqrt(of_log)
    p_value = chdtrc(1, statistic)
    is_moderate = (np.abs(delta) >= 1) & (p_value < 0.05)
    is_large = is_moderate & (np.abs(delta) >= 1.5) & (np.abs(delta) - 1 > 1.645 * se)
    columns: Columns = {
        "statistic": statistic,
        "df": np.ones(len(delta), np.int64),
        "p_value": p_value,
        "odds_ratio": odds_ratio,
        "delta": delta,
        "se": se,
        "ets_class": np.array(["A", "B", "C"])[is_moderate.astype(np.int64) + is_large],
    }
    if expected:
        lead = by_item(expected.lead(strata, focal, is_anchor)) / np.sqrt(variance)
        z = np.sqrt(statistic)
        columns["adjusted_p_value"] = ndtr(lead - z) + ndtr(-lead - z)
    return columns


def _ahead(counts: Floats, others: Floats) -> Floats:
    """Over the steps, the pairs in which one of these reached the step and the other did not."""
    size = counts.shape[1]
    steps_between = np.subtract.outer(np.arange(size), np.arange(size)).clip(0)
    return np.einsum("cx,cx->c", counts @ steps_between, others)  # type: ignore[no-any-return]
