"""One run of EM for any mixture, accelerated, with a likelihood that never falls.

`estimate.ascent` seeks a fixed point and stops when the parameters do. A mixture's fixed points
include saddles, and a spare class's parameters can drift for ever, so it needs this other loop.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ogive_engine.arrays import Floats

# An emptied class keeps this weight, so that its logarithm stays finite.
LEAST_WEIGHT = 1e-12
_MAX_HALVINGS = 12


class Problem(Protocol):
    """A mixture model with its data. Parameters have a row per class, the log weight first."""

    @property
    def n_persons(self) -> float: ...

    @property
    def least_members(self) -> float:
        """With fewer expected members, a class counts as emptied."""

    @property
    def capacity(self) -> float:
        """The data can only identify fewer parameters than this."""

    def n_parameters(self, size: int) -> int: ...

    def start(self, size: int, rng: np.random.Generator) -> Floats: ...

    def step(self, parameters: Floats) -> tuple[float, Floats]:
        """The log likelihood plus `log_prior` at these parameters, and EM's next ones."""

    def log_prior(self, parameters: Floats) -> float: ...

    def confine(self, parameters: Floats) -> Floats:
        """Brings extrapolated parameters back within their bounds."""


class _Visit(NamedTuple):
    parameters: Floats
    objective: float
    update: Floats


@dataclass
class Run:
    """Can be advanced in stages, and on more of the data at a later stage."""

    parameters: Floats
    objective: float = -np.inf
    iterations: int = 0
    converged: bool = False
    # Iteration and parameters, ever more thinly spaced.
    path: list[tuple[int, Floats]] = field(default_factory=list)
    _reach: float = 4.0

    @property
    def weights(self) -> Floats:
        return np.exp(self.parameters[:, 0])

    def advance(
        self, problem: Problem, tolerance: float, most: int, tick: Callable[[], None]
    ) -> None:
        """Climbs until a plain step gains under `tolerance` per person, or to iteration `most`."""
        here = _visit(problem, self.parameters)
        self.converged = False
        self._note(here)
        while not self.converged and self.iterations < most:
            tick()
            ahead = self._ascend(problem, here)
            gain = ahead.objective - here.objective
            self.converged = gain < tolerance * problem.n_persons
            finished = self.converged or self.iterations + 2 > most
            here = ahead if finished else self._extrapolate(problem, here, ahead)
            self._note(here)

    def _note(self, visit: _Visit) -> None:
        self.parameters, self.objective = visit.parameters, visit.objective
        if not self.path or self.iterations > 1.2 * self.path[-1][0]:
            self.path.append((self.iterations, self.parameters))

    def _ascend(self, problem: Problem, here: _Visit) -> _Visit:
        """EM's step points uphill, but an M-step of one Newton step can overshoot."""
        self.iterations += 1
        step = here.update - here.parameters
        for _ in range(_MAX_HALVINGS):
            ahead = _visit(problem, here.parameters + step)
            loss = here.objective - ahead.objective
            if loss <= 0:
                return ahead
            if loss < 1e-12 * abs(here.objective):
                break  # Rounding error: this is the top.
            step = step / 2
        return here

    def _extrapolate(self, problem: Problem, here: _Visit, ahead: _Visit) -> _Visit:
        """SQUAREM (Varadhan and Roland), which also speeds the escape from a saddle."""
        self.iterations += 2
        step = ahead.parameters - here.parameters
        bend = ahead.update - ahead.parameters - step
        length = np.clip(np.linalg.norm(step) / (np.linalg.norm(bend) + 1e-300), 1, self._reach)
        leap = _visit(problem, here.parameters + 2 * length * step + length**2 * bend)
        landed = _visit(problem, leap.update)
        if not landed.objective >= ahead.objective:
            self._reach = max(length / 4, 1.0)
            return ahead
        if length == self._reach:
            self._reach *= 4
        return landed


def _visit(problem: Problem, parameters: Floats) -> _Visit:
    parameters = problem.confine(parameters.copy())
    weights = np.exp(parameters[:, 0] - parameters[:, 0].max()) + LEAST_WEIGHT
    parameters[:, 0] = np.log(weights / weights.sum())
    objective, update = problem.step(parameters)
    # A parameter that presses on its bound must not look like a move to the extrapolation.
    return _Visit(parameters, objective, problem.confine(update))
