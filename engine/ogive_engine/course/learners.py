"""Each learner's present ability and gain, and the growth of them all."""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, as_whole
from ogive_engine.compiled import in_parallel, kernel
from ogive_engine.learning import filter as rows
from ogive_engine.learning.backward import backward
from ogive_engine.learning.filter import SKILL, Bank, Tables, begin, forward, wipe
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.learning.standing import standing
from ogive_engine.learning.sweeps import Learners, scratch_for
from ogive_engine.schema.learning import GrowthPoint

# The numbers of answers at which a curve has a point.
MARKS = np.unique(np.outer(10 ** np.arange(6), [1, 2, 3, 4, 5, 6, 8]))
_LEAST_AT_MARK = 10  # learners
_MOST_FOLLOWED = 20_000  # learners, for the growth curve


class Present(NamedTuple):
    """Of each learner, in SDs of the level at the start."""

    ability: Floats
    se: Floats
    gain: Floats


def present(fit: ChangingFit, shares: Floats) -> Present:
    given = fit.tables, fit.bank, fit.likelihood.learners, shares
    parts = in_parallel(lambda chunk: standings(*given, *chunk), fit.likelihood.chunks)
    return Present(*np.concatenate(list(parts)).T)


@kernel
def standings(
    tables: Tables, bank: Bank, learners: Learners, shares: Floats, first: int, last: int
) -> Floats:
    run, start, found = learners.run, learners.start, np.empty((last - first, 3))
    head, traces, steps, touches = scratch_for(bank, start, first, last)
    by_tables = Tables(tables.curves * 0, tables.owners * 0, tables.starts * 0, tables.unit * 0)
    by_traces, by_items = (
        np.zeros((len(traces), 2)),
        np.zeros((len(bank.values), bank.values.shape[1] + 1)),
    )
    for learner in range(first, last):
        span, group = (start[learner], start[learner + 1]), as_whole(learners.group[learner])
        begin(head, tables, group)
        forward(tables, bank, run, span, 1.0, head, traces, steps, touches)
        now = standing(tables, head, traces, shares)
        wipe(bank, run, span, traces)
        # In hindsight the level began at its prior mean plus variance·∂ log likelihood/∂ mean.
        begin(head, tables, group)
        used = touches[: forward(tables, bank, run, span, 0.0, head, traces, steps, touches)]
        by_tables.starts[group, 0] = 0.0
        backward(
            tables, bank, run, span, group, 1.0, steps, used, traces, by_traces, by_tables, by_items
        )
        began = tables.starts[group, 0] + tables.starts[group, 1] * by_tables.starts[group, 0]
        row = found[learner - first]
        row[0], row[1] = now.ability, np.sqrt(now.variance)
        row[2] = head[rows.LEVEL] - began + now.practice
    return found


def growth_curve(fit: ChangingFit, shares: Floats, unit: float) -> list[GrowthPoint]:
    """The gain that the model expects of those who came so far. It is linear in the dynamics."""
    dynamics, log, learners = fit.likelihood.dynamics, fit.log, fit.likelihood.learners
    lengths = np.diff(log.start)
    reached = np.array([log.mass[lengths >= mark].sum() for mark in MARKS])
    marks = MARKS[reached >= min(_LEAST_AT_MARK, reached[0])]
    chosen = np.arange(0, log.n_learners, 1 + log.n_learners // _MOST_FOLLOWED)
    size, curves, practice = _gains(fit.tables, fit.bank, learners, chosen, marks, shares)
    points, nothing = [], Tables._make(map(np.zeros_like, fit.tables))
    for at in np.flatnonzero(size).tolist():
        owners = np.column_stack([0 * practice[at], practice[at]])
        by_tables = nothing._replace(curves=curves[at], owners=owners)
        gradient = dynamics.chain(fit.tables, by_tables) * unit / size[at]
        errors = fit.covariance and gradient @ fit.covariance.further[: dynamics.size]
        points.append(
            GrowthPoint(
                answers=marks[at],
                n=round(reached[at]),
                gain=gradient @ fit.dynamics,
                se=None if errors is None else float(np.linalg.norm(errors)),
            )
        )
    return points


@kernel
def _gains(
    tables: Tables, bank: Bank, learners: Learners, chosen: Ints, marks: Ints, shares: Floats
) -> tuple[Floats, Floats, Floats]:
    """At each mark: the learners' mass, and their gain's derivatives by curves and by practice."""
    run, start = learners.run, learners.start
    head, traces, steps, touches = scratch_for(bank, start, 0, len(start) - 1)
    size, practice = np.zeros(len(marks)), np.zeros((len(marks), len(tables.owners)))
    curves = np.zeros((len(marks), rows.N_ROWS, rows.N_CODES))
    for learner in chosen:
        low, mass, grown = start[learner], learners.mass[learner], np.zeros((2, rows.N_CODES))
        begin(head, tables, 0)
        for at in range(len(marks)):
            high = start[learner] + marks[at]
            if high > start[learner + 1]:
                break
            forward(tables, bank, run, (low, high), 0.0, head, traces, steps, touches)
            for step in steps[: high - low]:
                grown[0, step.stage] += mass
                grown[1, step.pause] += mass
            low, size[at] = high, size[at] + mass
            for code in range(rows.N_CODES):
                curves[at, rows.GROWTH, code] += grown[0, code]
                curves[at, rows.PAUSE_GROWTH, code] += grown[1, code]
            for skill in range(len(shares) * (at > 0)):
                slot, share = 1 + skill, mass * shares[skill]
                own, count, lag, pause = rows.codes_of(
                    traces, slot, SKILL, head[rows.N], head[rows.TIME]
                )
                curves[at, own + rows.BY_COUNT, count] += share
                curves[at, own + rows.BY_LAG, lag] += share
                curves[at, own + rows.AFTER_MISS, lag] += share * traces[slot, rows.MISS]
                curves[at, own + rows.BY_PAUSE, pause] += share
                practice[at, SKILL + skill] += share * rows.LOG_CODED[count]
        wipe(bank, run, (start[learner], low), traces)
    return size, curves, practice
