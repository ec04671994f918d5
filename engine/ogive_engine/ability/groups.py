"""One ability, with a mean and an SD for each group of persons."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ogive_engine.ability.base import (
    MOST_STRETCH,
    NARROWEST_SD,
    WIDEST_SD,
    Ability,
    Conditional,
    Expansion,
    Moments,
    NormalPriors,
    Populations,
    ScaleTerms,
)
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel


@dataclass(frozen=True, eq=False)
class Groups(Ability):
    """The values are the means, then the SDs. The first group is the reference."""

    # So many imaginary persons join each group, from a normal distribution that is fitted to all
    # the groups. That is a prior which keeps their values finite, and moves with the scale.
    imaginary: float = 0.0

    @classmethod
    def of(cls, populations: Populations, group: Ints | int, free: Mask | bool = False) -> "Groups":
        """`group` is each person's, or how many persons the one group has. `free`: (2, groups)."""
        members = np.zeros(group, np.int32) if isinstance(group, int) else group.astype(np.int32)
        estimated = np.full((2, len(populations.mean)), free).ravel()
        return cls(np.concatenate(populations), estimated, members)

    def at(self, values: Floats) -> Self:
        return type(self)(values, self.free, self.group, self.imaginary)

    @cached_property
    def populations(self) -> Populations:
        size = len(self.values) // 2
        return Populations(self.values[:size], self.values[size:])

    def priors(self) -> NormalPriors:
        mean, sd = self.populations
        return NormalPriors(mean[:, None], (sd * sd)[:, None, None])

    def scales_given_dimensions(self) -> Conditional:
        return Conditional(self.values[self.group, None], np.ones((1, 1)), np.zeros((1, 1)))

    def union(self, sizes: Floats) -> tuple[Populations, Floats]:
        own, share = self.populations, sizes / sizes.sum()
        mean, sd = own.pooled(sizes)
        by_sd = np.append(share * (own.mean - mean), share * own.sd) / sd
        return Populations.normal(mean, sd), np.stack([np.append(share, 0 * share), by_sd])[:, None]

    def maximized(self, moments: Moments, items: ScaleTerms | None, stretch: Mask) -> Expansion:
        moments = self._with_imaginary(moments)
        origin, unit = self._scale_step(moments, items, bool(stretch[0]))
        move = np.array([origin]), np.array([unit])
        values = _matched(self.values, self.free, moments.first, moments.second, origin, unit)
        return Expansion(self.at(values), *move)

    def log_prior(self) -> float:
        """Minus the groups' Kullback–Leibler divergences from the imaginary persons."""
        if not self.imaginary:
            return 0.0
        (apart, variance), sd = self._common, self.populations.sd
        divergence = np.log(sd**2 / variance) + (variance + apart**2) / sd**2 - 1
        return -self.imaginary * float(divergence.sum()) / 2

    @cached_property
    def _common(self) -> tuple[Floats, float]:
        """The imaginary persons' mean, less each group's, and their variance."""
        mean, sd = self.populations
        return np.average(mean, weights=sd**-2) - mean, 1 / float(np.mean(sd**-2))

    def _with_imaginary(self, moments: Moments) -> Moments:
        if not self.imaginary:
            return moments
        (apart, variance), size = self._common, moments.size + self.imaginary
        share, first, second = self.imaginary / size, moments.first[:, 0], moments.second[:, 0, 0]
        first = first + share * (apart - first)
        second = second + share * (variance + apart**2 - second)
        return Moments(size, first[:, None], second[:, None, None])

    def _scale_step(
        self, moments: Moments, items: ScaleTerms | None, stretch: bool
    ) -> tuple[float, float]:
        """A Newton step for a shift, then one for a stretch about the reference group's mean.

        Where that group's mean or SD is fixed, its posterior moments draw the scale toward them.
        """
        reference = slice(None, None, len(self.values) // 2)
        mean, sd = self.values[reference].tolist()
        free_mean, free_sd = self.free[reference].tolist()
        size, first, second = moments.size.item(0), moments.first.item(0), moments.second.item(0)
        pivot = mean + first * free_mean
        by_shift = by_stretch = shift_information = stretch_information = 0.0
        if items is not None:
            about_pivot, information = np.array([-pivot, 1.0]), items.information[:, 0, :, 0]
            by_shift, shift_information = items.gradient[0, 0], information[0, 0]
            by_stretch = items.gradient[:, 0] @ about_pivot
            stretch_information = about_pivot @ information @ about_pivot
        if free_mean:
            shift = min(max(by_shift / (shift_information + 1e-9), -sd), sd)
            variance = second - first**2
        else:
            precision = size / (max(second, 1e-6) if free_sd else sd**2)
            shift = (precision * first + by_shift) / (precision + shift_information)
            variance = second - 2 * shift * first + shift**2
        if not free_sd:
            by_stretch += size * (variance / sd**2 - 1)
            stretch_information += 2 * size
        growth = 1 + 2 * by_stretch / (stretch_information + 1e-9)
        unit = math.sqrt(min(max(growth, 1 / MOST_STRETCH), MOST_STRETCH)) if stretch else 1.0
        return shift + pivot * (1 - unit), unit

    def confined(self, start: Self) -> Self:
        if start._bounds is None:
            return start
        return self.at(np.minimum(np.maximum(self.values, start._bounds[0]), start._bounds[1]))

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats] | None:
        """On values that start from these; None if all are held."""
        if not self.free.any():
            return None
        mean, sd = self.populations
        low = np.concatenate([mean - WIDEST_SD * sd, NARROWEST_SD * sd])
        high = np.concatenate([mean + WIDEST_SD * sd, WIDEST_SD * sd])
        return np.where(self.free, low, self.values), np.where(self.free, high, self.values)

    def rescaled(self, origin: Floats, unit: Floats) -> Self:
        return self.at(np.concatenate(self.populations.rescaled(origin[0], unit[0])))

    def rescaling_factors(self, unit: Floats) -> Floats:
        return np.repeat([1 / unit[0], 1 / abs(unit[0])], len(self.values) // 2)

    def scale_directions(self) -> Floats:
        shift = np.repeat([1.0, 0.0], len(self.values) // 2)
        return -np.stack([shift, self.values])[:, None]

    def chain(self, persons: Ints, by_mean: Floats, by_spread: Floats) -> tuple[Ints, Floats]:
        group, sd = self.group[persons], self.populations.sd
        by_sd = by_spread * 2 * sd[group, None, None]
        return np.column_stack([group, len(sd) + group]), np.concatenate([by_mean, by_sd], axis=1)

    def complete_information(self, moments: Moments) -> tuple[Floats, Floats]:
        moments = self._with_imaginary(moments)
        size, sd = moments.size, self.populations.sd
        z, squares = moments.first[:, 0] / sd, moments.second[:, 0, 0] / sd**2
        mean_at, sd_at = np.arange(len(self.values)).reshape(2, -1)
        information, weight = np.zeros((len(self.values),) * 2), size / sd**2
        information[mean_at, mean_at] = weight
        information[mean_at, sd_at] = information[sd_at, mean_at] = weight * 2 * z
        information[sd_at, sd_at] = weight * (3 * squares - 1)
        return np.append(size * z / sd, size * (squares - 1) / sd), information


@kernel
def _matched(
    values: Floats, free: Mask, first: Floats, second: Floats, origin: float, unit: float
) -> Floats:
    """The `free` values that match the posteriors' moments, on the scale (θ − origin)/unit."""
    values, size = values.copy(), len(first)
    for group in range(size):
        center = (values[group] + first[group, 0] - origin) / unit
        variance = max(second[group, 0, 0] - first[group, 0] ** 2, 1e-12) / unit**2
        if free[group]:
            values[group] = center
        if free[size + group]:
            values[size + group] = np.sqrt(variance + (center - values[group]) ** 2)
    return values
