"""What is to be maximised, and over what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import Ability, Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Ints, Mask, any_along
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import ItemErrors, Items
from ogive_engine.items.priors import GaussianPrior, Prior, slope_terms
from ogive_engine.items.raters import Raters
from ogive_engine.items.specification import Specification

# Beyond these, in units of the population's SD, an estimate counts as infinite.
STEEPEST_SLOPE = 12.0
_FARTHEST_INTERCEPT = 40.0
_FARTHEST_EXTRA = _FARTHEST_SEVERITY = 12.0


class LearnedPriors(NamedTuple):
    """Those that `shrinkage` learns from the estimates themselves."""

    items: GaussianPrior
    severity_precision: Floats  # (raters,), about 0


@dataclass(frozen=True, eq=False)
class Model:
    """Items, a model of ability and any raters, each at its starting values, and the priors.

    A *point* is all their values as one vector: the items', the severities, and the ability's.
    """

    specification: Specification
    ability: Ability
    priors: Sequence[Prior] = ()
    raters: Raters | None = None
    learned: LearnedPriors | None = None

    @classmethod
    def of_groups(
        cls,
        specification: Specification,
        group: Ints | int,
        priors: Sequence[Prior] = (),
        start: Populations | None = None,
    ) -> "Model":
        """With a population for each `group`, as `Groups.of` takes it. The first sets whatever
        part of the scale the items leave open."""
        n_groups = 1 if isinstance(group, int) else int(group.max()) + 1
        if start is None:
            start = Populations.normal(specification.center, specification.spread, n_groups)
        free = np.ones((2, len(start.mean)), np.bool_)
        free[:, 0] = specification.origin_is_fixed, specification.unit_is_fixed
        return cls(specification, Groups.of(start, group, free), priors)

    @cached_property
    def start(self) -> Parameters:
        return Parameters(self.specification.start, self.ability, self.raters)

    @cached_property
    def item_priors(self) -> Sequence[Prior]:
        return [*self.priors, *self.of_thin_items]

    @property
    def of_thin_items(self) -> list[Prior]:
        learned = [self.learned.items] if self.learned else []
        return [*learned, *slope_terms(self.specification.start)]

    @cached_property
    def severity_precision(self) -> Floats:
        learned = self.learned
        return np.zeros(len(self.raters or ())) if learned is None else learned.severity_precision

    @property
    def n_parameters(self) -> int:
        n_severities = self.raters.n_free if self.raters else 0
        return self.specification.constraints.n_free + n_severities + int(self.ability.free.sum())

    def pack(self, parameters: Parameters) -> Floats:
        severities = [parameters.raters.severity] if parameters.raters else []
        parts = parameters.items.values.ravel(), *severities, parameters.ability.values
        return np.concatenate(parts)

    def unpack(self, point: Floats) -> Parameters:
        items, first = self.specification.start, len(point) - len(self.ability.values)
        return Parameters(
            items.at(point[: items.values.size].reshape(items.values.shape)),
            self.ability.at(point[first:]),
            self.raters.at(point[items.values.size : first]) if self.raters else None,
        )

    def confined(self, parameters: Parameters) -> Parameters:
        """The nearest that are within bounds and obey the constraints."""
        given, raters = self.specification, parameters.raters
        values = np.minimum(np.maximum(parameters.items.values, -self._bounds), self._bounds)
        items = given.start.at(values).admissible()
        if self.has_ties:
            change = given.constraints.project(items.values - given.start.values)
            items = items.at(given.start.values + change)
        if raters and self.raters:
            farthest = _FARTHEST_SEVERITY * given.spread
            severity = raters.severity.clip(-farthest, farthest)
            severity -= severity.mean() * raters.are_centered
            raters = raters.at(np.where(raters.is_held, self.raters.severity, severity))
        return Parameters(items, parameters.ability.confined(self.ability), raters)

    def confine(self, point: Floats) -> Floats:
        return self.pack(self.confined(self.unpack(point)))

    def of_items(self, chosen: Ints) -> "Model":
        """As far as it bears on the steps of these items."""
        learned = [self.learned.items] if self.learned else []
        priors = [prior.take(chosen) for prior in (*self.priors, *learned)]
        return Model(self.specification.take(chosen), self.ability, priors)

    @cached_property
    def _bounds(self) -> Floats:
        """On the size of each of the items' values."""
        given = self.specification
        bounds = np.full(given.start.values.shape, _FARTHEST_EXTRA)
        bounds[:, SLOPE] = STEEPEST_SLOPE / given.spread
        bounds[:, given.start.steps] = _FARTHEST_INTERCEPT + bounds[0, SLOPE] * abs(given.center)
        bounds[given.located, given.start.steps] = np.inf
        bounds[~given.constraints.movable] = np.inf
        return bounds

    @cached_property
    def _near_bounds(self) -> Floats:
        return 0.98 * self._bounds

    def at_bounds(self, items: Items) -> Mask:
        """(items, columns)"""
        return np.abs(items.values) >= self._near_bounds

    def pressing(self, items: Items, gradient: Floats) -> Mask:
        """The values that press on their bounds."""
        return self.at_bounds(items) & (items.values * gradient > 0)

    def active_bounds(self, items: Items, gradient: Floats) -> Floats:
        """An information so large that each value which presses on its bound stays there."""
        pressing = self.pressing(items, gradient)
        return 1e12 * pressing[:, None, :] * np.eye(pressing.shape[1])

    @cached_property
    def has_ties(self) -> bool:
        """Whether rescaling or clipping the items could break a constraint."""
        given = self.specification
        movable, shared = given.constraints.movable, given.constraints.shared
        return bool(
            given.anchored.any()
            or (movable[:, given.start.steps] != given.start.has_step).any()
            or movable[:, SLOPE].any() != movable[:, SLOPE].all()
            or (shared if self.ability.n_scales > 1 else shared[:, given.start.steps]).any()
        )

    @cached_property
    def scale_items(self) -> Mask:
        """The items on each scale: (scales, items)."""
        scale = np.full(len(self.specification.start), self.ability.item_scale)
        return scale == np.arange(self.ability.n_scales)[:, None]  # type: ignore[no-any-return]

    @cached_property
    def stretchable(self) -> Mask:
        """The scales whose unit parameter expansion can change. Severities belong to all scales."""
        has_slope = any_along(self.scale_items & self.specification.constraints.movable[:, SLOPE])
        return has_slope & (self.raters is None)

    def scale_directions(self, items: Items) -> Floats:
        """How a move of each scale would move the items: (2 × scales, items, columns)."""
        directions = items.scale_directions()
        if self.ability.n_scales == 1:
            return directions
        return (directions[:, None] * self.scale_items[:, :, None]).reshape(-1, *items.values.shape)

    def free_part(self, directions: Floats) -> Floats:
        """Of each of these moves of the items."""
        constraints = self.specification.constraints
        if not self.has_ties:
            return directions * constraints.movable
        return np.stack([constraints.project(direction) for direction in directions])

    def averaging_over(self, errors: ItemErrors | None, severities: Floats | None) -> "Model":
        """With curves averaged over these errors of the items, and variances of the raters."""
        start = replace(self.specification.start, errors=errors)
        raters = replace(self.raters, variance=severities) if self.raters else None
        return replace(self, specification=self.specification.starting_at(start), raters=raters)
