"""Mantel and Haenszel's test, against two-by-two tables and against planted DIF."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import chi2

from ogive_engine import Responses, calibrate

GROUP = np.arange(12_000) % 2


def answers(slopes, harder, gap):
    """`harder` is each item's DIF in logits, and `gap` how much weaker the second group is."""
    rng = np.random.default_rng(0)
    ability = rng.normal(size=len(GROUP)) - gap * GROUP
    logits = np.outer(ability, slopes) + np.resize([-0.7, 0, 0.7], len(slopes))
    return (rng.logistic(size=logits.shape) < logits - np.outer(GROUP, harder)).astype(np.int8)


def compared(scores, model):
    responses = Responses.from_matrix(scores, group=GROUP)
    result = calibrate(responses, {"type": model}, diagnostics=["mantel_haenszel"])
    return [item.mantel_haenszel[0] for item in result.items]


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_each_item_is_matched_on_the_anchors_and_itself(model):
    scores = answers(np.ones(8), 0.9 * (np.arange(8) < 2), gap=0.5)
    tests = compared(scores, model)
    assert [test.is_anchor for test in tests] == [False] * 2 + [True] * 6
    for at, found in enumerate(tests):
        matching = scores[:, 2:].sum(axis=1) + scores[:, at] * (at < 2)
        a, b, c, d = (
            np.bincount(matching, (group == GROUP) & (scores[:, at] == x))
            for group, x in product([0, 1], [1, 0])
        )
        n = a + b + c + d
        variance = ((a + b) * (c + d) * (a + c) * (b + d) / (n * n * (n - 1))).sum()
        statistic = (a - (a + b) * (a + c) / n).sum() ** 2 / variance
        assert (found.statistic, found.p_value) == pytest.approx((statistic, chi2.sf(statistic, 1)))
        r, s, p, q = a * d / n, b * c / n, (a + d) / n, (b + c) / n
        assert found.odds_ratio == pytest.approx(r.sum() / s.sum())
        # Robins, Breslow and Greenland's variance, in its three terms.
        of_log = p @ r / r.sum() ** 2 + (p @ s + q @ r) / r.sum() / s.sum() + q @ s / s.sum() ** 2
        assert found.se == pytest.approx(2.35 * np.sqrt(of_log / 2))


def test_purification_recovers_the_planted_delta():
    harder = 0.6 * (np.arange(16) < 6)  # class B, but A if matched on all the items
    for found, logits in zip(
        compared(answers(np.ones(16), harder, 0.5), "rasch"), harder, strict=True
    ):
        assert found.delta == pytest.approx(-2.35 * logits, abs=3.5 * found.se)
        assert (found.ets_class != "A") == (logits > 0)


def test_the_ets_class_follows_the_plain_p_value_and_the_adjusted_one_has_its_own_name():
    # No DIF, but at one raw score the abler group still does better on the steepest item.
    tests = compared(answers([2.2, 0.8, 0.8, 0.8, 0.8, 0.8, 0.8], np.zeros(7), gap=0.9), "2pl")
    assert 1 < -tests[0].delta < 1.5
    assert tests[0].p_value < 1e-6
    assert tests[0].ets_class == "B"
    assert tests[0].adjusted_p_value > 0.05
    assert all(test.is_anchor for test in tests)
