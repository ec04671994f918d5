import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import expit

from ogive_engine.mixtures.modality import analyse_mixed_curve, critical_separation
from ogive_engine.schema.modality import MixedCurve


def analyse(weight, first, second):
    return analyse_mixed_curve(MixedCurve(weight=weight, items=[first, second]))


def standard_pair(weight, a, sigma):
    return analyse(weight, {"difficulty": 0}, {"difficulty": a, "discrimination": 1 / sigma})


def random_item(rng):
    return {
        "discrimination": rng.uniform(0.4, 4),
        "difficulty": rng.uniform(-3, 3),
        "guessing": rng.uniform(0, 0.35),
        "upper": rng.uniform(0.7, 1),
    }


def test_modes_agree_with_a_grid_search_on_the_raw_curve():
    rng = np.random.default_rng(0)
    grid = np.linspace(-4, 4, 8_001)
    bimodal = 0
    for _ in range(300):
        weight, items = rng.uniform(0.02, 0.98), [random_item(rng), random_item(rng)]
        one, other = (
            guessing + (upper - guessing) * expit(slope * (grid - difficulty))
            for slope, difficulty, guessing, upper in (item.values() for item in items)
        )
        rise = np.diff(weight * one + (1 - weight) * other)
        turns = np.diff(np.sign(np.diff(rise))) * (rise[1:-1] > 1e-10)  # Flatter is rounding noise.
        found = analyse(weight, *items)
        assert found.modes == pytest.approx(grid[1:-2][turns < 0], abs=2e-3)
        assert found.antimodes == pytest.approx(grid[1:-2][turns > 0], abs=2e-3)
        low, high = found.bimodal_interval or (0, 0)
        assert (low < found.effective_weight < high) == (len(found.modes) == 2)
        bimodal += len(found.modes) == 2
    assert 50 < bimodal < 250


@pytest.mark.parametrize("sigma", [0.1, 0.5, 1, 2, 10])
def test_two_modes_first_appear_at_the_critical_separation(sigma):
    def has_a_rising_stretch(a):
        # The weight that makes x stationary, from the two densities' derivatives.
        x = np.linspace(0, a, 20_001)[1:-1]
        u = (a - x) / sigma
        odds = np.tanh(u / 2) / np.cosh(u / 2) ** 2 / (np.tanh(x / 2) / np.cosh(x / 2) ** 2)
        return (np.diff(odds) > 0).any()

    a = critical_separation(sigma)
    assert not has_a_rising_stretch(a * 0.9999)
    assert has_a_rising_stretch(a * 1.0001)
    assert standard_pair(0.5, a * 0.9999, sigma).bimodal_interval is None
    assert standard_pair(0.5, a * 1.0001, sigma).bimodal_interval is not None


def test_equal_slopes_have_the_textbook_threshold():
    # Two equal logistic densities turn bimodal where their inflection points meet.
    assert critical_separation(1) == pytest.approx(2 * np.log(2 + np.sqrt(3)))


@pytest.mark.parametrize(("weight", "mode"), [(0, 9), (1, 0)])
def test_a_weight_of_0_or_1_leaves_one_item(weight, mode):
    assert standard_pair(weight, 9, 2).modes == pytest.approx([mode], abs=1e-9)


def test_distant_items_keep_both_modes_although_the_interval_rounds_to_everything():
    found = standard_pair(1 - 1e-12, 900, 1)
    assert found.modes == pytest.approx([0, 900], abs=1e-9)


curves = st.fixed_dictionaries(
    {"discrimination": st.floats(1e-3, 1e3), "difficulty": st.floats(-1e3, 1e3)}
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(0, 1), curves, curves)
def test_any_valid_request_has_modes_between_the_difficulties(weight, first, second):
    found = analyse(weight, first, second)
    low, high = sorted([first["difficulty"], second["difficulty"]])
    assert len(found.modes) == len(found.antimodes) + 1
    assert all(low - 1e-9 <= mode <= high + 1e-9 for mode in found.modes)
    assert np.isfinite([found.critical_separation, *(found.bimodal_interval or ())]).all()


def test_a_falling_curve_is_refused():
    with pytest.raises(ValidationError, match="must be above"):
        analyse(0.5, {"difficulty": 0, "guessing": 0.6, "upper": 0.5}, {"difficulty": 1})
