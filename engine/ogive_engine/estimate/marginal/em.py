"""EM from a start to the maximum, with shrinkage for the items that need it."""

from dataclasses import dataclass

from ogive_engine.arrays import Floats, Mask, any_along
from ogive_engine.estimate.ascent import TOLERANCE
from ogive_engine.estimate.estimate import Estimate
from ogive_engine.estimate.marginal.climb import climb
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.maximization import (
    Problem,
)
from ogive_engine.estimate.marginal.monte_carlo import climb_by_sampling
from ogive_engine.estimate.marginal.runaways import Runaways
from ogive_engine.estimate.marginal.shrinkage import learn_prior, shrinkable
from ogive_engine.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class MarginalFit:
    """An estimate, with what its standard errors are made from."""

    estimate: Estimate
    problem: Problem
    posteriors: Posteriors
    expectation: Expectation


def fit_marginal(
    problem: Problem,
    posteriors: Posteriors,
    *,
    thin: Mask | None = None,
    start: Floats | None = None,
    max_iterations: int = 1_000,
    tolerance: float = TOLERANCE,
    seed: int | None = None,
    progress: Progress = silent,
) -> MarginalFit:
    """Maximises the marginal likelihood times the priors, by Monte Carlo EM if given a `seed`.

    Given `thin`, those items and any whose estimate proves infinite are shrunk toward the rest.
    """
    given, spent = problem.specification, 0
    point = problem.pack(given.start, problem.starting_populations()) if start is None else start
    shrunk = any_along(shrinkable(given)) & (False if thin is None else thin)
    while True:
        held, error = problem, None
        if shrunk.any():
            held, point, rounds = learn_prior(problem, posteriors, shrunk, point, progress)
            spent += rounds
        watched = any_along(shrinkable(given)) & ~shrunk & (thin is not None)
        runaway = Runaways(held, posteriors, watched)
        left = max(max_iterations - spent, 1)
        if seed is None:
            summit = climb(held, posteriors, point, left, tolerance, progress, runaway)
        else:
            summit, error = climb_by_sampling(held, posteriors, point, seed, left, progress)
        found, spent = summit.step.state, spent + summit.iterations
        if not runaway(found):
            break
        shrunk, point = shrunk | runaway.items, summit.point.copy()
        problem.unpack(point)[0].values[runaway.items] = given.start.values[runaway.items]
        point = problem.confine(point)
        posteriors.restart(*problem.unpack(point))

    unbounded = any_along(problem.at_bounds(found.items) & shrinkable(given))
    estimate = Estimate(
        found.items,
        found.populations,
        found.log_likelihood,
        n_parameters=given.constraints.n_free + int(problem.free.sum()),
        iterations=spent,
        converged=summit.converged,
        moving=summit.still_moving(found.items.values.shape),
        shrunk=shrunk,
        unbounded=unbounded,
        monte_carlo_error=error,
    )
    return MarginalFit(estimate, held, posteriors, found)
