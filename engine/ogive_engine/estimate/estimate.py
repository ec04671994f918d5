"""What every estimator gives, and how it moves to another scale."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ogive_engine.arrays import Floats, Mask
from ogive_engine.items.families import SLOPE
from ogive_engine.items.parameters import Items, Populations


class Covariance(NamedTuple):
    """Block-diagonal `blocks` plus `factor @ factor.T`, which need never be formed.

    Rows are the items, then the populations, whose first two columns are the mean and the SD.
    """

    blocks: Floats  # (rows, columns, columns)
    factor: Floats  # (rows, columns, rank)
    method: str

    @classmethod
    def from_factor(cls, factor: Floats, method: str) -> "Covariance":
        return cls(np.zeros((*factor.shape[:2], factor.shape[1])), factor, method)

    def within_rows(self) -> Floats:
        """(rows, columns, columns)"""
        return self.blocks + self.factor @ self.factor.transpose(0, 2, 1)


def inverse_factor(information: Floats, meat: Floats | None = None) -> Floats:
    """U with UUᵀ = I⁻¹, or I⁻¹·meat·I⁻¹. A direction without information gets a huge variance."""
    if not len(information):
        return information
    upper, failed = lapack.dpotrf(information)
    if failed:
        values, vectors = np.linalg.eigh(information)
        factor = vectors / np.sqrt(np.maximum(np.abs(values), 1e-10))
    else:
        factor = lapack.dtrtri(upper)[0]
    if meat is not None:
        values, vectors = np.linalg.eigh(factor.T @ meat @ factor)
        factor = factor @ (vectors * np.sqrt(np.maximum(values, 0)))
    return factor  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Estimate:
    items: Items
    populations: Populations  # empty after CML and JML, which assume none
    log_likelihood: float
    n_parameters: int
    iterations: int
    converged: bool
    moving: Mask  # the items that had not settled when iteration stopped
    shrunk: Mask
    unbounded: Mask
    covariance: Covariance | None = None
    monte_carlo_error: float | None = None

    def rescaled(self, origin: float, unit: float, sensitivity: Floats | None = None) -> "Estimate":
        """On the scale (θ − origin)/unit, with the covariance to match.

        If the origin and unit are themselves estimates, `sensitivity` holds their derivatives by
        every parameter: (2, rows, columns).
        """
        items, populations = self.items, self.populations.rescaled(origin, unit)
        moved = replace(self, items=items.rescaled(origin, unit), populations=populations)
        if self.covariance is None:
            return moved
        n_items, width = items.values.shape
        blocks, factor, method = self.covariance
        jacobian = np.tile(np.eye(width), (len(blocks), 1, 1))
        jacobian[:n_items, SLOPE, SLOPE] = unit
        jacobian[:n_items, items.steps, SLOPE] = origin * items.has_step
        jacobian[n_items:] /= unit
        moved_factor = jacobian @ factor
        if sensitivity is not None:
            ways = np.zeros(sensitivity.shape)
            ways[:, :n_items] = items.scale_directions()
            ways[0, n_items:, 0] = -1 / unit
            ways[1, n_items:, :2] = -np.stack(populations, axis=1) / unit
            shifts = sensitivity.reshape(2, -1) @ factor.reshape(len(factor) * width, -1)
            moved_factor += (ways.reshape(2, -1).T @ shifts).reshape(factor.shape)
        blocks = jacobian @ blocks @ jacobian.transpose(0, 2, 1)
        return replace(moved, covariance=Covariance(blocks, moved_factor, method))

    def centered_on_items(self) -> "Estimate":
        """With the mean of all thresholds at 0. For slopes of 1."""
        items = self.items
        share = items.has_step / items.has_step.sum()
        sensitivity = np.zeros((2, len(items) + len(self.populations.mean), items.values.shape[1]))
        sensitivity[0, : len(items), items.steps] = -share
        return self.rescaled(-float((share * items.intercepts).sum()), 1.0, sensitivity)

    def centered_on_persons(self, sizes: Floats, standardize: bool) -> "Estimate":
        """With mean 0, and SD 1 if asked, in the union of the populations taken in these sizes."""
        (mean, sd), share = self.populations.pooled(sizes), sizes / sizes.sum()
        sensitivity = np.zeros((2, len(self.items) + len(sizes), self.items.values.shape[1]))
        sensitivity[0, len(self.items) :, 0] = share
        if standardize:
            spread = np.stack([self.populations.mean - mean, self.populations.sd], axis=1)
            sensitivity[1, len(self.items) :, :2] = share[:, None] * spread / sd
        return self.rescaled(mean, sd if standardize else 1.0, sensitivity)
