"""The item models. Each gives its category probabilities and their derivatives, and no more.

An item's parameters are a row: the slope a, an intercept c_k for each step k between neighbouring
categories, then the family's extras. Ability enters only through the step logits aθ + c_k.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_ndtr

from ogive_engine import blocks
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, filled, load, store
from ogive_engine.compiled import kernel
from ogive_engine.schema.models import BinaryModel, ItemModel

SLOPE = 0


class Curves(NamedTuple):
    """Values at each node. All are 0 for the categories that an item does not have."""

    p: Floats  # (items, categories, nodes)
    log_p: Floats
    gradient: Floats  # ∂ log p / ∂ parameter: (items, categories, parameters, nodes)


class Family(ABC):
    extras: ClassVar[tuple[str, ...]] = ()  # probabilities, held as logits
    # Whether log P(x | θ) is a·x·θ plus terms in x or θ alone, which the E-step exploits.
    is_exponential: ClassVar[bool] = False

    @abstractmethod
    def curves(self, values: Floats, n_categories: Ints, nodes: Floats) -> Curves:
        """At a whole number of blocks of nodes."""

    def admissible(self, values: Floats, n_categories: Ints) -> Floats:
        """The nearest parameters that define probabilities."""
        return values


class PartialCredit(Family):
    """log P(k)/P(k − 1) = aθ + c_k. With two categories this is the 2PL."""

    is_exponential = True

    def curves(self, values: Floats, n_categories: Ints, nodes: Floats) -> Curves:
        n_items, width = values.shape
        shape = n_items, width, len(nodes)
        new = np.empty if width == 2 else np.zeros
        curves = Curves(new(shape), new(shape), new((n_items, width, width, len(nodes))))
        _partial_credit(values, n_categories, nodes, *curves)
        return curves


@kernel
def _partial_credit(
    values: Floats, n_categories: Ints, nodes: Floats, p: Floats, log_p: Floats, gradient: Floats
) -> None:
    for item in range(len(values)):
        size = n_categories[item]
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


class Graded(Family):
    """P(X ≥ k) = expit(aθ + c_k), with descending c."""

    def curves(self, values: Floats, n_categories: Ints, nodes: Floats) -> Curves:
        n_items, width = values.shape
        steps = np.arange(1, width)
        exists = np.arange(width) < n_categories[:, None]
        # Category x lies between bounds x and x + 1; ±1e3 stands for the infinite outer ones.
        bounds = np.full((n_items, width + 1), -1e3)
        bounds[:, 0], bounds[:, 1:-1] = 1e3, np.where(exists[:, 1:], values[:, 1:], -1e3)
        gap = np.where(exists, bounds[:, :-1] - bounds[:, 1:], 1e3)[:, :, None]
        logit = bounds[:, :, None] + values[:, SLOPE, None, None] * nodes
        log_above = log_expit(logit)
        above = np.exp(log_above)
        # expit(u) − expit(v) = expit(u) · expit(−v) · (1 − exp(v − u)), which does not cancel.
        log_p = log_above[:, :-1] + (log_above - logit)[:, 1:] + np.log(-np.expm1(-gap))
        from_gap = np.exp(-gap) / -np.expm1(-gap)
        gradient = np.zeros((n_items, width, width, len(nodes)))
        gradient[:, steps, steps] = (1 - above[:, 1:-1] + from_gap[:, 1:]) * exists[:, 1:, None]
        gradient[:, steps - 1, steps] = -(above[:, 1:-1] + from_gap[:, :-1]) * exists[:, 1:, None]
        gradient[:, :, SLOPE] = gradient.sum(axis=2) * nodes
        return Curves(np.exp(log_p) * exists[:, :, None], log_p * exists[:, :, None], gradient)

    def admissible(self, values: Floats, n_categories: Ints) -> Floats:
        values = values.copy()
        for k in range(2, values.shape[1]):
            below = np.minimum(values[:, k], values[:, k - 1] - 1e-6)
            values[:, k] = np.where(k < n_categories, below, values[:, k])
        return values


@dataclass(frozen=True)
class Ogive(Family):
    """P(1) = guessing + (upper − guessing) · F(aθ + c), here with guessing 0 and upper 1."""

    link: Literal["logit", "probit"]

    def curves(self, values: Floats, n_categories: Ints, nodes: Floats) -> Curves:
        logit = values[:, SLOPE, None] * nodes + values[:, 1, None]
        if self.link == "logit":
            fall, rise = expit(np.stack([-logit, logit]))
            density = fall * rise
        else:
            fall, rise = np.exp(log_ndtr(np.stack([-logit, logit])))
            density = np.exp(-0.5 * logit**2) / np.sqrt(2 * np.pi)
        asymptotes = np.array([[0.0], [1.0]])[:, None].repeat(len(values), axis=1)
        asymptotes[: len(self.extras), :, 0] = expit(values[:, 2:].T)
        low, high = asymptotes
        p = np.stack([(1 - low) * fall + (1 - high) * rise, low * fall + high * rise], axis=1)
        p = np.maximum(p, 1e-300)
        slope = (high - low) * density
        change = [slope * nodes, slope, fall * (low * (1 - low)), rise * (high * (1 - high))]
        signed = np.array([[-1.0], [1.0]]) / p
        gradient = np.stack(change[: values.shape[1]], axis=1)[:, None] * signed[:, :, None]
        return Curves(p, np.log(p), gradient)


class ThreeParameter(Ogive):
    extras: ClassVar[tuple[str, ...]] = ("guessing",)


class FourParameter(Ogive):
    extras = ("guessing", "upper")


def family_of(model: ItemModel) -> Family:
    if not isinstance(model, BinaryModel):
        return Graded() if model.type == "grm" else PartialCredit()
    if model.type in ("3pl", "4pl"):
        return (ThreeParameter if model.type == "3pl" else FourParameter)(model.link)
    return PartialCredit() if model.link == "logit" else Ogive(model.link)
