"""Quick forms of the study in benchmarks/accuracy. Expected values are the simulated truth."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.structures import CELLS, errors
from benchmarks.workloads import Truth, simulate
from ogive_engine import Responses, calibrate
from ogive_engine.conditional import newton
from tests.engine.data.test_awkward_data import adaptive_log
from tests.engine.estimate.test_marginal import errors_of, solved
from tests.support.naive import column


@pytest.mark.parametrize(
    ("cell", "replications"),
    [("20 clusters", 40), ("cml, 20 clusters", 40), ("testlets", 15), ("raters", 20)],
)
def test_errors_have_the_size_of_their_standard_errors(cell, replications):
    for kind, (error, se) in errors(replace(CELLS[cell], n_persons=600), replications).items():
        if se.any():  # the rms of n normal values is within 3/√(2n) of 1, and t widens by 7%
            assert abs(np.sqrt(np.mean((error / se) ** 2)) - 1) < 0.07 + 3 / np.sqrt(2 * len(se)), (
                kind
            )


def test_plausible_values_recover_gaps_spreads_and_correlations():
    found = errors(CELLS["dimensions, regression"], 10)
    for kind in "plausible gap", "plausible group's SD", "plausible correlation", "correlation":
        assert abs(found[kind][0].mean()) < 0.03, kind


@pytest.mark.parametrize("method", ["cml", "mml"])
def test_a_group_in_few_clusters_gets_no_smaller_an_error_for_that(method):
    rng, cluster = np.random.default_rng(0), np.arange(3_000) % 30
    group = np.digitize(cluster, [26, 29])  # of 26 clusters, 3 and 1
    ability = rng.normal(0, 0.5, 30)[cluster] + rng.normal(size=3_000)
    matrix, model = Truth.random("rasch", 10, rng).matrix(ability, rng), {"type": "rasch"}
    plain, clustered = (
        calibrate(responses, model | {"method": method}, diagnostics=[]).populations
        for responses in (
            Responses.from_matrix(matrix, group=group, cluster=own) for own in (None, cluster)
        )
    )
    means = np.bincount(cluster, ability)[26:29] / 100
    t_interval = 4.303 * means.std(ddof=1) / np.sqrt(3)  # of the three clusters' true means
    assert 1.96 * clustered[1].se_mean == pytest.approx(t_interval, rel=0.4)
    assert clustered[2].se_mean == pytest.approx(plain[2].se_mean, rel=0.1)


def chain(kind, n_booklets=20, size=150):
    """Each booklet shares four of its twelve items with the next."""
    rng, booklet = np.random.default_rng(0), np.arange(n_booklets).repeat(size)
    matrix = Truth.random(kind, 8 * n_booklets + 4, rng).matrix(rng.normal(size=len(booklet)), rng)
    place = np.arange(matrix.shape[1]) - 8 * booklet[:, None]
    return np.where((place >= 0) & (place < 12), matrix, -1), booklet


@pytest.mark.parametrize("design", ["chain", "adaptive"])
def test_blockwise_errors_match_the_full_ones_where_links_are_weak(design):
    matrix, group = chain("rasch") if design == "chain" else (adaptive_log(200)[1], None)
    fitted = solved(Responses.from_matrix(matrix, group=group), type="rasch", method="mml")
    full, blockwise = (errors_of(fitted.covariance(dense)) for dense in (True, False))
    np.testing.assert_allclose(blockwise, full, rtol=0.05, atol=1e-9)


def test_blockwise_conditional_errors_match_the_full_ones_on_a_chain(monkeypatch):
    matrix, model = chain("rasch")[0], {"type": "rasch", "method": "cml"}
    full = calibrate(matrix, model, diagnostics=[])
    monkeypatch.setattr(newton, "MOST_DENSE", 0)
    blockwise = calibrate(matrix, model, diagnostics=[])
    assert (full.standard_errors, blockwise.standard_errors) == ("full", "blockwise")
    np.testing.assert_allclose(*(column(r, "se.difficulty") for r in (blockwise, full)), rtol=0.05)


def test_a_thin_log_keeps_the_spread_of_its_persons():
    sample = simulate((1_500, 3_000, "log"), "rasch")
    result = calibrate(sample.responses(), {"type": "rasch"}, diagnostics=[])
    assert result.populations[0].sd == pytest.approx(sample.ability.std(), rel=0.04)
