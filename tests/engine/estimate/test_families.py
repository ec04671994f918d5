"""Expected values come from the simulator's formulas and from finite differences."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from benchmarks.workloads import Truth
from ogive_engine.items.priors import log_prior, named_priors
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.schema.request import Model
from ogive_engine.schema.results import ItemEstimate
from tests.support import naive

MODELS = [("2pl", "logit"), ("2pl", "probit"), ("3pl", "logit"), ("4pl", "probit")]
MODELS += [("gpcm", None), ("grm", None)]
NODES = np.linspace(-3, 3, 13)


def items_and_truth(kind, link, **options):
    truth = Truth.random(kind, 5, np.random.default_rng(3), link=link or "logit")
    truth.thresholds[0, 1:] = np.inf  # a binary item among the ordered ones
    model = TypeAdapter(Model).validate_python(
        {"type": kind, **options} | ({"link": link} if link else {})
    )
    estimates = [
        ItemEstimate(
            id=str(at),
            status="estimated",
            n=1,
            discrimination=truth.discrimination[at],
            thresholds=[b for b in truth.thresholds[at] if np.isfinite(b)],
            guessing=truth.guessing[at],
            upper=truth.upper[at],
        )
        for at in range(5)
    ]
    return items_from_estimates(model, estimates), truth, model


def by_column(function, items):
    """Derivatives by each column; items do not interact, so all can be nudged at once."""
    return naive.jacobian(
        lambda way: function(items.at(items.values + way)), 0 * items.values[0], 1e-5
    )


@pytest.mark.parametrize(("kind", "link"), MODELS)
def test_curves_are_the_documented_ones(kind, link):
    items, truth, _ = items_and_truth(kind, link)
    curves = items.curves(NODES)
    np.testing.assert_allclose(
        curves.p, naive.probabilities(truth, NODES).transpose(0, 2, 1), atol=1e-12
    )
    np.testing.assert_allclose(
        np.exp(curves.log_p)[curves.p > 0], curves.p[curves.p > 0], rtol=1e-10
    )


@pytest.mark.parametrize(("kind", "link"), MODELS)
def test_gradients_match_finite_differences(kind, link):
    items = items_and_truth(kind, link)[0]
    expected = by_column(lambda near: near.curves(NODES).log_p, items).transpose(0, 1, 3, 2)
    np.testing.assert_allclose(items.curves(NODES).gradient, expected, atol=1e-7)


@pytest.mark.parametrize(
    "priors",
    [
        {"guessing": {"alpha": 5, "beta": 17}, "upper": {"alpha": 9, "beta": 2}},
        {"discrimination": {"meanlog": 0, "sdlog": 0.5}, "difficulty": {"mean": 0.3, "sd": 2}},
        {"discrimination": {"mean": 1, "sd": 0.5}, "intercept": {"mean": 0.3, "sd": 2}},
    ],
)
def test_prior_gradients_match_finite_differences(priors):
    items, _, model = items_and_truth("4pl", "logit", priors=priors)
    terms = named_priors(model, items.layout.extras)
    expected = by_column(lambda near: log_prior(terms, near).value, items)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(log_prior(terms, items).gradient, expected, atol=1e-7)
