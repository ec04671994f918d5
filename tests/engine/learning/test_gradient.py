"""The backward sweep against central differences of the forward one."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from ogive_engine import Responses
from ogive_engine.data.coding import code_scores
from ogive_engine.items.specification import specify
from ogive_engine.learning.likelihood import Likelihood
from ogive_engine.learning.log import Log
from ogive_engine.learning.posterior import Posterior
from ogive_engine.learning.shrinkage import Shrinkage
from ogive_engine.schema.models import ItemModel
from ogive_engine.solve.shrinkage import shrinkable
from tests.support.learners import course, on_the_clock

MODELS = [
    {"type": "2pl"},
    {"type": "3pl"},
    {"type": "4pl", "link": "probit"},
    {"type": "gpcm"},
    {"type": "grm"},
]


def problem(options):
    """With every part of the model, two groups and weights, away from any maximum."""
    model, rng = TypeAdapter(ItemModel).validate_python(options), np.random.default_rng(1)
    top = 3 if model.traits.is_ordered else 1
    columns = on_the_clock(course(30, 6, 20, order="repeats", top=top).columns)
    skill = np.array(["a", "b", "a~~b", "c", "", "c"])[columns["item"]]
    responses = Responses.from_records(**columns, skill=skill, weight=1 + columns["person"] % 3)
    coding = code_scores(responses, model)
    log = Log.of(responses, coding)
    assert log.features == {"change", "skills", "repeats", "clock", "sittings"}
    specification = specify(model, responses.item_ids, coding.n_categories, log.totals)
    start, group = specification.start, np.arange(log.n_learners) % 2
    likelihood = Likelihood(log, start.layout, log.features, group, np.arange(6) > 0)
    mean, sd = likelihood.dynamics.prior
    further = np.append(mean + 0.3 * sd * rng.normal(size=len(sd)), [0.2, -0.3, 1.2, 0.8])
    point = np.append(start.values + 0.05 * rng.normal(size=start.values.shape), further)
    shrinkage = Shrinkage.start(
        log, start, 1.0, shrinkable(specification), np.arange(6) < 5, np.zeros(6)
    )
    shrinkage = replace(shrinkage, logit_errors=rng.uniform(0, 0.3, (6, 3)))
    return Posterior(likelihood, specification, [], shrinkage, np.ones(len(further), bool)), point


@pytest.mark.parametrize("options", MODELS, ids=lambda options: options["type"])
def test_the_gradient_is_exact(options):
    posterior, point = problem(options)
    differences = [
        (posterior.at(point + nudge).objective - posterior.at(point - nudge).objective) / 2e-5
        for nudge in 1e-5 * np.eye(len(point))
    ]
    found = posterior.at(point)
    assert np.mean(np.abs(np.append(found.found.by_items, found.found.by_further)) > 1e-3) > 0.5
    np.testing.assert_allclose(found.gradient, differences, rtol=1e-5, atol=1e-6)


def test_the_information_of_the_effects_is_the_curvature_along_them():
    posterior, point = problem({"type": "2pl"})
    (items, further), likelihood = posterior.unpack(point), posterior.likelihood
    directions, information = likelihood.information_of_effects(items.values, further)

    def gradient(further):
        return likelihood.evaluate(items.values, further, np.zeros((6, 3))).by_further @ directions

    observed = np.array(
        [
            (gradient(further - nudge) - gradient(further + nudge)) / 2e-5
            for nudge in 1e-5 * directions.T
        ]
    )
    # The one is expected and the other observed, of only 600 answers.
    size = np.sqrt(np.diag(information) + 1)
    gaps = (information - observed) / np.outer(size, size)
    assert np.abs(gaps).max() < 0.1
