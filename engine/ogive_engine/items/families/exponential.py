"""Partial credit items through their sufficient statistics, without tables of derivatives.

Since log P(x | θ) = x·a·θ + Σ_{k ≤ x} c_k + log P(0 | θ), an item's expected log likelihood needs
only its takers' mass at each node, and each category's mass and Σθ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, Block, add_to, filled, load, store
from ogive_engine.compiled import bare, in_parallel, kernel, split_evenly
from ogive_engine.items.families.base import SLOPE

_ITEMS_PER_THREAD = 2_000
_SAFE_LOGIT = 650.0  # whose exponential is a normal number
NO_ERRORS = (np.empty(0),) * 3


class Exponential(NamedTuple):
    """Items, as the kernels take them. The last three are those of `ItemErrors`, or empty."""

    values: Floats
    n_categories: Ints
    first_row: Ints
    attenuation: Floats
    precision: Floats
    center: Floats

    def log_p(self, nodes: Floats) -> Floats:
        """(rows, nodes)"""
        table = np.empty((int(self.n_categories.sum()), len(nodes)))
        self._for_all(_fill_log_p, nodes, table, True)
        return table

    def log_p_of_zero(self, nodes: Floats) -> Floats:
        """(items, nodes)"""
        table = np.empty((len(self.values), len(nodes)))
        self._for_all(_fill_log_p, nodes, table, False)
        return table

    def linear_terms(self) -> Floats:
        """Each category's x·a and Σc: (rows, 2)."""
        return _linear_terms(self)

    def derivatives(self, found: "Sufficient", nodes: Floats) -> tuple[Floats, Floats]:
        """The gradient and the information of each item's expected log likelihood."""
        gradient, width = np.zeros(self.values.shape), self.values.shape[1]
        information = np.zeros((len(self.values), width, width))
        self._for_all(_fill_derivatives, found, nodes, gradient, information)
        return gradient, information

    def _for_all(self, fill: Callable[..., None], *arguments: object) -> None:
        """Calls a kernel that takes these items, the `arguments`, and a range of the items."""
        if len(self.values) < 2 * _ITEMS_PER_THREAD:
            fill(self, *arguments, 0, len(self.values))
            return
        chunks = split_evenly(np.arange(len(self.values) + 1), _ITEMS_PER_THREAD)
        list(in_parallel(lambda some: fill(self, *arguments, *some), chunks))


class Sufficient(NamedTuple):
    exposure: Floats  # (items, nodes): the posterior mass of those who answered
    moments: Floats  # (rows, 2): that of each answer, and its Σθ


@kernel
def sufficient_of(counts: Floats, nodes: Floats, first_row: Ints, n_categories: Ints) -> Sufficient:
    """From a histogram of each answer, (rows, nodes)."""
    exposure, moments = np.zeros((len(first_row), len(nodes))), np.empty((len(counts), 2))
    for item in range(len(first_row)):
        for row in range(first_row[item], first_row[item] + n_categories[item]):
            mass = first = filled(0.0)
            for at in range(0, len(nodes), WIDTH):
                own = load(counts, (row, at))
                add_to(exposure, (item, at), own)
                mass, first = mass + own, first + own * load(nodes, at)
            moments[row, 0], moments[row, 1] = blocks.total(mass), blocks.total(first)
    return Sufficient(exposure, moments)


@bare
def _set_ratios(items: Exponential, item: int, nodes: Floats, ratios: Floats) -> None:
    """Of each step's odds to the first's, with which one exponential serves all steps. The first
    entry says whether that is safe from overflow."""
    factor = items.attenuation[item] if len(items.attenuation) else 1.0
    rise, reach = abs(items.values[item, SLOPE]) * max(abs(nodes[0]), abs(nodes[-1])), 0.0
    for k in range(1, items.n_categories[item]):
        reach += rise + abs(items.values[item, k])
        if k > 1:
            ratios[k] = np.exp(factor * (items.values[item, k] - items.values[item, 1]))
    ratios[0] = reach < _SAFE_LOGIT


@bare
def _odds(
    items: Exponential, item: int, ability: Block, ratios: Floats, odds: Floats
) -> tuple[Block, Block]:
    """Sets each category's odds against some logit. Gives their sum, and that logit."""
    factor = items.attenuation[item] if len(items.attenuation) else 1.0
    scaled = ability * (factor * items.values[item, SLOPE])
    if ratios[0]:
        first = own = blocks.exp(scaled + factor * items.values[item, 1])
        store(odds, (0, 0), filled(1.0))
        store(odds, (1, 0), first)
        whole = first + 1.0
        for k in range(2, items.n_categories[item]):
            own = own * (first * ratios[k])
            store(odds, (k, 0), own)
            whole = whole + own
        return whole, filled(0.0)
    logit = peak = whole = filled(0.0)
    store(odds, (0, 0), logit)
    for k in range(1, items.n_categories[item]):
        logit = logit + scaled + factor * items.values[item, k]
        store(odds, (k, 0), logit)
        peak = blocks.maximum(peak, logit)
    for k in range(items.n_categories[item]):
        own = blocks.exp(load(odds, (k, 0)) - peak)
        store(odds, (k, 0), own)
        whole = whole + own
    return whole, peak


@kernel
def _fill_log_p(
    items: Exponential, nodes: Floats, table: Floats, every_row: bool, first: int, last: int
) -> None:
    odds, has_errors = np.empty((items.values.shape[1], WIDTH)), len(items.attenuation) > 0
    ratios = np.empty(len(odds))
    for item in range(first, last):
        _set_ratios(items, item, nodes, ratios)
        row = items.first_row[item] if every_row else item
        for at in range(0, len(nodes), WIDTH):
            ability = load(nodes, at)
            whole, peak = _odds(items, item, ability, ratios, odds)
            log_p = 0.0 - (blocks.log(whole) + peak)
            if has_errors:
                apart = ability - items.center[item]
                log_p = log_p / items.attenuation[item] - apart * apart * (
                    items.precision[item] / 2
                )
            store(table, (row, at), log_p)
            for k in range(1, items.n_categories[item] if every_row else 0):
                log_p = log_p + ability * items.values[item, SLOPE] + items.values[item, k]
                store(table, (row + k, at), log_p)


@kernel
def _linear_terms(items: Exponential) -> Floats:
    terms = np.zeros((items.n_categories.sum(), 2))
    for item in range(len(items.values)):
        for k in range(1, items.n_categories[item]):
            row = items.first_row[item] + k
            terms[row, 0] = k * items.values[item, SLOPE]
            terms[row, 1] = terms[row - 1, 1] + items.values[item, k]
    return terms


@kernel
def _fill_derivatives(
    items: Exponential,
    found: Sufficient,
    nodes: Floats,
    gradient: Floats,
    information: Floats,
    first: int,
    last: int,
) -> None:
    """The statistics are θ·X for the slope, and [X ≥ k] for step k. The gradient is their sum less
    its expectation, and the information their covariance."""
    width = items.values.shape[1]
    odds, reached = np.empty((width, WIDTH)), np.empty((width, WIDTH))
    means, products = np.empty((width, WIDTH)), np.empty((width, width, WIDTH))
    ratios = np.empty(width)
    for item in range(first, last):
        _set_ratios(items, item, nodes, ratios)
        size = items.n_categories[item]
        for k in range(size):
            store(means, (k, 0), filled(0.0))
            for other in range(k + 1):
                store(products, (k, other, 0), filled(0.0))
        for at in range(0, len(nodes), WIDTH):
            ability, mass = load(nodes, at), load(found.exposure, (item, at))
            if blocks.largest(mass * mass) == 0:
                continue
            share = 1.0 / _odds(items, item, ability, ratios, odds)[0]
            above = mean = filled(0.0)
            for k in range(size - 1, 0, -1):
                above = above + load(odds, (k, 0)) * share
                store(reached, (k, 0), above)
                mean = mean + above
            add_to(means, (SLOPE, 0), mass * ability * mean)
            with_score = variance = filled(0.0)
            for k in range(size - 1, 0, -1):
                own = mass * load(reached, (k, 0))
                add_to(means, (k, 0), own)
                for other in range(1, k + 1):
                    add_to(products, (k, other, 0), own * (1.0 - load(reached, (other, 0))))
                with_score = with_score + mass * load(odds, (k, 0)) * share * (k - mean)
                add_to(products, (k, SLOPE, 0), with_score * ability)
                variance = variance + with_score
            add_to(products, (SLOPE, SLOPE, 0), variance * ability * ability)
        factor, observed = items.attenuation[item] if len(items.attenuation) else 1.0, 0.0
        for k in range(size - 1, 0, -1):
            observed += found.moments[items.first_row[item] + k, 0]
            gradient[item, k] = observed
            gradient[item, SLOPE] += k * found.moments[items.first_row[item] + k, 1]
        for k in range(size):
            gradient[item, k] -= blocks.total(load(means, (k, 0)))
            for other in range(k + 1):
                joint = factor * blocks.total(load(products, (k, other, 0)))
                information[item, k, other] = information[item, other, k] = joint
