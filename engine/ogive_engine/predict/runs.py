"""The filter over the records of a prediction, with the items' errors allowed for."""

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.learning import filter as rows
from ogive_engine.learning.filter import SKILL, STEP, TOUCH, Bank, Run, Tables, begin, forward, wipe
from ogive_engine.learning.standing import foresee, in_skill, standing
from ogive_engine.learning.sweeps import scratch_for


@kernel
def follow(
    tables: Tables, bank: Bank, run: Run, span: tuple[int, int], head: Floats, traces: Floats
) -> np.ndarray:
    """One learner, from their state. Gives the steps."""
    n_touches = widest = 0
    for at in range(span[0], span[1]):
        size = bank.first[run.item[at] + 1] - bank.first[run.item[at]]
        n_touches, widest = n_touches + size * (run.score[at] >= 0), max(widest, size)
    steps = np.empty(span[1] - span[0], STEP)
    forward(tables, bank, run, span, 1.0, head, traces, steps, np.empty(n_touches + widest, TOUCH))
    return steps


@kernel
def follow_all(
    tables: Tables, bank: Bank, run: Run, start: Ints, chosen: Mask, steps: np.ndarray
) -> None:
    """The chosen learners, each from the start."""
    head, traces, _, touches = scratch_for(bank, start, 0, len(chosen))
    for learner in np.flatnonzero(chosen):
        span = start[learner], start[learner + 1]
        begin(head, tables, 0)
        forward(tables, bank, run, span, 1.0, head, traces, steps[span[0] :], touches)
        wipe(bank, run, span, traces)


@kernel
def trace_paths(
    tables: Tables, bank: Bank, run: Run, start: Ints, shares: Floats, steps: np.ndarray
) -> Floats:
    """After each record: the answers so far, the ability and its variance."""
    head, traces, _, touches = scratch_for(bank, start, 0, len(start) - 1)
    found = np.empty((len(run.item), 3))
    for learner in range(len(start) - 1):
        begin(head, tables, 0)
        for at in range(start[learner], start[learner + 1]):
            forward(tables, bank, run, (at, at + 1), 1.0, head, traces, steps[at:], touches)
            now = standing(tables, head, traces, shares)
            found[at, 0], found[at, 1], found[at, 2] = head[rows.N], now.ability, now.variance
        wipe(bank, run, (start[learner], start[learner + 1]), traces)
    return found


def met(bank: Bank, run: Run, span: tuple[int, int]) -> Ints:
    """The slots that these answers touch."""
    items = run.item[slice(*span)][run.score[slice(*span)] >= 0]
    low, sizes = bank.first[items], bank.first[items + 1] - bank.first[items]
    return np.unique(
        bank.slots[np.repeat(low + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())]
    )


@kernel
def masteries(
    tables: Tables, head: Floats, traces: Floats, typical: Bank, now: float
) -> np.ndarray:
    """As steps, at a typical item of each skill."""
    steps = np.zeros(len(typical.values), STEP)
    pause = rows.pause_code(head[rows.TIME], now)
    level = head[rows.LEVEL] + tables.curves[rows.PAUSE_GROWTH, pause]
    variance = head[rows.LEVEL_VARIANCE] + tables.curves[rows.PAUSE_WANDER, pause]
    for skill in range(len(steps)):
        mean, own, _ = in_skill(tables, head, traces, 1 + skill, SKILL + skill, now)
        step = steps[skill]
        step.mean, step.variance, step.third = level + mean, variance + own, head[rows.THIRD]
        step.logit_variance = typical.logit_errors[skill, rows.LEAST]
    return steps


@kernel
def expectations(
    bank: Bank, item: Ints, steps: np.ndarray, unit: float, row: Ints, scores: Floats
) -> tuple[Floats, Floats, Floats]:
    """The expected scores, the information, and the chances. `scores` has a `row` for each item."""
    expected, chances = np.zeros(len(item)), np.zeros((len(item), scores.shape[1]))
    information = foresee(bank, item, steps, unit, 1.0, chances)
    for at in range(len(item)):
        for category in range(scores.shape[1]):
            expected[at] += chances[at, category] * scores[row[item[at]], category]
    return expected, information, chances
