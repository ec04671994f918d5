"""Takes the filter over many learners, and sums what a fit needs."""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, as_index, as_whole
from ogive_engine.compiled import kernel
from ogive_engine.learning import answer
from ogive_engine.learning import filter as rows
from ogive_engine.learning.answer import CURVE, LOGISTIC, N_CATEGORIES
from ogive_engine.learning.backward import backward
from ogive_engine.learning.filter import (
    HEAD_SIZE,
    LOG_CODED,
    STEP,
    TOUCH,
    TRACE_SIZE,
    Bank,
    Run,
    Tables,
    begin,
    forward,
)


class Learners(NamedTuple):
    run: Run
    start: Ints
    group: Ints
    mass: Floats


class Sums(NamedTuple):
    value: Floats  # the log likelihood, and what the items' errors cost it
    by_items: Floats  # (items, columns + 1)
    # Empty unless asked for: each item's information, and its takers' Σ 1, Σ θ.
    information: Floats
    takers: Floats


class Scratch(NamedTuple):
    head: Floats
    traces: Floats
    steps: np.ndarray
    touches: np.ndarray


@kernel
def scratch_for(bank: Bank, start: Ints, first: int, last: int) -> Scratch:
    longest = widest = 0
    for learner in range(first, last):
        longest = max(longest, start[learner + 1] - start[learner])
    for item in range(len(bank.values)):
        widest = max(widest, bank.first[item + 1] - bank.first[item])
    traces = np.zeros((len(bank.owner), TRACE_SIZE))
    return Scratch(
        np.zeros(HEAD_SIZE), traces, np.empty(longest, STEP), np.empty(longest * widest, TOUCH)
    )


@kernel
def add_gradient(
    tables: Tables, bank: Bank, learners: Learners, chosen: Ints, by_tables: Tables, sums: Sums
) -> None:
    run, start = learners.run, learners.start
    head, traces, steps, touches = scratch_for(bank, start, chosen.min(), chosen.max() + 1)
    by_traces, by = np.zeros((len(traces), 2)), (by_tables, sums.by_items)
    for learner in chosen:
        span, group = (start[learner], start[learner + 1]), as_whole(learners.group[learner])
        mass = learners.mass[learner]
        begin(head, tables, group)
        used = touches[: forward(tables, bank, run, span, 0.0, head, traces, steps, touches)]
        if len(sums.information):
            _add_information(tables.unit[0], bank, run, span, mass, steps, sums)
        log_likelihood, cost = backward(
            tables, bank, run, span, group, mass, steps, used, traces, by_traces, *by
        )
        sums.value[0] += log_likelihood
        sums.value[1] += cost


@kernel
def _add_information(
    unit: float,
    bank: Bank,
    run: Run,
    span: tuple[int, int],
    mass: float,
    steps: np.ndarray,
    sums: Sums,
) -> None:
    """The expected information of each answer about its own item."""
    values, shape, information, takers = bank.values, bank.shape, sums.information, sums.takers
    score_gradient = np.zeros(values.shape[1])
    for place in range(span[1] - span[0]):
        step, item = steps[place], as_index(run.item[span[0] + place])
        ability, variance = bank.shift[item] + unit * step.mean, unit * unit * step.variance
        takers[item, 0] += mass
        takers[item, 1] += mass * ability
        if shape[item, CURVE] == LOGISTIC:
            weight = mass * step.weight
            information[item, 0, 0] += weight * (ability * ability + rows.RESOLVED * variance)
            information[item, 0, 1] += weight * ability
            information[item, 1, 0] += weight * ability
            information[item, 1, 1] += weight
            continue
        logit = values[item, 0] * ability, values[item, 0] ** 2 * variance, 0.0
        for score in range(shape[item, N_CATEGORIES]):
            found = answer.integrated(values, shape, item, score, logit)
            score_gradient[:] = 0.0
            by = (1.0, 0.0, 0.0, 0.0)
            by_u, _, _ = answer.integrated_back(
                values, shape, item, score, logit, found, by, score_gradient
            )
            score_gradient[0], weight = by_u * ability, mass * found[0]
            information[item, 0, 0] += weight * by_u * by_u * rows.RESOLVED * variance
            for row in range(len(score_gradient)):
                for column in range(len(score_gradient)):
                    information[item, row, column] += (
                        weight * score_gradient[row] * score_gradient[column]
                    )


@kernel
def mean_stages(item: Ints, start: Ints, n_items: int) -> Floats:
    """When each item is met: the mean log of its answers' places in their learners' runs."""
    sums, size = np.zeros(n_items), np.zeros(n_items)
    for learner in range(len(start) - 1):
        for at in range(start[learner], start[learner + 1]):
            sums[item[at]] += LOG_CODED[rows.code(1.0 + at - start[learner])]
            size[item[at]] += 1
    return sums / np.maximum(size, 1)
