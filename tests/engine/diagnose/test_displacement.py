"""Anchors and links carry error. Expected values come from refits, and from the simulated truth."""

import numpy as np
import pytest

from benchmarks.workloads import Truth, simulate
from ogive_engine import Responses, calibrate, render_report


def cohort(kind, drift, seed=1, n=1_500, n_items=20):
    """An unchanged cohort, and anchors whose items have since become harder by `drift`."""
    rng = np.random.default_rng(seed)
    truth = Truth.random(kind, n_items, rng)
    anchors = {
        f"item{at + 1}": {
            "discrimination": truth.discrimination[at],
            "thresholds": truth.thresholds[at].tolist(),
        }
        | ({"guessing": truth.guessing[at]} if kind == "3pl" else {})
        for at in range(len(drift))
    }
    truth.thresholds[: len(drift)] += np.array(drift)[:, None]
    return truth.matrix(rng.normal(size=n), rng), anchors


def drifted(result):
    return [item.id for item in result.items if "drift" in [flag.code for flag in item.flags]]


@pytest.mark.parametrize(
    "model",
    [
        *({"type": "rasch", "method": method} for method in ("cml", "jml", "mml")),
        *({"type": kind} for kind in ("2pl", "3pl", "pcm", "gpcm", "grm")),
    ],
)
@pytest.mark.parametrize("is_gross", [False, True])
def test_a_displacement_is_what_a_refit_gives(model, is_gross):
    """A gross drift among few anchors distorts the whole fit, from which one E-step is rougher."""
    drift = [-1.5, 0, 0] if is_gross else [0.5, 0, 0, 0, 0, 0]
    matrix, anchors = cohort(model["type"], drift)
    result = calibrate(matrix, model | {"anchors": anchors}, diagnostics=[])
    for at in 0, 1:
        name, held = f"item{at + 1}", result.items[at]
        freed = anchors | {name: anchors[name] | {"thresholds": None}}
        own = calibrate(matrix, model | {"anchors": freed}, diagnostics=[]).items[at]
        expected = own.difficulty - held.difficulty
        assert held.displacement == pytest.approx(expected, rel=0.2 if is_gross else 0.1, abs=0.04)
        if not is_gross:
            assert held.se.displacement == pytest.approx(own.se.difficulty, rel=0.3)
    assert result.items[-1].displacement is None


@pytest.mark.parametrize("kind", ["rasch", "2pl", "gpcm"])
def test_drifted_anchors_are_flagged_and_widen_the_populations_error(kind):
    drift = [-0.4] * 3 + [0] * 7
    matrix, anchors = cohort(kind, drift, n=3_000)
    result = calibrate(matrix, {"type": kind, "anchors": anchors})
    assert drifted(result) == ["item1", "item2", "item3"]
    assert [[flag.code for flag in item.flags] for item in result.items[:3]] == [["drift"]] * 3
    assert "easier" in result.items[0].flags[0].message
    (population,) = result.populations
    assert population.link_error == pytest.approx(np.std(drift, ddof=1) / np.sqrt(10), rel=0.35)
    assert 0.05 < population.mean < 2.5 * population.se_mean
    assert "has changed" in render_report(result)


@pytest.mark.parametrize("spread", [0, 0.2])
def test_the_populations_error_matches_its_spread_over_sets_of_anchors(spread):
    rng, found, n_flags = np.random.default_rng(0), [], 0
    for seed in range(40):
        matrix, anchors = cohort("2pl", rng.normal(0, spread, 10), seed, n=800, n_items=14)
        result = calibrate(matrix, {"type": "2pl", "anchors": anchors}, diagnostics=["item_fit"])
        found.append((result.populations[0].mean, result.populations[0].se_mean))
        n_flags += len(drifted(result))
    miss, se = np.sqrt(np.mean(np.square(found), axis=0))
    assert miss / se == pytest.approx(1, abs=0.25)  # 40 runs give the ratio an SD of 0.11
    assert n_flags > 10 if spread else n_flags <= 2


def test_an_anchor_without_an_estimate_of_its_own_has_no_displacement():
    matrix, anchors = cohort("2pl", [0, 0, 0], n=40)
    matrix[:, 0] = 1
    result = calibrate(matrix, {"type": "2pl", "anchors": anchors})
    assert [item.displacement is None for item in result.items[:3]] == [True, False, False]


def weak_links(responses, model):
    result = calibrate(responses, model, diagnostics="none")
    return [name for note in result.warnings if note.code == "weak_link" for name in note.items]


@pytest.mark.parametrize("kind", ["rasch", "2pl"])
@pytest.mark.parametrize("by_group", [False, True])
def test_a_link_that_hangs_on_one_item_is_named(kind, by_group):
    whole = simulate((600, 15, "complete"), kind).matrix()
    group = np.arange(600) // 300 if by_group else None

    def sharing(n_common):
        matrix = whole.copy()
        matrix[:300, 7 + n_common :] = matrix[300:, :7] = -1
        return Responses.from_matrix(matrix, group=group)

    def holding(*numbers):
        return {"type": kind, "anchors": {f"item{n}": {"difficulty": n / 20} for n in numbers}}

    assert weak_links(sharing(1), {"type": kind}) == ["item8"]
    assert weak_links(sharing(2), {"type": kind}) == []
    assert weak_links(sharing(1), holding(1, 15)) == []  # the anchors are a second way round
    assert weak_links(whole, holding(3)) == ["item3"]


def test_the_error_of_the_value_held_is_not_drift():
    """A shift of 0.4 is plain against exact values, but not against those from 50 persons."""
    rng, difficulty = np.random.default_rng(3), np.linspace(-1, 1, 10)
    matrix = rng.logistic(size=(3000, 10)) < rng.normal(size=(3000, 1)) - difficulty
    difficulty[4] += 0.4

    def drifted(n):
        anchors = {f"item{at + 1}": {"difficulty": b, "n": n} for at, b in enumerate(difficulty)}
        result = calibrate(matrix.astype(int), {"type": "rasch", "anchors": anchors})
        return [item.id for item in result.items if "drift" in [flag.code for flag in item.flags]]

    assert drifted(None) == drifted(3000) == ["item5"]
    assert drifted(50) == []
