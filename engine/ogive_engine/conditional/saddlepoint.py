"""The conditional likelihood of very long tests, in time linear in their length.

At the ability θ whose expected raw score is the observed r, let the raw score have the cumulants
κ, and an item the chances p, with variance v and deviations d from its mean. Then

    log γ_r = Σ log(item's normaliser) − rθ − log(2πκ₂)/2 + κ₄/8κ₂² − 5κ₃²/24κ₂³
    P(x | r) = p_x · (1 − (d_x² − v)/2κ₂ + κ₃·d_x/2κ₂²)

with errors of the order 1/κ₂².
"""

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import bare_kernel
from ogive_engine.conditional.chances import mean_score

# From this variance of the raw score on, for each step, the chances are right to a few millionths.
_LEAST_VARIANCE = 150.0
LEAST_ITEMS = 900  # as an item's variance is about 1/6


@bare_kernel
def condition(p: Floats, length: int) -> float:
    """Turns a group's chances at θ, (categories, items), into those given its score. Gives the
    terms of log γ beyond the first two, or NaN where the test is too short for it."""
    if length <= LEAST_ITEMS:
        return np.nan
    seconds = thirds = fourths = filled(0.0)
    for at in range(0, length, WIDTH):
        mean, variance = mean_score(p, at), filled(0.0)
        for x in range(len(p)):
            away = x - mean
            square = load(p, (x, at)) * away * away
            variance, thirds = variance + square, thirds + square * away
            fourths = fourths + square * away * away
        seconds, fourths = seconds + variance, fourths - variance * variance * 3.0
    second, third, fourth = blocks.total(seconds), blocks.total(thirds), blocks.total(fourths)
    if second < _LEAST_VARIANCE * (len(p) - 1):
        return np.nan
    by_square, by_deviation = 0.5 / second, 0.5 * third / second**2
    for at in range(0, length, WIDTH):
        mean, variance = mean_score(p, at), filled(0.0)
        for x in range(len(p)):
            variance = variance + load(p, (x, at)) * (x - mean) * (x - mean)
        for x in range(len(p)):
            away = x - mean
            factor = 1.0 - (away * away - variance) * by_square + away * by_deviation
            store(p, (x, at), load(p, (x, at)) * factor)
    correction = fourth / (8 * second**2) - 5 * third**2 / (24 * second**3)
    return correction - np.log(2 * np.pi * second) / 2  # type: ignore[no-any-return]
