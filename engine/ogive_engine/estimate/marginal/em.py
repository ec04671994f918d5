"""EM from a start to the maximum, with shrinkage for the items that need it."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.estimate.ascent import TOLERANCE, Step, Summit, ascend
from ogive_engine.estimate.estimate import Estimate
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.maximization import (
    Problem,
    complete_data_likelihood,
    maximize,
)
from ogive_engine.estimate.marginal.newton import SUSPECT_SLOPE, newton_step, runaway_slopes
from ogive_engine.items.families import SLOPE
from ogive_engine.items.priors import ItemDistribution
from ogive_engine.progress import Progress, silent

_TURN = 25  # iterations
# The learned distribution is settled once a round moves it by less than this share of its SD.
_SETTLED = 0.01
_MOST_LEARNING_ROUNDS = 40
# Monte Carlo EM grows its sample by half in each iteration, up to this many draws per person.
_MOST_DRAWS = 20_000
_AVERAGED = 12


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
    shrunk = _varies(problem).any(axis=1) & (False if thin is None else thin)
    while True:
        held, error = problem, None
        if shrunk.any():
            held, point, rounds = _learn_prior(problem, posteriors, shrunk, point, progress)
            spent += rounds
        watched = _varies(problem).any(axis=1) & ~shrunk & (thin is not None)
        runaway = _Runaways(held, posteriors, watched)
        options = {"max_iterations": max(max_iterations - spent, 1), "progress": progress}
        if seed is None:
            summit = _climb(held, posteriors, point, tolerance, runaway, **options)  # type: ignore[arg-type]
        else:
            summit, error = _sample(held, posteriors, point, seed, **options)  # type: ignore[arg-type]
        found, spent = summit.step.state, spent + summit.iterations
        if not runaway(found):
            break
        shrunk, point = shrunk | runaway.items, summit.point.copy()
        restarted = problem.unpack(point)
        restarted[0].values[runaway.items] = given.start.values[runaway.items]
        posteriors.restart(*problem.unpack(point := problem.confine(point)))

    unbounded = (problem.at_bounds(found.items) & _varies(problem)).any(axis=1)
    change = np.abs(problem.unpack(summit.step.proposal)[0].values - found.items.values).max(axis=1)
    estimate = Estimate(
        found.items,
        found.populations,
        found.log_likelihood,
        n_parameters=given.constraints.n_free + int(problem.free.sum()),
        iterations=spent,
        converged=summit.converged,
        moving=(change >= min(tolerance, 0.1 * change.max())) & (not summit.converged),
        shrunk=shrunk,
        unbounded=unbounded,
        monte_carlo_error=error,
    )
    return MarginalFit(estimate, held, posteriors, found)


class _Runaways:
    """Watches for estimates that are infinite, or as good as, to stop the chase early."""

    def __init__(self, problem: Problem, posteriors: Posteriors, watched: Mask) -> None:
        self._problem, self._posteriors, self._watched = problem, posteriors, watched
        self._next_look = SUSPECT_SLOPE / problem.specification.spread
        self.items = np.zeros_like(watched)

    def __call__(self, found: Expectation) -> bool:
        if self.items.any() or not self._watched.any():
            return bool(self.items.any())
        steepest = np.abs(found.items.slopes[self._watched]).max()
        if steepest > self._next_look:
            self._next_look = 1.1 * steepest
            self.items = runaway_slopes(self._problem, self._posteriors, found) & self._watched
        at_bounds = self._problem.at_bounds(found.items)[:, : found.items.steps.stop]
        self.items |= at_bounds.any(axis=1) & self._watched
        return bool(self.items.any())


def _climb(
    problem: Problem,
    posteriors: Posteriors,
    start: Floats,
    tolerance: float,
    stop: _Runaways,
    max_iterations: int,
    progress: Progress,
) -> Summit[Expectation]:
    """EM, which nearly always arrives; if it is slow, Newton and EM take turns."""

    def by_em(point: Floats) -> Step[Expectation]:
        found = posteriors.expect(*problem.unpack(point))
        return Step(*maximize(problem, found), found)

    def by_newton(point: Floats) -> Step[Expectation]:
        found = posteriors.expect(*problem.unpack(point))
        return Step(*newton_step(problem, posteriors, found), found)

    spent, turns = 0, cycle([by_em, by_newton])
    while True:
        evaluate = next(turns)
        summit = ascend(
            evaluate,
            start,
            min(_TURN, max_iterations - spent),
            confine=problem.confine,
            adapt=posteriors.adapt,
            stop=stop,
            extrapolate=evaluate is by_em,
            tolerance=tolerance,
            progress=progress,
        )
        start, spent = summit.point, spent + summit.iterations
        if summit.converged or spent >= max_iterations or stop(summit.step.state):
            return summit._replace(iterations=spent)


def _sample(
    problem: Problem,
    posteriors: Posteriors,
    start: Floats,
    seed: int,
    max_iterations: int,
    progress: Progress,
) -> tuple[Summit[Expectation], float]:
    """Monte Carlo EM: the same two steps, with draws in place of each posterior.

    The sample grows until it is large; the run ends when the last iterates show no trend beyond
    their noise. Gives their mean, and the largest SD among them as the Monte Carlo error.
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


def _varies(problem: Problem) -> Mask:
    """The slopes and intercepts that each item has for itself: (items, columns)."""
    given = problem.specification
    varies = given.constraints.own.any(axis=2)
    varies[:, given.start.steps.stop :] = False
    varies[given.located, given.start.steps] = False
    return varies  # type: ignore[return-value]


def _learn_prior(
    problem: Problem, posteriors: Posteriors, shrunk: Mask, point: Floats, progress: Progress
) -> tuple[Problem, Floats, int]:
    """Settles the distribution of the items, so that it can then be held as a prior.

    Meanwhile the prior moves with the scale and does not resist it. Were it to resist, thousands of
    thin items would pull the slopes down and spread the abilities out to make up for it.
    """
    given, varies = problem.specification, _varies(problem)
    learned = vague = ItemDistribution.vague(given.start, given.spread)
    scale_is_open = ~problem.free[:, 0]
    for rounds in range(1, _MOST_LEARNING_ROUNDS + 1):
        progress("learning the items' distribution", rounds / _MOST_LEARNING_ROUNDS)
        found = posteriors.expect(*problem.unpack(point))
        posteriors.adapt(found)
        before, likelihood = learned, complete_data_likelihood(found)
        if rounds > 1:
            learned = learned.refined(vague, found.items.values, likelihood, varies)
        prior = learned.prior(varies & shrunk[:, None])
        held = replace(problem, priors=[*problem.priors, prior])
        point = maximize(held, found)[1]
        if scale_is_open.any() and not given.anchored.any() and not problem.free[0, 0]:
            point, learned = _restandardize(problem, found, point, learned, bool(scale_is_open[1]))
        moved = np.abs(np.subtract(learned, before)) / learned.sd
        if rounds > 2 and moved.max() < _SETTLED:
            break
    prior = learned.prior(varies & shrunk[:, None])
    return replace(problem, priors=[*problem.priors, prior], is_shrinking=True), point, rounds


def _restandardize(
    problem: Problem, found: Expectation, point: Floats, learned: ItemDistribution, stretch: bool
) -> tuple[Floats, ItemDistribution]:
    share = found.occupancy[0] / found.occupancy[0].sum()
    origin = float(share @ found.grid.nodes)
    unit = float(np.sqrt(share @ (found.grid.nodes - origin) ** 2)) if stretch else 1.0
    items, populations = problem.unpack(point)
    moved = np.where(problem.free, populations.rescaled(origin, unit), populations)
    mean, sd = learned.mean.copy(), learned.sd.copy()
    mean[items.steps] += origin * mean[SLOPE]
    mean[SLOPE], sd[SLOPE] = unit * mean[SLOPE], unit * sd[SLOPE]
    point = problem.pack(items.rescaled(origin, unit), type(populations)(*moved))
    return point, ItemDistribution(mean, sd)
