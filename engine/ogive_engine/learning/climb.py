"""Maximises the likelihood times the priors, by L-BFGS, while the items' prior is learned."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.learning.posterior import Point, Posterior
from ogive_engine.learning.preconditioner import FurtherCovariance, preconditioner
from ogive_engine.solve.em import Effort

_MEMORY, _ROUND = 20, 5  # steps that L-BFGS remembers, and steps between two looks at the prior
_SETTLED, _MOST_ROUNDS = 0.04, 25  # the prior is held once a round moves it by this share of its SD
# The fit ends once a round gains less log posterior than this, plus so much for each parameter. A
# gain of ½ for each is what one standard error in all of them would be worth.
_LEAST_GAIN, _LEAST_GAIN_EACH = 0.002, 1e-4


class Summit(NamedTuple):
    climbed: Posterior  # with the prior that was learned
    logit_errors: Floats  # of all items, shrunk or not
    point: Point  # with the items' information
    iterations: int
    converged: bool
    moving: Mask


def climb(posterior: Posterior, start: Floats, effort: Effort, roughly: float = 0.0) -> Summit:
    """It also stops once a round gains less than `roughly`."""
    point, history, iterations = posterior.at(start, informing=True), _History(), 0
    n_free = posterior.specification.constraints.n_free
    enough = max(_LEAST_GAIN + _LEAST_GAIN_EACH * n_free, roughly)
    is_learning, rounds = bool(posterior.shrinkage.shrunk.any()), 0
    while True:
        if is_learning:
            before, posterior = posterior.shrinkage, _refined(posterior, point, learn=rounds > 0)
            known, point = point.found, posterior.at(point.vector)  # no prior moves the information
            found = point.found._replace(information=known.information, takers=known.takers)
            point, moved = point._replace(found=found), posterior.shrinkage.moved_from(before)
            is_learning = rounds < 3 or (moved > _SETTLED and rounds < _MOST_ROUNDS)
        if rounds in (0, 2, 6, 20):  # ever more seldom
            of_further = FurtherCovariance.at(posterior, point.vector)
            history.pairs.clear()  # a variance's curvature falls with it, by orders of magnitude
        history.solve = preconditioner(posterior, point, of_further)
        began, rounds = point, rounds + 1
        for left in range(min(_ROUND, effort.max_iterations - iterations), 0, -1):
            point, iterations = (
                _step(posterior, point, history, informing=left == 1),
                iterations + 1,
            )
        gain = point.objective - began.objective
        converged = gain < enough and not is_learning
        if converged or iterations >= effort.max_iterations:
            moved_items = np.abs(posterior.unpack(point.vector - began.vector)[0].values).max(
                axis=1
            )
            moving = (moved_items >= 0.1 * moved_items.max()) & (not converged)
            logit_errors = _refined(posterior, point, learn=False).shrinkage.logit_errors
            return Summit(posterior, logit_errors, point, iterations, converged, moving)
        effort.progress(
            "estimating", float(np.clip(np.log(enough / max(gain, enough)) / 12 + 1, 0, 1))
        )


def _refined(posterior: Posterior, point: Point, learn: bool) -> Posterior:
    (items, further), likelihood = posterior.unpack(point.vector), posterior.likelihood
    offset = likelihood.offsets.times(further[: likelihood.dynamics.size])
    return replace(
        posterior,
        shrinkage=posterior.shrinkage.refined(
            items, point.found, offset, further[posterior.unit_at], learn
        ),
    )


class _History:
    """L-BFGS's two loops (Nocedal and Wright 2006, algorithm 7.4), around a preconditioner."""

    solve: Callable[[Floats], Floats]

    def __init__(self) -> None:
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)

    def add(self, move: Floats, fall: Floats) -> None:
        if (curvature := float(move @ fall)) > 1e-12:
            self.pairs.append((move, fall, curvature))

    def direction(self, gradient: Floats) -> Floats:
        rest, shares = gradient.copy(), []
        for move, fall, curvature in reversed(self.pairs):
            shares.append(move @ rest / curvature)
            rest -= shares[-1] * fall
        step = self.solve(rest)
        if self.pairs:
            _, fall, curvature = self.pairs[-1]
            step *= curvature / (fall @ self.solve(fall))
        for (move, fall, curvature), share in zip(self.pairs, reversed(shares), strict=True):
            step += (share - fall @ step / curvature) * move
        return step


def _step(posterior: Posterior, point: Point, history: _History, informing: bool) -> Point:
    """Backs off until the objective rises."""
    direction = history.direction(point.gradient)
    further, reach = posterior.unpack(direction)[1], posterior.further_sd(point.vector)
    reach[posterior.unit_at :] = point.vector[posterior.unit_at :] / 2  # so that SDs stay positive
    length = 1 / max(1.0, np.abs(further / reach).max())
    for _ in range(12):
        vector = point.vector + length * direction
        items = posterior.unpack(vector)[0]
        if (admissible := items.admissible()) is not items:
            vector[: items.values.size] = admissible.values.ravel()
        tried = posterior.at(vector, informing)
        if tried.objective >= point.objective:
            history.add(vector - point.vector, point.gradient - tried.gradient)
            return tried
        length *= 0.3
    history.pairs.clear()
    return posterior.at(point.vector, informing)
