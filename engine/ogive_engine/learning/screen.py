"""Looks for signs of change for the price of a pass or two over some of the learners."""

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.items.parameters import Items
from ogive_engine.learning.dynamics import STAGES
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Log, Order

# Of the moves between new items, those that may go against the usual order; and so on.
_FEW = 0.05
_N_SAMPLES = 48
_SIGNIFICANT = 3.5  # as a t statistic. Up to fifteen are looked at.
_PLAIN = 6.0
_ENOUGH, _ENOUGH_AT_A_GLANCE = 1_000_000, 50_000  # answers
_ONLY_RISE = (
    "own_rate",
    "wander",
    "pause_wander",
    "form_variance",
    # Answers near one another go together. Unlike a variance, thin items cannot absorb that.
    "form_kept",
    "skill_kept",
    "memory_variance",
    "skill_variance",
)
_EITHER_WAY = (
    "growth",
    "steady_growth",
    "pause_growth",
    "practice",
    "skill_by_count",
    "memory_by_lag",
    "memory_by_pause",
)


def is_rigid(order: Order) -> bool:
    """Whether all met the items in one order, and repeated few until they had met them all."""
    return max(order.moves_back, order.early_repeats) <= _FEW * order.moves


def is_one_sitting(order: Order, n_learners: int) -> bool:
    """Whether learners met all their items at one go, as at an exam, whatever they retook."""
    return order.spread_out <= 2 * _FEW * n_learners


def shows_change(log: Log, items: Items, groups: Groups) -> bool:
    """Score tests of the main dynamics, at a constant fit."""
    t = _score_tests(log.sample(_ENOUGH), items, groups, _N_SAMPLES, offset=True)
    rising = [t[name] for name in _ONLY_RISE if name in t]
    return max(*rising, *(abs(t[name]) for name in _EITHER_WAY if name in t)) > _SIGNIFICANT


def is_plain_to_see(log: Log, rough: Items) -> bool:
    """Whether skills or repeats matter so much that it shows before any fit."""
    if log.features.isdisjoint({"skills", "repeats"}):
        return False
    some = log.sample(_ENOUGH_AT_A_GLANCE)
    groups = Groups.of(Populations.normal(), int(log.person.max()) + 1)
    t = _score_tests(some, rough, groups, _N_SAMPLES // 4, offset=False)
    return max(t.get("skill_variance", 0.0), t.get("memory_by_lag", 0.0)) > _PLAIN


def _score_tests(
    log: Log, items: Items, groups: Groups, n_samples: int, offset: bool
) -> dict[str, float]:
    """With nothing changing: t for each term's parameters together, from samples of learners."""
    is_offset, group = np.full(len(items), offset), groups.group[log.person]
    likelihood = Likelihood(log, items.layout, log.features, group, is_offset)
    dynamics, n_samples = likelihood.dynamics, min(n_samples, log.n_learners)
    samples = [[np.arange(first, log.n_learners, n_samples)] for first in range(n_samples)]
    further, logit_errors = np.append(dynamics.still, groups.values), np.zeros((len(items), 3))
    found = likelihood.evaluate_apart(items.values, further, logit_errors, samples)
    scores = np.array([own.by_further for own in found])
    totals = {name: scores[:, place].sum(axis=1) for name, place in dynamics.places.items()}
    totals["steady_growth"] = scores[:, dynamics.places["growth"]] @ np.diff(STAGES)
    root = np.sqrt(n_samples - 1)
    return {name: float(own.mean() * root / (own.std() + 1e-300)) for name, own in totals.items()}
