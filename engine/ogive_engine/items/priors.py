"""Priors on item parameters: those that a user names, and the one learned from the items."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.schema.models import BetaPrior, ItemModel, LogNormalPrior, NormalPrior, Priors

DEFAULT_PRIORS = Priors(guessing=BetaPrior(alpha=5, beta=17), upper=BetaPrior(alpha=19, beta=2))


class Quadratic(NamedTuple):
    """A function of each item's parameters near their present values."""

    value: Floats  # (items,)
    gradient: Floats  # (items, columns)
    information: Floats  # (items, columns, columns), never negative definite

    @classmethod
    def zeros(cls, n_items: int, width: int) -> "Quadratic":
        return cls(np.zeros(n_items), np.zeros((n_items, width)), np.zeros((n_items, width, width)))


class Prior(ABC):
    @abstractmethod
    def add_to(self, sums: Quadratic, items: Items) -> None:
        """Its log density, gradient and information at these items."""

    @abstractmethod
    def take(self, chosen: Ints) -> "Prior":
        """For only these items."""


def log_prior(priors: Sequence[Prior], items: Items) -> Quadratic:
    sums = Quadratic.zeros(*items.values.shape)
    for prior in priors:
        prior.add_to(sums, items)
    return sums


@dataclass(frozen=True, eq=False)
class GaussianPrior(Prior):
    """A normal density on each item's row. An item with precision 0 has no prior."""

    mean: Floats  # (items, columns)
    precision: Floats  # (items, columns, columns)

    def add_to(self, sums: Quadratic, items: Items) -> None:
        _add_normal(items.values - self.mean, np.ascontiguousarray(self.precision), sums)

    def take(self, chosen: Ints) -> Prior:
        return GaussianPrior(self.mean[chosen], self.precision[chosen])


@dataclass(frozen=True, eq=False)
class _LinearInSlope(Prior):
    gradient: Floats

    def add_to(self, sums: Quadratic, items: Items) -> None:
        sums.value[:] += self.gradient * items.slopes
        sums.gradient[:, SLOPE] += self.gradient

    def take(self, chosen: Ints) -> Prior:
        return _LinearInSlope(self.gradient[chosen])


def slope_terms(items: Items) -> list[Prior]:
    """The part of the items' errors that is not in their curves."""
    return [_LinearInSlope(items.errors.by_slope)] if items.errors else []


@dataclass(frozen=True, eq=False)
class OnlyOn(Prior):
    """Priors that are the same for every item, on some of the items."""

    members: Mask
    priors: Sequence[Prior]

    def add_to(self, sums: Quadratic, items: Items) -> None:
        for total, part in zip(sums, log_prior(self.priors, items.take(self.members)), strict=True):
            total[self.members] += part

    def take(self, chosen: Ints) -> Prior:
        return OnlyOn(self.members[chosen], self.priors)


@dataclass(frozen=True, eq=False)
class _OnEach(Prior):
    """The same for every item."""

    add: Callable[[Items, Quadratic], None]

    def add_to(self, sums: Quadratic, items: Items) -> None:
        self.add(items, sums)

    def take(self, chosen: Ints) -> Prior:
        return self


def named_priors(model: ItemModel, extras: Sequence[str]) -> list[Prior]:
    """The priors that the options name or imply, apart from the learned one."""
    if model.priors == "none":
        return []
    named = DEFAULT_PRIORS if model.priors == "auto" else model.priors
    priors = [
        partial(_beta, density, column)
        for column, name in enumerate(extras, -len(extras))
        if (density := getattr(named, name))
    ]
    if named.discrimination:
        priors.append(partial(_on_slope, named.discrimination, model.traits.slopes == "shared"))
    if named.intercept:
        priors.append(partial(_on_steps, named.intercept, False))
    if named.difficulty:
        priors.append(partial(_on_steps, named.difficulty, True))
    return [_OnEach(prior) for prior in priors]


@kernel
def _add_normal(deviation: Floats, precision: Floats, sums: Quadratic) -> None:
    for item in range(len(deviation)):
        for one in range(deviation.shape[1]):
            weighted = 0.0
            for other in range(deviation.shape[1]):
                weighted += precision[item, one, other] * deviation[item, other]
                sums.information[item, one, other] += precision[item, one, other]
            sums.gradient[item, one] -= weighted
            sums.value[item] -= 0.5 * deviation[item, one] * weighted


def _beta(density: BetaPrior, column: int, items: Items, sums: Quadratic) -> None:
    values, shapes = np.ascontiguousarray(items.values), (density.alpha - 1.0, density.beta - 1.0)
    _add_beta(values, items.layout.exists, column, *shapes, sums)


@kernel
def _add_beta(
    values: Floats, exists: Mask, column: int, above: float, below: float, sums: Quadratic
) -> None:
    """above·log p + below·log(1 − p), where the column holds the logit of p."""
    for item in range(len(values)):
        if exists[item, column]:
            logit = values[item, column]
            chance = 1 / (1 + np.exp(-logit))
            sums.value[item] += (above + below) * np.log(chance) - below * logit
            sums.gradient[item, column] += above - (above + below) * chance
            sums.information[item, column, column] += (above + below) * chance * (1 - chance)


def _on_slope(
    density: NormalPrior | LogNormalPrior, is_shared: bool, items: Items, sums: Quadratic
) -> None:
    share = 1 / len(items) if is_shared else 1.0  # one slope has its prior once
    if isinstance(density, NormalPrior):
        z = (items.slopes - density.mean) / density.sd
        value, gradient, information = -0.5 * z * z, -z / density.sd, density.sd**-2 + 0 * z
    else:
        slope = np.maximum(items.slopes, 1e-6)
        z = (np.log(slope) - density.meanlog) / density.sdlog
        value, gradient = -0.5 * z * z - np.log(slope), -(z / density.sdlog + 1) / slope
        fisher = (density.sdlog * slope) ** -2
        information = np.maximum(fisher + gradient / slope, 0.1 * fisher)
    sums.value[:] += share * value
    sums.gradient[:, SLOPE] += share * gradient
    sums.information[:, SLOPE, SLOPE] += share * information


def _on_steps(density: NormalPrior, as_threshold: bool, items: Items, sums: Quadratic) -> None:
    factor = -1 / items.slopes[:, None] if as_threshold else np.ones((len(items), 1))
    value = items.intercepts * factor
    z = (value - density.mean) / density.sd * items.has_step
    change = np.zeros((*z.shape, items.values.shape[1]))  # ∂z / ∂ column
    change[:, :, items.steps] = factor[:, :, None] * np.eye(z.shape[1])
    change[:, :, SLOPE] = value * factor * as_threshold
    change *= items.has_step[:, :, None] / density.sd
    sums.value[:] -= 0.5 * (z * z).sum(axis=1)
    sums.gradient[:] -= np.einsum("jk,jka->ja", z, change)
    sums.information[:] += np.einsum("jka,jkb->jab", change, change)
