"""The filter against one on a grid, which is exact, for learners who grow and wander."""

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.special import expit, logit

from ogive_engine import Responses
from ogive_engine.data.coding import code_scores
from ogive_engine.items.specification import specify
from ogive_engine.learning.dynamics import STAGES
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Log
from ogive_engine.schema.models import ItemModel

N_LEARNERS, N_ITEMS = 4_000, 16
SLOPE, GUESSING = 1.5, 0.2
GROWTH, WANDER = 0.06, 0.01  # the mean and variance of a step


def exact_log_likelihood(intercept, score):
    nodes = np.linspace(-6, 7, 161)
    step = np.exp(-((nodes - nodes[:, None] - GROWTH) ** 2) / (2 * WANDER))
    belief, total = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum(), 0.0
    for at in range(N_ITEMS):
        right = GUESSING + (1 - GUESSING) * expit(SLOPE * nodes + intercept[at])
        belief = belief * np.where(score[:, at, None], right, 1 - right)
        chance = belief.sum(axis=1, keepdims=True)
        belief, total = belief / chance @ (step / step[80].sum()), total + np.log(chance).sum()
    return total


def test_the_filter_follows_the_skew_that_guessing_brings():
    rng = np.random.default_rng(0)
    intercept = rng.permutation(np.linspace(-3, 1, N_ITEMS))
    moves = rng.normal(GROWTH, np.sqrt(WANDER), (N_LEARNERS, N_ITEMS))
    moves[:, 0] = rng.normal(size=N_LEARNERS)
    chance = GUESSING + (1 - GUESSING) * expit(SLOPE * moves.cumsum(axis=1) + intercept)
    score = rng.random(chance.shape) < chance
    person, item = np.indices(score.shape).reshape(2, -1)
    responses = Responses.from_records(person, item, score.ravel(), time=item)
    coding = code_scores(
        responses, model := TypeAdapter(ItemModel).validate_python({"type": "3pl"})
    )
    log = Log.of(responses, coding)
    layout = specify(model, responses.item_ids, coding.n_categories, log.totals).start.layout
    group, is_offset = np.zeros(N_LEARNERS, np.int32), np.zeros(N_ITEMS, np.bool_)
    likelihood = Likelihood(log, layout, log.features, group, is_offset)
    dynamics = likelihood.dynamics
    further = np.append(dynamics.still, [0.0, 1.0])
    further[dynamics.places["growth"]] = GROWTH * np.diff(STAGES)
    further[dynamics.places["wander"]] = np.log(WANDER)
    values = np.column_stack(np.broadcast_arrays(SLOPE, intercept, logit(GUESSING)))
    found = likelihood.evaluate(values, further, np.zeros((N_ITEMS, 3))).log_likelihood
    # A filter that takes each posterior for normal falls 7 short.
    assert found == pytest.approx(exact_log_likelihood(intercept, score), abs=2)
