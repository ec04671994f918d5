"""Equal answers get equal scores. Expected values come from the naive posterior on a fine grid."""

import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.workloads import Truth
from ogive_engine import Responses, Scorer, calibrate
from tests.support import naive


def two_groups(kind):
    rng = np.random.default_rng(2)
    group = np.arange(1_200) >= 800
    return Truth.random(kind, 12, rng).matrix(rng.normal(1.5 * group), rng), group


@pytest.mark.parametrize("weighted", [False, True])
def test_groups_share_one_prior(weighted):
    matrix, group = two_groups("2pl")
    responses = Responses.from_matrix(matrix, group=group, weight=1 + group if weighted else None)
    result = calibrate(responses, {"type": "2pl"}, diagnostics=[])
    mean, sd = (np.array([getattr(p, name) for p in result.populations]) for name in ("mean", "sd"))
    centre = np.average(mean, weights=[2, 1])
    variance = np.average(sd**2 + (mean - centre) ** 2, weights=[2, 1])
    nodes = np.linspace(-8, 9, 600)
    heights = naive.log_likelihoods(naive.truth_of(result), matrix, nodes)
    expected = softmax(heights - (nodes - centre) ** 2 / (2 * variance), axis=1) @ nodes
    assert mean[1] > 1
    np.testing.assert_allclose(result.persons["ability"], expected, atol=1e-3)
    np.testing.assert_allclose(Scorer(result).score(matrix)["ability"], expected, atol=1e-3)


@pytest.mark.parametrize("scoring", ["eap", "map"])
def test_those_who_missed_the_last_page_are_scored_as_new_records_would_be(scoring):
    matrix, is_quick = two_groups("2pl")
    matrix[~is_quick, 8:] = -1
    result = calibrate(matrix, {"type": "2pl"}, scoring=scoring, diagnostics=[])
    assert result.model.populations == "booklets"
    later = Scorer(result).score(matrix)
    np.testing.assert_allclose(result.persons["ability"], later["ability"], atol=1e-4)


def test_groups_share_a_score_table_and_only_plausible_values_tell_them_apart():
    matrix, group = two_groups("rasch")
    responses, model = Responses.from_matrix(matrix, group=group), {"type": "1pl"}
    result = calibrate(responses, model, diagnostics=[], plausible_values=20)
    by_table = [result.score_table[raw].ability for raw in matrix.sum(axis=1)]
    np.testing.assert_allclose(result.persons["ability"], by_table, atol=1e-4)
    draws = np.array(result.persons["plausible_values"].to_list())
    means = [draws[group == which].mean() for which in (False, True)]
    assert means == pytest.approx([part.mean for part in result.populations], abs=0.03)
