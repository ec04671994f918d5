"""Follows a learner through their answers.

Ability at an answer is  shift + unit·(level + Σ share·(trace + its effects)),  summed over the
*traces* that the item touches: the learner's passing form, their memory of the item, and their
standing in each of its skills. The level wanders, and grows at a rate of the learner's own. Each
is a normal that an answer updates as in a Kalman filter. Only level and rate keep a covariance.
The level also keeps a third moment, since guessing skews what is known of it.

Whatever depends on a count or on a time is looked up in `Tables.curves`, by the number's `code`.
"""

from typing import Any, NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, as_index, as_whole
from ogive_engine.compiled import bare, bare_kernel
from ogive_engine.learning import answer
from ogive_engine.learning.answer import CURVE, LOGISTIC, N_CATEGORIES

# Four codes to an octave, from 1 on. `NEVER` stands for the lag before a first time.
NEVER = 64
N_CODES = NEVER + 1
CODED = np.append(np.outer(2.0 ** np.arange(NEVER // 4), [1, 1.25, 1.5, 1.75]), 1.0)
LOG_CODED = np.log(CODED)
TICK = 600.0  # seconds. A pause has the code of 1 + its ticks.

# The rows of `Tables.curves`: of the level, by the answers so far and by the pause,
GROWTH, OWN_RATE, WANDER, PAUSE_GROWTH, PAUSE_WANDER = range(5)
# then of each kind of trace, by its count, its lag in answers, and its pause.
BY_COUNT, BY_LAG, AFTER_MISS, BY_PAUSE, KEPT_BY_LAG, KEPT_BY_PAUSE, RENEWED = range(5, 12)
ROWS_PER_KIND = 7
FORM, MEMORY, SKILL = range(3)
N_ROWS = BY_COUNT + 3 * ROWS_PER_KIND

# A learner's `head`. The last is the slot of the skill that they answered last.
N, TIME, LEVEL, RATE, LEVEL_VARIANCE, COVARIANCE, RATE_VARIANCE, THIRD, TOPIC = range(9)
# A row of their `traces`: all 0 before its first answer. MISS is the share last missed.
MEAN, VARIANCE, COUNT, LAST_N, LAST_TIME, MISS = range(6)
HEAD_SIZE, TRACE_SIZE = 9, 6
# The columns of `Bank.logit_errors`: such an error has the variance LEAST + BY_SLOPE·(θ − CENTER)².
LEAST, CENTER, BY_SLOPE = range(3)
# A learner's other answers resolve about this share of the doubt about their ability at one answer.
RESOLVED = 0.5

# Of a trace at one answer: the offset of its kind's rows, and its count's, lag's and pause's codes.
Codes = tuple[Any, Any, Any, Any]


class Tables(NamedTuple):
    """How ability changes, in SDs of the level at the start. A gradient has the same form."""

    curves: Floats  # (N_ROWS, N_CODES)
    # For form, memory and each skill: its variance, and its gain for each log(1 + count).
    owners: Floats
    starts: Floats  # (groups, 2): the level's mean and variance
    unit: Floats  # (1,)


class Bank(NamedTuple):
    """The items. Item i touches the traces in `slots[first[i]:first[i + 1]]`."""

    values: Floats
    shape: Ints
    shift: Floats
    logit_errors: Floats
    first: Ints
    slots: Ints
    shares: Floats  # beside `slots`
    owner: Ints  # each slot's row of `Tables.owners`
    topic: Ints  # each item's first skill's slot, or 0


class Run(NamedTuple):
    """Answers in order. One with a negative score is predicted, and leaves no mark."""

    item: Ints
    score: Ints
    seconds: Floats  # empty without a clock


# What the way forward leaves for the way back, and for whoever wants the predictions.
STEP = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("level", "rate", "level_variance", "covariance", "rate_variance"),  # beforehand
            *("mean", "variance", "third"),  # of the standard ability
            "logit_variance",  # from the item's errors
            *("chance", "pull", "weight", "twist", "flattening"),
        )
    ]
    + [("stage", np.uint32), ("pause", np.uint32)]
)
TOUCH = np.dtype(
    [(name, np.float64) for name in ("old_mean", "old_variance", "variance", "kept", "miss")]
    + [(name, np.uint16) for name in ("count", "lag", "pause", "rows")]
)


@bare
def code(number: float) -> int:
    """The last of `CODED` that is at most this number, from its exponent and leading bits."""
    return as_index(min((as_whole(np.float64(number).view(np.int64)) >> 50) - 4092, NEVER - 1))


@bare
def pause_code(then: float, now: float) -> int:
    """A time of 0 is not known, and no pause is counted from it."""
    return code(1 + max(now - then, 0.0) * (1 / TICK)) if then >= 1 else as_index(0)


@bare
def begin(head: Floats, tables: Tables, group: int) -> None:
    head[:] = 0.0
    head[LEVEL], head[LEVEL_VARIANCE] = tables.starts[group, 0], tables.starts[group, 1]
    head[RATE_VARIANCE] = 1.0


@bare
def codes_of(traces: Floats, slot: int, whose: int, n: float, now: float) -> Codes:
    count, lag, pause = code(1 + traces[slot, COUNT]), as_index(NEVER), as_index(NEVER)
    if count:
        lag, pause = code(n - traces[slot, LAST_N]), pause_code(traces[slot, LAST_TIME], now)
    return as_index(min(whose, SKILL) * ROWS_PER_KIND), count, lag, pause


@bare
def foreseen(
    curves: Floats, owners: Floats, traces: Floats, slot: int, whose: int, codes: Codes
) -> tuple[float, float, float]:
    """The share of a trace's mean that is kept, the sum of its effects, and its variance."""
    rows, count, lag, pause = codes
    kept = curves[rows + KEPT_BY_LAG, lag] * curves[rows + KEPT_BY_PAUSE, pause]
    variance = owners[whose, 0] * (1 - kept * kept) + curves[rows + RENEWED, count]
    effects = curves[rows + BY_COUNT, count] + owners[whose, 1] * LOG_CODED[count]
    effects += curves[rows + BY_LAG, lag] + curves[rows + BY_PAUSE, pause]
    effects += curves[rows + AFTER_MISS, lag] * traces[slot, MISS]
    return kept, effects, variance + kept * kept * traces[slot, VARIANCE]


@bare_kernel
def forward(
    tables: Tables,
    bank: Bank,
    run: Run,
    span: tuple[int, int],
    widening: float,
    head: Floats,
    traces: Floats,
    steps: np.ndarray,
    touches: np.ndarray,
) -> int:
    """Advances `head` and `traces` over a span of the run. Gives the number of touches.

    With `widening` at 1 the items' errors widen each prediction; a fit has it at 0.
    """
    curves, owners, unit = tables.curves, tables.owners, tables.unit[0]
    values, shape, shift, logit_errors, first, slots, shares, owner, topic = bank
    items, scores, seconds = run
    n, then, last_topic = head[N], head[TIME], head[TOPIC]
    level, rate, third = head[LEVEL], head[RATE], head[THIRD]
    of_level, of_both, of_rate = head[LEVEL_VARIANCE], head[COVARIANCE], head[RATE_VARIANCE]
    n_touches = np.uint64(0)
    for at in range(np.uint64(span[0]), np.uint64(span[1])):
        step, item, score = steps[at - np.uint64(span[0])], as_index(items[at]), scores[at]
        now = seconds[at] if len(seconds) else then
        stage, pause = code(max(n, 1.0)), pause_code(then, now)
        if n == 0:
            stage = pause = as_index(NEVER)
        own_rate = curves[OWN_RATE, stage]
        new_level = level + own_rate * rate + (curves[GROWTH, stage] + curves[PAUSE_GROWTH, pause])
        new_of_both = of_both + own_rate * of_rate
        wander = curves[WANDER, stage] + curves[PAUSE_WANDER, pause]
        new_of_level = of_level + own_rate * (of_both + new_of_both) + wander
        mean, variance = new_level, new_of_level

        entries, start = range(np.uint64(first[item]), np.uint64(first[item + 1])), n_touches
        for entry in entries:
            slot, share, touch = as_index(slots[entry]), shares[entry], touches[n_touches]
            n_touches += np.uint64(1)
            whose = as_index(owner[slot])
            # Form belongs to a spell of work, so a change of skill counts as a longer lag.
            lagged = n + (whose == FORM and topic[item] != last_topic)
            codes = codes_of(traces, slot, whose, lagged, now)
            kept, effects, own = foreseen(curves, owners, traces, slot, whose, codes)
            mean += share * (kept * traces[slot, MEAN] + effects)
            variance += share * share * own
            touch.old_mean, touch.old_variance = traces[slot, MEAN], traces[slot, VARIANCE]
            touch.variance, touch.kept, touch.miss = own, kept, traces[slot, MISS]
            touch.rows, touch.count, touch.lag, touch.pause = codes

        ability, loading = shift[item] + unit * mean, values[item, 0] * unit
        apart = (ability - logit_errors[item, CENTER]) ** 2 + RESOLVED * unit * unit * variance
        of_item = logit_errors[item, LEAST] + logit_errors[item, BY_SLOPE] * apart
        step.level, step.rate, step.stage, step.pause = new_level, rate, stage, pause
        step.level_variance, step.covariance, step.third = new_of_level, new_of_both, third
        step.rate_variance, step.mean, step.variance, step.logit_variance = (
            of_rate,
            mean,
            variance,
            of_item,
        )
        if score < 0:
            n_touches = start
            continue
        u, v = values[item, 0] * ability, loading * loading * variance
        if widening:
            v += of_item
        if shape[item, CURVE] == LOGISTIC:
            p, k = answer.logistic(u + values[item, 1], v)
            chance, pull, weight = abs(1 - score - p), k * (score - p), k * k * p * (1 - p)
            step.flattening, twist = k, 0.0
        else:
            logit = u, v, loading**3 * third
            chance, pull, weight, twist = answer.integrated(values, shape, item, score, logit)
        step.chance, step.pull, step.weight, step.twist = chance, pull, weight, twist

        move, gain = loading * pull, loading * loading * weight
        level, rate = new_level + new_of_level * move, rate + new_of_both * move
        left = 1 - new_of_level * gain
        of_rate -= new_of_both * new_of_both * gain
        of_level, of_both = new_of_level * left, new_of_both * left
        third = third * left**3 + (loading * new_of_level) ** 3 * twist
        miss = 1 - score / (shape[item, N_CATEGORIES] - 1)
        for entry in entries:
            slot, touch = as_index(slots[entry]), touches[start]
            start += np.uint64(1)
            reach = shares[entry] * touch.variance
            traces[slot, MEAN] = touch.kept * touch.old_mean + reach * move
            traces[slot, VARIANCE] = touch.variance - reach * reach * gain
            traces[slot, COUNT] += 1
            traces[slot, LAST_N], traces[slot, LAST_TIME], traces[slot, MISS] = n, now, miss
        n, then, last_topic = n + 1, now, float(topic[item])
    head[N], head[TIME], head[TOPIC], head[LEVEL], head[RATE] = n, then, last_topic, level, rate
    head[LEVEL_VARIANCE], head[COVARIANCE], head[RATE_VARIANCE] = of_level, of_both, of_rate
    head[THIRD] = third
    return as_whole(n_touches)


@bare
def wipe(bank: Bank, run: Run, span: tuple[int, int], traces: Floats) -> None:
    """Clears the traces that a learner left, for the next."""
    for at in range(span[0], span[1]):
        item = as_index(run.item[at])
        for entry in range(np.uint64(bank.first[item]), np.uint64(bank.first[item + 1])):
            for column in range(TRACE_SIZE):
                traces[as_index(bank.slots[entry]), column] = 0.0
