"""Marks stay the user's marks. Expected values are sums of the table, or the simulated truth."""

import numpy as np
import pytest

from benchmarks.workloads import simulate
from ogive_engine import InputError, Responses, Scorer, calibrate

MODELS = [
    {"type": "pcm", "method": "cml"},
    {"type": "pcm", "method": "jml"},
    *(
        {"type": kind, "method": "mml", "priors": priors}
        for kind in ("pcm", "gpcm", "grm")
        for priors in ("auto", "none")
    ),
]


def ratings(kind="pcm", n=400):
    return simulate((n, 6, "complete"), kind, categories=5).matrix() + 1


def fit(matrix, model, diagnostics=()):
    return calibrate(matrix, model, diagnostics=diagnostics)


def assert_table_agrees(result, matrix):
    np.testing.assert_array_equal(result.persons["raw_score"], matrix.sum(axis=1))
    table = {row.raw_score: row.ability for row in result.score_table}
    by_table = [table[raw] for raw in matrix.sum(axis=1)]
    np.testing.assert_allclose(result.persons["ability"], by_table, atol=1e-4)


@pytest.mark.parametrize("method", ["cml", "mml"])
@pytest.mark.parametrize("twist", ["from one", "in fives", "constant item", "only the best"])
def test_raw_scores_and_their_table_are_in_the_files_marks(method, twist):
    matrix = ratings() * (5 if twist == "in fives" else 1)
    if twist == "constant item":
        matrix[:, 0] = 5
    elif twist == "only the best":
        matrix[:, 0], matrix[0] = matrix[:, 0].clip(max=4), 5
    result = fit(matrix, {"type": "pcm", "method": method})
    assert_table_agrees(result, matrix)
    np.testing.assert_array_equal(Scorer(result).score(matrix)["raw_score"], matrix.sum(axis=1))


@pytest.mark.parametrize("model", [{"type": "rasch"}, {"type": "rasch-mixture", "classes": 1}])
def test_an_item_without_an_estimate_still_counts_in_the_raw_score(model):
    matrix = simulate((200, 7, "complete"), "rasch").matrix()
    matrix[:, 0], matrix[0] = 1, -1
    raw = fit(matrix, model).persons["raw_score"].to_list()
    assert raw == [None, *matrix[1:].sum(axis=1)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("n", [60, 600])
def test_an_unused_middle_score_keeps_its_place(model, n):
    matrix = ratings(model["type"], n)
    matrix[matrix[:, 0] == 3, 0] = 2
    matrix[:, 1] = np.where(matrix[:, 1] < 3, 1, 4)
    result = fit(matrix, model, "auto")
    assert result.converged
    assert not [reason for reason in result.skipped.values() if "It failed" in reason]
    assert result.items[1].categories == [1, 2, 3, 4]
    assert 3 in result.items[0].categories
    for item in result.items[:2]:
        assert item.status in ("estimated", "shrunk")
        assert np.abs(item.thresholds).max() < 15
        assert item.se.difficulty < 1
    assert "item2" in next(w.items for w in result.warnings if w.code == "unused_score")
    later = Scorer(result).score([[3, mark, 3, 3, 3, 3] for mark in (1, 2, 3, 4)])
    assert (np.diff(later["ability"]) > 0).all()
    if model["type"] == "pcm":
        assert_table_agrees(result, matrix)


@pytest.mark.parametrize("method", ["cml", "mml"])
def test_the_thresholds_around_an_unused_score_keep_their_true_sum(method):
    sample, rng = simulate((4_000, 6, "complete"), "pcm"), np.random.default_rng(0)
    sample.truth.thresholds[0] = [-1, 20.4, -20]  # so nobody gets 2
    result = fit(sample.truth.matrix(sample.ability, rng), {"type": "pcm", "method": method})
    first, into, out = result.items[0].thresholds + sample.truth.thresholds.mean()
    assert (first, (into + out) / 2) == pytest.approx((-1, 0.2), abs=0.15)


@pytest.mark.parametrize(
    "model", [*MODELS[:4], *({"type": "rsm", "method": m} for m in ("cml", "mml"))]
)
def test_max_score_shows_a_score_that_no_item_has(model):
    matrix = ratings()
    matrix[matrix == 3] = 2
    assert fit(matrix, model).items[0].categories == [1, 2, 4, 5]
    result = fit(matrix, model | {"max_score": 5})
    assert result.converged
    assert result.items[0].categories == [1, 2, 3, 4, 5]
    assert_table_agrees(result, matrix)


def test_gaps_that_were_meant_stay_and_leave_no_score_table():
    matrix = ratings() - 1
    matrix[:, 0], matrix[:, 1] = 4 * (matrix[:, 0] > 2), 3 * (matrix[:, 1] // 2)
    result = fit(matrix, {"type": "pcm"})
    assert [item.categories for item in result.items[:2]] == [[0, 4], [0, 3, 6]]
    assert result.score_table is None  # equal totals now stand for different abilities


def anchored(rows, kind, **options):
    anchor = {"discrimination": 1, "thresholds": [-1.5, -0.5, 0.5, 1.5]} | options.pop("anchor", {})
    anchors = {f"item{at + 1}": anchor for at in range(3)}
    return fit(Responses.from_matrix(rows), {"type": kind, "anchors": anchors} | options)


@pytest.mark.parametrize("kind", ["pcm", "rsm", "grm"])
def test_an_anchored_mark_has_one_category_whoever_else_is_scored(kind):
    """The thresholds are symmetric, so the middle mark of five means an ability of 0."""
    batch = [[3, 3, 3], [1, 2, 4]]
    with pytest.raises(InputError, match=r"0 to 4 or 1 to 5.*'item1'.*`categories`.*`max_score`"):
        anchored(batch, kind)
    for result in (
        anchored([*batch, [5, 4, 4]], kind),
        anchored(batch, kind, max_score=5),
        anchored(batch, kind, anchor={"categories": [1, 2, 3, 4, 5]}),
        anchored([[2, 2, 2], [0, 1, 3]], kind),
        anchored([[2, 2, 2]], kind, max_score=4),
    ):
        assert result.persons["ability"][0] == pytest.approx(0, abs=1e-6)
    with pytest.raises(InputError, match=r"value 5 .* not a category"):
        anchored([[0, 3, 3], [1, 5, 4]], kind)


@pytest.mark.parametrize("kind", ["pcm", "grm"])
def test_a_first_group_all_at_the_lowest_rating_does_not_set_the_scale(kind):
    matrix, group = ratings(kind), np.arange(400) // 20 > 0
    matrix[~group] = 1
    responses = Responses.from_matrix(matrix, group=np.where(group, "b", "a"))
    result = calibrate(responses, {"type": kind}, absentees="keep")
    assert result.model.reference_group == "b"


def test_none_or_all_marks_may_be_chance_where_part_marks_are_rare():
    rng = np.random.default_rng(0)
    matrix = 4 * (rng.normal(size=(12, 1)) + rng.logistic(size=(12, 60)) > 0)
    matrix = np.where(rng.random(matrix.shape) < 0.1, rng.integers(1, 4, matrix.shape), matrix)
    extremes_only = [at for at in range(60) if set(matrix[:, at]) == {0, 4}]
    items = fit(matrix, {"type": "pcm", "method": "mml"}).items
    assert extremes_only
    assert all(items[at].categories == [0, 1, 2, 3, 4] for at in extremes_only)


@pytest.mark.parametrize("lowest", [0, 1])
def test_an_items_mean_is_in_marks_also_where_nobody_got_the_lowest(lowest):
    matrix = ratings() - 1
    matrix[:, 0] = matrix[:, 0].clip(2)
    result = fit(matrix + lowest, {"type": "pcm"}, ["classical"])
    found = [item.proportion_correct for item in result.items]
    np.testing.assert_allclose(found, matrix.mean(axis=0) / 4)
