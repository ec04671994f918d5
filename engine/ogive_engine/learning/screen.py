"""Looks for signs of change at a constant fit, for the price of two passes over some learners."""

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.learning.dynamics import STAGES
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Order

# Of the moves between new items, those that may go against the usual order; and so on.
_FEW = 0.05
_N_SAMPLES = 48
_SIGNIFICANT = 3.5  # as a t statistic. About a dozen are looked at.
_ONLY_RISE = (
    "own_rate",
    "wander",
    "pause_wander",
    "form_variance",
    "memory_variance",
    "skill_variance",
)
_EITHER_WAY = ("growth", "pause_growth", "practice", "memory_by_lag", "memory_by_pause")


def is_rigid(order: Order) -> bool:
    """Whether all met the items in one order, and repeated few until they had met them all."""
    return max(order.moves_back, order.early_repeats) <= _FEW * order.moves


def is_one_sitting(order: Order, n_learners: int) -> bool:
    """Whether learners met all their items at one go, as at an exam, whatever they retook."""
    return order.spread_out <= 2 * _FEW * n_learners


def shows_change(likelihood: Likelihood, values: Floats, groups: Floats, doubts: Floats) -> bool:
    """Score tests of the main dynamics, at these items and `groups` and with nothing changing."""
    dynamics, n_learners = likelihood.dynamics, likelihood.log.n_learners
    n_samples = min(_N_SAMPLES, n_learners)
    samples = [[np.arange(first, n_learners, n_samples)] for first in range(n_samples)]
    found = likelihood.evaluate_apart(values, np.append(dynamics.still, groups), doubts, samples)
    scores = np.array([own.by_further for own in found])
    totals = {name: scores[:, place].sum(axis=1) for name, place in dynamics.places.items()}
    steady = scores[:, dynamics.places["growth"]] @ np.diff(STAGES)
    rising, either = (
        [totals[name] for name in own if name in totals] for own in (_ONLY_RISE, _EITHER_WAY)
    )
    tested = np.array([*rising, *either, steady])
    t = tested.mean(axis=1) * np.sqrt(n_samples - 1) / (tested.std(axis=1) + 1e-300)
    t[len(rising) :] = np.abs(t[len(rising) :])
    return bool(t.max() > _SIGNIFICANT)
