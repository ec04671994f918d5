"""Expected values come from the naive likelihood on a product grid, differentiated numerically."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from benchmarks.workloads import Truth
from ogive_engine import InputError, Responses, Scorer, calibrate
from tests.support import naive
from tests.support.naive import column

NODES = np.linspace(-6, 6, 31)
ITEMS = [f"item{at + 1}" for at in range(12)]
STRANDS = {"a": ITEMS[:4], "b": ITEMS[4:8], "c": ITEMS[8:]}


def fit(responses, kind, diagnostics=(), **options):
    return calibrate(responses, {"type": kind, "priors": "none"} | options, diagnostics=diagnostics)


def answers(truth, abilities, rng):
    """`abilities` is (persons, sets), for equal runs of items."""
    acting = abilities.repeat(len(truth.discrimination) // abilities.shape[1], axis=1)
    item = np.tile(np.arange(acting.shape[1]), len(acting))
    return truth.answer(item, acting.ravel(), rng).reshape(acting.shape)


def errors_and_step(log_likelihood, point):
    covariance = np.linalg.inv(-naive.hessian(log_likelihood, point))
    return np.sqrt(np.diag(covariance)), covariance @ naive.jacobian(log_likelihood, point)


def part(truth, chosen):
    names = "discrimination", "thresholds", "guessing", "upper"
    return replace(truth, **{name: getattr(truth, name)[chosen] for name in names})


def test_regression_is_the_maximum_on_the_scale_of_all_persons():
    rng = np.random.default_rng(0)
    hours, school = rng.normal(5, 2, 600), rng.choice(["east", "north", "west"], 600)
    x = np.column_stack([hours, school == "north", school == "west"])
    x = x - x.mean(axis=0)
    matrix = Truth.random("2pl", 4, rng).matrix(x @ [0.2, 0.5, 0] + rng.normal(size=600), rng)
    responses = Responses.from_matrix(matrix, covariates={"school": school, "hours": hours})
    result = fit(responses, "2pl", regression=["hours", "school"])
    truth = naive.truth_of(result)

    def log_likelihood(point):
        moved = replace(truth, discrimination=point[:4], thresholds=np.c_[point[4:8]])
        mean = x @ point[8:]
        return naive.marginal(moved, matrix, mean, np.sqrt(1 - mean.var()), NODES).sum()

    terms, values, se = zip(
        *((t.term, t.coefficient, t.se) for t in result.regression), strict=True
    )
    point = np.concatenate([truth.discrimination, truth.difficulty, values])
    errors, step = errors_and_step(log_likelihood, point)
    assert terms == ("hours", "school=north", "school=west")
    assert result.log_likelihood == pytest.approx(log_likelihood(point), abs=1e-3)
    assert np.abs(step).max() < 1e-4
    found = [*column(result, "se.discrimination"), *column(result, "se.difficulty"), *se]
    np.testing.assert_allclose(found, errors, rtol=2e-3)


def test_covariates_never_enter_a_persons_own_score():
    rng = np.random.default_rng(1)
    rich = rng.integers(2, size=2_000)
    matrix = Truth.random("2pl", 6, rng).matrix(rng.normal(rich, 0.8), rng)
    responses = Responses.from_matrix(matrix, covariates={"rich": rich})
    result = calibrate(responses, {"type": "2pl", "regression": ["rich"]}, plausible_values=5)
    _, first, pattern = np.unique(matrix, axis=0, return_index=True, return_inverse=True)
    ability, draws = (
        result.persons["ability"].to_numpy(),
        np.stack(result.persons["plausible_values"]),
    )
    np.testing.assert_allclose(ability, ability[first][pattern], atol=1e-9)
    np.testing.assert_allclose(Scorer(result).score(matrix)["ability"], ability, atol=1e-6)
    gap = draws[rich == 1].mean() - draws[rich == 0].mean()
    assert gap == pytest.approx(result.regression[0].coefficient, abs=0.04)
    assert gap == pytest.approx(1 / np.hypot(0.5, 0.8), abs=0.12)  # the simulated truth


def test_collinear_constant_and_incomplete_covariates():
    rng = np.random.default_rng(2)
    x = rng.normal(size=500)
    matrix = Truth.random("rasch", 8, rng).matrix(0.5 * x + rng.normal(size=500), rng)
    matrix[:3] = 1
    columns = {"x": x, "twice": 2 * x + 1e6, "same": np.full(500, 0.1)}
    columns |= {"gaps": np.where(rng.random(500) < 0.2, np.nan, rng.normal(size=500))}
    columns |= {"kind": ["perfect"] * 3 + ["other"] * 497}
    responses = Responses.from_matrix(matrix, covariates=columns)
    result = fit(responses, "rasch", regression=list(columns))
    found = {term.term: term.coefficient for term in result.regression}
    assert result.converged
    assert [term for term, value in found.items() if value is not None] == [
        "x",
        "gaps",
        "gaps (missing)",
    ]
    assert found["x"] == pytest.approx(
        fit(responses, "rasch", regression=["x", "gaps"]).regression[0].coefficient, abs=1e-5
    )
    assert "terms_left_out" in [notice.code for notice in result.warnings]


def test_clusters_give_the_sandwich_of_their_summed_scores():
    rng = np.random.default_rng(3)
    cluster = np.arange(600) % 30
    x = rng.normal(size=30)[cluster]
    ability = 0.3 * x + rng.normal(0, 0.6, 30)[cluster] + rng.normal(0, 0.8, 600)
    matrix = Truth.random("rasch", 5, rng).matrix(ability, rng)
    responses = Responses.from_matrix(matrix, covariates={"x": x}, cluster=cluster)
    result = fit(responses, "rasch", regression=["x"], origin="persons")
    truth, (term,) = naive.truth_of(result), result.regression

    def by_cluster(point):
        moved, mean = replace(truth, thresholds=np.c_[point[:5]]), point[5] * (x - x.mean())
        return np.bincount(cluster, naive.marginal(moved, matrix, mean, point[6], 1.3 * NODES))

    sd = np.sqrt(result.populations[0].sd ** 2 - term.coefficient**2 * x.var())
    point = np.array([*truth.difficulty, term.coefficient, sd])
    bread = np.linalg.inv(naive.hessian(lambda near: by_cluster(near).sum(), point))
    scores, away = naive.jacobian(by_cluster, point), x[:30] - x.mean()
    scores[:, 5] /= 1 - away**2 / (away @ away)  # the leverage of a cluster's covariate
    widening = 2.04523 / 1.95996  # Student's quantile at 29 degrees of freedom, over the normal
    errors = widening * np.sqrt(((scores @ bread) ** 2).sum(axis=0) * 30 / 29)
    np.testing.assert_allclose([*column(result, "se.difficulty"), term.se], errors[:6], rtol=3e-3)


def test_two_dimensions_are_close_to_the_exact_maximum_and_its_errors():
    rng = np.random.default_rng(4)
    true = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 1_500)
    matrix = answers(Truth.random("2pl", 8, rng), true, rng)
    result = fit(matrix, "2pl", dimensions={"a": ITEMS[:4], "b": ITEMS[4:8]})
    truth, (patterns, counts) = (
        naive.truth_of(result),
        np.unique(matrix, axis=0, return_counts=True),
    )
    grid = np.array([*itertools.product(NODES, NODES)])

    def joint(point):
        moved = replace(truth, discrimination=point[:8], thresholds=np.c_[point[8:16]])
        one, other = (
            naive.log_likelihoods(part(moved, at), patterns[:, at], NODES)
            for at in (slice(4), slice(4, 8))
        )
        prior = multivariate_normal([0, 0], [[1, point[16]], [point[16], 1]]).logpdf(grid)
        return (one[:, :, None] + other[:, None]).reshape(len(one), -1) + prior + np.log(0.4**2)

    point = np.array([*truth.discrimination, *truth.difficulty, result.correlations[0][1]])
    errors, step = errors_and_step(lambda near: counts @ logsumexp(joint(near), axis=1), point)
    found = [*column(result, "se.discrimination"), *column(result, "se.difficulty")]
    assert result.integration == "expectation-propagation"
    assert np.abs(step / errors).max() < 0.1
    np.testing.assert_allclose([*found, result.correlation_se[0][1]], errors, rtol=0.03)

    weights = np.exp(joint(point) - logsumexp(joint(point), axis=1, keepdims=True))
    scored = Scorer(result).score(patterns)
    mean = weights @ grid
    np.testing.assert_allclose(scored["ability_a", "ability_b"], mean, atol=0.005)
    np.testing.assert_allclose(
        scored["se_a", "se_b"], np.sqrt(weights @ grid**2 - mean**2), atol=0.005
    )


def test_testlets_are_close_to_the_exact_maximum_and_its_errors():
    rng = np.random.default_rng(5)
    true = rng.normal(size=(1_500, 1)) + rng.normal(size=(1_500, 3)) * [0.7, 1.0, 0]
    matrix = answers(Truth.random("rasch", 9, rng), true, rng)
    sets = {"a": ITEMS[:3], "b": ITEMS[3:6]}
    result = fit(matrix, "rasch", testlets=sets, origin="persons")
    truth, (patterns, counts) = (
        naive.truth_of(result),
        np.unique(matrix, axis=0, return_counts=True),
    )
    nodes = 1.5 * NODES

    def log_likelihood(point):
        """Given θ, the testlets are independent."""
        moved, given = replace(truth, thresholds=np.c_[point[:9]]), 0
        for at, sd in zip(np.split(np.arange(9), 3), [*point[10:], None], strict=True):
            own = naive.log_likelihoods(part(moved, at), patterns[:, at], nodes)
            if sd:
                kernel = np.exp(-0.5 * ((nodes[:, None] - nodes) / sd) ** 2)
                own = np.log(np.exp(own) @ (kernel / kernel.sum(axis=0)))
            given = given + own
        prior = np.exp(-0.5 * (nodes / point[9]) ** 2)
        return counts @ np.log(np.exp(given) @ prior / prior.sum())

    sds, se = zip(*((testlet.sd, testlet.se) for testlet in result.testlets), strict=True)
    errors, step = errors_and_step(
        log_likelihood, np.array([*truth.difficulty, result.populations[0].sd, *sds])
    )
    assert np.abs(step / errors).max() < 0.15
    found = [*column(result, "se.difficulty"), result.populations[0].se_sd, *se]
    np.testing.assert_allclose(found, errors, rtol=0.03)
    assert result.precision.reliability < fit(matrix, "rasch", method="mml").precision.reliability


@pytest.mark.parametrize("option", ["dimensions", "testlets"])
@pytest.mark.parametrize("kind", ["rasch", "2pl", "3pl", "grm"])
def test_sets_that_are_really_one_ability_converge_at_the_boundary(option, kind):
    rng = np.random.default_rng(6)
    matrix = naive.with_gaps(Truth.random(kind, 12, rng).matrix(rng.normal(size=1_500), rng), 0.1)
    result = calibrate(matrix, {"type": kind, option: STRANDS})
    plain = calibrate(matrix, {"type": kind, "method": "mml"}, diagnostics="none")
    assert result.converged
    assert result.iterations < 150
    # Below 0 is the error of the approximation, which is largest with guessing.
    assert (-2 if kind == "3pl" else -0.5) < result.log_likelihood - plain.log_likelihood < 8
    assert not any(dimension.adds_value for dimension in result.dimensions or ())


def ratings(kind, n_persons, n_raters, rng):
    """Three criteria, marked by two raters. Gives the responses, and the true severities."""
    truth, severity = Truth.random(kind, 3, rng, categories=3), rng.normal(0, 0.6, n_raters)
    first = rng.integers(n_raters, size=n_persons)
    rater = np.column_stack([first, (first + rng.integers(1, n_raters, n_persons)) % n_raters])
    acting = rng.normal(size=(n_persons, 1)) - severity[rater]
    scores = truth.matrix(acting.ravel(), rng)
    person, item = np.arange(n_persons).repeat(6), np.tile(ITEMS[:3], 2 * n_persons)
    responses = Responses.from_records(person, item, scores.ravel(), rater=rater.repeat(3))
    return responses, severity - severity.mean(), rater, scores


def test_raters_under_free_slopes_are_at_the_maximum():
    responses, _, rater, scores = ratings("gpcm", 500, 3, np.random.default_rng(7))
    result = fit(responses, "gpcm")
    truth, raters = naive.truth_of(result), sorted(result.raters, key=lambda one: one.id)
    wide = np.full((500, 3, 3), -1)
    wide[np.arange(500)[:, None], rater] = scores.reshape(500, 2, 3)

    def log_likelihood(point):
        severity = np.append(point[9:], -point[9:].sum()).repeat(3)[:, None]
        thresholds = np.tile(point[3:9].reshape(3, 2), (3, 1)) + severity
        pairs = Truth("gpcm", np.tile(point[:3], 3), thresholds, np.zeros(9), np.ones(9))
        return naive.marginal(pairs, wide.reshape(500, 9), nodes=NODES).sum()

    point = np.concatenate(
        [truth.discrimination, truth.thresholds.ravel(), [r.severity for r in raters[:2]]]
    )
    errors, step = errors_and_step(log_likelihood, point)
    found = [*column(result, "se.discrimination"), *column(result, "se.thresholds").ravel()]
    assert result.n_persons == len(result.persons) == 500
    assert np.abs(step).max() < 2e-4
    np.testing.assert_allclose([*found, raters[0].se, raters[1].se], errors, rtol=0.01)
    np.testing.assert_allclose(
        Scorer(result).score(responses)["ability"], result.persons["ability"], atol=1e-6
    )


def test_thousands_of_thin_raters_are_shrunk_with_honest_errors():
    responses, severity, *_ = ratings("pcm", 10_000, 2_000, np.random.default_rng(8))
    result = calibrate(responses, {"type": "pcm"}, diagnostics=[])
    error, se = np.transpose([(r.severity - severity[int(r.id)], r.se) for r in result.raters])
    assert result.converged
    assert {rater.status for rater in result.raters} == {"shrunk"}
    assert 0.93 < np.mean(np.abs(error) < 1.96 * se) < 0.97
    # With ten persons to a rater, the severities take up some of the persons' spread.
    assert 0.92 < result.populations[0].sd < 1.02


def test_raters_whom_no_shared_work_connects_are_named():
    rng = np.random.default_rng(9)
    scores = Truth.random("pcm", 3, rng).matrix(rng.normal(size=200).repeat(2), rng)
    rater = np.array([["ann", "bob"]] * 150 + [["cy", "di"]] * 50).repeat(3)
    records = np.arange(200).repeat(6), np.tile(ITEMS[:3], 400), scores.ravel()
    result = calibrate(Responses.from_records(*records, rater=rater), {"type": "pcm"})
    (notice,) = (notice for notice in result.warnings if notice.code == "raters_not_linked")
    assert "'cy', 'di'" in notice.message
    assert "ann" not in notice.message


def test_mixed_item_types_have_the_likelihood_of_their_own_curves():
    rng = np.random.default_rng(10)
    ability = rng.normal(size=800)
    kinds = {"3pl": slice(4), "grm": slice(4, 6), "gpcm": slice(6, 8)}
    matrix = np.hstack(
        [
            Truth.random(k, at.stop - (at.start or 0), rng).matrix(ability, rng)
            for k, at in kinds.items()
        ]
    )
    types = {name: kind for kind, at in kinds.items() for name in ITEMS[at]}
    result = calibrate(matrix, {"type": "gpcm", "item_types": types})
    logs = 0
    for kind, at in kinds.items():
        some = result.model_copy(update={"items": result.items[at]})
        logs = logs + naive.log_likelihoods(
            replace(naive.truth_of(some), model=kind), matrix[:, at]
        )
    prior = -0.5 * naive.NODES**2 - logsumexp(-0.5 * naive.NODES**2)
    assert result.log_likelihood == pytest.approx(logsumexp(logs + prior, axis=1).sum(), abs=1e-3)
    assert [item.guessing is None for item in result.items] == [False] * 4 + [True] * 4
    assert [item.thresholds is None for item in result.items] == [True] * 4 + [False] * 4
    np.testing.assert_allclose(
        Scorer(result).score(matrix)["ability"], result.persons["ability"], atol=1e-6
    )


def test_a_reversed_item_turns_on_the_scale_that_the_others_show():
    rng = np.random.default_rng(11)
    matrix = 1 + Truth.random("gpcm", 5, rng, categories=5).matrix(rng.normal(size=400), rng)
    matrix[:, 0] = matrix[:, 0].clip(2, None)  # so nobody gives a 5 to its negative wording
    worded = np.column_stack([6 - matrix[:, 0], matrix[:, 1:]])
    result, plain = fit(worded, "gpcm", reverse=["item1"]), fit(matrix, "gpcm")
    assert result.items[0].reversed_from == 6
    assert result.persons.equals(plain.persons)
    assert Scorer(result).score(worded)["raw_score"].to_list() == matrix.sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dimensions": STRANDS, "testlets": STRANDS}, "cannot be combined"),
        ({"dimensions": STRANDS | {"d": ["item1", "item5"]}}, "in two"),
        ({"dimensions": STRANDS | {"d": ["typo"]}}, "'typo'"),
        ({"dimensions": {"a": ITEMS[:4], "b": ITEMS[5:]}}, "in none: 'item5'"),
        ({"testlets": {"a": ITEMS[:6], "b": ITEMS[6:]}}, "at least 3"),
        ({"testlets": {"a": ITEMS[:1]}}, "at least 2 items"),
        ({"regression": ["age"]}, "no covariates"),
        ({"type": "rasch", "method": "cml", "testlets": STRANDS}, "'cml'"),
        ({"item_types": {"item1": "rasch"}}, "beside '2pl'"),
        ({"item_types": {"typo": "3pl"}}, "'typo'"),
        ({"reverse": ["typo"]}, "'typo'"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_cause(options, cause):
    rng = np.random.default_rng(12)
    matrix = Truth.random("2pl", 12, rng).matrix(rng.normal(size=100), rng)
    with pytest.raises(InputError, match=cause):
        calibrate(matrix, {"type": "2pl"} | options)
