"""Scale scores, levels, the conversion table, and how far the decisions can be trusted."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from scipy.special import expit

from benchmarks.exam_office import CUTS, SCALE, decisions
from ogive_engine import InputError, Responses, Scorer, calibrate
from ogive_engine.export.anchors import read_anchors
from ogive_engine.export.tables import export_items
from ogive_engine.schema.grades import ReportingScale
from ogive_engine.schema.results import Calibration
from ogive_engine.score.grades import Grader
from tests.support.structures import marked

NAMES = [f"item{n + 1}" for n in range(8)]


def answers(n=600, seed=0, steps=(0,)):
    random = np.random.default_rng(seed)
    logits = np.linspace(0.7, 2, 8) * (random.normal(size=(n, 1)) - np.linspace(-1, 1, 8))
    noise = random.logistic(size=logits.shape)
    return sum(1.0 * (noise < logits - step) for step in steps)


def graded(data, model="2pl", **options):
    model = {"type": model} if isinstance(model, str) else model
    return calibrate(data, model, **{"diagnostics": "none", "scale": SCALE, "cuts": CUTS} | options)


def test_the_level_follows_the_score_as_reported():
    scale = ReportingScale(**SCALE, decimals=0, lowest=200, highest=800)
    ability = np.array([-0.5051, -0.505, -0.5, 0.994, 0.995, -np.inf, 9, np.nan])
    grader = Grader(scale, CUTS)
    assert grader.scale_scores(ability)[:-1].tolist() == [449, 450, 450, 599, 600, 200, 800]
    assert grader.levels(ability).tolist() == [0, 1, 1, 1, 2, 0, 2, -1]


@pytest.mark.parametrize("scoring", ["eap", "wle", "ml", "sum"])
def test_a_stored_result_grades_new_answers_as_the_job_did(scoring):
    data = answers()
    result = graded(data, scoring=scoring, cuts={"merit": 600, "pass": 450})
    again = Scorer(Calibration.model_validate_json(result.model_dump_json())).score(data)
    persons = result.persons
    assert again["level"].to_list() == persons["level"].to_list()
    assert set(persons.filter(pl.col("raw_score") == 8)["level"]) == {"merit"}
    scored = persons.drop_nulls("ability")
    np.testing.assert_allclose(scored["scale_score"], 500 + 100 * scored["ability"])
    np.testing.assert_allclose(scored["scale_se"], 100 * scored["se"])
    for level, name in zip(result.classification.levels, ["below", *CUTS], strict=True):
        assert (level.name, level.n) == (name, (persons["level"] == name).sum())
        assert level.share == pytest.approx(level.n / 600)


def test_a_cut_taken_from_the_table_passes_everybody_with_that_total():
    cut = graded(answers(), "rasch").score_table[5].scale_score
    result = graded(answers(), "rasch", cuts={"pass": cut})
    assert result.classification.levels[1].raw_score == 5
    assert ((result.persons["level"] == "pass") == (result.persons["raw_score"] >= 5)).all()


def test_the_summed_score_eap_and_the_error_at_a_cut_follow_their_definitions():
    result = graded(answers(), scoring="sum")
    a, b = np.array([(item.discrimination, item.difficulty) for item in result.items]).T
    nodes, patterns = np.linspace(-8, 8, 801), np.array([*product([0, 1], repeat=8)])
    p = expit(a * (nodes[:, None] - b))
    joint = np.exp(patterns @ np.log(p).T + (1 - patterns) @ np.log(1 - p).T - nodes**2 / 2)
    for row in result.score_table:
        weight = joint[patterns.sum(axis=1) == row.raw_score].sum(axis=0)
        assert row.ability == pytest.approx(np.average(nodes, weights=weight), abs=1e-4)
        takers = result.persons.filter(pl.col("raw_score") == row.raw_score)
        assert set(takers["scale_score"]) == {row.scale_score}
    at_cut = expit(a * (-0.5 - b))
    error = 100 / np.sqrt(a**2 @ (at_cut * (1 - at_cut)))
    assert result.classification.levels[1].se == pytest.approx(error)


@pytest.mark.parametrize(
    "model",
    [
        {"type": "grm"},
        {"type": "gpcm", "reverse": []},
        {"type": "pcm", "testlets": {"a": NAMES[:3], "b": NAMES[3:5]}},
        {"type": "pcm", "dimensions": {"a": NAMES[::2], "b": NAMES[1::2]}},
    ],
)
def test_the_table_gives_the_mean_score_of_those_with_each_total(model):
    """By the law of total expectation; here on marks of 1, 3 and 5."""
    result = graded(1 + 2 * answers(1_500, steps=(-1, 1)), model)
    table = {row.raw_score: row.ability for row in result.score_table}
    assert [*table] == [*range(8, 41, 2)]
    assert result.score_table_is_approximate
    for (total,), takers in result.persons.group_by("raw_score"):
        assert len(takers) < 50 or takers["ability"].mean() == pytest.approx(table[total], abs=0.06)


def test_shares_by_group_use_the_weights():
    group, weight = np.arange(600) % 2, 1.0 + np.arange(600) % 3
    result = graded(Responses.from_matrix(answers(), group=group, weight=weight))
    merit = (result.persons["level"] == "merit").to_numpy()
    for at, own in enumerate(result.classification.groups):
        expected = np.average(merit[group == at], weights=weight[group == at])
        assert own.levels[2].share == pytest.approx(expected)


def test_the_order_of_rows_and_columns_changes_nothing():
    turned = Responses.from_matrix(answers()[::-1, ::-1], items=NAMES[::-1])
    one, other = graded(answers()).classification, graded(turned).classification
    assert one.accuracy == pytest.approx(other.accuracy, abs=1e-4)
    assert one.consistency == pytest.approx(other.consistency, abs=1e-4)


@pytest.mark.parametrize("case", ["rasch", "2pl by sum", "testlets"])
def test_stated_accuracy_and_consistency_are_the_true_ones(case):
    stated, true = decisions(case, 3_000)
    np.testing.assert_allclose(stated, true, atol=0.015)


def test_raters_covariates_and_changing_ability_are_graded():
    columns = pl.DataFrame(marked()).to_dict()
    rated = Responses.from_records(
        *(columns[c] for c in ("person", "item", "score")), rater=columns["rater"]
    )
    hours = Responses.from_matrix(answers(), covariates={"hours": np.arange(600) % 7})
    person, item = np.indices((600, 8)).reshape(2, -1)
    log = Responses.from_records(person, item, answers().ravel(), time=item)
    for data, model in (
        (rated, {"type": "pcm"}),
        (hours, {"type": "2pl", "regression": ["hours"]}),
        (log, {"type": "rasch", "ability": "changing"}),
    ):
        result = graded(data, model)
        assert sum(level.n for level in result.classification.levels) == result.n_persons
        assert 0.5 < result.classification.accuracy < 0.97
        assert (result.classification.consistency is None) == (data is log)
    with pytest.raises(InputError, match="depends on who marked"):
        graded(rated, "pcm", scoring="sum")
    with pytest.raises(InputError, match="scoring 'sum'"):
        graded(log, {"type": "rasch", "ability": "changing"}, scoring="sum")


def test_what_cannot_be_graded_is_refused_or_named():
    with pytest.raises(InputError, match="no common scale"):
        graded(answers(), {"type": "rasch-mixture", "classes": 2})
    for cuts in {"below": 400}, {"a": 450, "b": 450}:
        with pytest.raises(ValidationError, match="cut"):
            graded(answers(), cuts=cuts)
    unscaled = graded(answers(), scale=None)
    assert "cuts_out_of_range" in [w.code for w in unscaled.warnings]
    assert unscaled.classification.levels[1].se is None
    gappy = answers()
    gappy[0, 0] = np.nan
    assert "incomplete_totals" in [w.code for w in graded(gappy, scoring="sum").warnings]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_whole_export_anchors_the_next_form_and_brings_its_scale(format, tmp_path):
    last = graded(answers(), {"type": "2pl", "reverse": ["item1"], "item_types": {"item2": "3pl"}})
    (path := tmp_path / f"items.{format}").write_bytes(
        b"".join(export_items(last.model_dump(mode="json"), format))
    )
    this = Responses.from_matrix(answers(seed=1), items=["a", "b", "c", *NAMES[3:]])
    for anchors in read_anchors(path), last:
        result = graded(this, {"type": "2pl", "anchors": anchors}, scale=None)
        assert result.scale == last.scale
        assert [w.items for w in result.warnings if w.code == "unused_anchors"] == [NAMES[:3]]
        assert result.items[5].difficulty == pytest.approx(last.items[5].difficulty)
    for anchors in read_anchors(path), last.items:
        with pytest.raises(InputError, match="calibrated with the logit link"):
            graded(this, {"type": "2pl", "link": "probit", "anchors": anchors})
    with pytest.raises(InputError, match="No anchor is an item"):
        graded(this, {"type": "2pl", "anchors": last.items[:3]})
    with pytest.raises(InputError, match="mean something else under 'gpcm'"):
        graded(
            ordered := answers(steps=(-1, 1)), {"type": "gpcm", "anchors": graded(ordered, "grm")}
        )


def test_asking_for_shares_by_group_moves_no_grade():
    data = answers()
    group = np.where(data[:, :4].sum(axis=1) < 2, "a", "b")  # the first group is far weaker
    alone, grouped = graded(data), graded(Responses.from_matrix(data, group=group))
    assert grouped.persons["scale_score"].to_numpy() == pytest.approx(
        alone.persons["scale_score"].to_numpy()
    )
    assert [own.group for own in grouped.classification.groups] == ["a", "b"]

    group = np.arange(600) % 2
    named = graded(
        Responses.from_matrix(data, group=group), {"type": "2pl", "reference_group": "1"}
    )
    assert (len(named.populations), named.model.reference_group) == (2, "1")
    data[::2, :2] = data[1::2, -2:] = np.nan
    apart = graded(Responses.from_matrix(data, group=group))
    assert len(apart.populations) == 2
    assert "scale_of_one_group" in [w.code for w in apart.warnings]
