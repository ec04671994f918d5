"""Graded responses (Samejima 1969)."""

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH, Block, add_to, filled, load, store
from ogive_engine.compiled import bare, kernel
from ogive_engine.items.families.base import EXPECTED, OBSERVED, SLOPE, Curves, Derivatives, Family

# Category x lies between the bounds x and x + 1.
_ABOVE, _BELOW = 0, 1


class Graded(Family):
    """P(X ≥ k) = expit(aθ + c_k)"""

    is_cumulative = True

    def curves(self, values: Floats, nodes: Floats) -> Curves:
        n_items, size = values.shape
        shape = n_items, size, len(nodes)
        curves = Curves(np.empty(shape), np.empty(shape), np.zeros((n_items, size, *shape[1:])))
        _fill_curves(values, nodes, curves)
        return curves

    def set_log_p(self, values: Floats, nodes: Floats, log_p: Floats) -> None:
        _fill_log_p(values, nodes, log_p)

    def derivatives(self, values: Floats, nodes: Floats, counts: Floats) -> Derivatives:
        found = Derivatives.zeros(*values.shape)
        _fill_derivatives(values, nodes, counts, found)
        return found


@bare
def _set_widths(values: Floats, item: int, widths: Floats) -> None:
    """1 − exp(−gap) for each category, where the gap is between its bounds' intercepts."""
    widths[:] = 1.0
    for x in range(1, len(widths) - 1):
        widths[x] = -np.expm1(values[item, x + 1] - values[item, x])


@bare
def _set_bounds(values: Floats, item: int, ability: Block, bounds: Floats) -> None:
    """P(X ≥ k) and P(X < k), for k from 0 to the number of categories: (2, bounds, WIDTH)."""
    size = values.shape[1]
    for k in range(size + 1):
        below, above = filled(1.0 * (k == size)), filled(1.0 * (k == 0))
        if 0 < k < size:
            below, above = blocks.logistic(ability * values[item, SLOPE] + values[item, k])
        store(bounds, (_ABOVE, k, 0), above)
        store(bounds, (_BELOW, k, 0), below)


@bare
def _chance(bounds: Floats, widths: Floats, x: int) -> Block:
    """expit(u) − expit(v) = expit(u) · expit(−v) · (1 − exp(v − u)), which does not cancel."""
    product = load(bounds, (_ABOVE, x, 0)) * load(bounds, (_BELOW, x + 1, 0))
    return blocks.maximum(product * widths[x], 1e-300)


@bare
def _scores(bounds: Floats, widths: Floats, x: int) -> tuple[Block, Block]:
    """∂ log P(x) by the intercepts of its lower and its upper bound."""
    from_gap = 1 / widths[x] - 1
    return load(bounds, (_BELOW, x, 0)) + from_gap, 0.0 - load(
        bounds, (_ABOVE, x + 1, 0)
    ) - from_gap


@kernel
def _fill_log_p(values: Floats, nodes: Floats, log_p: Floats) -> None:
    size = values.shape[1]
    bounds, widths = np.empty((2, size + 1, WIDTH)), np.empty(size)
    for item in range(len(values)):
        _set_widths(values, item, widths)
        for at in range(0, len(nodes), WIDTH):
            _set_bounds(values, item, load(nodes, at), bounds)
            for x in range(size):
                store(log_p, (item, x, at), blocks.log(_chance(bounds, widths, x)))


@kernel
def _fill_curves(values: Floats, nodes: Floats, curves: Curves) -> None:
    size = values.shape[1]
    bounds, widths = np.empty((2, size + 1, WIDTH)), np.empty(size)
    for item in range(len(values)):
        _set_widths(values, item, widths)
        for at in range(0, len(nodes), WIDTH):
            _set_bounds(values, item, load(nodes, at), bounds)
            for x in range(size):
                p, (by_lower, by_upper) = _chance(bounds, widths, x), _scores(bounds, widths, x)
                store(curves.p, (item, x, at), p)
                store(curves.log_p, (item, x, at), blocks.log(p))
                store(
                    curves.gradient, (item, x, SLOPE, at), (by_lower + by_upper) * load(nodes, at)
                )
                if x > 0:
                    store(curves.gradient, (item, x, x, at), by_lower)
                if x < size - 1:
                    store(curves.gradient, (item, x, x + 1, at), by_upper)


@kernel
def _fill_derivatives(values: Floats, nodes: Floats, counts: Floats, found: Derivatives) -> None:
    """log P(x) is log expit(u) + log expit(−v) + log(1 − exp(v − u)), for its bounds' logits u and
    v. So minus its Hessian is the density at each bound, plus a term in the gap u − v alone."""
    size = values.shape[1]
    bounds, widths = np.empty((2, size + 1, WIDTH)), np.empty(size)
    gradient = np.empty((size + 1, WIDTH))
    # For each kind of information and each bound: Σ mass·density·θⁿ, and the mass just above it.
    sums = np.empty((2, size + 1, 4, WIDTH))
    for item in range(len(values)):
        _set_widths(values, item, widths)
        gradient[:], sums[:], by_slope = 0, 0, filled(0.0)
        for at in range(0, len(nodes), WIDTH):
            ability, exposure = load(nodes, at), filled(0.0)
            for x in range(size):
                exposure = exposure + load(counts, (item, x, at))
            if blocks.largest(exposure * exposure) == 0:
                continue
            _set_bounds(values, item, ability, bounds)
            for x in range(size):
                count, (by_lower, by_upper) = (
                    load(counts, (item, x, at)),
                    _scores(bounds, widths, x),
                )
                add_to(gradient, (x, 0), count * by_lower)
                add_to(gradient, (x + 1, 0), count * by_upper)
                by_slope = by_slope + count * (by_lower + by_upper) * ability
                for kind in EXPECTED, OBSERVED:
                    mass = count if kind == OBSERVED else exposure * _chance(bounds, widths, x)
                    add_to(sums, (kind, x, 3, 0), mass)
                    for k in x, x + 1:
                        term = mass * load(bounds, (_ABOVE, k, 0)) * load(bounds, (_BELOW, k, 0))
                        for power in range(3):
                            add_to(sums, (kind, k, power, 0), term)
                            term = term * ability
        found.gradient[item, SLOPE] = blocks.total(by_slope)
        for k in range(1, size):
            found.gradient[item, k] = blocks.total(load(gradient, (k, 0)))
            for kind in EXPECTED, OBSERVED:
                matrix = found.information[item, kind]
                matrix[k, k] += blocks.total(load(sums, (kind, k, 0, 0)))
                matrix[k, SLOPE] = matrix[SLOPE, k] = blocks.total(load(sums, (kind, k, 1, 0)))
                matrix[SLOPE, SLOPE] += blocks.total(load(sums, (kind, k, 2, 0)))
                if k < size - 1:
                    mass_inside = blocks.total(load(sums, (kind, k, 3, 0)))
                    of_gap = mass_inside * (1 - widths[k]) / widths[k] ** 2
                    matrix[k, k] += of_gap
                    matrix[k + 1, k + 1] += of_gap
                    matrix[k, k + 1] = matrix[k + 1, k] = -of_gap
