"""Maximises the likelihood times the priors, by L-BFGS, while the items' prior is learned."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import Prior, Quadratic, log_prior
from ogive_engine.items.specification import Specification
from ogive_engine.learning.likelihood import Evaluation, Likelihood
from ogive_engine.learning.shrinkage import Shrinkage
from ogive_engine.solve.em import Effort

_MEMORY, _ROUND = 20, 5  # steps that L-BFGS remembers, and steps between two looks at the prior
_SETTLED, _MOST_ROUNDS = 0.04, 25  # the prior is held once a round moves it by this share of its SD
# The fit ends once a round gains less log posterior than this, plus so much for each parameter. A
# gain of ½ for each is what one standard error in all of them would be worth.
_LEAST_GAIN, _LEAST_GAIN_EACH = 0.002, 1e-4
_N_SAMPLES = 32
_LEAST_INFORMATION = 0.05  # keeps the step of an item finite where its curve is flat


class Point(NamedTuple):
    vector: Floats  # the items' values, then the further ones
    objective: float
    gradient: Floats
    found: Evaluation
    prior: Quadratic


@dataclass(frozen=True, eq=False)
class Posterior:
    likelihood: Likelihood
    specification: Specification
    priors: Sequence[Prior]
    shrinkage: Shrinkage
    free: Mask  # of the further values

    @cached_property
    def further_prior(self) -> tuple[Floats, Floats]:
        """Means and SDs. The groups' are so wide that they only matter without information."""
        (mean, sd), given = self.likelihood.dynamics.prior, self.specification
        n_groups = (len(self.free) - len(mean)) // 2
        of_groups = np.repeat([given.center, given.spread], n_groups)
        return np.append(mean, of_groups), np.append(sd, np.full(2 * n_groups, 3 * given.spread))

    @cached_property
    def doubts(self) -> Floats:
        return self.shrinkage.doubts * self.shrinkage.shrunk[:, None]

    @cached_property
    def _all_priors(self) -> list[Prior]:
        return [*self.priors, self.shrinkage.prior(self.specification.start)]

    def unpack(self, vector: Floats) -> tuple[Items, Floats]:
        start = self.specification.start
        size = start.values.size
        return start.at(vector[:size].reshape(start.values.shape)), vector[size:]

    def at(self, vector: Floats, informing: bool = False) -> Point:
        items, further = self.unpack(vector)
        found = self.likelihood.evaluate(items.values, further, self.doubts, informing)
        prior, (mean, sd) = log_prior(self._all_priors, items), self.further_prior
        z = (further - mean) / sd
        objective = found.log_likelihood - found.cost + prior.value.sum() - z @ z / 2
        gradient = np.append(
            found.by_items + prior.gradient, (found.by_further - z / sd) * self.free
        )
        return Point(vector, objective, gradient, found, prior)

    def sample_gradients(self, vector: Floats, unit: Ints, n_samples: int) -> list[Evaluation]:
        """Of the likelihood, with the learners' units dealt out to so many samples."""
        sample, (items, further) = unit % n_samples, self.unpack(vector)
        parts = np.split(np.argsort(sample, kind="stable"), np.bincount(sample).cumsum()[:-1])
        samples = [[part] for part in parts if len(part)]
        return self.likelihood.evaluate_apart(items.values, further, self.doubts, samples)

    def further_information(self, vector: Floats) -> Floats:
        """Roughly, from how the gradient varies between samples of learners. The diagonal."""
        learners = np.arange(self.likelihood.log.n_learners)
        scores = [own.by_further for own in self.sample_gradients(vector, learners, _N_SAMPLES)]
        mass = self.likelihood.log.mass
        spread: Floats = len(scores) * np.var(scores, axis=0) * mass.sum() / (mass @ mass)
        return spread + self.further_prior[1] ** -2

    def preconditioner(self, point: Point, of_further: Floats) -> Callable[[Floats], Floats]:
        blocks = point.found.information + point.prior.information
        floor = np.full(blocks.shape[1], _LEAST_INFORMATION)
        floor[0] *= self.specification.spread**2
        own, shared = self.specification.constraints.inverse_roots(blocks + np.diag(floor))
        covariance, shape = np.einsum("jac,jbc->jab", own, own), blocks.shape[:2]
        size = shape[0] * shape[1]
        shared = shared.reshape(size, shared.shape[2])

        def solve(gradient: Floats) -> Floats:
            step = np.einsum("jab,jb->ja", covariance, gradient[:size].reshape(shape)).ravel()
            step += shared @ (gradient[:size] @ shared)
            return np.append(step, gradient[size:] / of_further * self.free)

        return solve


class Summit(NamedTuple):
    climbed: Posterior  # with the prior that was learned
    doubts: Floats  # of all items, shrunk or not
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
            point, moved = posterior.at(point.vector, True), posterior.shrinkage.moved_from(before)
            is_learning = rounds < 3 or (moved > _SETTLED and rounds < _MOST_ROUNDS)
        if rounds in (0, 2, 6, 20):  # ever more seldom
            of_further = posterior.further_information(point.vector)
        history.solve, began, rounds = (
            posterior.preconditioner(point, of_further),
            point,
            rounds + 1,
        )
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
            doubts = _refined(posterior, point, learn=False).shrinkage.doubts
            return Summit(posterior, doubts, point, iterations, converged, moving)
        effort.progress(
            "estimating", float(np.clip(np.log(enough / max(gain, enough)) / 12 + 1, 0, 1))
        )


def _refined(posterior: Posterior, point: Point, learn: bool) -> Posterior:
    (items, further), likelihood = posterior.unpack(point.vector), posterior.likelihood
    offset = likelihood.offsets.times(further[: likelihood.dynamics.size])
    return replace(
        posterior, shrinkage=posterior.shrinkage.refined(items, point.found, offset, learn)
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
    further, (_, sd) = posterior.unpack(direction)[1], posterior.further_prior
    n_groups = (len(sd) - posterior.likelihood.dynamics.size) // 2
    reach = np.append(sd[:-n_groups], point.vector[-n_groups:] / 2)  # so that SDs stay positive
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
