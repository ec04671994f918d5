"""Expected values come from the path that works out a posterior for every person, which
test_marginal.py checks against finite differences, or from a plain sum."""

import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate
from ogive_engine.ability.base import whole_population
from ogive_engine.integrate import cohorts
from tests.support import naive
from tests.support.naive import column

CASES = {
    "on knots": ("2pl", (3_000, 12, "complete"), 0.0),
    "beside strays": ("2pl", (2_000, 24, "complete"), 0.004),
    "a knot each": ("gpcm", (500, 50, "complete"), 0.0),
    "raw scores": ("pcm", (4_000, 12, "complete"), 0.0),
    "narrow posteriors": ("2pl", (120, 400, "complete"), 0.0),
}


@pytest.mark.parametrize("case", CASES)
def test_shared_posteriors_give_what_each_persons_own_do(monkeypatch, case):
    kind, shape, missing = CASES[case]
    matrix = naive.with_gaps(simulate(shape, kind, categories=3).matrix(), missing)
    traits = {"group": np.arange(shape[0]) % 2, "count": 1 + np.arange(shape[0]) % 3}
    used, large_cohorts = [], cohorts._large_cohorts

    def counted(*given):
        used.append(large_cohorts(*given))
        return used[-1]

    def result(least_answers):
        monkeypatch.setattr(cohorts, "_LEAST_ANSWERS", least_answers)
        used.clear()
        model = {"type": kind, "design": "fixed"} | ({"method": "mml"} if kind == "pcm" else {})
        return calibrate(Responses.from_matrix(matrix, **traits), model, diagnostics=["item_fit"])

    monkeypatch.setattr(cohorts, "_large_cohorts", counted)
    monkeypatch.setattr("ogive_engine.solve.information._TERMS_BY_LENGTH", 3_000)  # many terms
    alone = result(np.inf)
    assert not any(used)
    shared = result(10_000)
    assert sum(map(bool, used)) >= 3  # the errors, the scores and the curves
    for field in "se.difficulty", "se.intercept", "infit":
        np.testing.assert_allclose(column(shared, field), column(alone, field), rtol=1e-4)
    # Outfit is ruled by the far tails, which a person's own posterior cuts off.
    np.testing.assert_allclose(column(shared, "outfit"), column(alone, "outfit"), rtol=1e-3)
    assert shared.populations[1].se_mean == pytest.approx(alone.populations[1].se_mean, rel=1e-3)
    assert shared.populations[1].se_sd == pytest.approx(alone.populations[1].se_sd, rel=1e-3)
    for field, exact in zip(("ability", "se"), posterior_moments(shared, matrix), strict=True):
        np.testing.assert_allclose(shared.persons[field][:100], exact, atol=5e-6)


def posterior_moments(result, matrix):
    """Of the first 100 persons, by a sum over 800 abilities."""
    mean, sd = whole_population(result.populations)
    truth, nodes = naive.truth_of(result), mean + sd * np.linspace(-8, 8, 800)
    log_posterior = np.tile(-(((nodes - mean) / sd) ** 2) / 2, (100, 1))
    for item, scores in enumerate(matrix[:100].T):
        log_p = np.log(truth.probabilities(np.full(len(nodes), item), nodes)).T
        log_posterior += log_p[scores] * (scores >= 0)[:, None]
    posterior = softmax(log_posterior, axis=1)
    return posterior @ nodes, np.sqrt(posterior @ nodes**2 - (posterior @ nodes) ** 2)
