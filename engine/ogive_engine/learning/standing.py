"""What the filter's state says of a learner: their mastery, their ability, their expected scores.

Mastery of a skill is the ability with which they would now meet a new item of it, apart from their
passing form. Ability is the mean mastery, with each skill weighted by its share of all answers.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, as_index
from ogive_engine.compiled import bare, kernel
from ogive_engine.learning import answer
from ogive_engine.learning.answer import CURVE, LOGISTIC, N_CATEGORIES
from ogive_engine.learning.filter import (
    COUNT,
    LEVEL,
    LEVEL_VARIANCE,
    MEAN,
    SKILL,
    TIME,
    Bank,
    N,
    Tables,
    codes_of,
    foreseen,
)


class Standing(NamedTuple):
    """In SDs of the level at the start."""

    ability: float
    variance: float
    practice: float  # the part of the ability that practice of skills explains


@bare
def in_skill(
    tables: Tables, head: Floats, traces: Floats, slot: int, whose: int, now: float
) -> tuple[float, float, float]:
    """What a skill adds to the level: its mean, its variance, and the effects within that mean."""
    codes = codes_of(traces, slot, whose, head[N], now)
    kept, effects, variance = foreseen(tables.curves, tables.owners, traces, slot, whose, codes)
    return kept * traces[slot, MEAN] + effects, variance, effects


@kernel
def standing(tables: Tables, head: Floats, traces: Floats, shares: Floats) -> Standing:
    """`shares` are the skills', whose traces follow that of form."""
    ability, variance, practice = head[LEVEL], head[LEVEL_VARIANCE], 0.0
    # The filter keeps no covariance of level and skills, so the level seems known better than it
    # is. It can be known no better than as the mean of the skills met.
    precision, unmet = 1.0, 1.0
    per_answer = max(1 / variance - 1, 0.0) / max(head[N], 1.0)  # information about the level
    for skill in range(len(shares)):
        spread = tables.owners[SKILL + skill, 0]
        own = spread
        if traces[1 + skill, COUNT]:
            mean, own, effects = in_skill(
                tables, head, traces, 1 + skill, SKILL + skill, head[TIME]
            )
            ability, practice = ability + shares[skill] * mean, practice + shares[skill] * effects
            # A standing that wanders or fades stays in doubt, yet its answers told of the level.
            told = spread * per_answer * traces[1 + skill, COUNT]
            known = max(1 - own / spread, told / (1 + told))
            precision, unmet = precision + known / spread, unmet - known * shares[skill]
        variance += shares[skill] ** 2 * own
    if len(shares):
        variance = max(variance, unmet * unmet / precision)
    return Standing(ability, variance, practice)


@kernel
def foresee(
    bank: Bank, item: Ints, steps: np.ndarray, unit: float, widening: float, chances: Floats
) -> Floats:
    """Fills in the chance of each category at each step. Gives the information about ability."""
    values, shape, shift = bank.values, bank.shape, bank.shift
    information = np.zeros(len(item))
    for at in range(len(item)):
        step, own = steps[at], as_index(item[at])
        slope = values[own, 0]
        u = slope * (shift[own] + unit * step.mean)
        v = (slope * unit) ** 2 * step.variance + widening * step.logit_variance
        if shape[own, CURVE] == LOGISTIC:
            p, k = answer.logistic(u + values[own, 1], v)
            chances[at, 0], chances[at, 1] = 1 - p, p
            information[at] = (slope * k) ** 2 * p * (1 - p)
            continue
        logit = u, v, (slope * unit) ** 3 * step.third
        for score in range(shape[own, N_CATEGORIES]):
            chances[at, score], pull, _, _ = answer.integrated(values, shape, own, score, logit)
            information[at] += chances[at, score] * (slope * pull) ** 2
    return information
