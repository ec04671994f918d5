"""Expected values are the fit of those who were present."""

import numpy as np
import pytest

from benchmarks.workloads import Truth, simulate
from ogive_engine import Responses, Scorer, calibrate
from tests.support.naive import column


def fit(data, kind, **options):
    return calibrate(data, {"type": kind}, **{"diagnostics": []} | options)


def with_absentees(matrix, n, mark=0):
    return np.vstack([np.full((n, matrix.shape[1]), mark), matrix])


@pytest.mark.parametrize(
    ("kind", "n_items", "n_absent", "lowest", "mark"),
    [
        ("2pl", 20, 500, 0, 0),
        ("2pl", 20, 40, 0, 0),
        ("2pl", 10, 500, 0, 0),
        ("3pl", 20, 200, 0, 0),
        ("grm", 8, 300, 1, 1),
        ("gpcm", 8, 300, 1, 0),
    ],
)
def test_absentees_do_not_bend_the_items(kind, n_items, n_absent, lowest, mark):
    present = simulate((600, n_items, "complete"), kind).matrix() + lowest
    matrix = with_absentees(present, n_absent, mark)
    result = fit(matrix, kind, diagnostics="auto")
    slopes = column(result, "discrimination")
    whole = column(fit(present, kind), "discrimination")
    assert slopes.mean() == pytest.approx(whole.mean(), rel=0.05)
    # No method can tell the few who were present and got nothing right, and single items feel them.
    others = column(fit(present[(present != mark).any(axis=1)], kind), "discrimination")
    assert np.minimum(abs(slopes / whole - 1), abs(slopes / others - 1)).max() < 0.1
    assert result.n_absentees == (matrix == mark).all(axis=1).sum()
    assert f"{result.n_absentees} persons" in result.warnings[0].message
    assert result.n_persons == len(matrix)
    assert not [reason for reason in result.skipped.values() if "It failed" in reason]
    ability = result.persons["ability"].to_numpy()
    assert ability[0] == pytest.approx(ability.min(), abs=0.05 if kind == "3pl" else 1e-9)
    np.testing.assert_allclose(Scorer(result).score(matrix)["ability"], ability, atol=1e-4)


def test_they_can_be_kept():
    matrix = with_absentees(simulate((600, 20, "complete"), "2pl").matrix(), 500)
    kept = fit(matrix, "2pl", absentees="keep")
    assert kept.n_absentees == 0
    assert np.median(column(kept, "discrimination")) > 2.5


def test_they_leave_the_population_of_a_conditional_fit_and_a_small_class_alone():
    present = simulate((25, 30, "complete"), "rasch").matrix()
    result = fit(with_absentees(present, 5), "rasch", diagnostics="auto")
    assert result.n_absentees == 5
    assert result.populations[0].sd == pytest.approx(fit(present, "rasch").populations[0].sd)
    table = {row.raw_score: row.ability for row in result.score_table}
    assert result.persons["ability"][0] == pytest.approx(table[0], abs=1e-6)


def test_a_counted_row_and_weights_are_allowed_for():
    present = simulate((600, 20, "complete"), "2pl").matrix()
    weight = np.append(3, 1 + np.arange(600) % 2)
    traits = {"weight": weight, "count": np.append(400, np.ones(600))}
    result = fit(Responses.from_matrix(with_absentees(present, 1), **traits), "2pl")
    expected = fit(Responses.from_matrix(present, weight=weight[1:]), "2pl")
    assert result.n_absentees >= 400
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, rel=0.01)


@pytest.mark.parametrize("kind", ["2pl", "grm"])
@pytest.mark.parametrize("n", [80, 2_000])
@pytest.mark.parametrize(("slope", "rarity"), [(1.5, 1.5), (2.5, 1.0), (3.5, 0.5), (2.5, 2.0)])
def test_the_true_floor_of_a_symptom_scale_is_fitted_whole(kind, n, slope, rarity):
    rng = np.random.default_rng(3)
    truth = Truth.random(kind, 12, rng)
    truth.discrimination[:] = slope
    truth.thresholds[:] = rarity + 0.5 * (truth.thresholds - truth.thresholds[:, 0].mean())
    matrix = truth.matrix(rng.normal(size=n), rng)
    assert (matrix.sum(axis=1) == 0).mean() > 0.2
    assert fit(matrix, kind, diagnostics="none").n_absentees == 0


@pytest.mark.parametrize(
    ("kind", "lowest", "mark", "mirror"), [("grm", 1, 0, 6), ("grm", 1, 1, 6), ("2pl", 0, 0, 1)]
)
def test_reversed_items_do_not_hide_them(kind, lowest, mark, mirror):
    rng, turned = np.random.default_rng(4), ["item2", "item5"]
    chance = 1 / (1 + np.exp(-rng.normal(0.5, 1, (500, 1))))
    present = rng.binomial(mirror - 2 * lowest, chance, (500, 12)) + lowest
    present[:, [1, 4]] = mirror - present[:, [1, 4]]
    matrix, model = with_absentees(present, 80, mark), {"type": kind, "reverse": turned}
    result, whole = calibrate(matrix, model), calibrate(present, model)
    assert result.n_absentees == (matrix == mark).all(axis=1).sum()
    assert [item.reversed_from for item in result.items if item.id in turned] == [mirror] * 2
    slopes = column(result, "discrimination")
    np.testing.assert_allclose(slopes, column(whole, "discrimination"), rtol=0.1)
    scores = Scorer(result).score(matrix)["ability"]
    np.testing.assert_allclose(scores, result.persons["ability"], atol=1e-4)


def test_they_are_marked_and_have_no_plausible_values():
    matrix = with_absentees(simulate((600, 20, "complete"), "2pl").matrix(), 100)
    persons = fit(matrix, "2pl", plausible_values=2).persons
    absent = (matrix.sum(axis=1) == 0).tolist()
    assert persons["absent"].to_list() == persons["plausible_values"].is_null().to_list() == absent
    assert not persons["ability"].has_nulls()


@pytest.mark.parametrize("trait", ["covariates", "group"])
def test_they_do_not_pull_down_the_kind_of_person_who_stays_away(trait):
    rng = np.random.default_rng(5)
    present = (rng.logistic(size=(2000, 20)) < rng.normal(size=(2000, 1))).astype(int)
    towns = ["far"] * 600 + ["far", *["close"] * 9] * 200

    def gap(matrix, towns):
        if trait == "group":
            result = fit(Responses.from_matrix(matrix, group=towns), "2pl")
            return result.populations[1].mean - result.populations[0].mean
        responses = Responses.from_matrix(matrix, covariates={"town": towns})
        model = {"type": "2pl", "regression": ["town"]}
        return calibrate(responses, model, diagnostics=[]).regression[0].coefficient

    assert gap(with_absentees(present, 600), towns) == pytest.approx(
        gap(present, towns[600:]), abs=0.05
    )


def test_a_whole_group_may_be_absent():
    matrix = with_absentees(simulate((900, 20, "complete"), "rasch").matrix(), 100)
    responses = Responses.from_matrix(matrix, group=["away"] * 100 + ["b", "c"] * 450)
    result = fit(responses, "2pl", diagnostics="auto")
    assert [population.group for population in result.populations] == ["b", "c"]
    assert result.persons["absent"][:100].all()
