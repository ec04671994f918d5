"""Expected values come from the methods' definitions, written out plainly."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from ogive_engine import InputError
from ogive_engine.link.linking import link_calibrations
from ogive_engine.schema.results import Calibration

RANDOM = np.random.default_rng(0)
SLOPES, PLACES = RANDOM.uniform(0.7, 2, 12), RANDOM.normal(size=12)


def calibration(slopes, places, kind="2pl", steps=None, status="estimated"):
    items = [
        {"id": f"q{at}", "status": status, "n": 500, "discrimination": slope, "difficulty": place}
        | (
            {"thresholds": list(place + steps), "categories": [0, 1, 2]}
            if steps is not None
            else {}
        )
        for at, (slope, place) in enumerate(zip(slopes, places, strict=True))
    ]
    sizes = (
        "iterations",
        "log_likelihood",
        "n_parameters",
        "aic",
        "bic",
        "n_persons",
        "n_responses",
    )
    fields = {"model": {"type": kind}, "scoring": "eap", "converged": True, "populations": []}
    return Calibration(items=items, **fields, **dict.fromkeys(sizes, 0))


@pytest.mark.parametrize("kind", ["2pl", "gpcm", "grm"])
def test_all_methods_recover_an_exact_change_of_scale(kind):
    steps = None if kind == "2pl" else np.array([-0.5, 0.5])
    moved = calibration(
        SLOPES * 1.3, (PLACES - 0.4) / 1.3, kind, None if steps is None else steps / 1.3
    )
    linking = link_calibrations(moved, calibration(SLOPES, PLACES, kind, steps))
    found = [(way.slope, way.intercept) for way in linking.transformations.values()]
    assert np.array(found) == pytest.approx(np.tile([1.3, 0.4], (4, 1)), abs=1e-6)
    assert [item.discrimination for item in linking.items] == pytest.approx(SLOPES)
    assert [item.difference for item in linking.items] == pytest.approx(np.zeros(12), abs=1e-6)


def test_each_method_meets_its_definition():
    random = np.random.default_rng(1)
    a, b = SLOPES * random.lognormal(0.2, 0.15, 12), 0.8 * PLACES + random.normal(-0.3, 0.2, 12)
    found = link_calibrations(calibration(a, b), calibration(SLOPES, PLACES)).transformations
    theta = np.linspace(-6, 6, 601)[:, None]

    def least(loss):
        def weighted(x):
            gap = expit(SLOPES * (theta - PLACES)) - expit(a / x[0] * (theta - x[0] * b - x[1]))
            return np.exp(-(theta[:, 0] ** 2) / 2) @ loss(gap)

        return minimize(weighted, [1, 0], method="Nelder-Mead", tol=1e-9).x

    expected = {
        "haebara": least(lambda gap: (gap**2).sum(axis=1)),
        "stocking_lord": least(lambda gap: gap.sum(axis=1) ** 2),
    }
    for name, slope in (
        ("mean_mean", a.mean() / SLOPES.mean()),
        ("mean_sigma", PLACES.std() / b.std()),
    ):
        expected[name] = [slope, PLACES.mean() - slope * b.mean()]
    for name, way in found.items():
        assert [way.slope, way.intercept] == pytest.approx(expected[name], abs=2e-4), name


def test_rasch_scales_only_shift_and_the_error_is_that_of_a_mean():
    gaps = np.random.default_rng(2).normal(0.5, 0.1, 12)
    moved, reference = (calibration(np.ones(12), b, "rasch") for b in (PLACES - gaps, PLACES))
    found = link_calibrations(moved, reference, exclude_items=["q0"]).transformations
    assert {way.slope for way in found.values()} == {1}
    assert found["mean_mean"].intercept == pytest.approx(gaps[1:].mean())
    assert found["mean_mean"].se_intercept == pytest.approx(gaps[1:].std(ddof=1) / 11**0.5)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (calibration(SLOPES, PLACES, status="shrunk"), "needs 2 common items"),
        (calibration(SLOPES, PLACES, "grm", np.array([-1, 1])), "different curves"),
    ],
)
def test_what_cannot_be_linked_is_refused(other, cause):
    with pytest.raises(InputError, match=cause):
        link_calibrations(calibration(SLOPES, PLACES), other)
