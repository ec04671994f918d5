"""A p-value of Andersen's test that needs no large sample: answers redrawn given each raw score."""

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH
from ogive_engine.compiled import kernel
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import profile
from ogive_engine.diagnose.case import Case
from ogive_engine.diagnose.findings import Finding, Skipped
from ogive_engine.diagnose.rasch.splits import andersen
from ogive_engine.diagnose.workings.tilts import refitting_gain
from ogive_engine.items.parameters import Items

# Above this many persons the χ² distribution serves as well, and `auto` does not draw.
_SMALL_SAMPLE = 100
# Besag and Clifford's sequential test: the most replicates, and the exceedances that end it early.
_NAMED, _AUTO = (999, 100), (99, 10)
# Patterns are drawn until one has the raw score, which below this chance might never end.
_LEAST_CHANCE = 1e-4
_AT_ONCE = 3 * WIDTH  # replicates, of which the first is the data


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
    is_high = (groups.score > case.by_raw_score.median_score).repeat(groups.lengths)
    row, observed = groups.item + len(items) * is_high, np.zeros((2 * len(items), chances.shape[1]))
    np.add.at(observed, row, groups.counts)
    given = groups.start, groups.score, groups.mass, chances, row, *_canonical_order(groups, items)
    (most, enough), seeds = _NAMED if case.is_named else _AUTO, np.random.default_rng(case.seed)
    is_above = np.empty(0, np.bool_)
    while len(is_above) < most and is_above.sum() < enough:
        totals = np.zeros((*observed.shape, _AT_ONCE))
        totals[:, :, 0] = observed
        _redraw(*given, int(seeds.integers(2**32)), totals)
        whole = totals[: len(items)] + totals[len(items) :]
        gain = refitting_gain(pooled, row, totals) - refitting_gain(pooled, groups.item, whole)
        is_above = np.append(is_above, gain[1:] >= gain[0] - 1e-3)[:most]
    above = np.flatnonzero(is_above)
    p_value = (
        enough / (above[enough - 1] + 1) if len(above) >= enough else (len(above) + 1) / (most + 1)
    )
    return Finding(test.model_copy(update={"bootstrap_p_value": p_value}))


def _canonical_order(groups: ScoreGroups, items: Items) -> tuple[Ints, Ints]:
    """The groups, and each one's cells, by what they are and not by where they stood."""
    place = (items.intercepts.sum(axis=1) - items.intercepts[items.has_step].mean()).round(4)
    by_cell, owner = place[groups.item], np.arange(len(groups)).repeat(groups.lengths)
    content = np.bincount(owner, by_cell).round(3)
    return np.lexsort((content, groups.lengths, groups.score)), np.lexsort((by_cell, owner))


@kernel
def _redraw(
    start: Ints,
    score: Ints,
    mass: Floats,
    chances: Floats,
    row: Ints,
    order: Ints,
    cells: Ints,
    seed: int,
    totals: Floats,
) -> None:
    """Draws patterns at each group's ability, and keeps those that have its raw score. Counts them
    in `totals`, (rows, categories, replicates), from the second replicate on."""
    np.random.seed(seed)
    pattern = np.empty(len(chances), np.int64)
    for group in order:
        n_kept = 0
        while n_kept < mass[group] * (totals.shape[2] - 1):
            points = 0
            for at in range(start[group], start[group + 1]):
                x, left, own = 0, np.random.random(), chances[cells[at]]
                for below in range(len(own) - 1):
                    left -= own[below]
                    x += left > 0
                pattern[at], points = x, points + x
            if points == score[group]:
                for at in range(start[group], start[group + 1]):
                    totals[row[cells[at]], pattern[at], 1 + int(n_kept // mass[group])] += 1
                n_kept += 1
