"""Graded responses (Samejima 1969)."""

import numpy as np
from scipy.special import log_expit

from ogive_engine.arrays import Floats
from ogive_engine.items.families.base import SLOPE, Curves, Family

_INFINITE = 1e3  # as a logit


class Graded(Family):
    """P(X ≥ k) = expit(aθ + c_k)"""

    is_cumulative = True

    def curves(self, values: Floats, nodes: Floats) -> Curves:
        n_items, size = values.shape
        steps = np.arange(1, size)
        # Category x lies between bounds x and x + 1.
        bounds = np.empty((n_items, size + 1))
        bounds[:, 0], bounds[:, 1:-1], bounds[:, -1] = _INFINITE, values[:, 1:], -_INFINITE
        gap = (bounds[:, :-1] - bounds[:, 1:])[:, :, None]
        logit = bounds[:, :, None] + values[:, SLOPE, None, None] * nodes
        log_above = log_expit(logit)
        above = np.exp(log_above)
        # expit(u) − expit(v) = expit(u) · expit(−v) · (1 − exp(v − u)), which does not cancel.
        log_p = log_above[:, :-1] + (log_above - logit)[:, 1:] + np.log(-np.expm1(-gap))
        from_gap = np.exp(-gap) / -np.expm1(-gap)
        gradient = np.zeros((n_items, size, size, len(nodes)))
        gradient[:, steps, steps] = 1 - above[:, 1:-1] + from_gap[:, 1:]
        gradient[:, steps - 1, steps] = -(above[:, 1:-1] + from_gap[:, :-1])
        gradient[:, :, SLOPE] = gradient.sum(axis=2) * nodes
        return Curves(np.exp(log_p), log_p, gradient)
