"""Takes a problem to its maximum: by EM, and by Newton steps where EM is slow."""

from collections.abc import Callable
from itertools import cycle

from ogive_engine.arrays import Floats
from ogive_engine.estimate.ascent import Step, Summit, ascend
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.grid import MOST_NODES
from ogive_engine.estimate.marginal.maximization import Problem, maximize
from ogive_engine.estimate.marginal.newton import newton_step
from ogive_engine.progress import Progress

_TURN = 25  # iterations


def climb_by_em(
    problem: Problem,
    posteriors: Posteriors,
    start: Floats,
    max_iterations: int,
    tolerance: float,
    progress: Progress,
    stop: Callable[[Expectation], bool] = lambda found: False,
    *,
    newton: bool = False,
) -> Summit[Expectation]:
    """With `newton`, a Newton step on the whole likelihood replaces the M-step."""

    def evaluate(point: Floats) -> Step[Expectation]:
        found = posteriors.expect(*problem.unpack(point))
        step = newton_step(problem, posteriors, found) if newton else maximize(problem, found)
        return Step(*step, found)

    return ascend(
        evaluate,
        start,
        max_iterations,
        confine=problem.confine,
        adapt=posteriors.adapt,
        stop=stop,
        extrapolate=not newton,
        tolerance=tolerance,
        progress=progress,
    )


def climb(
    problem: Problem,
    posteriors: Posteriors,
    start: Floats,
    max_iterations: int,
    tolerance: float,
    progress: Progress,
    stop: Callable[[Expectation], bool],
) -> Summit[Expectation]:
    """EM nearly always arrives in its first turn. If not, Newton and EM take turns."""
    spent, turns = 0, cycle([False, True])
    while True:
        left = min(_TURN, max_iterations - spent)
        summit = climb_by_em(
            problem, posteriors, start, left, tolerance, progress, stop, newton=next(turns)
        )
        start, spent = summit.point, spent + summit.iterations
        # The largest grid means that populations have run apart; more turns would not help.
        is_lost = posteriors.grid.size >= MOST_NODES and spent >= 3 * _TURN
        if summit.converged or spent >= max_iterations or is_lost or stop(summit.step.state):
            return summit._replace(iterations=spent)
