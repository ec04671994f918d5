"""Signs that a fitted logistic mixture should not be taken at its word."""

from math import sqrt

import numpy as np

from ogive_engine.arrays import Floats, Mask, any_along
from ogive_engine.errors import name_some, quoted
from ogive_engine.mixtures.logistic.analysis import MAX_CONDITION, identification_warnings
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.mixtures.logistic.measurements import Measurements
from ogive_engine.mixtures.logistic.table import Table
from ogive_engine.schema.base import Notice
from ogive_engine.schema.logistic_mixtures import Conditioning

# A correlation draws a warning if it is this far from ½, and by this many standard errors.
_CORRELATION_GAP, _CORRELATION_ERRORS = 0.2, 4
# A row is an outlier if the model puts any value that far out with less than this probability.
_OUTLIER_CHANCE = 1e-4


def member_correlations(
    mixture: Mixture, data: Measurements, memberships: Floats
) -> tuple[list[float | None], list[Notice]]:
    """Each component's correlation farthest from ½, over the rows that have both columns."""
    size, dimensions = mixture.locations.shape
    if dimensions == 1:
        return [None] * size, []
    first, second = np.triu_indices(dimensions, 1)
    seen = (~np.isnan(data.values.T)).astype(float)
    found: list[float | None] = []
    warnings = []
    for i, held in enumerate(memberships * data.mass):
        z = (
            np.nan_to_num(data.values.T - mixture.locations[i, :, None])
            / mixture.scales[i, :, None]
        )
        n = (seen * held) @ seen.T + 1e-300
        mean, square = (z * held) @ seen.T / n, (z * z * held) @ seen.T / n
        sd = np.sqrt(np.maximum(square - mean**2, 1e-12))
        pairs = (((z * held) @ z.T / n - mean * mean.T) / (sd * sd.T))[first, second].clip(-1, 1)
        counts = n[first, second]
        gaps = np.abs(pairs - 0.5) * (counts > 2)
        found.append(pairs[gaps.argmax()] if gaps.any() else None)
        # At ½, a correlation's standard error is a little over (1 − ½²)/√n.
        gaps *= gaps * np.sqrt(counts) > _CORRELATION_ERRORS * 0.8
        if gaps[worst := gaps.argmax()] > _CORRELATION_GAP:
            message = (
                f"Within component {i + 1}, {quoted(data.columns[first[worst]])} and "
                f"{quoted(data.columns[second[worst]])} correlate at {pairs[worst]:.2f}, but this "
                "distribution fixes every correlation at 0.5. Components may have been added only "
                "to make up for that, so do not read them as groups."
            )
            remedy = " Try reversing one of the two columns." if pairs[worst] < -0.2 else ""
            warnings.append(Notice(code="correlation_mismatch", message=message + remedy))
    return found, warnings


def fit_identification_warnings(
    conditioning: Conditioning, n_persons: float, mixture: Mixture, errors: Mixture | None
) -> list[Notice]:
    # Sampling noise alone gives a spare component a least eigenvalue of the order of 1/√n.
    warnings = identification_warnings(conditioning, min(MAX_CONDITION, 2 * sqrt(n_persons)))
    if warnings or (errors and (mixture.weights > 2 * errors.weights).all()):
        return warnings
    message = (
        "The mixture is barely identified: the data cannot tell every component's weight from 0. "
        "Use fewer components."
    )
    return [Notice(code="barely_identified", message=message)]


def floor_warnings(at_floor: Mask, table: Table, columns: list[str]) -> list[Notice]:
    warnings = []
    for i in np.flatnonzero(at_floor.any(axis=1)):
        names = [columns[column] for column in sorted(table.order[at_floor[i]])]
        message = (
            f"Component {i + 1} has shrunk to the least scale allowed in {name_some(names)}. It "
            "may be a heap of equal values, such as a ceiling or a code for 'not observed'. "
            "If it is a real, very narrow group, lower `min_scale`."
        )
        warnings.append(Notice(code="scale_at_floor", message=message, items=names))
    return warnings


def outlying(mixture: Mixture, data: Measurements, memberships: Floats) -> Mask:
    """The rows that lie farther from their component than any should."""
    # A margin lies beyond ±z scales with a probability of about 2·exp(−z).
    limit = np.log(2 * len(data.columns) * data.heads.sum() / _OUTLIER_CHANCE)
    own = memberships.argmax(axis=0)
    far = np.abs(data.values - mixture.locations.take(own, 0)) > limit * mixture.scales.take(own, 0)
    return any_along(far) & (data.heads > 0)


def outlier_warnings(n_persons: float) -> list[Notice]:
    """Without their ids, since a warning goes into reports that are handed round."""
    if not n_persons:
        return []
    message = (
        f"Persons far from their component stretch it ({n_persons:,.0f} of them). The table of "
        "persons marks them as `outlier`. Correct their values, or leave them out with "
        "`exclude_persons`."
    )
    return [Notice(code="outliers", message=message)]
