"""The slope and intercept between two scales, by the four classical methods."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from ogive_engine.arrays import Floats, Mask
from ogive_engine.errors import InputError
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.link.drift import Common
from ogive_engine.link.forms import Form
from ogive_engine.schema.links import LinkMethod, Transformation

_JACKKNIFE_GROUPS = 20
_NODES = np.linspace(-4, 4, 32)

# The slope and the intercept, from the common items that are marked.
Method = Callable[[Mask], Floats]


@dataclass(frozen=True, eq=False)
class Methods:
    ways: dict[LinkMethod, Method]
    target: Items  # the reference's common items
    has_unit: bool
    nodes: Floats

    @classmethod
    def of(cls, moved: Form, reference: Form, common: Common) -> "Methods":
        old, new = moved.items(common[0]), reference.items(common[1])
        has_unit = any(one.result.model.traits.slopes != "one" for one in (moved, reference))
        nodes = reference.population[0] + reference.population[1] * _NODES
        ways: dict[LinkMethod, Method] = {
            "mean_mean": partial(_by_moments, old, new, has_unit, False),
            "mean_sigma": partial(_by_moments, old, new, has_unit, True),
            "haebara": _by_curves(old, new, has_unit, nodes, False),
            "stocking_lord": _by_curves(old, new, has_unit, nodes, True),
        }
        return cls(ways, new, has_unit, nodes)

    @np.errstate(all="ignore")
    def constants(self, method: LinkMethod) -> tuple[float, float]:
        slope, intercept = self.ways[method](np.ones(len(self.target), np.bool_))
        if not (0 < slope < np.inf and np.isfinite(intercept)):
            message = f"The common items do not allow {method!r}: it finds no positive slope."
            raise InputError("not_linked", message)
        return slope, intercept

    @np.errstate(all="ignore")
    def transformations(self) -> dict[LinkMethod, Transformation]:
        size, ways = len(self.target), self.ways.items()
        return {name: one for name, way in ways if (one := _jackknifed(way, size, self.has_unit))}

    def sensitivity(self, method: LinkMethod) -> Floats:
        """How much of a change in the common items' values the method takes for one of the scale's
        origin and unit: (2, items, columns)."""
        items, size = self.target, 1 + self.has_unit
        directions = items.scale_directions()
        # Each method sets two weighted sums of the items' differences to 0.
        if method in ("mean_mean", "mean_sigma"):
            places = -items.intercepts / items.slopes[:, None]
            spread = places - places[items.has_step].mean()
            weights = np.zeros_like(directions)
            weights[:, :, items.steps] = np.array([np.ones_like(spread), spread]) * items.has_step
            weights[:, :, SLOPE] = (weights[:, :, items.steps] * places).sum(axis=2)
            weights /= items.slopes[:, None]
            if method == "mean_mean":
                weights[1] = np.arange(items.layout.width) == SLOPE
        else:
            curves = items.curves(self.nodes)
            change = curves.p[:, :, None] * curves.gradient * np.exp(-0.25 * _NODES**2)
            if method == "haebara":
                by_scale = np.einsum("jkaq,dja->djkq", change, directions)
                weights = np.einsum("djkq,jkaq->dja", by_scale, change)
            else:
                change = np.einsum("k,jkaq->jaq", np.arange(change.shape[1]), change)
                weights = np.einsum("dq,jaq->dja", np.tensordot(directions, change, 2), change)
        inverse = np.linalg.pinv(np.einsum("dja,eja->de", weights[:size], directions[:size]))
        return np.tensordot(np.pad(inverse, (0, 2 - size)), weights, 1)


def _by_moments(old: Items, new: Items, has_unit: bool, by_spread: bool, chosen: Mask) -> Floats:
    old, new = old.take(chosen), new.take(chosen)
    here, there = ((-side.intercepts / side.slopes[:, None])[side.has_step] for side in (old, new))
    slope = there.std() / here.std() if by_spread else old.slopes.mean() / new.slopes.mean()
    slope = slope if has_unit else 1.0
    return np.array([slope, there.mean() - slope * here.mean()])


def _by_curves(old: Items, new: Items, has_unit: bool, nodes: Floats, as_test: bool) -> Method:
    """Least squares over the reference population: of each category's curve, or the test's."""
    root_density, target = np.exp(-0.25 * _NODES**2), new.curves(nodes).p
    first = np.nan_to_num(_by_moments(old, new, has_unit, False, np.ones(len(old), np.bool_)))
    start = np.array([np.log(first[0]) if first[0] > 0 else 0.0, first[1]])[1 - has_unit :]

    def constants(free: Floats) -> Floats:
        return np.array([np.exp(free[0]) if has_unit else 1.0, free[-1]])

    def solve(chosen: Mask) -> Floats:
        some, wanted = old.take(chosen), target[chosen]

        def gaps(free: Floats) -> Floats:
            slope, intercept = constants(free)
            gap = (some.curves((nodes - intercept) / slope).p - wanted) * root_density
            return np.arange(gap.shape[1]) @ gap.sum(axis=0) if as_test else gap.ravel()

        return constants(least_squares(gaps, start, method="lm", xtol=1e-10, ftol=1e-12).x)

    return solve


def _jackknifed(method: Method, n_items: int, has_unit: bool) -> Transformation | None:
    slope, intercept = method(np.ones(n_items, np.bool_))
    if not (0 < slope < np.inf and np.isfinite(intercept)):
        return None
    n_groups = min(n_items, _JACKKNIFE_GROUPS)
    without = [method(np.arange(n_items) % n_groups != group) for group in range(n_groups)]
    errors = [
        se if np.isfinite(se) else None for se in np.sqrt((n_groups - 1) * np.var(without, axis=0))
    ]
    return Transformation(
        slope=slope,
        intercept=intercept,
        se_slope=errors[0] if has_unit else None,
        se_intercept=errors[1],
    )
