"""Partial credit (Masters 1982; Muraki 1992). With two categories it is the 2PL."""

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import kernel
from ogive_engine.items.families.base import SLOPE, Curves, Derivatives, Family
from ogive_engine.items.families.exponential import NO_ERRORS, Exponential, sufficient_of


class PartialCredit(Family):
    """log P(k)/P(k − 1) = aθ + c_k"""

    is_exponential = True

    def curves(self, values: Floats, nodes: Floats) -> Curves:
        n_items, size = values.shape
        shape = n_items, size, len(nodes)
        curves = Curves(np.empty(shape), np.empty(shape), np.empty((n_items, size, *shape[1:])))
        _fill_curves(values, nodes, curves.p, curves.log_p, curves.gradient)
        return curves

    def derivatives(self, values: Floats, nodes: Floats, counts: Floats) -> Derivatives:
        """For such items beside others. In an exponential family both informations are one."""
        n_items, size = values.shape
        items = Exponential(values, np.full(n_items, size), size * np.arange(n_items), *NO_ERRORS)
        by_row = counts.reshape(-1, len(nodes))
        found = sufficient_of(by_row, nodes, items.first_row, items.n_categories)
        gradient, information = items.derivatives(found, nodes)
        return Derivatives(gradient, np.stack([information, information], axis=1))


@kernel
def _fill_curves(values: Floats, nodes: Floats, p: Floats, log_p: Floats, gradient: Floats) -> None:
    """∂ log P(x)/∂c_k = [x ≥ k] − P(X ≥ k), and ∂ log P(x)/∂a = θ(x − E X)."""
    size = values.shape[1]
    for item in range(len(values)):
        for at in range(0, len(nodes), WIDTH):
            ability = load(nodes, at)
            logit = peak = whole = reached = mean = filled(0.0)
            store(log_p, (item, 0, at), logit)
            for k in range(1, size):
                logit = logit + ability * values[item, SLOPE] + values[item, k]
                store(log_p, (item, k, at), logit)
                peak = blocks.maximum(peak, logit)
            for k in range(size):
                odds = blocks.exp(load(log_p, (item, k, at)) - peak)
                store(p, (item, k, at), odds)
                whole = whole + odds
            share, log_whole = 1.0 / whole, blocks.log(whole) + peak
            for k in range(size - 1, -1, -1):
                chance = load(p, (item, k, at)) * share
                store(p, (item, k, at), chance)
                store(log_p, (item, k, at), load(log_p, (item, k, at)) - log_whole)
                if k:
                    reached = reached + chance
                    mean = mean + reached
                    for x in range(size):
                        store(gradient, (item, x, k, at), (1.0 if x >= k else 0.0) - reached)
            for x in range(size):
                store(gradient, (item, x, SLOPE, at), ability * (x - mean))
