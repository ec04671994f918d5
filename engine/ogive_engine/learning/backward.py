"""Goes back through a learner's answers, for the exact gradient of what the filter found."""

import math

import numpy as np

from ogive_engine.arrays import Floats, as_index
from ogive_engine.compiled import bare_kernel
from ogive_engine.learning import answer
from ogive_engine.learning.answer import CURVE, LOGISTIC
from ogive_engine.learning.filter import (
    AFTER_MISS,
    BY_COUNT,
    BY_LAG,
    BY_PAUSE,
    BY_SLOPE,
    CENTER,
    GROWTH,
    KEPT_BY_LAG,
    KEPT_BY_PAUSE,
    LOG_CODED,
    MEAN,
    OWN_RATE,
    PAUSE_GROWTH,
    PAUSE_WANDER,
    RENEWED,
    RESOLVED,
    TRACE_SIZE,
    VARIANCE,
    WANDER,
    Bank,
    Run,
    Tables,
)


@bare_kernel
def backward(
    tables: Tables,
    bank: Bank,
    run: Run,
    span: tuple[int, int],
    group: int,
    mass: float,
    steps: np.ndarray,
    touches: np.ndarray,
    traces: Floats,
    by_traces: Floats,
    by_tables: Tables,
    by_items: Floats,
) -> tuple[float, float]:
    """The learner's log likelihood, and what the items' errors cost it: ½·variance·weight each.

    Adds the gradient of their difference to `by_tables` and `by_items`, whose last column is the
    shift's. `touches` ends with the learner's last. It leaves `traces` and `by_traces` all 0.
    """
    curves, owners, unit = tables.curves, tables.owners, tables.unit[0]
    values, shape, shift, logit_errors, first, slots, shares, owner, _ = bank
    by_curves, by_owners, items, scores = by_tables.curves, by_tables.owners, run.item, run.score
    by_level = by_rate = by_of_level = by_of_both = by_of_rate = by_third = by_unit = 0.0
    log_likelihood, product, cost = 0.0, 1.0, 0.0
    end, last = np.uint64(len(touches)), np.uint64(values.shape[1])
    for place in range(span[1] - span[0] - 1, -1, -1):
        at = np.uint64(span[0] + place)
        step, item, score = steps[np.uint64(place)], as_index(items[at]), scores[at]
        product *= step.chance
        if product < 1e-200:
            log_likelihood, product = log_likelihood + math.log(product), 1.0
        cost += 0.5 * step.logit_variance * step.weight
        slope, of_level, of_both = values[item, 0], step.level_variance, step.covariance
        ability, loading = shift[item] + unit * step.mean, slope * unit
        move, gain = loading * step.pull, loading * loading * step.weight
        by_move = by_level * of_level + by_rate * of_both
        by_gain = -of_level * (by_of_level * of_level + by_of_both * of_both)
        by_gain -= by_of_rate * of_both * of_both
        left, lever = 1 - of_level * gain, loading * of_level
        by_left = 3 * by_third * step.third * left * left
        by_lever, by_twist = 3 * by_third * step.twist * lever * lever, by_third * lever**3
        by_gain -= by_left * of_level
        by_third *= left**3
        low, high = np.uint64(first[item]), np.uint64(first[item + 1])
        end -= high - low
        for entry in range(low, high):
            slot = as_index(slots[entry])
            reach = shares[entry] * touches[end + entry - low].variance
            by_move += by_traces[slot, MEAN] * reach
            by_gain -= by_traces[slot, VARIANCE] * reach * reach

        by = mass, loading * by_move, loading * loading * by_gain - 0.5 * mass * step.logit_variance
        u, by_loading = slope * ability, step.pull * by_move + by_lever * of_level
        if shape[item, CURVE] == LOGISTIC:
            p = abs(1 - score - step.chance)
            by_u, by_v = answer.logistic_back(u + values[item, 1], p, step.flattening, score, by)
            by_items[item, 1] += by_u
        else:
            logit = u, loading * loading * step.variance, loading**3 * step.third
            found = step.chance, step.pull, step.weight, step.twist
            by_u, by_v, by_skew = answer.integrated_back(
                values, shape, item, score, logit, found, (*by, by_twist), by_items[item]
            )
            by_third += by_skew * loading**3
            by_loading += 3 * by_skew * loading * loading * step.third
        by_apart = -0.5 * mass * step.weight * logit_errors[item, BY_SLOPE]
        by_ability = slope * by_u + 2 * by_apart * (ability - logit_errors[item, CENTER])
        by_loading += 2 * loading * (step.weight * by_gain + step.variance * by_v)
        by_items[item, 0] += ability * by_u + unit * by_loading
        by_items[item, last] += by_ability
        by_unit += slope * by_loading + step.mean * by_ability
        by_unit += 2 * by_apart * RESOLVED * unit * step.variance
        by_mean = unit * by_ability
        by_variance = loading * loading * by_v + by_apart * RESOLVED * unit * unit

        for entry in range(low, high):
            slot, share, touch = as_index(slots[entry]), shares[entry], touches[end + entry - low]
            whose, rows, kept = as_index(owner[slot]), touch.rows, touch.kept
            count, lag, rest, by_effect = touch.count, touch.lag, touch.pause, share * by_mean
            by_new = by_traces[slot, MEAN] + by_effect
            by_own = by_traces[slot, VARIANCE] * (1 - 2 * share * share * touch.variance * gain)
            by_own += share * (by_traces[slot, MEAN] * move + share * by_variance)
            by_traces[slot, MEAN], by_traces[slot, VARIANCE] = kept * by_new, kept * kept * by_own
            by_owners[whose, 0] += (1 - kept * kept) * by_own
            if not count:  # nothing else bears on a first time
                for column in range(TRACE_SIZE):
                    traces[slot, column] = 0.0
                continue
            by_kept = by_new * touch.old_mean
            by_kept += 2 * kept * (touch.old_variance - owners[whose, 0]) * by_own
            by_owners[whose, 1] += by_effect * LOG_CODED[count]
            by_curves[rows + KEPT_BY_LAG, lag] += by_kept * curves[rows + KEPT_BY_PAUSE, rest]
            by_curves[rows + KEPT_BY_PAUSE, rest] += by_kept * curves[rows + KEPT_BY_LAG, lag]
            by_curves[rows + RENEWED, count] += by_own
            by_curves[rows + BY_COUNT, count] += by_effect
            by_curves[rows + BY_LAG, lag] += by_effect
            by_curves[rows + BY_PAUSE, rest] += by_effect
            by_curves[rows + AFTER_MISS, lag] += by_effect * touch.miss

        by_new_of_level = by_of_level * (1 - 2 * of_level * gain) + by_level * move
        by_new_of_level += by_variance - by_of_both * of_both * gain
        by_new_of_level += by_lever * loading - by_left * gain
        by_of_both = by_of_both * left + by_rate * move
        by_of_both -= 2 * by_of_rate * of_both * gain
        by_level, by_of_level, own_rate = (
            by_level + by_mean,
            by_new_of_level,
            curves[OWN_RATE, step.stage],
        )
        by_curves[GROWTH, step.stage] += by_level
        by_curves[PAUSE_GROWTH, step.pause] += by_level
        by_curves[WANDER, step.stage] += by_of_level
        by_curves[PAUSE_WANDER, step.pause] += by_of_level
        by_curves[OWN_RATE, step.stage] += (
            by_level * step.rate + 2 * by_of_level * of_both + by_of_both * step.rate_variance
        )
        by_rate += own_rate * by_level
        by_of_rate += own_rate * (own_rate * by_of_level + by_of_both)
        by_of_both += 2 * own_rate * by_of_level
    by_tables.starts[group, 0] += by_level
    by_tables.starts[group, 1] += by_of_level
    by_tables.unit[0] += by_unit
    return mass * (log_likelihood + math.log(product)), mass * cost
