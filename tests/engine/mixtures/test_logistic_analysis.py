import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.ndimage import maximum_filter
from scipy.optimize import minimize

from ogive_engine.mixtures.logistic.analysis import analyse_logistic_mixture
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.mixtures.modality import analyse_mixed_curve
from ogive_engine.schema.logistic_mixtures import GivenMixture
from ogive_engine.schema.modality import MixedCurve


def request(weights, locations, scales):
    parts = zip(weights, np.array(locations).tolist(), np.array(scales).tolist(), strict=True)
    return GivenMixture(components=[{"weight": w, "location": m, "scale": s} for w, m, s in parts])


def analyse(*parameters):
    return analyse_logistic_mixture(request(*parameters))


@pytest.mark.parametrize(
    ("location", "constrained", "em_equivalent", "codes"),
    [(2, 219_597.25, 1_285_915.5, ["barely_identified"]), (10, 201.75657, 10.903955, [])],
)
def test_conditioning_of_liu_and_greindls_first_example(
    location, constrained, em_equivalent, codes
):
    # Expected values: numerical Hessians of the expected log likelihood, in 40-digit arithmetic.
    found = analyse([0.5, 0.5], [[location], [1]], [[2], [2]])
    assert found.conditioning.constrained == pytest.approx(constrained, rel=1e-4)
    assert found.conditioning.em_equivalent == pytest.approx(em_equivalent, rel=1e-4)
    assert [warning.code for warning in found.warnings] == codes


def test_equal_components_are_singular():
    found = analyse([1, 1], [[3, 4]] * 2, [[1, 2]] * 2)
    assert found.modes == [pytest.approx([3, 4])]
    assert found.conditioning.em_equivalent is None
    assert [warning.code for warning in found.warnings] == ["barely_identified"]


def test_modes_on_a_line_are_those_of_the_closed_form():
    rng = np.random.default_rng(0)
    cases = [(0.5, 10, 10), (0.5, 2.64, 1), (0.5, 2.63, 1), (0.01, 12, 1), (0.1, 300, 0.01)]
    for weight, a, sigma in cases + rng.uniform([0.1, 1, 0.3], [0.9, 9, 3], (20, 3)).tolist():
        items = [{"difficulty": 0}, {"difficulty": a, "discrimination": 1 / sigma}]
        expected = analyse_mixed_curve(MixedCurve(weight=weight, items=items)).modes
        found = analyse([weight, 1 - weight], [[0], [a]], [[1], [sigma]]).modes
        assert np.ravel(found) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_modes_in_the_plane_are_those_of_a_grid_search(seed):
    rng = np.random.default_rng(seed)
    parameters = rng.dirichlet([5] * 5), rng.uniform(-4, 4, (5, 2)), rng.uniform(0.4, 1.3, (5, 2))
    mixture = Mixture(*parameters)
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 241)] * 2), axis=-1)
    heights = mixture.log_density(grid.reshape(-1, 2)).reshape(241, 241)
    polished = [
        minimize(lambda x: -mixture.log_density(x[None])[0], start, tol=1e-9).x
        for start in grid[heights == maximum_filter(heights, 3)]
    ]
    expected = np.unique(np.round(polished, 3), axis=0)
    assert np.array(analyse(*parameters).modes) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("distance", [1, 10, 1e4])
def test_a_ridgeline_joins_the_locations_and_balances_the_gradients(distance):
    locations = distance * np.array([[0.0, 0, 0], [3, -2, 1]])
    scales = np.array([[1, 0.5, 2], [0.4, 1.5, 1]])
    (ridgeline,) = analyse([0.3, 0.7], locations, scales).ridgelines
    points, alpha = np.array(ridgeline.points), np.array(ridgeline.alpha)[:, None]
    assert points[[0, -1]] == pytest.approx(locations)

    def slope(i):
        alone = Mixture(np.ones(1), locations[i : i + 1], scales[i : i + 1]).log_density
        return (
            np.transpose([alone(points + h) - alone(points - h) for h in 1e-3 * np.eye(3)]) / 2e-3
        )

    assert np.abs((1 - alpha) * slope(0) + alpha * slope(1)).max() < 1e-4


@st.composite
def any_parameters(draw):
    shape = draw(st.integers(1, 3)), draw(st.integers(1, 2))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    unit = 10 ** rng.uniform(-12, 12, shape[1])
    scales = unit * 10 ** rng.uniform(0, draw(st.floats(0, 8)), shape)
    locations = unit * rng.normal(size=shape) * 10 ** draw(st.floats(-9, 9))
    return 10 ** rng.uniform(-9, 9, shape[0]), locations.clip(-1e12, 1e12), scales.clip(max=1e12)


@pytest.mark.filterwarnings("error")
@settings(max_examples=25, derandomize=True, deadline=None)
@given(any_parameters())
def test_any_valid_request_gets_a_finite_answer(parameters):
    try:
        valid = request(*parameters)
    except ValidationError:
        assume(False)
    found = analyse_logistic_mixture(valid)
    assert found.modes
    json.dumps(found.model_dump(), allow_nan=False)


def test_components_of_different_dimensions_are_refused():
    with pytest.raises(ValidationError, match="same length"):
        request([1], [[0, 0]], [[1]])
