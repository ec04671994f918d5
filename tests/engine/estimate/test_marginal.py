"""Expected values come from the naive likelihood, differentiated numerically, unless stated."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit, logsumexp, softmax
from scipy.stats import beta, norm

from benchmarks.exact import exact_2pl
from benchmarks.workloads import Truth, simulate
from ogive_engine import Responses, calibrate
from ogive_engine.integrate import twins
from ogive_engine.integrate.quadrature import Quadrature
from ogive_engine.models.fitting import fit_model
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.information import ObservedInformation
from ogive_engine.solve.maximization import maximize
from tests.support import naive
from tests.support.naive import column

COARSE = np.linspace(-7, 7, 57)  # enough for short tests, and quick to differentiate twice


def fit(matrix, kind, diagnostics=(), traits=None, **options):
    responses = Responses.from_matrix(matrix, **traits or {})
    return calibrate(responses, {"type": kind, "priors": "none"} | options, diagnostics=diagnostics)


def solved(responses, **model):
    return fit_model(responses, CalibrationRequest(model=model).model, estimates_only=True).solution


def errors_of(covariance):
    of_items = np.einsum("jaa->ja", covariance.within_rows())
    return np.sqrt(np.append(of_items, (covariance.further**2).sum(axis=1)))


def assert_maximum_with_errors(log_likelihood, point, errors):
    covariance = np.linalg.inv(-naive.hessian(log_likelihood, point))
    assert np.abs(covariance @ naive.jacobian(log_likelihood, point)).max() < 1e-4
    np.testing.assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=2e-3)


def test_lsat7_agrees_with_mirt():
    # Pattern counts of Bock & Lieberman (1970). Estimates of mirt 1.46.1 with 161 nodes.
    counts = [12, 19, 1, 7, 3, 19, 3, 17, 10, 5, 3, 7, 7, 23, 8, 28]
    counts += [7, 39, 11, 34, 14, 51, 15, 90, 6, 25, 7, 35, 18, 136, 32, 308]
    patterns = np.arange(32)[:, None] >> np.arange(4, -1, -1) & 1
    result = fit(patterns, "2pl", traits={"count": counts})
    assert result.log_likelihood == pytest.approx(-2658.805114, abs=1e-3)
    assert column(result, "discrimination")[:3] == pytest.approx(
        [0.987546, 1.080837, 1.707476], abs=1e-4
    )
    assert column(result, "se.difficulty")[:3] == pytest.approx(
        [0.263967, 0.109251, 0.115359], abs=2e-4
    )


@pytest.mark.parametrize(
    ("kind", "options"), [("2pl", {}), ("2pl", {"link": "probit"}), ("gpcm", {}), ("grm", {})]
)
def test_estimates_and_errors_with_gaps(kind, options):
    matrix = naive.with_gaps(simulate((700, 4, "complete"), kind, 2, categories=3).matrix(), 0.1)
    result = fit(matrix, kind, **options)
    truth = naive.truth_of(result)

    def log_likelihood(point):
        moved = replace(truth, discrimination=point[:4], thresholds=point[4:].reshape(4, -1))
        return naive.marginal(moved, matrix, nodes=COARSE).sum()

    point = np.append(truth.discrimination, truth.thresholds)
    errors = [item.se.thresholds or [item.se.difficulty] for item in result.items]
    assert result.log_likelihood == pytest.approx(log_likelihood(point), abs=1e-3)
    assert_maximum_with_errors(
        log_likelihood, point, np.append(column(result, "se.discrimination"), errors)
    )


def test_asymptotes_maximise_the_likelihood_times_their_priors():
    matrix = simulate((1500, 6, "complete"), "4pl", 1).matrix()
    priors = {"guessing": {"alpha": 20, "beta": 80}, "upper": {"alpha": 60, "beta": 4}}
    result = fit(matrix, "4pl", priors=priors)
    patterns, counts = np.unique(matrix, axis=0, return_counts=True)

    def log_posterior(point):
        a, b, low, high = point.reshape(4, -1)
        likelihood = counts @ naive.marginal(
            Truth("4pl", a, b[:, None], low, high), patterns, nodes=COARSE
        )
        return likelihood + beta.logpdf(low, 20, 80).sum() + beta.logpdf(high, 60, 4).sum()

    names = "discrimination", "difficulty", "guessing", "upper"
    point, errors = (
        np.concatenate([column(result, at + name) for name in names]) for at in ("", "se.")
    )
    assert_maximum_with_errors(log_posterior, point, errors)


def test_rasch_is_centred_on_the_items_with_errors_to_match():
    matrix = simulate((600, 5, "complete"), "rasch").matrix()
    result = fit(matrix, "rasch", method="mml")
    truth, (population,) = naive.truth_of(result), result.populations

    def log_likelihood(point):
        moved = replace(truth, thresholds=np.c_[np.append(point[:4], -point[:4].sum())])
        return naive.marginal(moved, matrix, *point[4:], nodes=COARSE).sum()

    assert truth.thresholds.mean() == pytest.approx(0, abs=1e-10)
    assert_maximum_with_errors(
        log_likelihood,
        np.array([*truth.difficulty[:4], population.mean, population.sd]),
        [*column(result, "se.difficulty")[:4], population.se_mean, population.se_sd],
    )


def test_shared_slope_and_groups():
    rng = np.random.default_rng(4)
    group = np.arange(900) % 2
    matrix = Truth.random("1pl", 5, rng).matrix(rng.normal(0.6 * group, 1 + 0.3 * group), rng)
    result = fit(matrix, "1pl", traits={"group": np.array(["b", "a"])[group]}, reference_group="b")
    truth, (first, second) = naive.truth_of(result), result.populations

    def log_likelihood(point):
        moved = replace(truth, discrimination=np.full(5, point[0]), thresholds=np.c_[point[1:6]])
        return naive.marginal(
            moved, matrix, group * point[6], point[7] ** group, 1.3 * COARSE
        ).sum()

    assert (first.group, first.mean, first.sd, second.group) == ("b", 0, 1, "a")
    assert_maximum_with_errors(
        log_likelihood,
        np.array([truth.discrimination[0], *truth.difficulty, second.mean, second.sd]),
        [
            result.items[0].se.discrimination,
            *column(result, "se.difficulty"),
            second.se_mean,
            second.se_sd,
        ],
    )


def test_rating_scale_shares_its_spacing():
    matrix = simulate((500, 4, "complete"), "rsm", categories=3).matrix()
    result = fit(matrix, "rsm", method="mml", origin="persons")
    truth, sd = naive.truth_of(result), result.populations[0].sd

    def log_likelihood(point):
        moved = replace(truth, thresholds=point[:4, None] + [-point[4], point[4]])
        return naive.marginal(moved, matrix, 0, point[5], COARSE).sum()

    point = np.array([*truth.difficulty, np.diff(truth.thresholds[0])[0] / 2, sd])
    assert result.log_likelihood == pytest.approx(log_likelihood(point), abs=1e-3)
    assert np.abs(naive.jacobian(log_likelihood, point)).max() < 5e-3
    assert result.n_parameters == 6


def test_partial_anchors_hold_and_the_rest_is_at_the_maximum():
    matrix = simulate((800, 5, "complete"), "2pl", 5).matrix()
    anchors = {"item1": {"discrimination": 0.8, "difficulty": 1.0}, "item2": {"difficulty": 0.5}}
    anchors["item3"] = {"discrimination": 1.1}
    result = fit(matrix, "2pl", anchors=anchors)
    truth, (population,) = naive.truth_of(result), result.populations
    values = np.concatenate(
        [truth.discrimination, truth.difficulty, [population.mean, population.sd]]
    )
    errors = np.append(
        [column(result, "se.discrimination"), column(result, "se.difficulty")],
        [np.sqrt(population.se_mean**2 - population.link_error**2), population.se_sd],
    )
    free = ~np.isnan(errors)

    def log_likelihood(point):
        full = values.copy()
        full[free] = point
        moved = replace(truth, discrimination=full[:5], thresholds=np.c_[full[5:10]])
        return naive.marginal(
            moved, matrix, *full[10:], nodes=population.mean + population.sd * COARSE
        ).sum()

    assert values[~free].tolist() == [0.8, 1.1, 1.0, 0.5]
    assert_maximum_with_errors(log_likelihood, values[free], errors[free])


def test_anchors_on_a_reporting_scale_give_the_same_fit_on_that_scale():
    sample = simulate((800, 8, "complete"), "2pl")
    a, b = sample.truth.discrimination, sample.truth.difficulty

    def anchored(origin, unit):
        anchors = {
            f"item{j + 1}": {"discrimination": a[j] / unit, "difficulty": origin + unit * b[j]}
            for j in range(3)
        }
        return fit(sample.matrix(), "2pl", anchors=anchors)

    plain, scaled = anchored(0, 1), anchored(500, 100)
    assert scaled.converged
    np.testing.assert_allclose(
        column(scaled, "difficulty"), 500 + 100 * column(plain, "difficulty"), atol=0.02
    )
    np.testing.assert_allclose(
        scaled.persons["ability"], 500 + 100 * plain.persons["ability"], atol=0.02
    )


def test_guessing_fixed_at_zero_gives_the_2pl():
    matrix = simulate((600, 6, "complete"), "2pl").matrix()
    fixed = fit(matrix, "3pl", anchors={f"item{j}": {"guessing": 0} for j in range(1, 7)})
    plain = fit(matrix, "2pl")
    assert fixed.n_parameters == plain.n_parameters
    for name in "discrimination", "difficulty", "se.difficulty":
        np.testing.assert_allclose(column(fixed, name), column(plain, name), atol=1e-4)


def test_weights_give_the_sandwich():
    matrix = simulate((500, 4, "complete"), "2pl", 3).matrix()
    weights = np.random.default_rng(0).gamma(2, 15, 500)
    result = fit(matrix, "2pl", traits={"weight": weights})
    truth = naive.truth_of(result)

    def terms(point):
        moved = replace(truth, discrimination=point[:4], thresholds=np.c_[point[4:]])
        return weights * naive.marginal(moved, matrix, nodes=COARSE)

    point = np.append(truth.discrimination, truth.difficulty)
    influence = naive.jacobian(terms, point) @ np.linalg.inv(
        naive.hessian(lambda p: terms(p).sum(), point)
    )
    errors = np.append(column(result, "se.discrimination"), column(result, "se.difficulty"))
    np.testing.assert_allclose(errors, np.sqrt((influence**2).sum(axis=0)), rtol=2e-3)
    assert result.standard_errors == "sandwich"


@pytest.mark.parametrize(
    "shape", [(3_000, 150, "complete"), (1_500, 39, "booklets"), (1_500, 150, "log")]
)
def test_long_and_sparse_tests_reach_the_exact_maximum(shape):
    sample = simulate(shape, "2pl")
    result = fit(sample.matrix(), "2pl", "none", populations="one")
    found = column(result, "discrimination"), column(result, "intercept")
    np.testing.assert_allclose(np.column_stack(found), exact_2pl(sample, *found), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["2pl", "gpcm"])
@pytest.mark.parametrize("shape", [(8_000, 26, "booklets"), (340, 600, "complete")])
def test_the_shortcut_equals_the_general_pass(kind, shape):
    matrix = simulate(shape, kind).matrix()
    matrix[:300] = naive.with_gaps(matrix[:300], 0.3)
    fitted = solved(Responses.from_matrix(matrix), type=kind)
    responses, at = fitted.integration.responses, fitted.model.start
    fast, general = (Quadrature(responses, at, shortcut=s).settled(at) for s in (True, False))
    assert fast.of_shortcut
    assert general.of_shortcut is None
    np.testing.assert_allclose(fast.log_marginal, general.log_marginal, atol=2e-6)
    for one, other in zip(complete_data(fast).items, complete_data(general).items, strict=True):
        np.testing.assert_allclose(one[1:], other[1:], atol=2e-3, rtol=1e-5)


@pytest.mark.parametrize("kind", ["2pl", "gpcm"])
def test_a_row_for_each_item_equals_one_for_each_category(kind):
    fitted = solved(simulate((300, 3_000, "log"), kind).responses(), type=kind)
    responses, at = fitted.integration.responses, fitted.expectation.parameters
    fast, general = (Quadrature(responses, at, shortcut=s).settled(at) for s in (True, False))
    assert not fast.counts.size
    np.testing.assert_allclose(fast.log_marginal, general.log_marginal, atol=1e-9)
    for one, other in zip(complete_data(fast).items, complete_data(general).items, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-8)


@pytest.mark.parametrize("kind", ["3pl", "grm"])
def test_a_pass_over_a_very_long_test_matches_sums_on_a_fine_grid(kind):
    """Long enough that rows are taken in parts, and curves in pieces."""
    sample = simulate((300, 2_400, "gaps"), kind)
    fitted, fine = (
        solved(sample.responses(), type=kind, max_iterations=1),
        np.linspace(-6, 6, 1_200),
    )
    at, responses = fitted.model.start, fitted.integration.responses
    found, curves = fitted.integration.settled(at), at.items.curves(fine)
    chosen = np.zeros((300, *curves.p.shape[:2]))
    chosen[*responses.cells(), responses.scores] = 1
    joint = np.tensordot(chosen, curves.log_p, 2) + norm.logpdf(fine) + np.log(fine[1] - fine[0])
    np.testing.assert_allclose(found.log_marginal, logsumexp(joint, axis=1), atol=1e-4)
    counts = np.tensordot(chosen, softmax(joint, axis=1), (0, 0))
    gradient = np.einsum("jkq,jkaq->ja", counts, curves.gradient)
    np.testing.assert_allclose(complete_data(found).items.gradient, gradient, atol=1e-3)


@pytest.mark.parametrize("kind", ["rasch", "1pl", "2pl", "3pl", "rsm", "gpcm", "grm"])
def test_no_em_step_lowers_the_objective(kind):
    fitted = solved(simulate((300, 40, "log"), kind).responses(), type=kind, method="mml")
    point, objectives = fitted.model.start, []
    for _ in range(12):
        objective, point, *_ = maximize(fitted.model, fitted.integration.expect(point))
        objectives.append(objective)
    assert np.diff(objectives).min() > -1e-5
    assert objectives[-1] > objectives[0] + 1


@pytest.mark.parametrize("kind", ["rasch", "1pl", "2pl", "gpcm"])
def test_blockwise_errors_are_close_to_the_full_ones(kind):
    fitted = solved(simulate((2_500, 120, "log"), kind).responses(), type=kind, method="mml")
    full, blockwise = (errors_of(fitted.covariance(dense)) for dense in (True, False))
    np.testing.assert_allclose(blockwise, full, rtol=0.04, atol=1e-9)


def test_a_long_test_gets_blockwise_errors_that_all_but_equal_the_full_ones():
    fitted = solved(simulate((2_000, 260, "complete"), "2pl").responses(), type="2pl")
    chosen, full = fitted.covariance(), fitted.covariance(dense=True)
    assert chosen.method == "blockwise"
    np.testing.assert_allclose(errors_of(chosen), errors_of(full), rtol=0.01, atol=1e-9)


def test_monte_carlo_em_is_seeded_and_within_its_error_of_em():
    responses = simulate((500, 10, "complete"), "2pl").responses()
    exact = calibrate(responses, {"type": "2pl"}, diagnostics="none")
    one, again, other = (
        calibrate(responses, {"type": "2pl", "method": "mcem"}, seed=seed, diagnostics="none")
        for seed in (1, 1, 2)
    )
    assert one.converged
    assert one.items == again.items != other.items
    gap = np.abs(column(one, "discrimination") - column(exact, "discrimination")).max()
    assert 0 < gap < 4 * one.monte_carlo_error < 0.01


def test_a_slope_without_a_finite_estimate_is_shrunk_or_reported():
    matrix = simulate((400, 8, "complete"), "2pl").matrix()
    matrix[:, 0] = matrix[:, 1:].sum(axis=1) > 3
    shrunk, plain = fit(matrix, "2pl", priors="auto"), fit(matrix, "2pl")
    assert shrunk.converged
    assert [item.status for item in shrunk.items] == ["shrunk"] + 7 * ["estimated"]
    assert plain.items[0].status == "unbounded"
    assert "unbounded" in [warning.code for warning in plain.warnings]


@pytest.mark.parametrize("kind", ["2pl", "3pl", "gpcm"])
def test_scattered_gaps_packed_as_a_category_give_the_naive_likelihood(kind):
    sample = simulate((900, 24, "complete"), kind)
    matrix = sample.matrix()
    matrix[:, ::5] = matrix[:, ::5].clip(None, 1)  # so that ordered items differ in length
    matrix = naive.with_gaps(matrix, 0.2)
    result = calibrate(matrix, {"type": kind}, diagnostics="none")
    expected = naive.marginal(naive.truth_of(result), matrix).sum()
    assert result.log_likelihood == pytest.approx(expected, abs=1e-3)


def test_a_few_shrunk_steps_do_not_bend_the_scale():
    # The yardstick is the fit of the other items alone.
    sample = simulate((250, 300, "complete"), "2pl")
    matrix = sample.matrix()
    matrix[:, :15] = sample.ability[:, None] > np.linspace(0.5, 1.2, 15)
    result, sound = (
        calibrate(part, {"type": "2pl"}, diagnostics="none") for part in (matrix, matrix[:, 15:])
    )
    assert sum(item.status == "shrunk" for item in result.items) >= 10
    ratio = column(result, "discrimination")[15:] / column(sound, "discrimination")
    assert np.median(ratio) == pytest.approx(1, abs=0.02)


def test_an_item_that_only_guessing_explains_is_shrunk():
    matrix = simulate((600, 12, "complete"), "3pl").matrix()
    matrix[:, 0] = np.random.default_rng(1).random(600) < 0.12 - 0.05 * matrix[:, 1:].mean(axis=1)
    result = calibrate(matrix, {"type": "3pl"}, diagnostics=[])
    assert result.converged
    assert abs(result.items[0].intercept) < 15


def test_the_information_on_a_very_steep_item_is_that_of_finite_differences():
    truth = Truth.random("3pl", 4, rng := np.random.default_rng(0))
    truth.discrimination[:] = 7, 1, 0.8, 1.3
    responses = Responses.from_matrix(truth.matrix(rng.normal(size=500), rng))
    solution = solved(responses, type="3pl", max_iterations=1)
    model, start = solution.model, solution.expectation.parameters
    slopes = truth.discrimination
    values = np.column_stack([slopes, -slopes * truth.difficulty, logit(truth.guessing)])

    def at(point):
        return replace(start, items=start.items.at(point.reshape(4, 3)))

    integration = Quadrature(responses, at(values))
    found = integration.settled(at(values))
    hessian = naive.hessian(
        lambda near: integration.expect(at(near)).log_likelihood, values.ravel()
    )
    information = ObservedInformation(model, integration, found).matrix()[:12, :12]
    scale = np.sqrt(np.outer(hessian.diagonal(), hessian.diagonal()))
    assert np.abs((information + hessian) / scale).max() < 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"type": "grm"},
        {"type": "grm", "regression": ["x"]},
        {"type": "gpcm", "dimensions": {"a": ["item1", "item2", "item3"], "b": ["item4", "item5"]}},
    ],
)
def test_twins_share_a_posterior_and_change_nothing(options, monkeypatch):
    matrix = naive.with_gaps(simulate((3000, 5, "complete"), "grm", categories=3).matrix(), 0.1)
    rng = np.random.default_rng(0)
    traits = {"group": rng.integers(2, size=3000), "weight": rng.gamma(4, size=3000)}
    responses = Responses.from_matrix(matrix, covariates={"x": np.arange(3000) % 2}, **traits)
    merged = solved(responses, **options)
    monkeypatch.setattr(twins, "_LEAST_PERSONS", np.inf)
    apart = solved(responses, **options)
    assert len(merged.integration.twins.later) > 500 > len(apart.integration.twins.later)
    found = [own.expectation.log_marginal for own in (merged, apart)]
    np.testing.assert_allclose(*found, atol=1e-4)
    np.testing.assert_allclose(*(errors_of(own.covariance()) for own in (merged, apart)), rtol=1e-3)


def test_the_blockwise_sandwich_is_close_to_the_full_one_with_many_groups():
    rng = np.random.default_rng(0)
    traits = {"group": np.arange(2400) % 60, "weight": rng.gamma(4, size=2400)}
    matrix = naive.with_gaps(simulate((2400, 60, "complete"), "2pl").matrix(), 0.85)
    solution = solved(Responses.from_matrix(matrix, **traits), type="2pl")
    blockwise, full = (errors_of(solution.covariance(dense))[:120] for dense in (False, True))
    assert np.median(blockwise / full) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("dense", [False, True])
def test_all_but_equal_weights_leave_the_errors_of_thin_items_as_they_were(dense):
    # A learned prior moves with the scale, so must add nothing to the scale's error.
    matrix = naive.with_gaps(simulate((100, 600, "complete"), "2pl").matrix(), 0.7)
    plain, weighted = (
        errors_of(solved(Responses.from_matrix(matrix, **own), type="2pl").covariance(dense))[:-2]
        for own in ({}, {"weight": 1 + 1e-6 * np.arange(100)})
    )
    assert np.median(weighted / plain) == pytest.approx(1, abs=0.05)


def test_small_groups_that_run_away_are_drawn_together_at_the_maximum_of_their_prior():
    matrix = naive.with_gaps(simulate((900, 5, "complete"), "rasch").matrix(), 0.3)
    responses = Responses.from_matrix(matrix, group=np.arange(900) % 50)
    result = calibrate(responses, {"type": "rasch", "method": "mml"}, diagnostics=[])
    assert result.converged
    assert "populations_shrunk" in {notice.code for notice in result.warnings}
    labels = [int(population.group) for population in result.populations]
    truth, group = naive.truth_of(result), np.argsort(labels)[np.arange(900) % 50]

    def log_posterior(point):  # the last two are the imaginary persons' mean and SD
        (mean, sd), (center, spread) = point[:-2].reshape(2, -1), point[-2:]
        prior = np.log(spread / sd) - (spread**2 + (mean - center) ** 2) / (2 * sd**2)
        return naive.marginal(truth, matrix, mean[group], sd[group], 2 * COARSE).sum() + prior.sum()

    mean, sd = np.array([(own.mean, own.sd) for own in result.populations]).T
    point = np.r_[mean, sd, np.average(mean, weights=sd**-2), np.mean(sd**-2) ** -0.5]
    assert sd.min() > 0.5  # the truth is 1
    assert np.abs(naive.jacobian(log_posterior, point)).max() < 0.01


def test_a_large_group_without_variation_converges_on_a_small_grid():
    sample, rng = simulate((1500, 10, "complete"), "2pl"), np.random.default_rng(1)
    group = np.arange(1500) % 3
    matrix = sample.truth.matrix(sample.ability * (group < 2), rng)
    solution = solved(Responses.from_matrix(matrix, group=group), type="2pl")
    assert solution.estimate.converged
    assert solution.estimate.populations.sd[2] < 0.15
    assert solution.integration.grid.size < 100
    mean, sd = (own[group] for own in solution.estimate.populations)
    slopes, intercepts = solution.estimate.items.values.T
    found = replace(sample.truth, discrimination=slopes, thresholds=np.c_[-intercepts / slopes])
    exact = naive.marginal(found, matrix, mean, sd).sum()
    assert solution.estimate.log_likelihood == pytest.approx(exact, abs=1e-2)
