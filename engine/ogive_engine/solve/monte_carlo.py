"""Monte Carlo EM: the same two steps, with draws in place of each posterior."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.integrate.expectation import Expectation
from ogive_engine.integrate.passes import Draws
from ogive_engine.integrate.quadrature import Quadrature
from ogive_engine.solve.ascent import Maximum, Step
from ogive_engine.solve.em import Effort
from ogive_engine.solve.maximization import maximize
from ogive_engine.solve.model import Model

_FIRST_DRAWS, _MOST_DRAWS = 10, 20_000  # per person
_AVERAGED = 12  # iterates


@dataclass(frozen=True)
class MonteCarlo:
    seed: int

    def converge(
        self, model: Model, quadrature: Quadrature, start: Floats, effort: Effort
    ) -> tuple[Maximum[Expectation], float]:
        """The sample grows by half in each iteration until it is large.

        The run ends when the last iterates show no trend beyond their noise. Gives their mean, and
        the largest SD among them as the Monte Carlo error.
        """
        generator, point, n_draws = np.random.default_rng(self.seed), start, _FIRST_DRAWS
        # Dealt out by likelihood and not by row, so that the order of the rows changes nothing.
        order = np.argsort(quadrature.settled(model.unpack(point)).log_marginal.round(7))
        recent: deque[Floats] = deque(maxlen=_AVERAGED)
        iterations, converged, uniform = 0, False, np.empty(len(order))
        while iterations < effort.max_iterations and not converged:
            effort.progress("estimating", float(np.log(n_draws) / np.log(_MOST_DRAWS)))
            uniform[order] = generator.random(len(order))
            found = quadrature.expect(model.unpack(point), draws=Draws(n_draws, uniform))
            quadrature.adapt(found)
            point, iterations = model.pack(maximize(model, found).parameters), iterations + 1
            recent.append(point)
            if n_draws == _MOST_DRAWS:
                steps = np.diff(recent, axis=0)
                trend, noise = np.abs(steps.mean(axis=0)), steps.std(axis=0)
                converged = bool((trend <= 0.5 * noise + effort.tolerance).all())
            n_draws = min(n_draws * 3 // 2, _MOST_DRAWS)
        point = np.mean(recent, axis=0)
        found = quadrature.settled(model.unpack(point))
        last = maximize(model, found)
        step = Step(last.log_posterior, model.pack(last.parameters), found)
        return Maximum(point, step, iterations, converged), float(np.std(recent, axis=0).max())
