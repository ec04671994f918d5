"""A 2PL class: the marginal likelihood, with abilities N(0, 1) within the class.

A row holds each item's slope and intercept in turn.
"""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.expectation import Expectation, Parameters
from ogive_engine.integrate.quadrature import Quadrature
from ogive_engine.items.distribution import ItemDistribution
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import log_prior
from ogive_engine.mixtures.classes.em import Derivatives, Evaluation
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.covariance import inverse_factor
from ogive_engine.solve.fit import MarginalFit
from ogive_engine.solve.information import ObservedInformation
from ogive_engine.solve.item_step import LONGEST_STEP
from ogive_engine.solve.maximization import maximize
from ogive_engine.solve.model import Model
from ogive_engine.solve.products import add_diagonal_blocks
from ogive_engine.solve.shrinkage import LEAST_UNSHRUNK

# An item of slope 1 has an intercept of about this many times the log odds of its being passed.
_FLATTENING = 1.18


class TwoParameterClasses:
    width = 2

    def __init__(self, responses: Responses, single: MarginalFit) -> None:
        """`single` is the one-class fit."""
        self.responses, self._single = responses, single
        self.informative = responses.lengths > 0
        self.center = single.estimate.items.values.ravel()
        self._ability = replace(single.model.ability, group=np.zeros(responses.n_persons, np.int32))
        self._models = {1: replace(single.model, ability=self._ability).averaging_over(None, None)}
        # Each class has a grid of its own, and the steepest slope for which that was refined.
        self._quadratures: dict[int, tuple[Quadrature, float]] = {}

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
        priors = self._model(len(rows)).item_priors
        return sum(float(log_prior(priors, self.items(row)).value.sum()) for row in rows)

    def confine(self, rows: Floats) -> Floats:
        model = self._model(len(rows))
        return np.array([model.confined(self._at(row)).items.values.ravel() for row in rows])

    def levelled(self) -> Floats:
        wrong, right = self.responses.tally(self.responses.mass).T + 0.5
        return np.column_stack([np.ones_like(right), _FLATTENING * np.log(right / wrong)]).ravel()

    def evaluate(self, rows: Floats, hold_slopes: bool = False) -> Evaluation:
        model = self._model(len(rows))
        log_densities, expects = zip(
            *(
                self._quadrature(rows, at).before_weighting(self._at(row))
                for at, row in enumerate(rows)
            ),
            strict=True,
        )

        def improve(held: Floats) -> Floats:
            weighted = (expect(mass) for expect, mass in zip(expects, held, strict=True))
            if hold_slopes:
                return rows + np.stack([_intercept_step(found) for found in weighted])
            steps = (maximize(model, found) for found in weighted)
            return np.array([step.parameters.items.values.ravel() for step in steps])

        return Evaluation(np.array(log_densities), self.log_prior(rows), improve)

    def derivatives(self, rows: Floats, at: int, memberships: Floats, dense: bool) -> Derivatives:
        quadrature, model = self._quadrature(rows, at), self._model(len(rows))
        found = quadrature.settled(self._at(rows[at]))
        mass, items = memberships * self.responses.mass, found.parameters.items
        information = ObservedInformation(
            model, quadrature, quadrature.expect(found.parameters, mass), mass
        )
        prior, size = log_prior(model.item_priors, items).information, items.values.size
        if dense:
            matrix = information.matrix()
            add_diagonal_blocks(matrix, prior)
            of_items, of_population = matrix[:size, :size], matrix[size:, size:]
        else:
            blocks, of_population, _ = information.blocks()
            of_items = blocks + prior
        # The population is fixed, so its error is the whole scale's.
        scale = items.scale_directions().transpose(1, 2, 0) @ inverse_factor(of_population)
        rows_of, once = quadrature.mean_scores(found, information.table), np.ones(len(mass))

        def scores(first: int, last: int) -> tuple[Floats, Floats]:
            of_responses = rows_of(np.arange(first, last), once)[0].items.values
            return of_responses.reshape(-1, 2), np.empty((last - first, 0))

        return Derivatives(of_items, scale, scores)

    def _at(self, row: Floats) -> Parameters:
        return Parameters(self.items(row), self._ability)

    def _model(self, size: int) -> Model:
        if size not in self._models:
            items, thin = self._single.estimate.items, self.shrunk(size)
            prior = ItemDistribution.vague(items, 1.0).prior(items, np.column_stack([thin, thin]))
            priors = [prior] if thin.any() else []
            self._models[size] = replace(self._models[1], priors=priors, learned=None)
        return self._models[size]

    def _quadrature(self, rows: Floats, at: int) -> Quadrature:
        parameters = self._at(rows[at])
        steepest = max(float(np.abs(parameters.items.slopes).max()), 2.0)
        quadrature, refined_for = self._quadratures.get(at, (None, 0.0))
        # Grids only ever get finer, and one wild start should not slow down all the others.
        if quadrature is None or steepest < refined_for / 2:
            quadrature, refined_for = Quadrature(self.responses, parameters), 0.0
        self._quadratures[at] = quadrature, max(steepest, refined_for)
        return quadrature


def _intercept_step(found: Expectation) -> Floats:
    """Newton's step for a row's intercepts alone, damped so that a thin item stays near."""
    _, gradient, information = complete_data(found).items
    step = np.zeros_like(gradient)
    step[:, 1] = gradient[:, 1] / (information[:, 1, 1] + 1)
    return step.clip(-LONGEST_STEP, LONGEST_STEP).ravel()
