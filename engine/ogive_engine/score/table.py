"""The ability that each raw score stands for."""

import numpy as np

from ogive_engine.data.responses import Responses
from ogive_engine.estimate.fitting import Fitted
from ogive_engine.items.parameters import Populations
from ogive_engine.schema.results import ScoreRow, Scoring
from ogive_engine.score.persons import abilities

_MOST_TABLE_ROWS = 2_000


def score_table(fitted: Fitted, scoring: Scoring) -> list[ScoreRow] | None:
    """Where the raw score is sufficient, and somebody took all the items."""
    items, partition = fitted.estimate.items, fitted.partition
    points = items.n_categories - 1
    is_sufficient = items.family.is_exponential and np.ptp(items.slopes) < 1e-12
    is_taken = fitted.responses.lengths.max() == len(items)
    has_one_prior = scoring in ("wle", "ml") or len(partition.labels) == 1
    if not (is_sufficient and is_taken and has_one_prior) or points.sum() >= _MOST_TABLE_ROWS:
        return None
    raw = np.arange(points.sum() + 1)
    patterns = np.clip(raw[:, None] - (points.cumsum() - points), 0, points).astype(np.int8)
    prior = Populations.normal(*fitted.estimate.populations.pooled(partition.sizes))
    everyone = np.zeros(len(raw), np.int32)
    ability, se = abilities(Responses.from_matrix(patterns), items, prior, everyone, scoring)
    return [
        ScoreRow(raw_score=score, ability=at, se=error)
        if np.isfinite(at)
        else ScoreRow(raw_score=score, ability=None, se=None)
        for score, at, error in zip(raw.tolist(), ability.tolist(), se.tolist(), strict=True)
    ]
