"""The distribution, the EM step and the Hessians, against formulas written out naively."""

from math import factorial

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import minimize

from ogive_engine.mixtures.climb import Run
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.mixtures.logistic.em import LogisticProblem, as_mixture, as_parameters
from ogive_engine.mixtures.logistic.information import expected_information, observed_information

PAIR = Mixture(
    np.array([0.6, 0.4]), np.array([[0.0, 1], [3, -2]]), np.array([[1, 0.7], [0.6, 1.2]])
)


def density(x, location, scale):
    e = np.exp(-(x - location) / scale)
    d = x.shape[1]
    return factorial(d) * (e / scale).prod(axis=1) / (1 + e.sum(axis=1)) ** (d + 1)


def log_likelihood(x, weights, locations, scales):
    parts = zip(weights, locations, scales, strict=True)
    return np.log(sum(w * density(x, m, s) for w, m, s in parts)).sum()


def gradient(f, at, h=1e-4):
    return np.array([(f(at + step) - f(at - step)) / (2 * h) for step in h * np.eye(len(at))])


def hessian(f, at):
    return gradient(lambda point: gradient(f, point), at)


def problem_of(x, floor=1e-3):
    return LogisticProblem(x, np.ones(len(x)), np.full(x.shape[1], floor))


def climb(problem, start, tolerance=1e-14):
    run = Run(start)
    run.advance(problem, tolerance, 2_000, lambda: None)
    return run


@pytest.fixture(scope="module")
def points():
    return PAIR.sample(600, np.random.default_rng(0))


@pytest.fixture(scope="module")
def top(points):
    return as_mixture(climb(problem_of(points), as_parameters(PAIR)).parameters)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_the_density_integrates_to_1_and_matches_the_sampler(dimensions):
    rng = np.random.default_rng(dimensions)
    shape = 2, dimensions
    mixture = Mixture(PAIR.weights, rng.uniform(-2, 2, shape), rng.uniform(0.8, 1.2, shape))
    axis = np.arange(-20, 20, 0.6)
    grid = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
    mass = np.exp(mixture.log_density(grid)) * 0.6**dimensions
    assert mass.sum() == pytest.approx(1, abs=1e-5)

    draws = mixture.sample(100_000, rng)
    for direction in rng.normal(size=(6, dimensions)) / 2:
        expected = mass @ np.exp(1j * grid @ direction)  # The characteristic function.
        assert np.exp(1j * draws @ direction).mean() == pytest.approx(expected, abs=0.01)


def test_the_density_is_the_naive_one_and_does_not_overflow(points):
    expected = log_likelihood(points, PAIR.weights, PAIR.locations, PAIR.scales)
    assert PAIR.log_density(points).sum() == pytest.approx(expected, rel=1e-13)
    standard = Mixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))
    assert standard.log_density(np.array([[-1e4], [1e4]])) == pytest.approx([-1e4, -1e4])


def test_a_gap_integrates_its_coordinate_out():
    axis = np.arange(-40, 40, 0.1)
    line = np.column_stack([np.full_like(axis, 0.7), axis])
    expected = np.log(np.exp(PAIR.log_density(line)).sum() * 0.1)
    assert PAIR.log_density(np.array([[0.7, np.nan]])) == pytest.approx([expected])


def test_each_step_is_the_preconditioner_times_the_gradient(points):
    problem, parameters, n = problem_of(points), as_parameters(PAIR), len(points)

    def component(theta):  # theta = (τ, ν)
        return density(points, theta[2:] / theta[:2], 1 / theta[:2])

    def total(flat):  # The two weights, then each component's theta.
        return np.log(flat[0] * component(flat[2:6]) + flat[1] * component(flat[6:])).sum()

    for _ in range(4):
        weights, thetas = np.exp(parameters[:, 0]), parameters[:, 1:]
        slope = gradient(total, np.append(weights, thetas))
        joint = weights[:, None] * [component(theta) for theta in thetas]
        _, update = problem.step(parameters)

        preconditioner = (np.diag(weights) - np.outer(weights, weights)) / n
        assert np.exp(update[:, 0]) - weights == pytest.approx(preconditioner @ slope[:2], abs=1e-7)
        for i, held in enumerate(joint / joint.sum(axis=0)):
            curvature = -hessian(lambda t, held=held: held @ np.log(component(t)), thetas[i])
            expected = np.linalg.solve(curvature, slope[2 + 4 * i : 6 + 4 * i])
            assert update[i, 1:] - thetas[i] == pytest.approx(expected, abs=1e-6)
        parameters = update


@pytest.mark.parametrize("seed", range(6))
def test_the_likelihood_never_falls_even_from_wild_starts(points, seed):
    rng = np.random.default_rng(seed)
    wild = Mixture(rng.dirichlet([1] * 3), rng.normal(0, 8, (3, 2)), rng.lognormal(0, 1.5, (3, 2)))
    problem, run, values = problem_of(points, 0.02), Run(as_parameters(wild)), []
    for iteration in [*range(15), *range(15, 90, 3)]:  # Plain steps, then accelerated ones.
        run.advance(problem, 0, iteration, lambda: None)
        values.append(as_mixture(run.parameters).log_density(points).sum())
    assert np.diff(values).min() > -1e-8
    assert values[-1] > values[0] + 100


@pytest.mark.parametrize("floor", [1e-3, 0.9])
def test_em_reaches_what_direct_maximisation_does(points, floor):
    def loss(flat):
        return -log_likelihood(points, [flat[0], 1 - flat[0]], *flat[1:].reshape(2, 2, 2))

    start = Mixture(PAIR.weights, PAIR.locations, np.maximum(PAIR.scales, floor))
    flat = np.concatenate([[0.6], start.locations.ravel(), start.scales.ravel()])
    bounds = [(0.05, 0.95), *[(None, None)] * 4, *[(max(floor, 0.2), None)] * 4]
    direct = minimize(loss, flat, bounds=bounds, tol=1e-15)
    run = climb(problem_of(points, floor), as_parameters(start))
    assert run.objective == pytest.approx(-direct.fun, abs=1e-6)
    assert as_mixture(run.parameters).scales.ravel() == pytest.approx(direct.x[5:], abs=1e-4)


def test_errors_and_conditioning_follow_from_a_numerical_hessian(points, top):
    flat = np.concatenate([top.weights, top.locations.ravel(), top.scales.ravel()])
    full = hessian(lambda at: log_likelihood(points, at[:2], *at[2:].reshape(2, 2, 2)), flat)
    basis = null_space(np.r_[1, 1, np.zeros(8)][None])
    constrained = -basis.T @ full @ basis
    expected = np.sqrt(np.diag(basis @ np.linalg.inv(constrained) @ basis.T))

    information = observed_information(top, points, *np.ones((2, len(points))))
    errors = information.standard_errors(np.zeros((2, 2), bool), sandwich=False)
    found = np.concatenate([errors.weights, errors.locations.ravel(), errors.scales.ravel()])
    assert found == pytest.approx(expected, rel=1e-4)
    assert information.conditioning().constrained == pytest.approx(
        np.linalg.cond(constrained), 1e-4
    )


def test_the_em_rate_is_how_fast_plain_em_converges(points, top):
    problem, parameters, moves = problem_of(points), as_parameters(PAIR), []
    for _ in range(14):
        _, update = problem.step(parameters)
        moves.append(np.abs(update - parameters).max())
        parameters = update
    rate = observed_information(top, points, *np.ones((2, len(points)))).conditioning().em_rate
    assert moves[-1] / moves[-2] == pytest.approx(rate, abs=0.02)


@pytest.mark.parametrize("dimensions", [1, 2, 4])
def test_the_expected_information_is_the_limit_of_the_observed(dimensions):
    mixture = PAIR.marginal([0, 1, 0, 1][:dimensions])
    draws = mixture.sample(100_000, np.random.default_rng(1))
    observed = observed_information(mixture, draws, *np.full((2, len(draws)), 1 / len(draws)))
    assert expected_information(mixture).actual == pytest.approx(observed.actual, abs=0.03)
