"""The one iteration loop: a fixed-point map that climbs, sped up by Anderson extrapolation."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.linalg.lapack import dposv

from ogive_engine.arrays import Floats, Mask
from ogive_engine.progress import Progress, silent

State = TypeVar("State")

# On both the plain and the extrapolated step; the second estimates the distance that is left.
TOLERANCE = 1e-5
_MEMORY = 8
_RIDGE = 1 + 1e-9 * np.eye(_MEMORY)
# Quadrature leaves about this much relative noise in an objective.
_NOISE = 1e-9
_LONG_STEP = 0.02


class Step(NamedTuple, Generic[State]):
    objective: float  # at the point that was evaluated
    proposal: Floats  # the plain step from it, such as EM's
    state: State  # whatever else the evaluation found


class Maximum(NamedTuple, Generic[State]):
    """Where the iteration ended."""

    point: Floats
    step: Step[State]
    iterations: int
    converged: bool

    def still_moving(self, shape: tuple[int, ...]) -> Mask:
        """Which rows had not settled, where the point begins with an array of this shape."""
        step = (self.step.proposal - self.point)[: math.prod(shape)]
        change: Floats = np.abs(step).reshape(shape).max(axis=1)
        return (change >= min(TOLERANCE, 0.1 * float(change.max()))) & (not self.converged)


def ascend(
    evaluate: Callable[[Floats], Step[State]],
    start: Floats,
    max_iterations: int,
    *,
    confine: Callable[[Floats], Floats] = lambda point: point,
    adapt: Callable[[State], bool] = lambda state: False,
    stop: Callable[[State], bool] = lambda state: False,
    extrapolate: bool = True,
    tolerance: float = TOLERANCE,
    progress: Progress = silent,
) -> Maximum[State]:
    """Climbs from `start`. No accepted point has a lower objective than the one before it.

    `confine` brings an extrapolated point back among the allowed ones. `adapt` sees each accepted
    state, and says whether it changed the objective, as a finer quadrature does. `stop` gives up.
    """
    history = _History(len(start))
    point, step, iterations = start, evaluate(start), 1
    while True:
        plain = float(np.abs(step.proposal - point).max())
        is_stopped = iterations >= max_iterations or stop(step.state)
        # A long step gains far more than a change of the objective amounts to, so it can stand.
        is_stale = adapt(step.state)
        if is_stale and (is_stopped or plain < _LONG_STEP):
            step = evaluate(point)
            continue
        extrapolated = history.extrapolate(point, step.proposal) if extrapolate else None
        trial = step.proposal if extrapolated is None else confine(extrapolated)
        distance = max(plain, np.abs(trial - point).max())
        if distance < tolerance or is_stopped:
            return Maximum(point, step, iterations, bool(distance < tolerance))
        progress("estimating", min(max(math.log(distance, tolerance), 0.0), 1.0))
        length = 0.5 if extrapolated is None else 1.0
        # An extrapolation that falls gives way to the plain step, and that to ever shorter ones.
        while _falls(step, tried := evaluate(trial)):
            if is_stale:
                step, is_stale = evaluate(point), False
            iterations += 1
            if length < 1e-4 or iterations >= max_iterations:
                return Maximum(point, step, iterations, bool(distance < 10 * tolerance))
            history.forget()
            trial, length = point + length * (step.proposal - point), length / 2
        point, step, iterations = trial, tried, iterations + 1


def _falls(before: Step[State], after: Step[State]) -> bool:
    return not after.objective >= before.objective - _NOISE * (1 + abs(before.objective))


class _History:
    """The last few steps, from which the map's slow directions show."""

    def __init__(self, size: int) -> None:
        self._moves, self._changes = np.empty((2, _MEMORY, size))
        self._last: tuple[Floats, Floats] | None = None
        self._n_stored = 0

    def forget(self) -> None:
        self._n_stored = 0

    def extrapolate(self, point: Floats, proposal: Floats) -> Floats | None:
        """The mix of past proposals whose own step would be the shortest."""
        residual, last = proposal - point, self._last
        self._last = proposal, residual
        if last is None:
            return None
        slot = self._n_stored % _MEMORY
        self._moves[slot], self._changes[slot] = proposal - last[0], residual - last[1]
        self._n_stored += 1
        changes = self._changes[: self._n_stored]
        gram = changes.dot(changes.T)
        gram *= _RIDGE[: len(gram), : len(gram)]
        _, mix, failed = dposv(gram, changes.dot(residual))
        if failed:
            return None
        back = mix.dot(self._moves[: self._n_stored])
        # Where steps are growing, as on leaving a plateau, the mix points back to where they began.
        return proposal - (back if residual.dot(residual - back) >= 0 else -back)  # type: ignore[no-any-return]
