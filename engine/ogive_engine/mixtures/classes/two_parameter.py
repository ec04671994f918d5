"""A 2PL class: the marginal likelihood, with abilities N(0, 1) within the class.

A row holds each item's slope and intercept in turn.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.data.responses import Responses
from ogive_engine.estimate.estimate import inverse_factor
from ogive_engine.estimate.fitting import LEAST_UNSHRUNK
from ogive_engine.estimate.marginal.em import MarginalFit
from ogive_engine.estimate.marginal.expectation import Expectation, Posteriors
from ogive_engine.estimate.marginal.information import observed_information
from ogive_engine.estimate.marginal.maximization import (
    LONGEST_STEP,
    Problem,
    complete_data_likelihood,
    maximize,
)
from ogive_engine.estimate.marginal.posterior import projection_pass
from ogive_engine.estimate.marginal.shrinkage import ItemDistribution
from ogive_engine.estimate.products import add_blocks, as_matrix
from ogive_engine.items.parameters import Items, Populations
from ogive_engine.items.priors import log_prior
from ogive_engine.mixtures.classes.em import Derivatives, Evaluation

_STANDARD = Populations.normal()
# An item of slope 1 has an intercept of about this many times the log odds of its being passed.
_FLATTENING = 1.18


class TwoParameterClasses:
    width = 2

    def __init__(self, responses: Responses, single: MarginalFit) -> None:
        """`single` is the one-class fit."""
        self.responses, self._single = responses, single
        self.informative = responses.lengths > 0
        self.center = single.estimate.items.values.ravel()
        self._problems = {1: single.problem}
        # Each class has a grid of its own, and the steepest slope for which that was refined.
        self._posteriors: dict[int, tuple[Posteriors, float]] = {}

    def on(self, responses: Responses) -> "TwoParameterClasses":
        return TwoParameterClasses(responses, self._single)

    def n_parameters(self, size: int) -> int:
        return size * len(self.center)

    def items(self, row: Floats) -> Items:
        return self._single.estimate.items.at(row.reshape(-1, 2).copy())

    def shrunk(self, size: int) -> Mask:
        """The items with too few responses for each of so many classes."""
        return self._single.estimate.shrunk | (self.responses.answered < LEAST_UNSHRUNK * size)

    def log_prior(self, rows: Floats) -> float:
        priors = self._problem(len(rows)).priors
        return sum(float(log_prior(priors, self.items(row)).value.sum()) for row in rows)

    def confine(self, rows: Floats) -> Floats:
        problem = self._problem(len(rows))
        points = [problem.confine(problem.pack(self.items(row), _STANDARD)) for row in rows]
        return np.array(points)[:, : rows.shape[1]]

    def levelled(self) -> Floats:
        wrong, right = self.responses.tally(self.responses.mass).T + 0.5
        return np.column_stack([np.ones_like(right), _FLATTENING * np.log(right / wrong)]).ravel()

    def evaluate(self, rows: Floats, hold_slopes: bool = False) -> Evaluation:
        problem = self._problem(len(rows))
        settled = [self._settled(rows, at) for at in range(len(rows))]

        def improve(held: Floats) -> Floats:
            weighted = (
                posteriors.expect(found.items, _STANDARD, mass)
                for (posteriors, found), mass in zip(settled, held, strict=True)
            )
            if hold_slopes:
                return rows + np.stack([_intercept_step(found) for found in weighted])
            points = [maximize(problem, found)[1] for found in weighted]
            return np.array(points)[:, : rows.shape[1]]

        log_densities = np.array([found.log_marginal for _, found in settled])
        return Evaluation(log_densities, self.log_prior(rows), improve)

    def derivatives(self, rows: Floats, at: int, memberships: Floats, dense: bool) -> Derivatives:
        responses, (shared, found) = self.responses, self._settled(rows, at)
        posteriors = copy(shared)
        posteriors.responses = replace(responses, count=memberships * responses.mass, weight=None)
        found = posteriors.expect(found.items, _STANDARD)
        # The last row is the population's. That is fixed, so its error is the whole scale's.
        sums = observed_information(posteriors, found, dense)[0]
        scale = found.items.scale_directions().transpose(1, 2, 0) @ inverse_factor(sums[-1, :, -1])
        sums = sums[:-1, :, : -1 if dense else None]
        add_blocks(sums, log_prior(self._problem(len(rows)).priors, found.items).information)
        evidence = posteriors.evidence(found.curves, _STANDARD)

        def scores(first: int, last: int) -> tuple[Floats, Floats]:
            weights, ranges = projection_pass(evidence, np.arange(first, last), 1)
            given = responses.layout, first, weights, ranges, found.curves.gradient
            return _mean_gradients(*given), np.empty((last - first, 0))

        return Derivatives(as_matrix(sums) if dense else sums[:, :, 0], scale, scores)

    def _problem(self, size: int) -> Problem:
        if size not in self._problems:
            items, thin = self._single.estimate.items, self.shrunk(size)
            prior = ItemDistribution.vague(items, 1.0).prior(items, np.column_stack([thin, thin]))
            specification = self._single.problem.specification
            self._problems[size] = Problem.of(specification, priors=[prior] if thin.any() else [])
        return self._problems[size]

    def _settled(self, rows: Floats, at: int) -> tuple[Posteriors, Expectation]:
        items = self.items(rows[at])
        steepest = max(float(np.abs(items.slopes).max()), 2.0)
        posteriors, refined_for = self._posteriors.get(at, (None, 0.0))
        # Grids only ever get finer, and one wild start should not slow down all the others.
        if posteriors is None or steepest < refined_for / 2:
            posteriors, refined_for = Posteriors(self.responses, items, _STANDARD), 0.0
        self._posteriors[at] = posteriors, max(steepest, refined_for)
        return posteriors, posteriors.settled(items, _STANDARD)


def _intercept_step(found: Expectation) -> Floats:
    """Newton's step for a row's intercepts alone, damped so that a thin item stays near."""
    _, gradient, information = complete_data_likelihood(found)
    step = np.zeros_like(gradient)
    step[:, 1] = gradient[:, 1] / (information[:, 1, 1] + 1)
    return step.clip(-LONGEST_STEP, LONGEST_STEP).ravel()


@kernel
def _mean_gradients(
    layout: tuple[Ints, ...], first: int, weights: Floats, ranges: Ints, gradient: Floats
) -> Floats:
    """The posterior mean of each response's gradient, for the persons from `first` on."""
    scores, person_start, person_form, form_start, form_items = layout
    offset = person_start[first]
    means = np.zeros((person_start[first + len(ranges)] - offset, 2))
    for index in range(len(ranges)):
        person = first + index
        shift = form_start[person_form[person]] - person_start[person]
        for at in range(person_start[person], person_start[person + 1]):
            for column in range(2):
                curve, mean = gradient[form_items[at + shift], scores[at], column], 0.0
                for node in range(ranges[index, 0], ranges[index, 1]):
                    mean += weights[index, 0, np.uint64(node)] * curve[np.uint64(node)]
                means[at - offset, column] = mean
    return means
