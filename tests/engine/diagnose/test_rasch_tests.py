"""The Rasch tests, against likelihoods maximised here over enumerated patterns."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, xlogy

from benchmarks.accuracy.scenarios import Scenario
from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate

RASCH = {"type": "rasch", "method": "cml"}


@pytest.fixture(scope="module")
def scores():
    return simulate((600, 6, "complete"), "2pl", seed=3).matrix()


def patterns_of(scores):
    return np.array(list(product([0, 1], repeat=scores.shape[1])))


def conditional_fit(scores):
    """The maximum and its place, with the first easiness at 0."""
    patterns, raw = patterns_of(scores), scores.sum(axis=1)
    n_at, with_score = np.bincount(raw), patterns.sum(axis=1)

    def loss(free):
        logs = patterns[:, 1:] @ free
        normalizers = sum(n * logsumexp(logs[with_score == s]) for s, n in enumerate(n_at))
        return normalizers - scores[:, 1:].sum(axis=0) @ free

    found = minimize(loss, np.zeros(scores.shape[1] - 1), tol=1e-7)
    return -found.fun, np.append(0, found.x)


def ratio(scores, part):
    own = sum(conditional_fit(scores[part == at])[0] for at in np.unique(part))
    return 2 * (own - conditional_fit(scores)[0])


def test_andersen_splits_at_the_median(scores):
    is_high = scores.sum(axis=1) > np.median(scores.sum(axis=1))
    test = calibrate(scores, RASCH).tests["andersen"]
    assert (test.statistic, test.df) == (pytest.approx(ratio(scores, is_high), abs=0.01), 5)
    assert [part.n for part in test.parts] == [(~is_high).sum(), is_high.sum()]


def test_an_item_that_a_half_always_passes_gives_the_supremum(scores):
    scores = scores.copy()
    scores[scores[:, 1:].sum(axis=1) >= 2, 0] = 1
    is_high = scores.sum(axis=1) > np.median(scores.sum(axis=1))
    result = calibrate(scores, RASCH)
    assert scores[is_high, 0].all()
    assert result.tests["andersen"].statistic == pytest.approx(ratio(scores, is_high), abs=0.01)
    assert result.items[0].wald is None
    assert result.tests["wald"].df == 4


def test_score_groups_close_once_every_item_is_passed_and_failed(scores):
    scores, ranges = scores[:400], [[]]
    raw = scores.sum(axis=1)
    for score in range(1, 6):
        ranges[-1].append(score)
        if np.ptp(scores[np.isin(raw, ranges[-1])], axis=0).all():
            ranges.append([])
    part = np.searchsorted([own[-1] for own in ranges[:-2]], raw)
    test = calibrate(scores, RASCH, diagnostics=["score_groups"]).tests["score_groups"]
    assert 2 < len(ranges) < 6
    assert test.statistic == pytest.approx(ratio(scores, part), abs=0.01)
    assert test.df == 5 * (len(ranges) - 2)


def test_groups_are_compared_under_every_method(scores):
    group = np.arange(len(scores)) % 3
    expected = pytest.approx(ratio(scores, group), abs=0.01)
    for method in "cml", "jml", "mml":
        result = calibrate(Responses.from_matrix(scores, group=group), RASCH | {"method": method})
        assert (result.tests["groups"].statistic, result.tests["groups"].df) == (expected, 10)


def test_wald_gives_each_halfs_difficulties(scores):
    result = calibrate(scores, RASCH)
    is_high = scores.sum(axis=1) > np.median(scores.sum(axis=1))
    for name, half in ("low", ~is_high), ("high", is_high):
        easiness = conditional_fit(scores[half])[1]
        found = [getattr(item.wald, name) for item in result.items]
        assert found == pytest.approx(easiness.mean() - easiness, abs=2e-3)
        alone = [item.se.difficulty for item in calibrate(scores[half], RASCH).items]
        assert [getattr(i.wald, f"se_{name}") for i in result.items] == pytest.approx(alone, 0.01)
    likelihood_ratio = result.tests["andersen"].statistic
    assert result.tests["wald"].statistic == pytest.approx(likelihood_ratio, rel=0.15)


def test_martin_loef_follows_its_formula(scores):
    is_hard = scores.sum(axis=0) <= np.median(scores.sum(axis=0))
    halves = scores[:, is_hard], scores[:, ~is_hard]
    by_both = np.bincount(halves[0].sum(axis=1) * 4 + halves[1].sum(axis=1))
    by_total = np.bincount(scores.sum(axis=1))
    gain = sum(conditional_fit(half)[0] for half in halves) - conditional_fit(scores)[0]
    expected = 2 * (gain + xlogy(by_both, by_both).sum() - xlogy(by_total, by_total).sum())
    test = calibrate(scores, RASCH).tests["martin_loef"]
    assert (test.statistic, test.df) == (pytest.approx(expected, abs=0.01), 8)


@pytest.mark.parametrize("method", ["cml", "mml"])
def test_equal_slopes_is_the_ratio_of_two_calibrations(scores, method):
    rasch, rival = (
        calibrate(scores, {"type": kind, "method": "mml", "priors": "none"}, diagnostics="none")
        for kind in ("rasch", "2pl")
    )
    test = calibrate(scores, RASCH | {"method": method}).tests["equal_slopes"]
    expected = 2 * (rival.log_likelihood - rasch.log_likelihood)
    assert (test.statistic, test.df) == (pytest.approx(expected, abs=0.01), 5)


def test_the_bootstrap_agrees_with_chi_square_in_a_large_sample():
    scores = simulate((500, 4, "complete"), "rasch", seed=5).matrix()
    test = calibrate(scores, RASCH, diagnostics=["bootstrap"]).tests["andersen"]
    assert 0.1 < test.p_value < 0.9
    assert test.bootstrap_p_value == pytest.approx(test.p_value, abs=0.12)


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("rasch", 600, 8, groups=True, weights=True),
        Scenario("pcm", 600, 6, groups=True, design="booklets"),
        Scenario("rsm", 400, 6, groups=True),
    ],
    ids=["weights", "booklets", "rsm"],
)
def test_statistics_average_their_degrees_of_freedom(scenario):
    names = ["andersen", "wald", "groups", "equal_slopes", "m2"]
    results = [
        calibrate(
            scenario.draw(np.random.default_rng(seed))[0], scenario.options, diagnostics=names
        )
        for seed in range(30)
    ]
    for name in names:
        statistic, df = np.sum([(r.tests[name].statistic, r.tests[name].df) for r in results], 0)
        assert abs(statistic - df) < 3.3 * np.sqrt(2 * df), name
