"""Mantel and Haenszel's test, among persons with the same items and the same raw score.

For ordered items it is Mantel's test, with Liu and Agresti's common odds ratio.
"""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats, Ints
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, records
from ogive_engine.diagnose.groups.dif import by_item_and_group
from ogive_engine.diagnose.groups.division import divide
from ogive_engine.estimate.rasch.groups import ScoreGroups

_DELTA = -2.35  # ETS's unit, per log odds


def mantel_haenszel(case: Case) -> Finding:
    groups = case.groups
    case.require_fixed_design()
    case.require_cheap(case.n_cells * len(groups.labels), 2_000_000)
    reference, *others = divide(case.score_groups, groups)
    rows = {at: _against(reference, focal) for at, focal in enumerate(others, 1)}
    by_item = by_item_and_group(rows, groups.labels)
    if not any(by_item):
        raise Skipped("Too few persons of two groups share both their items and their raw score.")
    return Finding(None, case.positions, {"mantel_haenszel": by_item})


def _against(reference: ScoreGroups, focal: ScoreGroups) -> list[dict[str, Any] | None]:
    span = int(reference.n_categories.sum())
    keys = [own.form * span + own.score for own in (reference, focal)]
    reference, focal = reference.subset(np.isin(*keys)), focal.subset(np.isin(*keys[::-1]))
    categories, both = np.arange(reference.counts.shape[1]), reference.counts + focal.counts
    n_reference, n_focal = reference.counts.sum(axis=1), focal.counts.sum(axis=1)
    n = n_reference + n_focal
    spread = both @ categories**2 - (both @ categories) ** 2 / n
    # Effective counts can leave a stratum with too little in it to vary.
    variance = n_reference * n_focal * spread / (n * np.maximum(n - 1, n / 2))
    terms = _ahead(reference.counts, focal.counts) / n, _ahead(focal.counts, reference.counts) / n
    ahead, behind, variance = reference.by_item(np.column_stack([*terms, variance])).T
    statistic = (ahead - behind) ** 2 / variance
    p_value, delta = chdtrc(1, statistic), _DELTA * np.log(ahead / behind)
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
