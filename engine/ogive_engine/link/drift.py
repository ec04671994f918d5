"""Sets two calibrations of the common items against each other, as anchors are against data."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from ogive_engine.arrays import Floats
from ogive_engine.diagnose.displacement import MATERIAL_DRIFT, Evidence, drifted
from ogive_engine.items.families.base import LOGITS_PER_UNIT
from ogive_engine.link.forms import Form
from ogive_engine.schema.results import ItemEstimate

Common = tuple[Sequence[ItemEstimate], Sequence[ItemEstimate]]  # the moved ones, the reference's


def drifted_items(moved: Form, reference: Form, common: Common) -> dict[str, float]:
    """How much harder each has become, against the sound ones."""
    slope = np.median(np.abs(reference.items(common[1]).slopes))
    least = MATERIAL_DRIFT / (slope * LOGITS_PER_UNIT[reference.result.model.link_function])
    found = drifted(_evidence(moved, reference, common), float(least))
    return {common[0][at].id: float(shift) for at, shift in found.items()}


def disagreement(moved: Form, reference: Form, common: Common) -> Floats:
    """The covariance that the choice of common items adds to the link's origin and unit.

    It counts only where they differ by more than chance: else its noise would widen every interval.
    """
    evidence, size = _evidence(moved, reference, common), len(common[0])
    shift, se = evidence.displacements(np.ones(size, np.bool_))
    if chdtrc(size - 1, np.nansum((shift / se) ** 2) * (size - 1) / size) > 0.05:
        return np.zeros((2, 2))
    variances, axes = np.linalg.eigh(evidence.link_covariance())
    return axes * variances.clip(0) @ axes.T  # type: ignore[no-any-return]


def _evidence(moved: Form, reference: Form, common: Common) -> Evidence:
    here, there = moved.items(common[0]), reference.items(common[1])
    precision = np.linalg.pinv(moved.covariance(common[0]) + reference.covariance(common[1]), 1e-10)
    origin, unit = here.at((here.values + there.values) / 2).scale_directions()
    ways = np.stack([-origin, origin, unit], 1)
    gradient = np.einsum("jwa,jab,jb->jw", ways, precision, here.values - there.values)
    everywhere = np.ones(len(here))
    return Evidence(
        gradient, ways @ precision @ ways.transpose(0, 2, 1), everywhere, everywhere > 0
    )
