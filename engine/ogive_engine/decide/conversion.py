"""The table from marks to scale score and level."""

import numpy as np
import polars as pl

from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.results import Calibration, ScoreRow
from ogive_engine.score.grades import Grader
from ogive_engine.score.prior import ScoringPrior
from ogive_engine.score.summed import MOST_MARKS, Paper, marks_of


def fitted_paper(result: Calibration, fitted: Fitted) -> Paper:
    estimates = [result.items[at] for at in fitted.coding.fitted]
    return Paper(fitted.estimate.items, marks_of(estimates))


def summed_table(result: Calibration, fitted: Fitted) -> list[ScoreRow] | None:
    """By summed-score EAP, if somebody took all the items. With raters, as by an average one."""
    paper, submitted = fitted_paper(result, fitted), fitted.submitted
    is_complete = submitted.lengths >= np.count_nonzero(submitted.answered)
    if not is_complete.any() or paper.marks[:, -1].sum() >= MOST_MARKS:
        return None
    ability, se = paper.table(fitted.responses.item_ids, ScoringPrior.of(result))
    row, item = fitted.responses.cells()
    totals = np.bincount(row, paper.marks[item, fitted.responses.scores], submitted.n_persons)
    raw, totals = submitted.raw_scores[is_complete], totals[is_complete].astype(np.int64)
    # Items without an estimate add the same to every total, but for persons at an extreme.
    base = int(np.quantile(raw - totals, 0.5, method="lower"))
    behind = dict(zip(raw.tolist(), totals.tolist(), strict=True))
    behind |= {base + total: total for total in np.flatnonzero(np.isfinite(ability)).tolist()}
    return [
        ScoreRow(raw_score=raw_score, ability=ability[total], se=se[total])
        for raw_score, total in sorted(behind.items())
    ]


def graded_table(rows: list[ScoreRow], grader: Grader) -> list[ScoreRow]:
    frame = pl.DataFrame(
        [(row.raw_score, row.ability, row.se) for row in rows],
        {"raw_score": pl.Int64, "ability": pl.Float64, "se": pl.Float64},
        orient="row",
    )
    is_low = pl.col("raw_score") < pl.col("raw_score").mean()
    extreme = pl.when(is_low).then(pl.lit("all_lowest")).otherwise(pl.lit("all_highest"))
    status = pl.when(pl.col("ability").is_null()).then(extreme).otherwise(pl.lit("estimated"))
    return [ScoreRow(**row) for row in grader.graded(frame.with_columns(status=status)).to_dicts()]
