"""The conditional likelihood of very long tests, in time linear in their length.

At the ability θ whose expected raw score is the observed r, let the raw score have the cumulants
κ, and an item the chances p, with variance v and deviations d from its mean. Then

    log γ_r = Σ log(item's normaliser) − rθ − log(2πκ₂)/2 + κ₄/8κ₂² − 5κ₃²/24κ₂³
    P(x | r) = p_x · (1 − (d_x² − v)/2κ₂ + κ₃·d_x/2κ₂²)

with errors of the order 1/κ₂².
"""

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.compiled import kernel
from ogive_engine.conditional.groups import GroupArrays

# From this variance of the raw score on, for each step, the chances are right to a few millionths.
LEAST_VARIANCE = 150.0


@kernel
def condition(groups: GroupArrays, chances: Floats, terms: Floats, first: int, last: int) -> None:
    """Turns these groups' `chances` at θ into those given the score, and sets the `terms` of log γ
    beyond the first two. Where the variance is too small, the term is NaN."""
    start, width = groups[0], chances.shape[1]
    for group in range(first, last):
        own = chances[start[group] : start[group + 1]]
        second, third, fourth = 0.0, 0.0, 0.0
        for cell in range(len(own)):
            mean, m2, m3, m4 = 0.0, 0.0, 0.0, 0.0
            for x in range(1, width):
                mean += x * own[cell, x]
            for x in range(width):
                square = own[cell, x] * (x - mean) ** 2
                m2, m3, m4 = m2 + square, m3 + square * (x - mean), m4 + square * (x - mean) ** 2
            second, third, fourth = second + m2, third + m3, fourth + m4 - 3 * m2 * m2
        terms[group] = np.nan
        if second < LEAST_VARIANCE * (width - 1):
            continue
        terms[group] = fourth / (8 * second**2) - 5 * third**2 / (24 * second**3)
        terms[group] -= np.log(2 * np.pi * second) / 2
        by_square, by_deviation = 0.5 / second, 0.5 * third / second**2
        for cell in range(len(own)):
            mean, square = 0.0, 0.0
            for x in range(1, width):
                mean, square = mean + x * own[cell, x], square + x * x * own[cell, x]
            for x in range(width):
                excess = (x - mean) ** 2 - square + mean * mean
                own[cell, x] *= 1 - by_square * excess + by_deviation * (x - mean)
