"""Mantel and Haenszel's test, among persons with the same items and the same raw score.

For ordered items it is Mantel's test, with Liu and Agresti's common odds ratio.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from ogive_engine.arrays import Floats, Ints
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, records
from ogive_engine.diagnose.groups.dif import by_item_and_group
from ogive_engine.diagnose.groups.division import divide
from ogive_engine.diagnose.score_distribution import chances_by_score
from ogive_engine.estimate.rasch.groups import ScoreGroups
from ogive_engine.schema.models import RaschModel

_DELTA = -2.35  # ETS's unit, per log odds
_LEAST_WEIGHT = 5.0  # a form with less, or about 20 persons, is not worth a score distribution


def mantel_haenszel(case: Case) -> Finding:
    groups = case.groups
    case.require_fixed_design()
    case.require_cheap(case.n_cells * len(groups.labels), 2_000_000)
    reference, *others = divide(case.score_groups, groups)
    rows = {}
    for at, focal in enumerate(others, 1):
        matched = _matched(reference, focal)
        rows[at] = _compared(*matched, _expected_lead(case, {0: matched[0], at: matched[1]}))
    by_item = by_item_and_group(rows, groups.labels)
    if not any(by_item):
        raise Skipped("Too few persons of two groups share both their items and their raw score.")
    return Finding(None, case.positions, {"mantel_haenszel": by_item})


def _matched(reference: ScoreGroups, focal: ScoreGroups) -> tuple[ScoreGroups, ScoreGroups]:
    """Only the strata that both have, so that their cells correspond."""
    span = int(reference.n_categories.sum())
    first, second = (own.form * span + own.score for own in (reference, focal))
    return reference.subset(np.isin(first, second)), focal.subset(np.isin(second, first))


def _expected_lead(case: Case, matched: dict[int, ScoreGroups]) -> Floats | float:
    """How far the reference group would be ahead on each item without any DIF.

    Outside the Rasch family, the abler group is still the abler at one raw score. Left out of the
    p-value, that rejects 9% of sound 3PL items in a test of 15, and more as the sample grows.
    """
    if isinstance(case.fitted.model, RaschModel):
        return 0.0
    (population, populations), (reference, focal) = case.group_populations, matched.values()
    weight = reference.mass * focal.mass / (reference.mass + focal.mass)
    by_form = np.bincount(reference.form, weight, case.responses.n_forms)
    is_common = by_form[reference.form] >= _LEAST_WEIGHT
    means = [
        chances_by_score(
            own.subset(is_common), case.items, population[case.groups.population == at], populations
        )
        @ np.arange(own.counts.shape[1])
        for at, own in matched.items()
    ]
    common = reference.subset(is_common)
    lead = weight[is_common].repeat(common.lengths) * np.subtract(*means)
    return np.bincount(common.item, lead, len(case.items))  # type: ignore[return-value]


def _compared(
    reference: ScoreGroups, focal: ScoreGroups, expected_lead: Floats | float
) -> list[dict[str, Any] | None]:
    categories, both = np.arange(reference.counts.shape[1]), reference.counts + focal.counts
    n_reference, n_focal = reference.counts.sum(axis=1), focal.counts.sum(axis=1)
    n = n_reference + n_focal
    spread = both @ categories**2 - (both @ categories) ** 2 / n
    # Effective counts can leave a stratum with too little in it to vary.
    variance = n_reference * n_focal * spread / (n * np.maximum(n - 1, n / 2))
    terms = _ahead(reference.counts, focal.counts) / n, _ahead(focal.counts, reference.counts) / n
    ahead, behind, variance = reference.by_item(np.column_stack([*terms, variance])).T
    statistic = (ahead - behind) ** 2 / variance
    z, expected_z = np.sqrt(statistic), expected_lead / np.sqrt(variance)
    p_value, delta = ndtr(expected_z - z) + ndtr(-expected_z - z), _DELTA * np.log(ahead / behind)
    se = abs(_DELTA) * np.sqrt(variance / (ahead * behind))
    is_moderate = (np.abs(delta) >= 1) & (p_value < 0.05)
    is_large = is_moderate & (np.abs(delta) >= 1.5) & (np.abs(delta) - 1 > 1.645 * se)
    df: Ints = np.ones(len(delta), np.int64)
    return records(
        variance > 1e-9,
        statistic=statistic,
        df=df,
        p_value=p_value,
        odds_ratio=ahead / behind,
        delta=delta,
        se=se,
        ets_class=np.array(["A", "B", "C"])[is_moderate.astype(np.int64) + is_large],
    )


def _ahead(counts: Floats, others: Floats) -> Floats:
    """Over the steps, the pairs in which one of these reached the step and the other did not."""
    reached = counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return (reached * others[:, :-1].cumsum(axis=1)).sum(axis=1)  # type: ignore[no-any-return]
