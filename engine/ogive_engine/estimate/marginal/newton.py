"""Newton steps on the observed information, for the fits in which EM crawls.

That happens along ridges: a slope that grows without end, or guessing against difficulty.
"""

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.information import inverse_information, population_scores
from ogive_engine.estimate.marginal.maximization import (
    Problem,
    complete_data_likelihood,
    step_lengths,
)
from ogive_engine.items.families import SLOPE
from ogive_engine.items.priors import log_prior

# A share of the complete-data information is added, so no step is over 1,000 times that of EM.
_DAMPING = 1e-3
_LONGEST_STEP = 2.5
# A step that promises less log likelihood than this is a ten-thousandth of a standard error long.
_NO_GAIN = 1e-8
# From this slope on, in units of the population's SD, an estimate may be on its way to infinity.
SUSPECT_SLOPE = 5.0


def newton_step(
    problem: Problem, posteriors: Posteriors, found: Expectation
) -> tuple[float, Floats]:
    """The log posterior at the point of `found`, and the packed point that Newton moves to."""
    items, n_items = found.items, len(found.items)
    likelihood, prior = complete_data_likelihood(found), log_prior(problem.priors, items)
    of_populations = np.einsum("gq,gaq->ga", found.occupancy, population_scores(found))
    gradient = np.concatenate([likelihood.gradient + prior.gradient, of_populations])
    damping = _DAMPING * likelihood.information + problem.holding(items, gradient[:n_items])
    blocks, factor, _ = inverse_information(problem, posteriors, found, damping=damping)
    step = np.einsum("jab,jb->ja", blocks, gradient) + factor @ np.tensordot(gradient, factor, 2)
    if np.vdot(gradient, step) < _NO_GAIN:
        step[:] = 0
    longest = max(step_lengths(problem, step[:n_items]).max(), 5 * np.abs(step[n_items:]).max())
    step *= _LONGEST_STEP / max(longest, _LONGEST_STEP)
    point = problem.pack(items, found.populations)
    point += np.concatenate([step[:n_items].ravel(), step[n_items:, 0], step[n_items:, 1]])
    return found.log_likelihood + float(prior.value.sum()), problem.confine(point)


def runaway_slopes(problem: Problem, posteriors: Posteriors, found: Expectation) -> Mask:
    """The steep items that the data cannot tell from a step: 1/slope is within two SEs of 0."""
    slopes = np.abs(found.items.slopes)
    is_steep = slopes * problem.specification.spread > SUSPECT_SLOPE
    if not is_steep.any():
        return is_steep
    damping = _DAMPING * complete_data_likelihood(found).information
    own = inverse_information(problem, posteriors, found, dense=False, damping=damping).blocks
    return is_steep & (slopes**2 < 4 * own[: len(slopes), SLOPE, SLOPE])  # type: ignore[no-any-return]
