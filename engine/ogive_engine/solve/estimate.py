"""What every estimator gives, and how it moves to another scale."""

from dataclasses import dataclass, replace

import numpy as np

from ogive_engine.ability.base import Ability, Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats, Mask
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.raters import Raters
from ogive_engine.solve.covariance import Covariance

# After CML and JML, which assume no population.
NO_ABILITY = Groups.of(Populations.normal(copies=0), 0)


@dataclass(frozen=True, eq=False)
class Estimate:
    items: Items
    ability: Ability
    log_likelihood: float
    n_parameters: int
    iterations: int
    converged: bool
    moving: Mask  # the items that had not settled when iteration stopped
    shrunk: Mask
    unbounded: Mask
    raters: Raters | None = None
    covariance: Covariance | None = None  # whose further values are the ability's
    monte_carlo_error: float | None = None

    @property
    def populations(self) -> Populations:
        return self.ability.populations

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.items, self.ability, self.raters)

    def rescaled(
        self, origin: float | Floats, unit: float | Floats, errors: Floats | None = None
    ) -> "Estimate":
        """On the scales (θ − origin)/unit, with the covariance to match.

        If the origins and units are themselves estimates, `errors` holds their rows of the
        covariance's factor: (2, scales, rank).
        """
        items, ability, raters, scale = (
            self.items,
            self.ability,
            self.raters,
            self.ability.item_scale,
        )
        origin, unit = np.full(ability.n_scales, origin), np.full(ability.n_scales, unit)
        moved = replace(
            self,
            items=items.rescaled(origin[scale], unit[scale]),
            ability=ability.rescaled(origin, unit),
            raters=raters.at(raters.severity / unit[0]) if raters else None,
        )
        if self.covariance is None:
            return moved
        (n_items, width), (blocks, factor, further, method) = items.values.shape, self.covariance
        jacobian = np.tile(np.eye(width), (len(blocks), 1, 1))
        jacobian[:n_items, SLOPE, SLOPE] = unit[scale]
        jacobian[:n_items, items.steps, SLOPE] = np.c_[origin[scale]] * items.has_step
        jacobian[n_items:] /= unit[0]
        factor, further = jacobian @ factor, ability.rescaling_factors(unit)[:, None] * further
        if errors is not None:
            of_items = np.moveaxis(errors[:, scale], 0, -2)
            factor[:n_items] += items.scale_directions().transpose(1, 2, 0) @ of_items
            on_new_scale = errors / unit[:, None]
            further += np.tensordot(
                moved.ability.scale_directions(), on_new_scale, ([0, 1], [0, 1])
            )
            if moved.raters:
                factor[n_items:, 0] -= np.outer(moved.raters.severity, on_new_scale[1, 0])
        blocks = jacobian @ blocks @ jacobian.transpose(0, 2, 1)
        return replace(moved, covariance=Covariance(blocks, factor, further, method))

    def centered_on_items(self, scales: Mask | bool = True) -> "Estimate":
        """With the mean of all thresholds at 0, on each of these `scales`. For slopes of 1."""
        items, n_scales = self.items, self.ability.n_scales
        scale = np.full(len(items), self.ability.item_scale)
        share = (scale == np.arange(n_scales)[:, None])[:, :, None] * items.has_step
        share = share / share.sum(axis=(1, 2), keepdims=True) * np.reshape(scales, (-1, 1, 1))
        origin = -(share * items.intercepts).sum(axis=(1, 2))
        if self.covariance is None:
            return self.rescaled(origin, 1.0)
        blocks, factor = (part[: len(items), items.steps] for part in self.covariance[:2])
        errors = np.zeros((2, n_scales, factor.shape[2]))
        errors[0] = -np.tensordot(share, factor, 2)
        moved = self.rescaled(origin, 1.0, errors)
        if not blocks.any():
            return moved
        # The items' own errors add to that of their mean, and so of everything measured from it.
        own = np.sqrt(np.einsum("sja,jab,sjb->s", share, blocks[:, :, items.steps], share))
        return moved.with_origin_errors(own)

    def with_origin_errors(self, sd: Floats) -> "Estimate":
        """With further, independent errors of where the persons stand on each scale."""
        assert self.covariance is not None
        added = self.ability.scale_directions()[0].T * sd
        blocks, factor, further, method = self.covariance
        factor = np.pad(factor, ((0, 0), (0, 0), (0, len(sd))))
        return replace(
            self, covariance=Covariance(blocks, factor, np.hstack([further, added]), method)
        )

    def centered_on_persons(self, sizes: Floats, origin: Mask, unit: Mask) -> "Estimate":
        """With mean 0 on the scales in `origin`, and SD 1 on those in `unit`, over all persons in
        groups of these `sizes`."""
        union, derivatives = self.ability.union(sizes)
        errors = None
        if self.covariance is not None:
            errors = derivatives @ self.covariance.further * np.stack([origin, unit])[:, :, None]
        return self.rescaled(union.mean * origin, np.where(unit, union.sd, 1.0), errors)
