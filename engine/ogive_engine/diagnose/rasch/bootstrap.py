"""A p-value of Andersen's test that needs no large sample: answers redrawn given each raw score."""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import profile
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped
from ogive_engine.diagnose.rasch.splits import andersen
from ogive_engine.diagnose.workings.parts import FOR_RANKING, fit_part
from ogive_engine.items.parameters import Items

# Above this many persons the χ² distribution serves as well, and `auto` does not draw.
_SMALL_SAMPLE = 100
# Besag and Clifford's sequential test: the most replicates, and the exceedances that end it early.
_NAMED, _AUTO = (999, 100), (99, 10)
# Patterns are drawn until one has the raw score, which below this chance might never end.
_LEAST_CHANCE = 1e-4


def bootstrap(case: Case) -> Finding:
    """Gives the `andersen` test again, with its `bootstrap_p_value`."""
    case.require_conditioning()
    if case.responses.weight is not None:
        raise Skipped("Answers cannot be redrawn under sampling weights.")
    if not case.is_named and case.responses.heads.sum() > _SMALL_SAMPLE:
        raise Skipped(
            f"Above {_SMALL_SAMPLE} persons the χ² p-value of `andersen` serves. Name it in "
            "`diagnostics` to run it."
        )
    case.require_cheap(case.by_raw_score.n_cells, 5_000)
    test, pooled = andersen(case).test, case.by_raw_score.pooled
    assert test is not None
    groups, items = pooled.groups, pooled.fit.estimate.items
    if (groups.mass != groups.mass.round()).any():
        raise Skipped("Answers can be redrawn only for whole counts of persons.")
    ability, chances, log_normalizers = profile(groups, items)
    log_chance = Conditional(groups).by_group(items, ability)[0] - log_normalizers
    if not (log_chance > np.log(_LEAST_CHANCE)).all():
        raise Skipped("The estimates are too extreme for answers to be redrawn.")
    given = groups.start, groups.score, groups.mass, chances
    order, seeds = _canonical_order(groups, items), np.random.default_rng(case.seed)
    most, enough = _NAMED if case.is_named else _AUTO
    observed, n_drawn, n_above = _gain(case, groups), 0, 0
    while n_drawn < most and n_above < enough:
        drawn = replace(groups, counts=_redraw(*given, *order, int(seeds.integers(2**32))))
        n_drawn, n_above = n_drawn + 1, n_above + (_gain(case, drawn) >= observed - 1e-3)
    p_value = n_above / n_drawn if n_above == enough else (n_above + 1) / (n_drawn + 1)
    return Finding(test.model_copy(update={"bootstrap_p_value": p_value}))


def _gain(case: Case, groups: ScoreGroups) -> float:
    """In log likelihood, from fitting each half of these counts alone."""
    pooled, is_low = case.by_raw_score.pooled, groups.score <= case.by_raw_score.median_score
    whole, low, high = (
        fit_part(
            groups.subset(part),
            pooled.specification,
            FOR_RANKING,
        ).log_likelihood
        for part in (np.ones_like(is_low), is_low, ~is_low)
    )
    return low + high - whole


def _canonical_order(groups: ScoreGroups, items: Items) -> tuple[Ints, Ints]:
    """The groups, and each one's cells, by what they are and not by where they stood."""
    place = (items.intercepts.sum(axis=1) - items.intercepts[items.has_step].mean()).round(4)
    by_cell, owner = place[groups.item], np.arange(len(groups)).repeat(groups.lengths)
    content = np.bincount(owner, by_cell).round(3)
    return np.lexsort((content, groups.lengths, groups.score)), np.lexsort((by_cell, owner))


@kernel
def _redraw(
    start: Ints, score: Ints, mass: Floats, chances: Floats, order: Ints, cells: Ints, seed: int
) -> Floats:
    """Draws patterns at each group's ability, and keeps those that have its raw score."""
    np.random.seed(seed)
    counts, pattern = np.zeros(chances.shape), np.empty(len(chances), np.int64)
    for group in order:
        n_kept = 0
        while n_kept < mass[group]:
            points = 0
            for at in range(start[group], start[group + 1]):
                x, left = 0, np.random.random() - chances[cells[at], 0]
                while left > 0 and x < chances.shape[1] - 1:
                    x, left = x + 1, left - chances[cells[at], x + 1]
                pattern[at], points = x, points + x
            if points == score[group]:
                n_kept += 1
                for at in range(start[group], start[group + 1]):
                    counts[cells[at], pattern[at]] += 1
    return counts
