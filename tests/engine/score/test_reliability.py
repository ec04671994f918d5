"""Reliability against simulated truth, and alpha against its textbook formula."""

import numpy as np
import pytest

from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate


def precision(data, model):
    return calibrate(data, {"type": model}, diagnostics=[]).precision


@pytest.mark.parametrize(
    ("model", "n_persons"), [("rasch", 25), ("2pl", 25), ("3pl", 25), ("2pl", 200)]
)
def test_coin_flips_are_unreliable(model, n_persons):
    flips = np.random.default_rng(0).integers(2, size=(9, n_persons, 30))
    values = [precision(own, model).reliability for own in flips]
    assert np.median(values) < 0.25
    assert max(values) < 0.6


@pytest.mark.parametrize("shape", [(25, 30, "complete"), (200, 15, "complete"), (600, 300, "log")])
def test_a_real_test_keeps_its_reliability_in_a_small_sample(shape):
    errors = []
    for seed in range(3 if shape[2] == "log" else 9):
        sample = simulate(shape, "2pl", seed)
        result = calibrate(sample.responses(), {"type": "2pl"}, diagnostics=[])
        truth = np.corrcoef(sample.ability, result.persons["ability"])[0, 1] ** 2
        errors.append(result.precision.reliability - truth)
    assert np.mean(errors) == pytest.approx(0, abs=0.04)


def test_alpha_is_cronbachs_also_with_counts_and_nearly_so_with_gaps():
    scores = simulate((2_000, 8, "complete"), "gpcm").matrix()
    count = 1 + (scores[:, 0] > 1)
    rows = scores.repeat(count, axis=0)
    alpha = 8 / 7 * (1 - rows.var(axis=0).sum() / rows.sum(axis=1).var())
    assert precision(Responses.from_matrix(scores, count=count), "gpcm").alpha == pytest.approx(
        alpha
    )
    # With six of the eight items each, Spearman and Brown's formula gives what to expect.
    rows[np.random.default_rng(0).random(rows.shape).argsort(axis=1) < 2] = -1
    assert precision(rows, "gpcm").alpha == pytest.approx(
        0.75 * alpha / (1 - 0.25 * alpha), abs=0.02
    )
