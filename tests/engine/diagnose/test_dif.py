"""The model-based test of DIF, against planted differences and against fits of each group alone."""

import numpy as np
import pytest

from benchmarks.workloads import Truth
from ogive_engine import Responses, calibrate


def compared(model, group, harder, seed=0, gaps=0.0):
    """`harder` is each person's DIF on each item, in logits. Every other group is weaker."""
    rng, n_items = np.random.default_rng(seed), harder.shape[1]
    truth = Truth.random(model["type"], n_items, rng)
    acting = (rng.normal(size=len(group)) - 0.5 * (group % 2))[:, None]
    acting = acting - harder / truth.discrimination
    scores = truth.answer(np.tile(np.arange(n_items), len(group)), acting.ravel(), rng)
    scores = np.where(rng.random(harder.shape) < gaps, -1, scores.reshape(harder.shape))
    responses = Responses.from_matrix(scores, group=group)
    return scores, calibrate(responses, model, diagnostics=["dif"]).items


@pytest.mark.parametrize(
    ("model", "gaps"),
    [
        ({"type": "2pl"}, 0),
        ({"type": "2pl"}, 0.4),
        ({"type": "grm"}, 0),
        ({"type": "pcm"}, 0),
        ({"type": "pcm", "method": "mml"}, 0),
        ({"type": "rsm"}, 0),
    ],
    ids=str,
)
def test_many_small_groups_hold_the_level(model, gaps):
    # The reference is large, so that the comparisons are all but independent.
    group = np.append(np.zeros(10_000, int), 1 + np.arange(12_000) % 150)
    _, items = compared(model, group, np.zeros((len(group), 10)), gaps=gaps)
    p_values = np.array([test.p_value for item in items for test in item.dif])
    assert len(p_values) == 1_500
    assert 0.03 < np.mean(p_values < 0.05) < 0.07
    assert not any(item.flags for item in items)


@pytest.mark.parametrize("model", ["rasch", "1pl", "2pl", "grm"])
def test_large_dif_in_a_minority_is_measured_in_full(model):
    group, size = 1 * (np.arange(30_000) % 5 == 0), 2.0 * (np.arange(12) < 3)
    _, items = compared({"type": model}, group, np.outer(group, size))
    for item, logits in zip(items, size, strict=True):
        assert item.dif[0].shift == pytest.approx(logits, abs=3.5 * item.dif[0].se)
        assert bool(item.flags) == (logits > 0)


def test_the_shifts_are_those_of_fits_of_each_group_alone():
    group = np.arange(6_000) % 2
    scores, items = compared({"type": "rasch"}, group, np.outer(group, np.arange(10) < 2))
    first, second = (
        np.array([i.difficulty for i in calibrate(scores[group == g], {"type": "rasch"}).items])
        for g in (0, 1)
    )
    found = np.array([item.dif[0].shift for item in items[:2]])
    assert found == pytest.approx((second - first)[:2] - (second - first)[2:].mean(), abs=0.03)


def test_a_group_is_compared_alike_whatever_its_weights_sum_to():
    group = np.arange(2_000) % 2
    scores, _ = compared({"type": "2pl"}, group, np.zeros((2_000, 8)))
    errors = [
        [item.dif[0].se for item in calibrate(data, {"type": "2pl"}, diagnostics=["dif"]).items]
        for scale in (1, 1e-3)
        if (data := Responses.from_matrix(scores, group=group, weight=scale**group))
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.25)
