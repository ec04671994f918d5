"""Whole fits, against the mixtures that the data were drawn from."""

import numpy as np
import polars as pl
import pytest

from ogive_engine import InputError, calibrate
from ogive_engine.mixtures.logistic.distribution import Mixture
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions

TRUTH = Mixture(
    np.array([0.5, 0.3, 0.2]),
    np.array([[0.0, 0, 0, 0, 0], [8, -3, 2, 0, 4], [-9, 4, 5, 1, 0]]),
    np.array([[1, 0.8, 1.2, 1, 0.7], [0.7, 1.1, 1, 1.3, 1], [1.2, 0.9, 0.8, 1, 1.1]]),
)
PLANE = TRUTH.marginal([0, 1])


def fit(data, components=3, diagnostics="auto", seed=0, **options):
    model = {"type": "logistic-mixture", "components": components, **options}
    return calibrate(data, model, diagnostics=diagnostics, seed=seed)


def draw(n, mixture=PLANE, seed=0):
    return mixture.sample(n, np.random.default_rng(seed))


def codes(result):
    return {warning.code for warning in result.warnings}


def flat(records):
    return np.array([[record.weight, *record.location, *record.scale] for record in records])


def errors_in_se(result, truth):
    expected = np.column_stack([truth.weights, truth.locations, truth.scales])
    return (flat(result.components) - expected) / flat(one.se for one in result.components)


def upload(folder, columns, **options):
    pl.DataFrame(columns).write_csv(folder / "table.csv")
    return read_file(folder / "table.csv", ReadOptions(**options))


@pytest.mark.parametrize("dimensions", [1, 2, 3, 4, 5])
def test_the_size_and_parameters_are_recovered_in_any_units(dimensions):
    units = np.array([1e6, 1e-5, 1, 30, 0.01])
    truth = TRUTH.rescaled(1_000 * units, units).marginal(range(dimensions))
    result = fit(draw(1_200, truth, dimensions), [2, 3, 4], starts=5)
    assert [candidate.chosen for candidate in result.candidates] == [False, True, False]
    assert np.abs(errors_in_se(result, truth)).max() < 3.5
    assert (result.converged, len(result.modes), result.warnings) == (True, 3, [])


def test_standard_errors_have_their_stated_size():
    z = [errors_in_se(fit(draw(1_000, seed=seed), starts=3), PLANE) for seed in range(20)]
    assert np.std(z) == pytest.approx(1, abs=0.15)


def test_a_large_table_is_searched_on_a_sample_and_fitted_whole():
    points = draw(20_000)
    result = fit(points)
    assert np.abs(errors_in_se(result, PLANE)).max() < 3.5
    at_estimate = Mixture.of(result.components).log_density(points).sum()
    assert result.log_likelihood == pytest.approx(at_estimate, abs=1e-6)
    assert result.log_likelihood > PLANE.log_density(points).sum()
    assert result.bic == pytest.approx(14 * np.log(20_000) - 2 * at_estimate)
    assert result.path[-1].em_equivalent == result.conditioning.em_equivalent
    assert np.sum(result.histograms[2].counts) == pytest.approx(20_000, rel=0.005)


def test_seed_order_and_units_change_nothing_even_among_many_local_maxima():
    points = draw(300, TRUTH.marginal([0, 1, 2]))
    result = fit(points, 5, starts=2)
    assert fit(points, 5, starts=2).model_dump() == result.model_dump()
    assert fit(points, 5, starts=2, seed=1).log_likelihood != pytest.approx(result.log_likelihood)

    rows, columns, units = np.random.default_rng(0).permutation(300), [2, 0, 1], [1e3, 1e-3, 1]
    other = fit((points[rows][:, columns] + 7) * units, 5, starts=2)
    assert other.log_likelihood == pytest.approx(result.log_likelihood, abs=1e-6)
    assert other.conditioning.constrained == pytest.approx(result.conditioning.constrained, 1e-3)
    expected = (Mixture.of(result.components).locations[:, columns] + 7) * units
    assert Mixture.of(other.components).locations == pytest.approx(expected, rel=1e-4)
    assert (other.persons["component"] == result.persons["component"][rows]).all()


def test_rows_with_gaps_are_used_and_empty_rows_come_back():
    points = draw(2_000)
    points[np.random.default_rng(1).random(points.shape) < 0.25] = np.nan
    result = fit(points)
    assert np.abs(errors_in_se(result, PLANE)).max() < 3.5
    empty = np.isnan(points).all(axis=1)
    assert (result.persons["status"] == "no_responses").to_list() == empty.tolist()
    total = result.persons.select(pl.sum_horizontal("^probability_.*$")).to_series().to_numpy()
    assert total == pytest.approx(1.0 - empty)


def test_a_count_is_that_many_rows(tmp_path):
    points, counts = draw(300), np.random.default_rng(0).integers(1, 5, 300)
    table = upload(tmp_path, {"maths": points[:, 0], "art": points[:, 1], "n": counts}, count="n")
    counted, repeated = fit(table), fit(points.repeat(counts, axis=0))
    assert counted.columns == ["maths", "art"]
    assert counted.bic == pytest.approx(repeated.bic)
    assert errors_in_se(counted, PLANE) == pytest.approx(errors_in_se(repeated, PLANE), abs=1e-3)


def test_sampling_weights_widen_errors_by_the_design_effect(tmp_path):
    points, weights = draw(3_000), np.random.default_rng(0).choice([5.0, 55.0], 3_000)
    table = upload(tmp_path, {"maths": points[:, 0], "art": points[:, 1], "w": weights}, weight="w")
    weighted, plain = (flat(c.se for c in fit(data).components) for data in (table, points))
    kish = np.sqrt(np.mean(weights**2)) / weights.mean()
    assert (weighted / plain).mean() == pytest.approx(kish, rel=0.05)


def test_rounded_scores_do_not_grow_spikes():
    one = Mixture(np.ones(1), np.array([[20.0]]), np.array([[1.5]]))
    assert len(fit(draw(5_000, one).round(), [1, 2, 3]).components) == 1


def test_a_ceiling_is_held_at_the_floor_and_named():
    points = np.minimum(draw(500, PLANE.marginal([1])), 4)
    result = fit(points, 2)
    assert "scale_at_floor" in codes(result)
    assert result.components[1].scale == pytest.approx(result.scale_floor)
    assert result.components[1].se.scale == [None]


def test_an_outlier_is_marked_and_can_be_excluded():
    points = np.vstack([draw(400), [[300, -300]]])
    result = fit(points, [3, 4])
    assert len(result.components) == 3
    assert "outliers" in codes(result)
    assert result.persons.filter("outlier")["id"].to_list() == ["401"]

    model = {"type": "logistic-mixture", "components": 3}
    cleaned = calibrate(points, model, exclude_persons=["401"])
    assert cleaned.log_likelihood == pytest.approx(fit(points[:-1]).log_likelihood)
    assert cleaned.persons.row(400)[:3] == ("401", "excluded", None)


def test_a_component_of_one_point_is_reported_and_passed_over():
    points = np.append(draw(200, PLANE.marginal([1])), 1e4)
    assert "emptied" in codes(fit(points, 2))
    assert "size_passed_over" in codes(fit(points, [1, 2]))


def test_overlapping_components_are_called_barely_identified():
    # The first example of Liu and Greindl (2018).
    example = Mixture(np.array([0.5, 0.5]), np.array([[2.0], [1]]), np.array([[2.0], [2]]))
    assert "barely_identified" in codes(fit(draw(4_000, example), 2, starts=3))


@pytest.mark.parametrize(("correlation", "warned"), [(-0.5, True), (0.5, False), (0.9, True)])
def test_a_correlation_far_from_a_half_draws_a_warning(correlation, warned):
    covariance = [[1, correlation], [correlation, 1]]
    result = fit(np.random.default_rng(0).multivariate_normal([0, 0], covariance, 500), 1)
    assert result.components[0].correlation == pytest.approx(correlation, abs=0.08)
    assert ("correlation_mismatch" in codes(result)) == warned


def test_the_iteration_limit_is_reported():
    result = fit(draw(300), max_iterations=2, diagnostics="none")
    assert not result.converged
    assert "not_converged" in codes(result)
    assert result.persons is result.modes is result.components[0].se is None


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.column_stack([np.arange(50), np.ones(50)]), "'x2' has fewer than two"),
        ([*range(50), 1e30], "holds 1e\\+30"),
        ([*range(50), np.inf], "holds inf"),
        (range(6), "8 parameters, but these data can identify at most 5"),
        ([[1, 2], [3]], "rows of equal length"),
    ],
)
def test_unusable_tables_are_refused(points, message):
    with pytest.raises(InputError, match=message):
        fit(points)
