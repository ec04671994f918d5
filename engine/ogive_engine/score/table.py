"""The ability that each raw score stands for, in the marks as they were submitted."""

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.data.responses import Responses
from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.results import ScoreRow, Scoring
from ogive_engine.score.abilities import abilities

_MOST_TABLE_ROWS = 2_000


def score_table(fitted: Fitted, prior: Populations, scoring: Scoring) -> list[ScoreRow] | None:
    """Where the raw score settles the ability, and somebody took all the items."""
    items = fitted.estimate.items
    points = items.n_categories - 1
    is_sufficient = items.layout.is_exponential and np.ptp(items.slopes) < 1e-12
    if not is_sufficient or points.sum() >= _MOST_TABLE_ROWS:
        return None
    if not (totals := _category_totals(fitted)):
        return None
    possible = np.arange(points.sum() + 1)
    patterns = np.clip(possible[:, None] - (points.cumsum() - points), 0, points).astype(np.int8)
    ability, se = abilities(Responses.from_matrix(patterns), items, prior, scoring)
    return [
        ScoreRow(raw_score=raw, ability=ability[total], se=se[total])
        if np.isfinite(ability[total])
        else ScoreRow(raw_score=raw, ability=None, se=None)
        for raw, total in sorted(totals.items())
    ]


def _category_totals(fitted: Fitted) -> dict[int, int] | None:
    """The sum of categories behind each raw score, if there is only one."""
    submitted, coding = fitted.submitted, fitted.coding
    item, mark = np.nonzero(coding.scores)
    steps = np.unique(np.diff(mark)[np.diff(item) == 0])
    is_complete = submitted.lengths >= np.count_nonzero(submitted.answered)
    if len(steps) > 1 or not is_complete.any():
        return None
    raw, total = submitted.raw_scores[is_complete], coding.responses.raw_scores[is_complete]
    # The lowest marks, and the items without an estimate, add the same to every total, but for
    # persons at an extreme. Those who differ there get rows of their own.
    highest = int((coding.n_categories - 1).sum())
    middle = np.abs(2 * total - highest).argmin()
    base = raw[middle] - steps[0] * total[middle]
    differs = raw != base + steps[0] * total
    totals = {int(base + steps[0] * points): points for points in range(highest + 1)}
    for own_raw, own_total in set(zip(raw[differs].tolist(), total[differs].tolist(), strict=True)):
        if totals.setdefault(own_raw, own_total) != own_total:
            return None
    return totals
