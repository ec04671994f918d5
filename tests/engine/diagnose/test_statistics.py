"""Item, person and pair statistics, against their definitions written out in plain numpy."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.special import expit, xlogy
from scipy.stats import norm

from benchmarks.workloads import Truth, simulate
from ogive_engine import calibrate
from ogive_engine.diagnose import persons
from ogive_engine.diagnose.findings import Suspicion
from ogive_engine.diagnose.flags import FALSE_DISCOVERY_RATE, discoveries
from ogive_engine.diagnose.rasch.martin_loef import _deviances

NODES = np.linspace(-7, 7, 141)
WEIGHTS = norm.pdf(NODES) / norm.pdf(NODES).sum()
PATTERNS = np.array(list(product([0, 1], repeat=6)))


@pytest.fixture(scope="module")
def scores():
    return simulate((4_000, 6, "complete"), "2pl", seed=4).matrix()


def column(result, name):
    return np.array([getattr(item, name) for item in result.items])


def chances(result, ability):
    return expit(ability[:, None] * column(result, "discrimination") + column(result, "intercept"))


def joint(patterns, p):
    """Of each pattern and node."""
    return np.where(patterns[:, None], p, 1 - p).prod(axis=2) * WEIGHTS


def mean_squares(scores, p, axis):
    squared, variance = (scores - p) ** 2, p * (1 - p)
    return squared.sum(axis) / variance.sum(axis), (squared / variance).mean(axis)


def test_classical_statistics():
    scores = simulate((300, 7, "complete"), "gpcm").matrix()
    result, rest = calibrate(scores, {"type": "gpcm"}), scores.sum(axis=1)[:, None] - scores
    expected = [np.corrcoef(own, other)[0, 1] for own, other in zip(scores.T, rest.T, strict=True)]
    assert column(result, "item_rest_correlation") == pytest.approx(expected)
    assert column(result, "proportion_correct") == pytest.approx(scores.mean(axis=0) / 3)


def test_usual_and_conditional_mean_squares(scores):
    result, raw = calibrate(scores, {"type": "rasch"}, scoring="ml"), scores.sum(axis=1)
    kept = (raw > 0) & (raw < 6)
    at_ability = chances(result, result.persons["ability"].to_numpy()[kept])
    odds = np.exp(PATTERNS @ column(result, "intercept")) * (PATTERNS.sum(1) == raw[kept, None])
    given_score = odds @ PATTERNS / odds.sum(axis=1, keepdims=True)
    for prefix, p in ("", at_ability), ("conditional_", given_score):
        infit, outfit = mean_squares(scores[kept], p, axis=0)
        assert column(result, prefix + "infit") == pytest.approx(infit, abs=1e-4)
        assert column(result, prefix + "outfit") == pytest.approx(outfit, abs=1e-4)
    of_persons = result.persons.drop_nulls("infit")["infit", "outfit"].to_numpy().T
    assert of_persons == pytest.approx(np.array(mean_squares(scores[kept], at_ability, 1)), 5e-3)


def test_conditional_z_is_unbiased_at_100_000_persons():
    result = calibrate(simulate((100_000, 10, "complete"), "rasch").matrix(), {"type": "rasch"})
    assert np.abs(column(result, "conditional_infit_z")).max() < 3.5
    assert np.abs(column(result, "conditional_outfit_z")).max() < 3.5
    assert not any(item.flags for item in result.items)


def test_marginal_mean_squares_average_over_the_posterior(scores):
    result = calibrate(scores, {"type": "rasch", "method": "mml", "origin": "persons"})
    p = chances(result, result.populations[0].sd * NODES)
    posterior = joint(scores, p)
    posterior /= posterior.sum(axis=1, keepdims=True)
    squared = np.einsum("iq,iqj->qj", posterior, (scores[:, None] - p) ** 2)
    infit = squared.sum(axis=0) / (posterior.sum(axis=0) @ (p * (1 - p)))
    assert column(result, "infit") == pytest.approx(infit, abs=1e-4)
    outfit = (squared / (p * (1 - p))).sum(axis=0) / len(scores)
    assert column(result, "outfit") == pytest.approx(outfit, abs=1e-4)


@pytest.mark.parametrize("kind", ["rasch", "2pl"])
def test_curves_add_up_to_the_items_totals(scores, kind):
    result, raw = calibrate(scores, {"type": kind}), scores.sum(axis=1)
    counted = scores[(raw > 0) & (raw < 6)] if kind == "rasch" else scores
    for item, answers in zip(result.items, counted.T, strict=True):
        n, observed, expected = result.curves.filter(item=item.id)["n", "observed", "expected"]
        assert (n.sum(), n.dot(observed)) == pytest.approx((len(answers), answers.sum()), 1e-5)
        assert item.rmsd == pytest.approx(np.sqrt(n.dot((observed - expected) ** 2) / n.sum()))


def test_s_x2_against_enumerated_patterns(scores):
    result, raw = calibrate(scores, {"type": "2pl"}), scores.sum(axis=1)
    of_pattern, statistic = joint(PATTERNS, chances(result, NODES)).sum(axis=1), 0.0
    for score in range(1, 6):
        p = np.average(PATTERNS, axis=0, weights=of_pattern * (PATTERNS.sum(axis=1) == score))
        own = scores[raw == score]
        statistic += len(own) * (own.mean(axis=0) - p) ** 2 / (p * (1 - p))
    assert [item.s_x2.statistic for item in result.items] == pytest.approx(statistic, abs=1e-3)
    assert {item.s_x2.df for item in result.items} == {3}


def test_lz_is_snijderss(scores):
    result = calibrate(scores, {"type": "2pl"})
    ability, slope = result.persons["ability"].to_numpy(), column(result, "discrimination")
    p = chances(result, ability)
    weight, variance = np.log(p / (1 - p)), p * (1 - p)
    weight -= slope * ((variance * weight) @ slope / (variance @ slope**2))[:, None]
    lz = ((scores - p) * weight).sum(axis=1) / np.sqrt((variance * weight**2).sum(axis=1))
    assert result.persons["lz"].to_numpy() == pytest.approx(lz, abs=5e-3)


def test_person_fit_is_the_same_from_a_table_in_pieces(scores, monkeypatch):
    whole = calibrate(scores, {"type": "2pl"}).persons["lz"].to_numpy()
    monkeypatch.setattr(persons, "_MOST_TABLE", 1)
    assert calibrate(scores, {"type": "2pl"}).persons["lz"].to_numpy() == pytest.approx(whole)


def test_q3_is_the_correlation_of_residuals(scores):
    result = calibrate(scores, {"type": "2pl"})
    residuals = scores - chances(result, result.persons["ability"].to_numpy())
    q3 = np.corrcoef(residuals.T)[np.triu_indices(6, 1)]
    assert [pair.q3 for pair in result.q3] == pytest.approx(np.sort(q3)[::-1][:10], abs=1e-3)
    assert result.q3[0].adjusted == pytest.approx(q3.max() - q3.mean(), abs=1e-3)


@pytest.mark.parametrize("kind", ["gpcm", "grm"])
def test_m2_against_the_full_table_of_patterns(kind):
    scores = simulate((800, 5, "complete"), kind, categories=3).matrix()
    result, patterns = (
        calibrate(scores, {"type": kind}),
        np.array(list(product(range(3), repeat=5))),
    )

    def moments(x):
        pairs = [x[:, j] * x[:, k] for j, k in combinations(range(5), 2)]
        return np.column_stack([x >= 1, x >= 2, *pairs]).astype(float)

    def table(values):
        truth = Truth(kind, values[:5], values[5:].reshape(5, 2), np.zeros(5), np.ones(5))
        p = [truth.probabilities(np.full(len(NODES), j), NODES).T for j in range(5)]
        return np.prod([p[j][patterns[:, j]] for j in range(5)], axis=0) @ WEIGHTS

    values = np.append(column(result, "discrimination"), column(result, "thresholds"))
    nudged = np.array([table(values + step) - table(values - step) for step in 1e-5 * np.eye(15)])
    free = moments(patterns) @ null_space(nudged @ moments(patterns))
    gap = moments(scores) @ null_space(nudged @ moments(patterns))
    gap = gap.mean(axis=0) - table(values) @ free
    expected = 800 * gap @ np.linalg.solve(np.cov(free.T, aweights=table(values), ddof=0), gap)
    test = result.tests["m2"]
    assert (test.statistic, test.df) == (pytest.approx(expected, abs=1e-3), 5)
    fitted = np.cov(patterns.T, aweights=table(values), ddof=0)
    gaps = np.corrcoef(scores.T) - fitted / np.sqrt(np.outer(fitted.diagonal(), fitted.diagonal()))
    assert test.srmsr == pytest.approx(np.sqrt(np.mean(gaps[np.triu_indices(5, 1)] ** 2)), 1e-3)


def test_discoveries_step_up_and_need_an_effect():
    p_values = FALSE_DISCOVERY_RATE * np.array([0.45, 0.3, 0.9, 1e-9])
    is_material = np.array([True, True, True, False])
    # Of four checks, the second least p-value may reach 2/4 of the rate, which carries the first.
    found = discoveries(Suspicion("misfit", np.arange(4), p_values, is_material, str))
    assert found.tolist() == [1, 0]


def test_the_deviance_of_persons_drawn_singly_is_that_of_their_table():
    chances, uniform = np.array([0.1, 0.5, 0.15, 0.25]), np.random.default_rng(0).random((30, 6))
    tables = np.array([np.histogram(row, np.append(0, chances.cumsum()))[0] for row in uniform])
    expected = 2 * xlogy(tables, tables / (6 * chances)).sum(axis=1)
    np.testing.assert_allclose(_deviances(uniform, chances), expected, atol=1e-12)
