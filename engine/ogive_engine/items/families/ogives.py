"""Binary items: P(1) = guessing + (upper − guessing) · F(aθ + c), with F logistic or normal."""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtr

from ogive_engine import blocks
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH, Block, add_to, load, store
from ogive_engine.compiled import bare, kernel
from ogive_engine.items.families.base import EXPECTED, OBSERVED, SLOPE, Curves, Derivatives, Family
from ogive_engine.items.families.partial_credit import PartialCredit
from ogive_engine.schema.types import Link

_LEAST_DIVISOR = 1e-140  # whose square does not overflow a sum of counts


class Ogive(Family):
    """Without extras, guessing is 0 and the upper asymptote 1."""

    def curves(self, values: Floats, nodes: Floats) -> Curves:
        shape = len(values), 2, len(nodes)
        gradient = np.empty((len(values), 2, values.shape[1], len(nodes)))
        curves = Curves(np.empty(shape), np.empty(shape), gradient)
        _fill_curves(values, nodes, self._normal(values, nodes), curves)
        return curves

    def set_log_p(self, values: Floats, nodes: Floats, log_p: Floats) -> None:
        _fill_log_p(values, nodes, self._normal(values, nodes), log_p)

    def derivatives(self, values: Floats, nodes: Floats, counts: Floats) -> Derivatives:
        found = Derivatives.zeros(*values.shape)
        _fill_derivatives(values, nodes, self._normal(values, nodes), counts, found)
        return found

    def _normal(self, values: Floats, nodes: Floats) -> Floats:
        """1 − F, F and its density for the probit link; empty for the logit."""
        if self.link != "probit":
            return np.empty((0, 0, 0))
        z = values[:, SLOPE, None] * nodes + values[:, 1, None]
        return np.stack([ndtr(-z), ndtr(z), np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)])


class TwoParameter(Ogive):
    @classmethod
    def with_link(cls, link: Link) -> Family:
        """The logistic one is partial credit with two categories, which has the short cut."""
        return PartialCredit() if link == "logit" else cls(link)


class ThreeParameter(Ogive):
    extras: ClassVar[tuple[str, ...]] = ("guessing",)


class FourParameter(Ogive):
    extras = ("guessing", "upper")


class _AtNodes(NamedTuple):
    """One item, at a block of nodes."""

    p: tuple[Block, Block]  # of each score
    by: tuple[Block, Block, Block, Block]  # ∂P(1)/∂ slope, intercept, and each asymptote's logit
    density: Block  # of F
    bend: Block  # the derivative of the density's log


@bare
def _asymptotes(values: Floats, item: int) -> tuple[float, float]:
    low = 1 / (1 + np.exp(-values[item, 2])) if values.shape[1] > 2 else 0.0
    return low, 1 / (1 + np.exp(-values[item, 3])) if values.shape[1] > 3 else 1.0


@bare
def _at_nodes(
    values: Floats, nodes: Floats, normal: Floats, item: int, at: int, low: float, high: float
) -> _AtNodes:
    ability = load(nodes, at)
    logit = ability * values[item, SLOPE] + values[item, 1]
    if len(normal):
        fall, rise = load(normal, (0, item, at)), load(normal, (1, item, at))
        density, bend = load(normal, (2, item, at)), 0.0 - logit
    else:
        fall, rise = blocks.logistic(logit)
        density, bend = rise * fall, fall - rise
    wrong = blocks.maximum(fall * (1 - low) + rise * (1 - high), 1e-300)
    right = blocks.maximum(fall * low + rise * high, 1e-300)
    by_logit = density * (high - low)
    by = by_logit * ability, by_logit, fall * (low * (1 - low)), rise * (high * (1 - high))
    return _AtNodes((wrong, right), by, density, bend)


@kernel
def _fill_log_p(values: Floats, nodes: Floats, normal: Floats, log_p: Floats) -> None:
    for item in range(len(values)):
        low, high = _asymptotes(values, item)
        for at in range(0, len(nodes), WIDTH):
            wrong, right = _at_nodes(values, nodes, normal, item, at, low, high).p
            store(log_p, (item, 0, at), blocks.log(wrong))
            store(log_p, (item, 1, at), blocks.log(right))


@kernel
def _fill_curves(values: Floats, nodes: Floats, normal: Floats, curves: Curves) -> None:
    for item in range(len(values)):
        low, high = _asymptotes(values, item)
        for at in range(0, len(nodes), WIDTH):
            own = _at_nodes(values, nodes, normal, item, at, low, high)
            for score in range(2):
                store(curves.p, (item, score, at), own.p[score])
                store(curves.log_p, (item, score, at), blocks.log(own.p[score]))
                signed = (1.0 if score else -1.0) / own.p[score]
                for column in range(values.shape[1]):
                    store(curves.gradient, (item, score, column, at), own.by[column] * signed)


@kernel
def _fill_derivatives(
    values: Floats, nodes: Floats, normal: Floats, counts: Floats, found: Derivatives
) -> None:
    """With counts n and the residual r = n₁/p₁ − n₀/p₀, the gradient is Σ r·P′. The expected
    information is Σ (n₀ + n₁)/p₀p₁ · P′P′ᵀ, and the observed Σ (n₁/p₁² + n₀/p₀²)·P′P′ᵀ − r·P″."""
    width = values.shape[1]
    gradient, sums = np.empty((4, WIDTH)), np.empty((2, 4, 4, WIDTH))
    for item in range(len(values)):
        low, high = _asymptotes(values, item)
        gradient[:], sums[:] = 0, 0
        for at in range(0, len(nodes), WIDTH):
            wrong, right = load(counts, (item, 0, at)), load(counts, (item, 1, at))
            if blocks.largest(wrong * wrong + right * right) == 0:
                continue
            own, ability = _at_nodes(values, nodes, normal, item, at, low, high), load(nodes, at)
            by = own.by
            per_wrong = 1.0 / blocks.maximum(own.p[0], _LEAST_DIVISOR)
            per_right = 1.0 / blocks.maximum(own.p[1], _LEAST_DIVISOR)
            residual = right * per_right - wrong * per_wrong
            expected = (wrong + right) * per_wrong * per_right
            observed = right * per_right * per_right + wrong * per_wrong * per_wrong
            for one in range(4):
                add_to(gradient, (one, 0), residual * by[one])
                for other in range(one + 1):
                    add_to(sums, (EXPECTED, one, other, 0), expected * by[one] * by[other])
                    add_to(sums, (OBSERVED, one, other, 0), observed * by[one] * by[other])
            bent, slanted = residual * own.bend, residual * own.density
            with_low, with_high = slanted * (low * (1 - low)), slanted * (high * (high - 1))
            add_to(sums, (OBSERVED, 0, 0, 0), 0.0 - bent * by[0] * ability)
            add_to(sums, (OBSERVED, 1, 0, 0), 0.0 - bent * by[0])
            add_to(sums, (OBSERVED, 1, 1, 0), 0.0 - bent * by[1])
            add_to(sums, (OBSERVED, 2, 0, 0), with_low * ability)
            add_to(sums, (OBSERVED, 2, 1, 0), with_low)
            add_to(sums, (OBSERVED, 2, 2, 0), residual * by[2] * (2 * low - 1))
            add_to(sums, (OBSERVED, 3, 0, 0), with_high * ability)
            add_to(sums, (OBSERVED, 3, 1, 0), with_high)
            add_to(sums, (OBSERVED, 3, 3, 0), residual * by[3] * (2 * high - 1))
        for one in range(width):
            found.gradient[item, one] = blocks.total(load(gradient, (one, 0)))
            for other in range(one + 1):
                for kind in EXPECTED, OBSERVED:
                    joint = blocks.total(load(sums, (kind, one, other, 0)))
                    found.information[item, kind, one, other] = joint
                    found.information[item, kind, other, one] = joint
