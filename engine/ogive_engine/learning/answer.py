"""What one answer says about a logit that is normal, N(u, v), before the item's intercepts.

That is the answer's chance p, the *pull* ∂ log p/∂u and the *weight* −∂² log p/∂u². The normal
with the posterior's mean and variance then has mean u + v·pull and variance v − v²·weight.
"""

import math

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, Block, filled, load, total
from ogive_engine.compiled import bare, bare_kernel, kernel
from ogive_engine.items.layout import Layout

# The columns of an item's *shape*. The last two are columns of its values, or 0 for none.
CURVE, N_CATEGORIES, _GUESSING, _UPPER = range(4)
LOGISTIC, _OGIVE, _NORMAL_OGIVE, _GRADED, _PARTIAL_CREDIT = range(5)

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(WIDTH)
_WEIGHTS /= _WEIGHTS.sum()
_LEAST_VARIANCE, _LEAST_CHANCE, _FARTHEST_LOGIT = 1e-4, 1e-30, 30.0
_FLATTENING = math.pi / 8


def shapes(layout: Layout) -> Ints:
    """Each item's family and size, as the kernels take them."""
    found = np.zeros((len(layout.n_categories), 4), np.int32)
    for family, size, items, columns, _ in layout.blocks:
        if family.link == "probit" and not family.is_cumulative:
            curve = _NORMAL_OGIVE
        elif size == 2:
            curve = _OGIVE if family.extras else LOGISTIC
        else:
            curve = _GRADED if family.is_cumulative else _PARTIAL_CREDIT
        found[items, : 2 + len(family.extras)] = curve, size, *columns[size:]
    return found


@bare
def logistic(logit: float, v: float) -> tuple[float, float]:
    """The chance of a right answer, expit(k·logit), and k (MacKay 1992)."""
    k = 1 / math.sqrt(1 + _FLATTENING * v)
    return 1 / (1 + math.exp(min(max(-k * logit, -_FARTHEST_LOGIT), _FARTHEST_LOGIT))), k


@bare
def logistic_back(
    logit: float, p: float, k: float, score: int, by: tuple[float, float, float]
) -> tuple[float, float]:
    """From derivatives `by` the log chance, pull and weight to those by the logit and by v."""
    residual, spread = score - p, k * p * (1 - p)
    by_flat = by[0] * residual + spread * (by[2] * k * (1 - 2 * p) - by[1])
    by_k = by[1] * residual + 2 * by[2] * spread + by_flat * logit
    return by_flat * k, by_k * (-_FLATTENING / 2 * k * k * k)


@bare_kernel
def integrated(
    values: Floats, shape: Ints, item: int, score: int, u: float, v: float
) -> tuple[float, float, float]:
    """The chance, pull and weight for any family, by Gauss–Hermite quadrature."""
    sd, nodes = math.sqrt(v + _LEAST_VARIANCE), load(_NODES, 0)
    mass = _chances(values, shape, item, score, nodes * sd + u) * load(_WEIGHTS, 0)
    chance = total(mass)
    first, second = total(mass * nodes) / chance, total(mass * nodes * nodes) / chance
    return chance, first / sd, (1 - second + first * first) / (sd * sd)


@bare_kernel
def integrated_back(
    values: Floats,
    shape: Ints,
    item: int,
    score: int,
    u: float,
    v: float,
    found: tuple[float, float, float],
    by: tuple[float, float, float],
    gradient: Floats,
) -> tuple[float, float]:
    """Likewise. It adds those by the item's intercepts and extras to the row `gradient`."""
    sd, nodes, (chance, pull, weight) = math.sqrt(v + _LEAST_VARIANCE), load(_NODES, 0), found
    first = pull * sd
    second = 1 + first * first - weight * sd * sd
    by_first, by_second = (by[1] + 2 * pull * by[2]) / sd, -by[2] / (sd * sd)
    change = (nodes - first) * by_first + (nodes * nodes - second) * by_second + by[0]
    by_chances = change * load(_WEIGHTS, 0) / chance
    by_logit = _chances_back(values, shape, item, score, nodes * sd + u, by_chances, gradient)
    by_sd = total(by_logit * nodes) - (by[1] * pull + 2 * by[2] * weight) / sd
    return total(by_logit), by_sd / (2 * sd)


@bare
def _chances(values: Floats, shape: Ints, item: int, score: int, logit: Block) -> Block:
    curve, size = shape[item, CURVE], shape[item, N_CATEGORIES]
    if curve == _PARTIAL_CREDIT:
        chances = _partial_credit(values, item, size, score, logit)[0]
    elif curve == _GRADED:
        reached = _expit(logit + values[item, score]) if score else filled(1.0)
        passed = _expit(logit + values[item, score + 1]) if score < size - 1 else filled(0.0)
        chances = reached - passed
    else:
        low, high = _asymptotes(values, shape, item)
        right = _ogive(logit + values[item, 1], curve)[0] * (high - low) + low
        chances = right if score else 1.0 - right
    return blocks.maximum(chances, _LEAST_CHANCE)


@bare
def _chances_back(
    values: Floats, shape: Ints, item: int, score: int, logit: Block, by: Block, gradient: Floats
) -> Block:
    curve, size, by_logit = shape[item, CURVE], shape[item, N_CATEGORIES], filled(0.0)
    if curve == _PARTIAL_CREDIT:
        chances, peak, whole = _partial_credit(values, item, size, score, logit)
        by, log_odds, reached = by * chances, filled(0.0), filled(1.0)
        for step in range(1, size):
            reached = reached - blocks.exp(log_odds - peak) / whole
            log_odds = log_odds + logit + values[item, step]
            by_step = by * ((1.0 if score >= step else 0.0) - reached)
            gradient[step] += total(by_step)
            by_logit = by_logit + by_step
    elif curve == _GRADED:
        for step in range(max(score, 1), min(score + 2, size)):
            above = _expit(logit + values[item, step])
            by_step = by * above * (1.0 - above) * (1.0 if step == score else -1.0)
            gradient[step] += total(by_step)
            by_logit = by_logit + by_step
    else:
        low, high = _asymptotes(values, shape, item)
        rise, density = _ogive(logit + values[item, 1], curve)
        by = by * (2.0 * score - 1)
        by_logit = by * density * (high - low)
        gradient[1] += total(by_logit)
        gradient[shape[item, _GUESSING]] += total(by * (1.0 - rise)) * low * (1 - low)
        gradient[shape[item, _UPPER]] += total(by * rise) * high * (1 - high)
    return by_logit


@bare
def _partial_credit(
    values: Floats, item: int, size: int, score: int, logit: Block
) -> tuple[Block, Block, Block]:
    """The chances of the score; the highest log odds; and the sum of the odds against those."""
    log_odds = peak = own = filled(0.0)
    for step in range(1, size):
        log_odds = log_odds + logit + values[item, step]
        peak = blocks.maximum(peak, log_odds)
        if step == score:
            own = log_odds
    log_odds, whole = filled(0.0), blocks.exp(0.0 - peak)
    for step in range(1, size):
        log_odds = log_odds + logit + values[item, step]
        whole = whole + blocks.exp(log_odds - peak)
    return blocks.exp(own - peak) / whole, peak, whole


@bare
def _asymptotes(values: Floats, shape: Ints, item: int) -> tuple[float, float]:
    guessing, upper = shape[item, _GUESSING], shape[item, _UPPER]
    low = 1 / (1 + math.exp(-values[item, guessing])) if guessing else 0.0
    return low, 1 / (1 + math.exp(-values[item, upper])) if upper else 1.0


@bare
def _expit(logit: Block) -> Block:
    return 1.0 / (blocks.exp(0.0 - blocks.maximum(logit, -700.0)) + 1.0)


@bare
def _ogive(logit: Block, curve: int) -> tuple[Block, Block]:
    """The curve and its density."""
    if curve != _NORMAL_OGIVE:
        rise = _expit(logit)
        return rise, rise * (1.0 - rise)
    return _normal_ogive(logit), blocks.exp(logit * logit * -0.5) / math.sqrt(2 * math.pi)


@kernel
def _normal_ogive(logit: Block) -> Block:
    lanes = np.empty(WIDTH)
    blocks.store(lanes, 0, logit)
    for lane in range(WIDTH):
        lanes[lane] = 0.5 * math.erfc(-lanes[lane] / math.sqrt(2))
    return load(lanes, 0)
