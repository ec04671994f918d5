"""Equally spaced quadrature nodes that follow the data."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats
from ogive_engine.blocks import WIDTH
from ogive_engine.compiled import kernel
from ogive_engine.items.parameters import Items

# The largest (spacing / posterior SD)² at which nodes integrate a posterior to 1e-7.
SHARPEST = 1.2
# Nodes that interpolation needs beyond the last one that is integrated over.
MARGIN = 3
# The largest spacing × slope at which an item's curve is smooth between nodes.
_STEEPEST = 0.9
_COARSEST = 0.38  # spacing, in SDs of the narrowest population
MOST_NODES = 1_024
_FARTHEST_REACH = 20.0


class GridQuality(NamedTuple):
    sharpness: float = 0.0  # (spacing / posterior SD)², where finer nodes are needed or quicker
    at_edge: float = 0.0  # the most posterior mass at an end node

    def worst(self, other: "GridQuality") -> "GridQuality":
        return GridQuality(max(self.sharpness, other.sharpness), max(self.at_edge, other.at_edge))


@dataclass(frozen=True)
class Grid:
    low: float
    spacing: float
    size: int
    reach: float  # how many SDs of each population it is to cover

    @cached_property
    def nodes(self) -> Floats:
        return self.low + self.spacing * np.arange(self.size)

    @cached_property
    def powers(self) -> Floats:
        """1, θ and θ² at each node."""
        return self.nodes ** np.arange(3)[:, None]

    @classmethod
    def covering(
        cls, items: Items, populations: Populations, reach: float = 6.0, spacing: float = math.inf
    ) -> "Grid":
        """With some slack, so that it lasts while the estimates settle."""
        low, high = _span(populations, reach)
        spacing = min(spacing, 0.85 * _coarsest(items, populations))
        size = WIDTH * math.ceil(min((high - low) / spacing + 2 * MARGIN + 1, MOST_NODES) / WIDTH)
        spacing = (high - low) / (size - 2 * MARGIN - 1)
        return cls(low - MARGIN * spacing, spacing, size, reach)

    def adapted(
        self, items: Items, populations: Populations, sharpness: float, is_cramped: bool
    ) -> "Grid":
        """Itself, if it suits these estimates and what the last pass over the data found."""
        low, high = _span(populations, self.reach - 0.5)
        margin = MARGIN * self.spacing
        widen = is_cramped and self.reach < _FARTHEST_REACH
        too_coarse = sharpness > SHARPEST or self.spacing > _coarsest(items, populations)
        moved = low < self.low + margin or high > self.low + (self.size - 1) * self.spacing - margin
        if not (widen or moved or (too_coarse and self.size < MOST_NODES)):
            return self
        spacing = self.spacing * math.sqrt(0.75 * SHARPEST / max(sharpness, 1e-9))
        return self.covering(items, populations, self.reach * (1.25 if widen else 1), spacing)

    def log_weights(self, populations: Populations) -> Floats:
        """(populations, nodes)"""
        return populations.log_density(self.nodes) + math.log(self.spacing)


def _span(populations: Populations, reach: float) -> tuple[float, float]:
    pairs = list(zip(populations.mean.tolist(), populations.sd.tolist(), strict=True))
    return min(m - reach * sd for m, sd in pairs), max(m + reach * sd for m, sd in pairs)


def _coarsest(items: Items, populations: Populations) -> float:
    steepness = np.abs(items.slopes)
    for block in items.layout.blocks:
        if block.family.is_exponential and block.n_categories > 3:
            intercepts = items.values[block.items, 1 : block.n_categories]
            steepness[block.items] *= _abruptness(np.ascontiguousarray(intercepts))
    for_items = _STEEPEST / max(float(steepness.max()), 1e-9)
    return min(_COARSEST * min(populations.sd.tolist()), for_items)


@kernel
def _abruptness(intercepts: Floats) -> Floats:
    """How much steeper than its slope each partial credit item can be. Many steps overlap; and
    where they are out of order, the likeliest score leaps over a whole run of categories."""
    n_items, n_steps = intercepts.shape
    found = np.full(n_items, max(np.sqrt(n_steps) / 1.8, 1.0))
    sums, lengths = np.empty(n_steps), np.empty(n_steps)
    for item in range(n_items):
        last = -1
        for step in range(n_steps):  # pools adjacent violators
            last += 1
            sums[last], lengths[last] = intercepts[item, step], 1
            while last and sums[last] / lengths[last] > sums[last - 1] / lengths[last - 1]:
                last -= 1
                sums[last] += sums[last + 1]
                lengths[last] += lengths[last + 1]
            found[item] = max(found[item], lengths[last] / 2)
    return found
