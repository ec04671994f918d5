"""What a model of ability must give. Each person's abilities have a normal prior.

A person has an ability on each *dimension*, and an item measures one of them. A *scale* is an
origin and a unit that the data leave open: strands have one each, and testlets share one.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.schema.results import Population

# Estimates beyond these, in units of the starting SD, count as infinite.
NARROWEST_SD, WIDEST_SD = 0.05, 30.0
# One step changes the variance of a scale by no more than this factor.
MOST_STRETCH = 4.0


class Populations(NamedTuple):
    """Normal distributions of one ability."""

    mean: Floats
    sd: Floats

    @classmethod
    def normal(cls, mean: float = 0.0, sd: float = 1.0, copies: int = 1) -> "Populations":
        return cls(np.full(copies, mean), np.full(copies, sd))

    def log_density(self, nodes: Floats) -> Floats:
        """(populations, nodes)"""
        return _log_density(*map(np.ascontiguousarray, (nodes, self.mean, self.sd)))

    def pooled(self, sizes: Floats) -> tuple[float, float]:
        """The mean and SD of their union."""
        share = sizes / sizes.sum()
        mean = float(share @ self.mean)
        return mean, float(np.sqrt(share @ (self.sd**2 + (self.mean - mean) ** 2)))

    def rescaled(self, origin: float, unit: float) -> "Populations":
        return Populations((self.mean - origin) / unit, self.sd / abs(unit))


@kernel
def _log_density(nodes: Floats, mean: Floats, sd: Floats) -> Floats:
    logs = np.empty((len(mean), len(nodes)))
    for own in range(len(mean)):
        peak = -np.log(sd[own] * np.sqrt(2 * np.pi))
        for node in range(len(nodes)):
            logs[own, node] = peak - 0.5 * ((nodes[node] - mean[own]) / sd[own]) ** 2
    return logs


def whole_population(populations: Sequence[Population]) -> tuple[float, float]:
    """The mean and SD of their union."""
    mean, sd, sizes = np.array([(p.mean, p.sd, p.n) for p in populations] or [(0, 1, 1)]).T
    return Populations(mean, sd).pooled(sizes)


class NormalPriors(NamedTuple):
    """Person i's abilities are N(mean[g] + offset[i], covariance[g]), where g is their group."""

    mean: Floats  # (groups, dimensions)
    covariance: Floats  # (groups, dimensions, dimensions)
    offset: Floats | None = None  # (persons, dimensions)

    def extent(self) -> Populations:
        """The outermost of these priors, on any dimension, which a grid must cover."""
        mean, sd = self.mean.ravel(), np.sqrt(self.covariance.diagonal(0, 1, 2)).ravel()
        if self.offset is None:
            return Populations(mean, sd)
        ends = np.append(mean + self.offset.min(), mean + self.offset.max())
        return Populations(ends, np.append(sd, sd))


class Moments(NamedTuple):
    """Posterior moments of the residuals r: the abilities less their prior means."""

    size: Floats  # (groups,): Σ mass
    first: Floats  # (groups, dimensions): the mean of r
    second: Floats  # (groups, dimensions, dimensions): the mean of rrᵀ
    residual: Floats | None = None  # (persons, dimensions): each E r; not kept for plain groups


class Conditional(NamedTuple):
    """Given the residuals r of the dimensions, the abilities that have a scale are
    N(mean + slopes·r, covariance)."""

    mean: Floats  # (persons, scales)
    slopes: Floats  # (scales, dimensions)
    covariance: Floats


class ScaleTerms(NamedTuple):
    """The items' priors and anchors as a quadratic function of a move of the scales.

    The first axis is the origin, then the log of the unit.
    """

    gradient: Floats  # (2, scales)
    information: Floats  # (2, scales, 2, scales)


class Expansion(NamedTuple):
    """An M-step's result: the ability on the scales (θ − origin)/unit, to which the items move."""

    ability: "Ability"
    origin: Floats  # (scales,)
    unit: Floats


@dataclass(frozen=True, eq=False)
class Ability(ABC):
    values: Floats
    free: Mask  # the values that are estimated
    group: Ints  # each person's, as int32

    def at(self, values: Floats) -> Self:
        return replace(self, values=values)

    @property
    def n_scales(self) -> int:
        return 1

    @property
    def item_dimension(self) -> Ints | None:
        """Each item's, where there are several."""
        return None

    @property
    def item_scale(self) -> Ints | int:
        """Indexes an array over the scales to give each item's entry."""
        return 0

    @property
    @abstractmethod
    def populations(self) -> Populations:
        """Of each group, or else of all persons on each scale."""

    @abstractmethod
    def priors(self) -> NormalPriors: ...

    @abstractmethod
    def scales_given_dimensions(self) -> Conditional: ...

    @abstractmethod
    def maximized(self, moments: Moments, items: ScaleTerms | None, stretch: Mask) -> Expansion:
        """The M-step, with parameter expansion (Liu, Rubin and Wu 1998).

        Plain EM crawls along each scale's origin and unit. So the values that fix them are freed,
        and then restored by moving the scale. Free items follow at no cost, and `items` is the cost
        to the others, so that the fixed point stays put. Only the scales in `stretch` change unit.
        """

    @abstractmethod
    def confined(self, start: Self) -> Self:
        """The nearest values that are admissible, and not infinitely far from the `start`."""

    def log_prior(self) -> float:
        return 0.0

    @abstractmethod
    def union(self, sizes: Floats) -> tuple[Populations, Floats]:
        """All persons together on each scale, with the groups taken in these `sizes`; and the
        derivatives of that mean and SD by the values, as (2, scales, values)."""

    @abstractmethod
    def rescaled(self, origin: Floats, unit: Floats) -> Self:
        """On the scales (θ − origin)/unit."""

    @abstractmethod
    def rescaling_factors(self, unit: Floats) -> Floats:
        """The derivative of each value of `rescaled` by its own."""

    @abstractmethod
    def scale_directions(self) -> Floats:
        """How `rescaled` moves the values, per unit of origin and of unit: (2, scales, values)."""

    @property
    def spread_basis(self) -> tuple[Floats, Floats]:
        """U and V, (spreads, dimensions): the covariance is Σ spread_k·(u_k v_kᵀ + v_k u_kᵀ)."""
        return np.ones((1, 1)), np.full((1, 1), 0.5)

    @abstractmethod
    def chain(self, persons: Ints, by_mean: Floats, by_spread: Floats) -> tuple[Ints, Floats]:
        """From derivatives by these persons' prior means and spreads to those by the values.

        Takes (persons, dimensions, n) and (persons, spreads, n). Gives the values that bear on each
        person, as (persons, m), and the derivatives, as (persons, m, n).
        """

    @abstractmethod
    def complete_information(self, moments: Moments) -> tuple[Floats, Floats]:
        """The gradient, and minus the Hessian, of the expected log density of the abilities."""
