"""Monte Carlo EM: the same two steps, with draws in place of each posterior."""

from collections import deque

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.estimate.ascent import TOLERANCE, Step, Summit
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.maximization import Problem, maximize
from ogive_engine.progress import Progress

_MOST_DRAWS = 20_000  # per person
_AVERAGED = 12  # iterates


def climb_by_sampling(
    problem: Problem,
    posteriors: Posteriors,
    start: Floats,
    seed: int,
    max_iterations: int,
    progress: Progress,
) -> tuple[Summit[Expectation], float]:
    """The sample grows by half in each iteration until it is large.

    The run ends when the last iterates show no trend beyond their noise. Gives their mean, and the
    largest SD among them as the Monte Carlo error.
    """
    generator, point, n_draws = np.random.default_rng(seed), start, 10
    # Dealt out by likelihood and not by row, so that the order of the rows changes nothing.
    order = np.argsort(posteriors.settled(*problem.unpack(point)).log_marginal.round(7))
    recent: deque[Floats] = deque(maxlen=_AVERAGED)
    iterations, converged, uniform = 0, False, np.empty(len(order))
    while iterations < max_iterations and not converged:
        progress("estimating", float(np.log(n_draws) / np.log(_MOST_DRAWS)))
        uniform[order] = generator.random(len(order))
        found = posteriors.expect(*problem.unpack(point), sample=(n_draws, uniform))
        posteriors.adapt(found)
        point, iterations = maximize(problem, found)[1], iterations + 1
        recent.append(point)
        if n_draws == _MOST_DRAWS:
            steps = np.diff(recent, axis=0)
            trend, noise = np.abs(steps.mean(axis=0)), steps.std(axis=0)
            converged = bool((trend <= 0.5 * noise + TOLERANCE).all())
        n_draws = min(n_draws * 3 // 2, _MOST_DRAWS)
    point = np.mean(recent, axis=0)
    found = posteriors.settled(*problem.unpack(point))
    summit = Summit(point, Step(*maximize(problem, found), found), iterations, converged)
    return summit, float(np.std(recent, axis=0).max())
