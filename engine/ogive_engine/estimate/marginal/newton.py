"""Newton steps on the observed information, for the fits in which EM crawls.

That happens along ridges: a slope that grows without end, or guessing against difficulty.
"""

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.information import inverse_information, population_scores
from ogive_engine.estimate.marginal.maximization import (
    LONGEST_STEP,
    Problem,
    complete_data_likelihood,
    step_lengths,
)
from ogive_engine.items.priors import log_prior

# A share of the complete-data information is added, so no step is over 1,000 times that of EM.
_DAMPING = 1e-3
# A step that promises less log likelihood than this is a ten-thousandth of a standard error long.
_NO_GAIN = 1e-8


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
    step *= LONGEST_STEP / max(longest, LONGEST_STEP)
    point = problem.pack(items, found.populations)
    point += np.concatenate([step[:n_items].ravel(), step[n_items:, 0], step[n_items:, 1]])
    return found.log_likelihood + float(prior.value.sum()), problem.confine(point)
