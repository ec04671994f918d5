"""Andersen's tests: the items must be the same for any division of the persons by raw score,
or by anything outside the test."""

import numpy as np

from ogive_engine.arrays import Ints
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped, chi_square_test
from ogive_engine.diagnose.workings.parts import PartFit, divide, fit_part
from ogive_engine.diagnose.workings.weights import noted
from ogive_engine.schema.diagnostics import FitTest, Part


def andersen(case: Case) -> Finding:
    case.require_conditioning()
    if not case.is_conditioned:  # after MML, `equal_slopes` is the test that always runs
        case.require_cheap(len(case.responses.scores), 500_000)
    labels = score_ranges(case, np.array([case.by_raw_score.median_score]))
    return Finding(_compared(case, case.by_raw_score.halves, labels))


def score_groups(case: Case) -> Finding:
    case.require_conditioning()
    case.require_cheap(case.by_raw_score.score_groups.counts.size, 4_000 * case.is_conditioned)
    groups = case.by_raw_score.pooled.groups
    cuts = _closing_scores(groups)
    if not len(cuts):
        raise Skipped("No two ranges of raw scores each have every item both passed and failed.")
    part = np.searchsorted(cuts, groups.score)
    fits = [case.by_raw_score.pooled.part(part == at) for at in range(len(cuts) + 1)]
    return Finding(_compared(case, fits, score_ranges(case, cuts)))


def between_groups(case: Case) -> Finding:
    case.require_rasch()
    partition = case.require_groups()
    case.require_conditioning()
    pooled = case.by_raw_score.pooled
    divided = enumerate(divide(pooled.groups, partition))
    fits = {at: fit_part(own, pooled.specification) for at, own in divided if len(own)}
    parts = [Part(label=str(partition.labels[at]), n=round(partition.heads[at])) for at in fits]
    return Finding(_compared(case, list(fits.values()), parts))


def _compared(case: Case, fits: list[PartFit], parts: list[Part]) -> FitTest:
    statistic, df = case.by_raw_score.pooled.likelihood_ratio(fits)
    n_persons, note = case.by_raw_score.pooled.groups.mass.sum(), noted(case.responses)
    return chi_square_test(statistic, df, n_persons, parts=parts, note=note)


def score_ranges(case: Case, cuts: Ints) -> list[Part]:
    """The persons up to each of the `cuts`, and those above the last."""
    heads = case.by_raw_score.heads_by_score
    sizes = np.bincount(np.searchsorted(cuts, np.arange(len(heads))), heads, len(cuts) + 1).tolist()
    bounds = zip([0, *(cuts + 1).tolist()], [*cuts.tolist(), len(heads) - 1], sizes, strict=True)
    return [
        Part(label=f"scores {low} to {high}" if low < high else f"score {low}", n=round(size))
        for low, high, size in bounds
    ]


def _closing_scores(groups: ScoreGroups) -> Ints:
    """Going up, the raw scores at which a range has seen every category of every item."""
    cells, categories = np.nonzero(groups.counts)
    score = groups.score.repeat(groups.lengths)[cells]
    seen = np.zeros((int(groups.score.max()) + 1, *groups.totals.shape), np.bool_)
    seen[score, groups.item[cells], categories] = True
    needed, so_far, cuts = np.count_nonzero(groups.totals), np.zeros_like(seen[0]), []
    for at, own in enumerate(seen):
        so_far |= own
        if np.count_nonzero(so_far) == needed:
            cuts.append(at)
            so_far[:] = False
    return np.array(cuts[:-1], np.int64)  # the remainder joins the last range
