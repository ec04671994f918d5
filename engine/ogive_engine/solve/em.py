"""Takes a model to its maximum: by EM, and by Newton steps where EM is slow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle

from ogive_engine.arrays import Floats
from ogive_engine.integrate.expectation import Expectation, Integration
from ogive_engine.integrate.grid import MOST_NODES
from ogive_engine.progress import Progress, silent
from ogive_engine.solve.ascent import TOLERANCE, Maximum, Step, ascend
from ogive_engine.solve.maximization import maximize
from ogive_engine.solve.model import Model
from ogive_engine.solve.newton import Newton, is_cheap

# The iterations of EM's turn, and of the runs of Newton's that follow it.
_TURNS = 25, 8, 8, 8
# Where the information is large, its inverse costs as much as dozens of iterations.
_LARGE_TURNS = 50, 30, 30
_LEAST_UNTIL_LOST = 75


@dataclass(frozen=True)
class Effort:
    """When to stop, and whom to tell how far it has come."""

    max_iterations: int = 1_000
    tolerance: float = TOLERANCE
    progress: Progress = silent

    def less(self, spent: int) -> "Effort":
        return replace(self, max_iterations=max(self.max_iterations - spent, 1))

    def at_most(self, iterations: int) -> "Effort":
        return replace(self, max_iterations=min(self.max_iterations, iterations))


def iterate(
    model: Model,
    integration: Integration,
    start: Floats,
    effort: Effort,
    stop: Callable[[Expectation], bool] = lambda found: False,
    *,
    newton: bool = False,
) -> Maximum[Expectation]:
    """EM. With `newton`, a Newton step on the whole likelihood replaces the M-step."""
    steps = Newton(model, integration)

    def evaluate(point: Floats) -> Step[Expectation]:
        found = integration.expect(model.unpack(point))
        if newton:
            return Step(*steps.step(found), found)
        step = maximize(model, found)
        return Step(step.log_posterior, model.pack(step.parameters), found)

    return ascend(
        evaluate,
        start,
        effort.max_iterations,
        confine=model.confine,
        adapt=integration.adapt,
        stop=stop,
        tolerance=effort.tolerance,
        progress=effort.progress,
    )


def converge(
    model: Model,
    integration: Integration,
    start: Floats,
    effort: Effort,
    stop: Callable[[Expectation], bool],
) -> Maximum[Expectation]:
    """EM nearly always arrives in its first turn. If not, Newton and EM take turns."""
    if not integration.is_exact:  # there a Newton step costs as much as dozens of EM's
        return iterate(model, integration, start, effort, stop)
    lengths = _TURNS if is_cheap(model, integration) else _LARGE_TURNS
    spent, turns = 0, cycle(enumerate(lengths))
    while True:
        number, length = next(turns)
        turn = effort.less(spent).at_most(length)
        reached = iterate(model, integration, start, turn, stop, newton=number > 0)
        start, spent = reached.point, spent + reached.iterations
        # The largest grid means that populations have run apart; more turns would not help.
        is_lost = integration.grid.size >= MOST_NODES and spent >= _LEAST_UNTIL_LOST
        is_over = reached.converged or spent >= effort.max_iterations or is_lost
        if is_over or stop(reached.step.state):
            return reached._replace(iterations=spent)
