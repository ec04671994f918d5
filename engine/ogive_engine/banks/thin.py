"""Keeps items with few responses from bending the scale.

A new item's prior is not learned from the responses in hand. Where items are chosen to suit each
person, drawing items and persons together costs the likelihood next to nothing, so a learned prior
feeds on itself and narrows the whole scale, which a bank would then keep for good.
"""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Floats, Mask
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.quadrature import Quadrature
from ogive_engine.items.families.base import SLOPE
from ogive_engine.items.parameters import Items
from ogive_engine.items.priors import GaussianPrior, Quadratic, log_prior
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.model import Model

# In logits. It keeps an estimate finite, and bends the scale by little even if all items are thin.
_VAGUE_SD = 4.0
_SLOPE_SD = 0.4  # as a share of the typical slope
_LEAST_EXAMPLES = 10


def thin_prior(
    items: Items, chosen: Mask, center: float, slope: float, examples: Items | None = None
) -> GaussianPrior:
    """On the slope, and on each logit at the ability `center`: as in `examples`, or vague."""
    width = items.values.shape[1]
    mean, weight = np.zeros(width), np.zeros(items.values.shape)
    mean[SLOPE], weight[:, SLOPE] = slope, (_SLOPE_SD * slope) ** -2
    for step in range(items.steps.stop - 1):
        mean[1 + step], sd = _logits(examples, step, center)
        weight[:, 1 + step] = items.has_step[:, step] / sd**2
    to_logits = np.eye(width)
    to_logits[items.steps, SLOPE] = center
    precision = to_logits.T * (weight * chosen[:, None])[:, None] @ to_logits
    means = np.tile(np.linalg.solve(to_logits, mean), (len(items), 1))
    return GaussianPrior(means, precision)


def typical_slope(slopes: Floats, sd: float) -> float:
    """Among abilities with this SD."""
    return max(float(np.median(slopes)), 0.2 / sd) if len(slopes) else 1 / sd


def with_slopes_averaged(model: Model, responses: Responses) -> Model:
    """Adds the force by which integrating the slopes out would differ from maximising over them.

    Wider abilities let each slope fit its noise at less cost in prior, so at the joint mode the
    unit creeps with every version. Laplace's determinant takes that gain back: for each item, the
    share of its slope's precision that the responses supply, times the log of the unit.
    """
    constraints, items = model.specification.constraints, model.specification.start
    population = model.ability.populations
    prior = log_prior(model.priors, items).information
    concerned = constraints.own[:, SLOPE].any(axis=1) & (prior[:, SLOPE, SLOPE] > 0)
    if not concerned.any():
        return model
    information = complete_data(
        Quadrature(responses, model.start).expect(model.start)
    ).items.information
    shares = (constraints.own_covariance(information + prior) @ information)[:, SLOPE]
    share = shares[:, SLOPE] - population.mean[0] * shares[:, items.steps].sum(axis=1)
    force = share * concerned / typical_slope(items.slopes[concerned], population.sd[0])

    def steepen(items: Items, sums: Quadratic) -> None:
        sums.value[:] += force * items.slopes
        sums.gradient[:, SLOPE] += force

    return replace(model, priors=[*model.priors, steepen])


def _logits(examples: Items | None, step: int, center: float) -> tuple[float, float]:
    if examples is None or examples.has_step[:, step].sum() < _LEAST_EXAMPLES:
        return 0.0, _VAGUE_SD
    logits = (examples.intercepts[:, step] + center * examples.slopes)[examples.has_step[:, step]]
    # Half as wide again, since a batch of new items is often unlike the old ones.
    return float(logits.mean()), 1.5 * max(float(logits.std()), 1.0)
