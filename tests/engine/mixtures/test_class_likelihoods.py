"""Likelihoods and standard errors of latent classes, against sums over all response patterns."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax

from ogive_engine import Responses, calibrate
from ogive_engine.mixtures.classes.em import ClassProblem
from ogive_engine.mixtures.classes.setup import set_up
from ogive_engine.mixtures.climb import Run
from ogive_engine.progress import silent
from ogive_engine.schema.latent_classes import LatentClassModel

K = 7
PATTERNS = np.array(list(product([0, 1], repeat=K)))
RAW = PATTERNS.sum(axis=1)
NODES = np.linspace(-7, 7, 81)
INTERCEPTS = np.array([[-1.5, -1, -1.2, 0, 1.2, 1, 1.5], [1.2, 1.5, 1, 0, -1, -1.5, -1.2]])


def rasch_class(own):
    """All difficulties but the last, which makes them average 0; then δ₁ and δ₂."""
    odds = np.exp(-PATTERNS @ np.append(own[:-2], -own[:-2].sum()))
    r = np.arange(1, K)
    of_score = np.pad(softmax(own[-2] * r + own[-1] * r * (K - r)), 1)
    return of_score[RAW] * odds / np.bincount(RAW, odds)[RAW]


def two_parameter_class(own):
    """The intercepts, then the slopes."""
    p = expit(own[:K, None] + own[K:, None] * NODES)
    return np.exp(PATTERNS @ np.log(p) + (1 - PATTERNS) @ np.log1p(-p)) @ softmax(-(NODES**2) / 2)


CASES = {
    "rasch-mixture": (rasch_class, np.hstack([-INTERCEPTS[:, :-1], [[0.2, 0.1], [-0.1, 0.2]]])),
    "2pl-mixture": (two_parameter_class, np.hstack([INTERCEPTS, np.linspace([1] * K, 1.4, 2)])),
}


def chances(kind, flat):
    first, second = map(CASES[kind][0], flat[1:].reshape(2, -1))
    return flat[0] * first + (1 - flat[0]) * second


@pytest.mark.parametrize("kind", CASES)
def test_expected_counts_give_back_the_truth_and_its_fisher_information(kind):
    truth = np.append(0.6, CASES[kind][1])
    p = chances(kind, truth)
    counts, occurs = (1e9 * p).round(), p > 0
    model = {"type": kind, "classes": 2, "starts": 3, "tolerance": 1e-14}
    result = calibrate(Responses.from_matrix(PATTERNS, count=counts), model)
    assert result.log_likelihood == pytest.approx(counts[occurs] @ np.log(p[occurs]), rel=1e-7)
    assert result.n_parameters == len(truth)

    steps = 1e-5 * np.eye(len(truth))
    slopes = np.array([chances(kind, truth + h) - chances(kind, truth - h) for h in steps]) / 2e-5
    errors = np.sqrt(np.diag(np.linalg.inv(1e9 * slopes[:, occurs] / p[occurs] @ slopes.T[occurs])))
    assert result.classes[0].weight == pytest.approx(0.6, abs=1e-4)
    assert result.classes[0].se_weight == pytest.approx(errors[0], rel=2e-3)
    for one, intercepts, own in zip(
        result.classes, INTERCEPTS, errors[1:].reshape(2, -1), strict=True
    ):
        assert [item.intercept for item in one.items] == pytest.approx(intercepts, abs=1e-3)
        assert [item.se.intercept for item in one.items[:-1]] == pytest.approx(own[: K - 1], 2e-3)
        if kind == "2pl-mixture":
            assert [item.se.discrimination for item in one.items] == pytest.approx(own[K:], 2e-3)


@pytest.mark.parametrize("kind", CASES)
def test_plain_and_accelerated_steps_never_lower_the_likelihood(kind):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(2_000, chances(kind, np.append(0.6, CASES[kind][1])))
    responses = Responses.from_matrix(PATTERNS, count=counts)
    problem = ClassProblem(set_up(responses, LatentClassModel(type=kind), silent).classes)
    parameters, plain = problem.start(3, rng), []
    run, accelerated = Run(parameters), []
    for iteration in range(0, 90, 3):
        value, parameters = problem.step(parameters)
        plain.append(value)
        run.advance(problem, 0, iteration, lambda: None)
        accelerated.append(problem.step(run.parameters)[0])
    assert np.diff(plain).min() > 0
    assert np.diff(accelerated).min() > -1e-4  # Quadrature noise.
    assert accelerated[-1] > plain[-1] > plain[0] + 100
