"""The backward sweep against central differences of the forward one."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from ogive_engine import Responses
from ogive_engine.data.coding import code_scores
from ogive_engine.items.specification import specify
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Log
from ogive_engine.schema.models import ItemModel
from tests.support.learners import course, on_the_clock

MODELS = [
    {"type": "2pl"},
    {"type": "3pl"},
    {"type": "4pl", "link": "probit"},
    {"type": "gpcm"},
    {"type": "grm"},
]


@pytest.mark.parametrize("options", MODELS, ids=lambda options: options["type"])
def test_the_gradient_is_exact(options):
    model, rng = TypeAdapter(ItemModel).validate_python(options), np.random.default_rng(1)
    top = 3 if model.traits.is_ordered else 1
    columns = on_the_clock(course(30, 6, 20, order="repeats", top=top).columns)
    skill = np.array(["a", "b", "a~~b", "c", "", "c"])[columns["item"]]
    responses = Responses.from_records(**columns, skill=skill, weight=1 + columns["person"] % 3)
    coding = code_scores(responses, model)
    log = Log.of(responses, coding)
    assert log.features == {"change", "skills", "repeats", "clock"}
    start = specify(model, responses.item_ids, coding.n_categories, log.totals).start
    group = np.arange(log.n_learners) % 2
    likelihood = Likelihood(log, start.layout, log.features, group, np.arange(6) > 0)
    mean, sd = likelihood.dynamics.prior
    further = np.append(mean + 0.3 * sd * rng.normal(size=len(sd)), [0.2, -0.3, 1.2, 0.8])
    point = np.append(start.values + 0.05 * rng.normal(size=start.values.shape), further)
    doubts = rng.uniform(0, 0.3, (6, 3))

    def at(point):
        values, further = np.split(point, [start.values.size])
        return likelihood.evaluate(values.reshape(start.values.shape), further, doubts)

    differences = []
    for nudge in 1e-5 * np.eye(len(point)):
        up, down = at(point + nudge), at(point - nudge)
        differences.append((up.log_likelihood - up.cost - down.log_likelihood + down.cost) / 2e-5)
    found = at(point)
    gradient = np.append(found.by_items, found.by_further)
    assert np.mean(np.abs(gradient) > 1e-3) > 0.5
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)
