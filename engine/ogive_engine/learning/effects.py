"""Sweeps for the *effects*, the parameters in which ability's mean is linear.

`effects` is as `Dynamics.effects`, with a column for each parameter that is asked about.
"""

import numpy as np

from ogive_engine.arrays import Floats, as_index, as_whole
from ogive_engine.compiled import bare, kernel
from ogive_engine.learning import filter as rows
from ogive_engine.learning.filter import LOG_CODED, Bank, Tables, begin, forward, wipe
from ogive_engine.learning.sweeps import Learners, scratch_for


@kernel
def sum_effects(
    tables: Tables, bank: Bank, learners: Learners, effects: Floats, first: int, last: int
) -> tuple[Floats, Floats, Floats]:
    """Over each item's answers: the mass; the mean ability's derivative by each effect; and, beside
    `slots`, that by the trace's gain from practice."""
    run, start, n_items = learners.run, learners.start, len(bank.values)
    head, traces, steps, touches = scratch_for(bank, start, first, last)
    size, practice = np.zeros(n_items), np.zeros(len(bank.slots))
    sums, grown = np.zeros((n_items, effects.shape[2])), np.zeros(effects.shape[2])
    for learner in range(first, last):
        span, mass, touched = (start[learner], start[learner + 1]), learners.mass[learner], 0
        begin(head, tables, 0)
        forward(tables, bank, run, span, 0.0, head, traces, steps, touches)
        wipe(bank, run, span, traces)
        grown[:] = 0.0
        for place in range(span[1] - span[0]):
            step, item = steps[place], run.item[span[0] + place]
            size[item] += mass
            for k in range(len(grown)):
                grown[k] += effects[rows.GROWTH, step.stage, k]
                grown[k] += effects[rows.PAUSE_GROWTH, step.pause, k]
                sums[item, k] += mass * grown[k]
            for entry in range(bank.first[item], bank.first[item + 1]):
                touch, share, touched = touches[touched], mass * bank.shares[entry], touched + 1
                practice[entry] += share * LOG_CODED[touch.count]
                if touch.count:
                    _add_touch(effects, touch, share, sums, item)
    return size, sums, practice


@kernel
def information_of_effects(
    tables: Tables,
    bank: Bank,
    learners: Learners,
    effects: Floats,
    offsets: Floats,
    first: int,
    last: int,
) -> Floats:
    """The expected information, given how each effect moves each item's offset.

    An effect shows only in what the filter has not yet put down to the learner. So the state's
    derivatives are carried along, and each answer corrects them as it does the state.
    """
    run, start, size = learners.run, learners.start, effects.shape[2]
    head, traces, steps, touches = scratch_for(bank, start, first, last)
    information, of_traces = np.zeros((size, size)), np.zeros((len(traces), size))
    of_level, of_rate, of_mean = np.zeros(size), np.zeros(size), np.zeros((1, size))
    for learner in range(first, last):
        span, mass, touched = (start[learner], start[learner + 1]), learners.mass[learner], 0
        begin(head, tables, as_whole(learners.group[learner]))
        forward(tables, bank, run, span, 0.0, head, traces, steps, touches)
        wipe(bank, run, span, traces)
        of_level[:] = of_rate[:] = 0.0
        for place in range(span[1] - span[0]):
            step, item = steps[place], as_index(run.item[span[0] + place])
            own_rate, stage, pause = (
                tables.curves[rows.OWN_RATE, step.stage],
                step.stage,
                step.pause,
            )
            for k in range(size):
                grown = effects[rows.GROWTH, stage, k] + effects[rows.PAUSE_GROWTH, pause, k]
                of_level[k] += own_rate * of_rate[k] + grown
                of_mean[0, k] = of_level[k] - offsets[item, k]
            low, high = bank.first[item], bank.first[item + 1]
            for entry in range(low, high):
                touch, share = touches[touched + entry - low], bank.shares[entry]
                slot, kept = as_index(bank.slots[entry]), touch.kept
                for k in range(size):
                    of_traces[slot, k] *= kept
                    of_mean[0, k] += share * of_traces[slot, k]
                if touch.count:
                    _add_touch(effects, touch, share, of_mean, 0)
            gain = (bank.values[item, 0] * tables.unit[0]) ** 2 * max(step.weight, 0.0)
            to_level, to_rate = step.level_variance * gain, step.covariance * gain
            for k in range(size):
                of_level[k] -= to_level * of_mean[0, k]
                of_rate[k] -= to_rate * of_mean[0, k]
            for entry in range(low, high):
                slot = as_index(bank.slots[entry])
                to_trace, touched = (
                    bank.shares[entry] * touches[touched].variance * gain,
                    touched + 1,
                )
                for k in range(size):
                    of_traces[slot, k] -= to_trace * of_mean[0, k]
            for row in range(size):
                weighted = mass * gain * of_mean[0, row]
                for k in range(size):
                    information[row, k] += weighted * of_mean[0, k]
    return information


@bare
def _add_touch(effects: Floats, touch: np.void, share: float, sums: Floats, item: int) -> None:
    at, count, lag, pause, miss = touch.rows, touch.count, touch.lag, touch.pause, touch.miss  # type: ignore[attr-defined]
    for k in range(effects.shape[2]):
        own = effects[at + rows.BY_COUNT, count, k] + effects[at + rows.BY_PAUSE, pause, k]
        own += effects[at + rows.BY_LAG, lag, k] + effects[at + rows.AFTER_MISS, lag, k] * miss
        sums[item, k] += share * own
