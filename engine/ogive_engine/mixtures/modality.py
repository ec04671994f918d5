"""The modes of g = λ f(x; 0, 1) + (1 − λ) f(x; a, σ), with f the logistic density.

The slope of a mixture of two 1PL–4PL curves is such a g. Its stationary points are the x in
(0, a) with L(x) = logit λ. L′ is strictly concave, so there are three of them at most.

It follows Liu and Greindl (2018), with these corrections, which the tests check by a grid search:

- Theorem 2's critical separation contains a free variable. Only its minimum separates one mode from
  two, and `critical_separation` has that in closed form.
- The bounds of eq. 29, 30 and 35 lack the second density. For a = 4 and σ = 1 the bimodal interval
  is (0.299, 0.701); as printed it is (0.915, 0.922).
- Corollary 2 is not used: its separation is below the critical one for σ from about 1.9 to 6.6.
- The paper gives no weight for the 3PL and 4PL, whose asymptotes change each item's share of the
  slope. That share is the `effective_weight`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import copysign, exp, expm1, log, log1p, sqrt

import scipy  # loads `optimize`, which is slow to import, on first use
from scipy.special import expit, logit

from ogive_engine.schema.modality import MixedCurve, Modality

# L is infinite at 0 and at a. A root within this share of `a` from either is taken to lie there.
_EDGE = 1e-15
_COINCIDENT = 1e-100


def critical_separation(scale_ratio: float) -> float:
    """The largest a at which g has one mode for every λ: the solution of L′ = L″ = 0."""

    def part(v: float) -> float:
        return log((2 + sqrt(3 + v * v)) / (1 - v))

    rho = (scale_ratio - 1 / scale_ratio) * sqrt(3 / (8 * (scale_ratio**2 + 1)))
    return part(rho) + scale_ratio * part(-scale_ratio * rho)


def bimodal_interval(separation: float, scale_ratio: float) -> tuple[float, float] | None:
    """The λ at which g has two modes."""
    pair = _Pair(separation, scale_ratio)
    turns = pair.turning_points()
    if turns is None:
        return None
    return float(expit(pair.level(turns[0]))), float(expit(pair.level(turns[1])))


def analyse_mixed_curve(curve: MixedCurve) -> Modality:
    first, second = curve.items
    rise = curve.weight * (first.upper - first.guessing)
    weight = rise / (rise + (1 - curve.weight) * (second.upper - second.guessing))
    gap = second.difficulty - first.difficulty
    pair = _Pair(first.discrimination * abs(gap), first.discrimination / second.discrimination)
    points = sorted(
        first.difficulty + copysign(x / first.discrimination, gap)
        for x in pair.stationary_points(float(logit(weight)))
    )
    return Modality(
        modes=points[::2],
        antimodes=points[1::2],
        separation=pair.a,
        scale_ratio=pair.sigma,
        critical_separation=critical_separation(pair.sigma),
        effective_weight=weight,
        bimodal_interval=bimodal_interval(pair.a, pair.sigma),
    )


@dataclass(frozen=True)
class _Pair:
    a: float
    sigma: float

    def level(self, x: float) -> float:
        """L(x): the logit of the λ that makes x stationary."""
        return _log_fall((self.a - x) / self.sigma) - _log_fall(x) - 2 * log(self.sigma)

    def turning_points(self) -> tuple[float, float] | None:
        """The roots of L′, between which L rises."""
        if self.a <= critical_separation(self.sigma):
            return None

        def slope(x: float) -> float:
            return _decay((self.a - x) / self.sigma) / self.sigma + _decay(x)

        def sign_of_bend(x: float) -> float:
            return _log_bend(x) - _log_bend((self.a - x) / self.sigma) + 2 * log(self.sigma)

        low, high = self._ends()
        steepest = _falling_root(sign_of_bend, low, high)
        return _falling_root(lambda x: -slope(x), low, steepest), _falling_root(
            slope, steepest, high
        )

    def stationary_points(self, log_odds: float) -> list[float]:
        """A mode; or a mode, an antimode and a mode. Logits are compared: λ can round to 1."""
        if self.a < _COINCIDENT:
            return [0.0]

        def excess(x: float) -> float:
            return self.level(x) - log_odds

        low, high = self._ends()
        turns = self.turning_points()
        if turns is None or not excess(turns[0]) < 0 < excess(turns[1]):
            return [_falling_root(excess, low, high)]
        return [
            _falling_root(excess, low, turns[0]),
            _falling_root(lambda x: -excess(x), *turns),
            _falling_root(excess, turns[1], high),
        ]

    def _ends(self) -> tuple[float, float]:
        return self.a * _EDGE, self.a * (1 - _EDGE)


def _falling_root(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a function goes from positive to negative, or the end beyond which it does."""
    if function(low) <= 0:
        return low
    if function(high) >= 0:
        return high
    return float(scipy.optimize.brentq(function, low, high, xtol=high * _EDGE, maxiter=500))


def _log_fall(t: float) -> float:
    """log −f′(t) for t > 0."""
    return -t + log(-expm1(-t)) - 3 * log1p(exp(-t))


def _decay(t: float) -> float:
    """(cosh t − 2)/sinh t, the derivative of −`_log_fall`."""
    return (1 - 4 * exp(-t) + exp(-2 * t)) / -expm1(-2 * t)


def _log_bend(t: float) -> float:
    """The log of the derivative of `_decay`, less a constant."""
    return -t + log1p(exp(-2 * t) - exp(-t)) - 2 * log(-expm1(-2 * t))
