"""The covariance of a changing fit's working values, dynamics included."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.solve.covariance import (
    Covariance,
    Free,
    blockwise_covariance,
    full_covariance,
)
from ogive_engine.solve.sandwich import sandwich

# Each product with the information costs a pass over the answers. This many answers may be spent
# on forming it whole.
_MOST_WORK = 10_000_000
_MOST_STEPS = 8  # of the search for weak directions, which starts from the likely ones
_NUDGE = 1e-5
_MOST_SAMPLES, _MOST_ENTRIES = 2_000, 10_000_000


def changing_covariance(fit: ChangingFit, unit: Ints | None) -> Covariance:
    """From differences of the exact gradient. Given each learner's independent `unit`, a sandwich.

    The dynamics' spreads and retentions count as known, as the items' prior does. What they add is
    small, since they hardly bear on any mean.
    """
    # Growth is in doubt even where none was assumed.
    posterior = replace(fit.summit.climbed, free=np.ones_like(fit.summit.climbed.free))
    point, dynamics = posterior.at(fit.summit.point.vector, True), fit.likelihood.dynamics
    constraints, size = posterior.specification.constraints, point.found.by_items.size
    free = Free(constraints, np.append(dynamics.moves_means, fit.groups.free))
    is_free = np.append(constraints.movable, free.further)
    scale = np.append(np.ones(size), posterior.further_sd(point.vector))

    def times(vectors: Floats) -> Floats:
        images = np.zeros_like(vectors)
        for at in np.flatnonzero(vectors.any(axis=0)).tolist():
            nudge = _NUDGE / np.abs(vectors[:, at] / scale).max()
            moved = posterior.at(point.vector + nudge * vectors[:, at])
            images[:, at] = (point.gradient - moved.gradient) / nudge
        return images

    if is_free.sum() * (len(fit.log.run.item) + 5_000) <= _MOST_WORK:
        information = times(np.diag(is_free.astype(np.float64)))
        covariance = full_covariance((information + information.T) / 2, free)
    else:
        blocks = point.found.information + point.prior.information
        of_further = np.diag(posterior.further_information(point.vector))
        start = _weak_directions(fit, free)
        covariance = blockwise_covariance(
            blocks, of_further, free, times, start, times(start), _MOST_STEPS
        )
    if unit is None:
        return covariance
    # Units are pooled into samples, whose gradients vary as the sum of their members' do.
    n_samples = max(min(_MOST_SAMPLES, _MOST_ENTRIES // len(is_free)), 50)
    samples = posterior.sample_gradients(point.vector, unit, n_samples)
    scores = np.array([np.append(own.by_items, own.by_further) for own in samples])
    scores = (scores - scores.mean(axis=0)) * np.sqrt(len(scores) / max(len(scores) - 1, 1))
    # The dynamics' prior is doubt that no sample shows, and all of it where the order is rigid.
    of_prior = np.diag(1 / scale[size:])[free.further]
    scores = np.vstack([scores, np.pad(of_prior, ((0, 0), (size, 0)))])
    return sandwich(covariance, csr_array(scores), point.prior.information)


def _weak_directions(fit: ChangingFit, free: Free) -> Floats:
    """The scale's origin and unit, the stages of growth, practice, and the groups."""
    places, size = fit.likelihood.dynamics.places, free.n_of_rows
    items = fit.summit.climbed.unpack(fit.summit.point.vector)[0]
    further = np.eye(len(free.further))
    named = [places[name] for name in ("growth", "practice", "pause_growth") if name in places]
    of_groups = further[fit.likelihood.dynamics.size :][fit.groups.free][:8]
    rows = np.vstack([*(further[place] for place in named), of_groups])
    of_scale = [free.rows.project(direction).ravel() for direction in items.scale_directions()]
    both = np.pad(of_scale, ((0, 0), (0, len(further)))), np.pad(rows, ((0, 0), (size, 0)))
    return np.vstack(both).T.copy()
