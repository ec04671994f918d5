"""What one answer says about a logit with mean u, variance v and third moment t, before intercepts.

That is the answer's chance p, its *pull*, *weight* and *twist*. The posterior has the mean
u + v·pull, the variance v′ = v − v²·weight, and the third moment t·(v′/v)³ + v³·twist. For a normal
logit the three are ∂ log p/∂u, −∂² log p/∂u² and ∂³ log p/∂u³. A plain logistic curve skews so
little that it takes the logit for normal, and has no twist.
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

Moments = tuple[float, float, float]
Told = tuple[float, float, float, float]  # chance, pull, weight and twist

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(WIDTH)
_WEIGHTS /= _WEIGHTS.sum()
_LEAST_VARIANCE, _LEAST_CHANCE, _FARTHEST_LOGIT = 1e-4, 1e-30, 30.0
_FLATTENING = math.pi / 8
_FEW_CATEGORIES = 5
# Added to a posterior's variance, as a share of the prior's, when nodes are placed about it.
_ROUGH_SLACK, _SLACK = 0.08, 0.003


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
def integrated(values: Floats, shape: Ints, item: int, score: int, logit: Moments) -> Told:
    """For any family, by Gauss–Hermite quadrature."""
    normal, weights, left = load(_NODES, 0), load(_WEIGHTS, 0), _n_refinements(shape, item)
    while True:
        sd, _, nodes, skew = _bent(logit, normal)
        mass = _chances(values, shape, item, score, nodes * sd + logit[0]) * weights
        chance = total(mass)
        mean = total(mass * nodes) / chance
        apart = nodes - mean
        squares = mass * apart * apart
        variance, third = total(squares) / chance, total(squares * apart) / chance
        if not left:
            break
        normal, weights = _rule_about(mean, variance + (_ROUGH_SLACK if left > 1 else _SLACK))
        left -= 1
    return chance, mean / sd, (1 - variance) / sd**2, (third - variance**3 * skew) / sd**3


@bare_kernel
def integrated_back(
    values: Floats,
    shape: Ints,
    item: int,
    score: int,
    logit: Moments,
    found: Told,
    by: Told,
    gradient: Floats,
) -> Moments:
    """Likewise. It adds those by the item's intercepts and extras to the row `gradient`."""
    (chance, pull, weight, twist), sd = found, math.sqrt(logit[1] + _LEAST_VARIANCE)
    normal, weights, variance = load(_NODES, 0), load(_WEIGHTS, 0), 1 - weight * sd**2
    if _n_refinements(shape, item):  # where they stand changes the integrals next to nothing
        normal, weights = _rule_about(pull * sd, variance + _SLACK)
    _, bend, nodes, skew = _bent(logit, normal)
    apart = nodes - pull * sd
    third, excess = twist * sd**3 + variance**3 * skew, apart * apart - variance
    by_mean, by_third = by[1] / sd, by[3] / sd**3
    by_variance = -by[2] / sd**2 - 3 * variance**2 * skew * by_third
    change = apart * by_mean + excess * by_variance + by[0]
    change = change + (apart * (excess - 2 * variance) - third) * by_third
    shares = weights / chance
    chances, by_logit = _chances_back(
        values, shape, item, score, nodes * sd + logit[0], change * shares, gradient
    )
    by_nodes = (apart * (2 * by_variance) + excess * (3 * by_third) + by_mean) * chances * shares
    by_nodes = by_nodes + by_logit * sd
    norm = 1 / math.sqrt(1 + 2 * bend * bend)
    by_bend = norm * total(by_nodes * (normal * normal - 1.0 - nodes * (2 * bend * norm)))
    by_bend -= variance**3 * by_third * ((6 + 24 * bend**2) * norm**3 - 6 * bend * skew * norm**2)
    by_powers = by[1] * pull + 2 * by[2] * weight + 3 * (by[3] * twist + by_bend * bend)
    by_sd = total(by_logit * nodes) - by_powers / sd
    return total(by_logit), by_sd / (2 * sd), by_bend / (6 * sd**3)


@bare
def _n_refinements(shape: Ints, item: int) -> int:
    """An answer in many categories is so sharp that it can fall between the prior's nodes."""
    size = shape[item, N_CATEGORIES]
    return 0 if size <= _FEW_CATEGORIES else 2 if size <= 3 * _FEW_CATEGORIES else 3


@bare
def _rule_about(mean: float, variance: float) -> tuple[Block, Block]:
    """Nodes and weights for a standard normal, placed where a posterior has these moments."""
    usual, sd = load(_NODES, 0), math.sqrt(variance)
    nodes = usual * sd + mean
    return nodes, load(_WEIGHTS, 0) * blocks.exp((usual * usual - nodes * nodes) * 0.5) * sd


@bare
def _bent(logit: Moments, normal: Block) -> tuple[float, float, Block, float]:
    """The SD; the bend of a parabola that skews the `normal` nodes (Cornish and Fisher); those
    nodes, standardised; and their skewness. Unlike a series for the density, it stays positive."""
    sd = math.sqrt(logit[1] + _LEAST_VARIANCE)
    bend = logit[2] / (6 * sd**3)
    norm = 1 / math.sqrt(1 + 2 * bend * bend)
    nodes = (normal + (normal * normal - 1.0) * bend) * norm
    return sd, bend, nodes, (6 * bend + 8 * bend**3) * norm**3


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
) -> tuple[Block, Block]:
    """The chances again, and the derivatives by the logit."""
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
        chances = filled(0.0 if score else 1.0)
        for step in range(max(score, 1), min(score + 2, size)):
            above, sign = _expit(logit + values[item, step]), 1.0 if step == score else -1.0
            chances, by_step = chances + above * sign, by * above * (1.0 - above) * sign
            gradient[step] += total(by_step)
            by_logit = by_logit + by_step
    else:
        low, high = _asymptotes(values, shape, item)
        rise, density = _ogive(logit + values[item, 1], curve)
        right, by = rise * (high - low) + low, by * (2.0 * score - 1)
        chances = right if score else 1.0 - right
        by_logit = by * density * (high - low)
        gradient[1] += total(by_logit)
        gradient[shape[item, _GUESSING]] += total(by * (1.0 - rise)) * low * (1 - low)
        gradient[shape[item, _UPPER]] += total(by * rise) * high * (1 - high)
    return chances, by_logit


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
