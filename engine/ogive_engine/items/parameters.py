"""The parameters of the items and of the populations, as the solvers hold them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.blocks import WIDTH
from ogive_engine.items.families import SLOPE, Curves, Family


@dataclass(frozen=True, eq=False)
class Items:
    """A row of `values` per item, laid out as `families` says. Steps that an item lacks are 0."""

    family: Family
    n_categories: Ints
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def steps(self) -> slice:
        """The columns of the step intercepts."""
        return slice(1, self.values.shape[1] - len(self.family.extras))

    @cached_property
    def has_step(self) -> Mask:
        """(items, steps)"""
        return np.arange(1, self.steps.stop) < self.n_categories[:, None]

    @property
    def slopes(self) -> Floats:
        return self.values[:, SLOPE]

    @property
    def intercepts(self) -> Floats:
        """(items, steps)"""
        return self.values[:, self.steps]

    def at(self, values: Floats) -> "Items":
        """With other values of the same shape."""
        moved = object.__new__(Items)  # EM does this often, so the cached layout is passed on
        vars(moved).update(vars(self), values=values, steps=self.steps, has_step=self.has_step)
        return moved

    def take(self, chosen: Ints | Mask) -> "Items":
        return Items(self.family, self.n_categories[chosen], self.values[chosen])

    def trimmed(self) -> "Items":
        """Without the columns of steps that none of these items has."""
        unused = slice(int(self.n_categories.max()), self.steps.stop)
        return Items(self.family, self.n_categories, np.delete(self.values, unused, axis=1))

    def curves(self, nodes: Floats) -> Curves:
        spare = -len(nodes) % WIDTH
        if not spare:
            return self.family.curves(self.values, self.n_categories, nodes)
        padded = self.curves(np.append(nodes, np.zeros(spare)))
        return Curves(*(np.ascontiguousarray(table[..., :-spare]) for table in padded))

    def ability_gradient(self, curves: Curves) -> Floats:
        """∂ log p / ∂θ: (items, categories, nodes)."""
        return self.slopes[:, None, None] * curves.gradient[:, :, self.steps].sum(axis=2)  # type: ignore[no-any-return]

    def information(self, curves: Curves) -> Floats:
        """Fisher information about ability: (items, nodes)."""
        return (curves.p * self.ability_gradient(curves) ** 2).sum(axis=1)  # type: ignore[no-any-return]

    def location_and_unit(self) -> tuple[float, float]:
        """Roughly where on the scale the items measure, and over how wide a step."""
        weight = self.slopes[:, None] * self.has_step
        location = -np.vdot(weight, self.intercepts) / (np.vdot(weight, weight) + 1e-12)
        return float(location), typical_unit(self.slopes)

    def scale_directions(self) -> Floats:
        """How `rescaled` moves the values, per unit of origin and of unit: (2, items, columns)."""
        directions = np.zeros((2, *self.values.shape))
        directions[0, :, self.steps] = self.slopes[:, None] * self.has_step
        directions[1, :, SLOPE] = self.slopes
        return directions

    def rescaled(self, origin: float, unit: float) -> "Items":
        """The same curves on the scale (θ − origin)/unit."""
        values = self.values.copy()
        values[:, self.steps] += origin * self.values[:, :1] * self.has_step
        values[:, SLOPE] *= unit
        return self.at(values)


def typical_unit(slopes: Floats) -> float:
    """A guess at the SD of ability. It differs from 1 only for slopes on quite another scale."""
    steepness = float(np.sqrt(slopes @ slopes / len(slopes)))
    return 1.0 if 0.2 < steepness < 5 or steepness < 1e-6 else 1 / steepness


class Populations(NamedTuple):
    """Normal distributions of ability."""

    mean: Floats
    sd: Floats

    @classmethod
    def normal(cls, mean: float = 0.0, sd: float = 1.0, copies: int = 1) -> "Populations":
        return cls(np.full(copies, mean), np.full(copies, sd))

    def log_density(self, nodes: Floats) -> Floats:
        """(populations, nodes)"""
        z = (nodes - self.mean[:, None]) / self.sd[:, None]
        return -0.5 * z * z - np.log(self.sd * np.sqrt(2 * np.pi))[:, None]  # type: ignore[no-any-return]

    def pooled(self, sizes: Floats) -> tuple[float, float]:
        """The mean and SD of their union."""
        share = sizes / sizes.sum()
        mean = float(share @ self.mean)
        return mean, float(np.sqrt(share @ (self.sd**2 + (self.mean - mean) ** 2)))

    def rescaled(self, origin: float, unit: float) -> "Populations":
        return Populations((self.mean - origin) / unit, self.sd / abs(unit))
