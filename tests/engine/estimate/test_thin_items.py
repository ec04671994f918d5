"""Thin items' estimates beside the simulated truth, on logs where the prior's form is right."""

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.workloads import simulate
from ogive_engine import Responses, calibrate
from tests.support.naive import column


def errors_on_a_log(seed, n_persons, n_items, length):
    """The ratio of the mean slopes, and the regression of the true intercepts on the estimates."""
    rng = np.random.default_rng(seed)
    ability, slope = rng.normal(size=n_persons), rng.normal(1.1, 0.3, n_items)
    ability, intercept = (ability - ability.mean()) / ability.std(), rng.normal(0, 1.2, n_items)
    item = (rng.integers(n_items, size=(n_persons, 1)) + 7 * np.arange(length) ** 2) % n_items
    score = rng.random(item.shape) < expit(slope[item] * ability[:, None] + intercept[item])
    records = np.arange(n_persons).repeat(length), item.ravel(), score.ravel().astype(int)
    result = calibrate(Responses.from_records(*records), {"type": "2pl"}, diagnostics=[])
    at = [int(item.id) for item in result.items]
    return (
        column(result, "discrimination").mean() / slope[at].mean(),
        np.polyfit(column(result, "intercept"), intercept[at], 1)[0],
    )


def test_thin_slopes_and_intercepts_are_right_on_average():
    """With 30 answers an item. Each mean has a standard error of about 0.005."""
    runs = [errors_on_a_log(seed, 2_000, 2_003, 30) for seed in range(4)]
    assert np.mean(runs, axis=0) == pytest.approx([1, 1], abs=0.015)


def test_three_answers_a_person_do_not_inflate_the_slopes():
    """One run has an SD of 0.04."""
    runs = [errors_on_a_log(seed, 5_000, 503, 3)[0] for seed in range(3)]
    assert np.mean(runs) == pytest.approx(1, abs=0.07)


def test_thin_slopes_of_many_categories_are_not_too_low():
    sample = simulate((1_000, 1_000, "log"), "gpcm", categories=8)
    result = calibrate(sample.responses(), {"type": "gpcm"}, diagnostics=[])
    truth = sample.truth.discrimination.mean() * sample.ability.std()
    assert np.nanmean(column(result, "discrimination")) == pytest.approx(truth, rel=0.03)
