"""Expected values come from listing every pattern, from general optimisers, or as stated."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit

from benchmarks.exact import exact_rasch_cml
from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate
from ogive_engine.conditional import newton
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.joint import profile
from ogive_engine.models.fitting import fit_model
from ogive_engine.schema.request import CalibrationRequest
from tests.support import naive
from tests.support.naive import column


def fit(matrix, kind="rasch", traits=None, **options):
    model = {"type": kind, "method": "cml", "design": "fixed"} | options
    return calibrate(Responses.from_matrix(matrix, **traits or {}), model, diagnostics=[])


def centred(point, n_items):
    return np.append(point, -point.sum()).reshape(n_items, -1)


@pytest.mark.parametrize("kind", ["rasch", "pcm"])
@pytest.mark.parametrize("weighted", [False, True])
def test_cml_estimates_and_errors_with_gaps(kind, weighted):
    matrix = naive.with_gaps(simulate((400, 4, "complete"), kind, categories=3).matrix(), 0.05)
    weights = np.random.default_rng(1).gamma(2, 0.5, 400) if weighted else np.ones(400)
    weights /= weights.mean()
    result = fit(matrix, kind, {"weight": weights} if weighted else None)
    point = naive.truth_of(result).thresholds.ravel()[:-1]

    def terms(point):
        return weights * naive.conditional(centred(point, 4), matrix)

    scores, bread = (
        naive.jacobian(terms, point),
        np.linalg.inv(-naive.hessian(lambda p: terms(p).sum(), point)),
    )
    covariance = bread @ scores.T @ scores @ bread if weighted else bread
    errors = np.ravel([item.se.thresholds or item.se.difficulty for item in result.items])
    assert result.log_likelihood == pytest.approx(terms(point).sum(), abs=1e-6)
    assert np.abs(bread @ scores.sum(axis=0)).max() < 1e-5
    np.testing.assert_allclose(errors[:-1], np.sqrt(np.diag(covariance)), rtol=1e-4)


def test_cml_errors_of_items_with_equal_totals():
    matrix = simulate((150, 4, "complete"), "rasch").matrix()
    matrix = np.vstack([matrix, matrix[:, [1, 0, 2, 3]]])
    result = fit(matrix)
    point = naive.truth_of(result).thresholds.ravel()[:-1]
    hessian = naive.hessian(lambda p: naive.conditional(centred(p, 4), matrix).sum(), point)
    assert point[0] == pytest.approx(point[1], abs=1e-9)
    expected = np.sqrt(np.diag(np.linalg.inv(-hessian)))
    np.testing.assert_allclose(column(result, "se.difficulty")[:-1], expected, rtol=1e-4)


def test_two_items_give_the_log_ratio_and_jml_doubles_it():
    patterns, counts = [[1, 0], [0, 1], [1, 1]], {"count": [30, 10, 5]}
    expected = np.log(3) * np.array([-0.5, 0.5])  # closed form
    assert column(fit(patterns, traits=counts), "difficulty") == pytest.approx(expected, abs=1e-5)
    raw = fit(patterns, traits=counts, method="jml", bias_correction=False)
    assert column(raw, "difficulty") == pytest.approx(2 * expected, abs=1e-5)
    assert column(fit(patterns, traits=counts, method="jml"), "difficulty") == pytest.approx(
        expected, abs=1e-5
    )


def test_jml_equals_a_logistic_regression_with_an_effect_per_person():
    matrix = naive.with_gaps(simulate((60, 7, "complete"), "rasch").matrix(), 0.1)
    matrix = matrix[(matrix == 0).any(axis=1) & (matrix == 1).any(axis=1)]
    sign, seen = 2.0 * matrix - 1, matrix >= 0

    def loss(point):
        logit = sign * (point[6:, None] - centred(point[:6], 7).T)
        residual = seen * sign * np.exp(log_expit(-logit))
        by_item = residual.sum(axis=0)
        return -log_expit(logit)[seen].sum(), np.append(
            by_item[:6] - by_item[6], -residual.sum(axis=1)
        )

    best = minimize(loss, np.zeros(6 + len(matrix)), jac=True, tol=1e-10)
    covariance = np.linalg.inv(naive.jacobian(lambda point: loss(point)[1], best.x))
    result = fit(matrix, method="jml", bias_correction=False)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert column(result, "difficulty")[:6] == pytest.approx(best.x[:6], abs=1e-5)
    assert column(result, "se.difficulty")[:6] == pytest.approx(
        np.sqrt(np.diag(covariance)[:6]), rel=1e-4
    )


def test_rating_scale_by_cml():
    matrix = simulate((400, 4, "complete"), "rsm", categories=3).matrix()

    def thresholds(point):
        return centred(point[:3], 4) + np.array([-point[3], point[3]])

    best = minimize(lambda point: -naive.conditional(thresholds(point), matrix).sum(), np.zeros(4))
    result = fit(matrix, "rsm")
    np.testing.assert_allclose(naive.truth_of(result).thresholds, thresholds(best.x), atol=1e-4)
    assert result.n_parameters == 4


def test_cml_with_anchors():
    matrix = simulate((400, 5, "complete"), "rasch").matrix()
    best = minimize(
        lambda free: -naive.conditional(np.c_[[2.0, 3.5, *free]], matrix).sum(), np.full(3, 2.0)
    )
    result = fit(matrix, anchors={"item1": {"difficulty": 2}, "item2": {"difficulty": 3.5}})
    assert column(result, "difficulty") == pytest.approx([2, 3.5, *best.x], abs=1e-4)
    assert [item.status for item in result.items[:3]] == ["anchored", "anchored", "estimated"]
    assert result.model.origin == "anchors"


@pytest.mark.parametrize("method", ["cml", "jml", "mml"])
def test_one_anchor_only_moves_the_origin(method):
    matrix = simulate((500, 6, "complete"), "pcm").matrix()
    free, held = (
        fit(matrix, "pcm", method=method),
        fit(matrix, "pcm", method=method, anchors={"item3": {"difficulty": 4}}),
    )
    shift = 4 - free.items[2].difficulty
    np.testing.assert_allclose(
        naive.truth_of(held).thresholds, naive.truth_of(free).thresholds + shift, atol=1e-4
    )
    assert held.populations[0].mean == pytest.approx(free.populations[0].mean + shift, abs=1e-4)


@pytest.mark.parametrize("method", ["cml", "jml", "mml"])
def test_origin_at_the_persons(method):
    matrix = simulate((500, 6, "complete"), "rasch").matrix()
    by_items, by_persons = (
        fit(matrix, method=method, origin=origin) for origin in ("items", "persons")
    )
    shifted = column(by_items, "difficulty") - by_items.populations[0].mean
    assert by_persons.populations[0].mean == 0
    assert column(by_persons, "difficulty") == pytest.approx(shifted, abs=1e-5)
    assert (column(by_persons, "se.difficulty") > column(by_items, "se.difficulty")).all()


def test_a_test_long_enough_for_several_bands_reaches_the_exact_maximum():
    matrix = simulate((600, 200, "complete"), "rasch").matrix()
    found = column(fit(matrix), "difficulty")
    np.testing.assert_allclose(found, exact_rasch_cml(matrix, found), atol=1e-5)


@pytest.mark.parametrize(
    ("limit", "name"),
    [("errors._MOST_EXACT_COST", "approximate"), ("newton.MOST_DENSE", "blockwise")],
)
def test_the_cheaper_errors_are_close_to_the_full_ones(monkeypatch, limit, name):
    matrix = simulate((3_000, 150, "log"), "rasch").matrix()
    full = fit(matrix)
    monkeypatch.setattr(f"ogive_engine.conditional.{limit}", 0)
    cheap = fit(matrix)
    assert (full.standard_errors, cheap.standard_errors) == ("full", name)
    np.testing.assert_allclose(column(cheap, "difficulty"), column(full, "difficulty"), atol=1e-4)
    np.testing.assert_allclose(
        column(cheap, "se.difficulty"), column(full, "se.difficulty"), rtol=0.04
    )


@pytest.mark.parametrize(("kind", "n_items"), [("rasch", 1_200), ("pcm", 1_000)])
def test_the_saddlepoint_on_a_very_long_test_equals_the_exact_sums(kind, n_items):
    responses = simulate((40, n_items, "complete"), kind).responses()
    model = CalibrationRequest(model={"type": kind}).model
    fit = fit_model(responses, model, estimates_only=True).solution
    conditional, given = Conditional(fit.groups), (fit.estimate.items, fit.ability)
    (log_gamma, chances), exact = conditional.by_group(*given), conditional._exactly(*given)
    assert 0 < np.abs(chances - exact[1]).max() < 1e-5
    np.testing.assert_allclose(log_gamma, exact[0], atol=1e-5, rtol=0)


def estimated(shape, kind, gaps=0.0, **options):
    matrix = naive.with_gaps(simulate((*shape, "complete"), kind, **options).matrix(), gaps)
    model = CalibrationRequest(model={"type": kind, "method": "cml"}).model
    return fit_model(Responses.from_matrix(matrix), model, estimates_only=True).solution


@pytest.mark.parametrize(
    ("kind", "shape", "options", "middle"),
    [
        ("rasch", (30, 400), {}, 0.0),
        ("pcm", (150, 60), {"categories": 9}, 0.0),
        ("pcm", (99, 170), {"categories": 3}, -6.0),  # so that odd scores are all but impossible
    ],
)
def test_the_contour_equals_the_exact_sums(kind, shape, options, middle):
    fit = estimated(shape, kind, 0.2, **options)
    values = fit.estimate.items.values.copy()
    values[:, 1] += middle
    values[:, 2:3] -= middle
    items = fit.estimate.items.at(values)
    conditional, given = Conditional(fit.groups), (items, profile(fit.groups, items).ability)
    (log_gamma, chances), exact = conditional.by_group(*given), conditional._exactly(*given)
    assert conditional._by_contour.mean() > 0.5
    np.testing.assert_allclose(chances, exact[1], atol=1e-10, rtol=0)
    np.testing.assert_array_equal(chances > 0, exact[1] > 0)
    np.testing.assert_allclose(log_gamma, exact[0], atol=1e-9, rtol=0)
    totals = conditional.expected(*given)[1], conditional._expected_exactly(*given)[1]
    np.testing.assert_allclose(*totals, atol=1e-8)


@pytest.mark.parametrize("kind", ["pcm", "rsm"])
def test_a_step_through_few_groups_equals_that_of_the_whole_matrix(kind, monkeypatch):
    fit = estimated((12, 60), kind, 0.2, categories=3)
    items, mass = fit.estimate.items, fit.groups.mass
    gradient, steps = np.random.default_rng(0).normal(size=items.values.shape), []
    for few in 0, np.inf:
        monkeypatch.setattr(newton, "_FEW_GROUPS", few)
        steps.append(
            newton._solver(fit.groups, fit.specification, mass, True, items, None)[1](gradient)
        )
    np.testing.assert_allclose(*steps, atol=1e-6)
