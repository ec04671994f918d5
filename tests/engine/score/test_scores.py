"""Expected values come from the naive likelihood on a fine grid."""

import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.workloads import Truth, simulate
from ogive_engine import InputError, Responses, Scorer, calibrate
from tests.support import naive

FINE = np.linspace(-12, 12, 4_801)


def scored(kind, scoring, shape=(250, 8, "complete"), **request):
    matrix = naive.with_gaps(simulate(shape, kind, 6).matrix(), 0.1)
    matrix[0], matrix[1] = matrix.max(axis=0), 0
    responses = Responses.from_matrix(matrix)
    return matrix, calibrate(responses, {"type": kind}, scoring=scoring, diagnostics=[], **request)


def peak(heights):
    """The top of the parabola through the highest three grid points."""
    at = heights.argmax(axis=1).clip(1, len(FINE) - 2)
    left, middle, right = (heights[np.arange(len(at)), at + way] for way in (-1, 0, 1))
    return FINE[at] + (FINE[1] - FINE[0]) * (left - right) / (2 * (left - 2 * middle + right))


@pytest.mark.parametrize("kind", ["2pl", "3pl", "grm"])
@pytest.mark.parametrize("shape", [(250, 8, "complete"), (60, 600, "complete")])
def test_eap(kind, shape):
    matrix, result = scored(kind, "eap", shape)
    for scores, item in zip(matrix.T, result.items, strict=True):  # some categories went unused
        scores[scores >= 0] = np.searchsorted(item.categories or [0, 1], scores[scores >= 0])
    nodes = FINE[::4]
    posterior = softmax(
        naive.log_likelihoods(naive.truth_of(result), matrix, nodes) - nodes**2 / 2, axis=1
    )
    mean = posterior @ nodes
    np.testing.assert_allclose(result.persons["ability"], mean, atol=1e-4)
    np.testing.assert_allclose(
        result.persons["se"], np.sqrt(posterior @ nodes**2 - mean**2), atol=1e-4
    )


@pytest.mark.parametrize("kind", ["2pl", "3pl", "gpcm", "grm"])
@pytest.mark.parametrize("scoring", ["map", "ml", "wle"])
def test_modal_scores(kind, scoring):
    matrix, result = scored(kind, scoring)
    truth, step = naive.truth_of(result), FINE[1] - FINE[0]
    p = naive.probabilities(truth, FINE) + 1e-300
    first = np.gradient(p, step, axis=1)
    information = (matrix >= 0) @ (first**2 / p).sum(axis=2)
    warm = (
        (matrix >= 0)
        @ (first * np.gradient(first, step, axis=1) / p).sum(axis=2)
        / (2 * information)
    )
    extra = {"map": -(FINE**2) / 2, "ml": 0, "wle": step * (warm.cumsum(axis=1) - warm / 2)}[
        scoring
    ]
    heights = naive.log_likelihoods(truth, matrix, FINE) + extra
    inside = heights.max(axis=1) > heights[:, [0, -1]].max(axis=1) + 1e-3
    expected = peak(heights[inside])
    at_peak = [
        np.interp(at, FINE, row) for at, row in zip(expected, information[inside], strict=True)
    ]
    assert inside.mean() > 0.75
    np.testing.assert_allclose(result.persons["ability"].to_numpy()[inside], expected, atol=1e-3)
    errors = (np.array(at_peak) + (scoring == "map")) ** -0.5
    np.testing.assert_allclose(result.persons["se"].to_numpy()[inside], errors, rtol=3e-3)
    extremes = ["all_highest", "all_lowest"] if scoring == "ml" else ["estimated"] * 2
    assert result.persons["status"][:2].to_list() == extremes


def test_plausible_values_follow_each_posterior_and_the_seed():
    _, result = scored("2pl", "eap", plausible_values=50, seed=3)
    draws = np.array(result.persons["plausible_values"].to_list())
    z = (draws - result.persons["ability"].to_numpy()[:, None]) / result.persons["se"].to_numpy()[
        :, None
    ]
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.025)  # 12,500 draws
    assert result.persons.equals(scored("2pl", "eap", plausible_values=50, seed=3)[1].persons)


def test_reliability_is_the_squared_correlation_with_true_ability():
    sample = simulate((8_000, 25, "complete"), "2pl")
    for scoring in "eap", "wle":
        result = calibrate(sample.responses(), {"type": "2pl"}, scoring=scoring, diagnostics=[])
        expected = np.corrcoef(sample.ability, result.persons["ability"])[0, 1] ** 2
        assert result.precision.reliability == pytest.approx(expected, abs=0.02)


def test_the_score_table_gives_each_raw_score_its_persons_ability():
    sample = simulate((300, 6, "complete"), "pcm")
    result = calibrate(sample.responses(), {"type": "pcm"}, diagnostics=[])
    by_table = [result.score_table[raw].ability for raw in sample.matrix().sum(axis=1)]
    np.testing.assert_allclose(result.persons["ability"], by_table, atol=1e-6)
    assert calibrate(sample.responses(), {"type": "gpcm"}, diagnostics=[]).score_table is None


@pytest.mark.parametrize(("kind", "scoring"), [("4pl", "eap"), ("pcm", "wle"), ("grm", "map")])
def test_new_records_get_the_scores_of_the_calibration(kind, scoring):
    rng = np.random.default_rng(1)
    truth = Truth.random(kind, 8, rng)
    truth.thresholds[:4, 1:] = np.inf
    matrix = truth.matrix(rng.normal(size=300), rng) + (kind != "4pl")  # ordered scores from 1
    matrix[:3, 4:] = -1
    result = calibrate(
        Responses.from_matrix(matrix), {"type": kind}, scoring=scoring, diagnostics=[]
    )
    scorer = Scorer(type(result).model_validate_json(result.model_dump_json()))
    for rows in slice(0, 3), slice(0, 20):
        person, item = np.nonzero(matrix[rows] >= 0)
        names = [f"item{at + 1}" for at in item]
        found = scorer.score(Responses.from_records(person, names, matrix[person, item]))
        np.testing.assert_allclose(found["ability"], result.persons["ability"][rows], atol=1e-4)
    with pytest.raises(InputError, match="'nothing'"):
        scorer.score(Responses.from_records(["p"], ["nothing"], [1]))
    with pytest.raises(InputError, match="value 9 at person 'p', item 'item1'"):
        scorer.score(Responses.from_records(["p"], ["item1"], [9]))
