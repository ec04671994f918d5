"""What people really bring, at default settings. Expected values are the simulated truth."""

import numpy as np
import pytest

from benchmarks.sweep.cases import draw
from benchmarks.workloads import Truth, simulate
from ogive_engine import InputError, Responses, Scorer, calibrate
from tests.support import naive
from tests.support.naive import column

RASCH = [{"type": "rasch", "method": method} for method in ("cml", "jml", "mml")]


def fit(matrix, model, diagnostics=(), **traits):
    model = {"type": model} if isinstance(model, str) else model
    return calibrate(Responses.from_matrix(matrix, **traits), model, diagnostics=diagnostics)


def warnings(result):
    return {warning.code: warning for warning in result.warnings}


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def centred(values):
    return values - values.mean()


@pytest.mark.parametrize("model", [*RASCH, {"type": "2pl"}, {"type": "2pl", "priors": "none"}])
def test_constant_items_and_extreme_persons_all_come_back(model):
    matrix = simulate((300, 10, "complete"), "rasch").matrix()
    matrix[0], matrix[1], matrix[2], matrix[3, :-1] = 1, 0, -1, -1
    matrix[4:, 0], matrix[4:, 1], matrix[:4, :2], matrix[:, 2] = 1, 0, -1, -1
    result = fit(matrix, model, "auto")
    shrinks = result.model.method == "mml" and result.model.priors == "auto"
    constant = ["shrunk"] * 2 if shrinks else ["all_highest", "all_lowest"]
    assert [item.status for item in result.items] == [*constant, "no_responses", *["estimated"] * 7]
    assert (
        np.isfinite(column(result, "difficulty")).tolist() == [shrinks] * 2 + [False] + [True] * 7
    )
    assert result.persons["status"][:4].to_list() == ["estimated"] * 2 + [
        "no_responses",
        "estimated",
    ]
    assert result.persons["ability"].null_count() == 1


def test_an_item_that_only_perfect_scorers_pass_has_no_conditional_estimate():
    matrix = simulate((300, 6, "complete"), "rasch").matrix()
    matrix[:, 0] = matrix[:, 1:].all(axis=1)
    result = fit(matrix, "rasch")
    assert result.items[0].status == "uninformative"
    assert column(result, "difficulty")[1:] == pytest.approx(
        column(fit(matrix[:, 1:], "rasch"), "difficulty")
    )


@pytest.mark.parametrize("kind", ["rasch", "2pl"])
def test_items_with_a_few_answers_get_honest_errors(kind):
    sample, rng = simulate((1_000, 630, "complete"), kind), np.random.default_rng(0)
    matrix = sample.matrix()
    matrix[:, 30:][rng.random((1_000, 600)).argsort(axis=0) >= rng.integers(1, 11, 600)] = -1
    result = fit(matrix, {"type": kind} | ({"origin": "persons"} if kind == "rasch" else {}))
    truth = -sample.truth.discrimination * sample.truth.difficulty
    z = ((column(result, "intercept") - truth) / column(result, "se.intercept"))[30:]
    assert {item.status for item in result.items[30:]} == {"shrunk"}
    # Short of 95% for the 2PL, whose spread of slopes such items barely show; the manual says so.
    assert {"rasch": 0.93, "2pl": 0.92}[kind] < np.mean(np.abs(z) < 1.96) < 0.98


@pytest.mark.parametrize("model", [*RASCH, {"type": "2pl"}])
def test_one_person_with_1500_answers(model):
    sample = simulate((900, 1_500, "complete"), "rasch")
    matrix = sample.matrix()
    matrix[1:] = naive.with_gaps(matrix[1:], 0.96)
    result = fit(matrix, model | {"design": "fixed"})
    kept = np.isfinite(column(result, "difficulty"))
    assert result.converged
    assert (
        np.corrcoef(column(result, "difficulty")[kept], sample.truth.difficulty[kept])[0, 1] > 0.88
    )
    assert result.persons["se"][0] < 0.08
    assert result.persons["ability"][0] == pytest.approx(sample.ability[0], abs=0.25)


@pytest.mark.parametrize("shape", [(1_500, 500, "complete"), (140_000, 8, "complete")])
def test_cml_is_as_accurate_on_long_and_large_tests(shape):
    sample = simulate(shape, "rasch")
    result = fit(sample.matrix(), "rasch")
    z = (column(result, "difficulty") - centred(sample.truth.difficulty)) / column(
        result, "se.difficulty"
    )
    assert (result.converged, result.standard_errors) == (True, "full")
    assert rms(z) == pytest.approx(1, abs=2.5 / np.sqrt(2 * shape[1]))


def test_sets_that_share_no_person():
    matrix, halves = simulate((400, 8, "complete"), "rasch").matrix(), np.arange(400) // 200
    matrix[:200, 4:] = matrix[200:, :4] = -1
    for model in RASCH[:2]:
        with pytest.raises(InputError, match=r"\('item1', .*'item4'\); \('item5', "):
            fit(matrix, model)
    assert "one population" in warnings(fit(matrix, "2pl"))["not_linked"].message
    with pytest.raises(InputError, match="different populations"):
        fit(matrix, "2pl", group=halves)
    assert fit(matrix, "2pl", group=np.arange(400) % 2).converged


@pytest.mark.parametrize("model", [{"type": "rasch"}, RASCH[2], {"type": "2pl"}])
@pytest.mark.parametrize("gaps", [0, 0.08])
def test_chained_booklets_with_unequal_groups(model, gaps):
    rng, booklet = np.random.default_rng(2), np.arange(8_000) % 4
    truth, ability = Truth.random("rasch", 64, rng), rng.normal(0.6 * booklet - 0.9)
    truth.thresholds[:, 0] = 0.6 * truth.thresholds[:, 0] + np.linspace(-1, 1, 64)
    shown = (np.arange(64) >= 15 * booklet[:, None]) & (np.arange(64) < 15 * booklet[:, None] + 19)
    result = fit(naive.with_gaps(np.where(shown, truth.matrix(ability, rng), -1), gaps), model)
    unit = ability.std() if model["type"] == "2pl" else 1
    assert result.model.design == "fixed"
    assert len(result.populations) == (4 if result.model.method == "mml" else 1)
    assert rms(unit * centred(column(result, "difficulty")) - centred(truth.difficulty)) < 0.1


def test_equivalent_booklets_keep_one_population():
    result = fit(simulate((6_000, 78, "booklets"), "2pl").matrix(), "2pl")
    assert (result.model.design, len(result.populations)) == ("fixed", 1)


def test_two_stage_tests_are_recognised():
    rng = np.random.default_rng(3)
    truth = Truth.random("rasch", 30, rng)
    truth.thresholds[:, 0] = 0.5 * truth.thresholds[:, 0] + np.repeat([0, -1, 1], 10)
    matrix = truth.matrix(rng.normal(size=6_000), rng)
    is_able = matrix[:, :10].sum(axis=1) > 5
    matrix[is_able, 10:20] = matrix[~is_able, 20:] = -1
    default, forced = fit(matrix, "rasch"), fit(matrix, RASCH[0])
    assert (default.model.design, default.model.method, forced.model.method) == (
        "adaptive",
        "mml",
        "cml",
    )
    assert rms(column(default, "difficulty") - centred(truth.difficulty)) < 0.06
    assert rms(column(forced, "difficulty") - centred(truth.difficulty)) > 0.15
    assert "adaptive_design" in warnings(forced)


def adaptive_log(n_items):
    rng, persons = np.random.default_rng(4), np.arange(5_000)
    truth, ability = Truth.random("rasch", n_items, rng), rng.normal(size=5_000)
    matrix, level = np.full((5_000, n_items), -1), np.zeros(5_000)
    for turn in range(15):
        distance = (
            np.abs(truth.difficulty - level[:, None])
            + rng.random(matrix.shape)
            + 99 * (matrix >= 0)
        )
        item = distance.argmin(axis=1)
        matrix[persons, item] = truth.answer(item, ability, rng)
        level += (matrix[persons, item] - 0.5) * 4 / (turn + 3)
    return truth, matrix


def test_shrinking_thin_items_does_not_squash_an_adaptive_scale():
    # Such data say little about the unit, so the yardstick is the fit without any prior.
    matrix = adaptive_log(900)[1]
    default, plain = (
        fit(matrix, {"type": "rasch", "priors": priors}, "none") for priors in ("auto", "none")
    )
    assert sum(item.status == "shrunk" for item in default.items) > 600
    assert default.populations[0].sd == pytest.approx(plain.populations[0].sd, abs=0.06)


@pytest.mark.parametrize("n_items", [25, 80])
def test_adaptive_logs_are_recognised(n_items):
    truth, matrix = adaptive_log(n_items)
    result = fit(matrix, "rasch")
    assert result.model.method == "mml"
    assert np.polyfit(truth.difficulty, column(result, "difficulty"), 1)[0] == pytest.approx(
        1, abs=0.04
    )


@pytest.mark.parametrize("share", [0.02, 0.2, 0.45])
def test_scattered_gaps_are_a_fixed_design_even_without_a_complete_row(share):
    matrix = naive.with_gaps(simulate((600, 30, "complete"), "rasch").matrix(), share)
    matrix[np.arange(600), np.arange(600) % 30] = -1
    result = fit(matrix, "rasch", "auto")
    assert result.model.method == "cml"
    assert ("andersen" in result.tests) != ("andersen" in result.skipped)
    assert ("m2" in result.tests) != ("m2" in result.skipped)


@pytest.mark.parametrize("name", ["item9", "item1"])
def test_anchors_without_data_are_passed_over_unless_none_is_left(name):
    matrix = simulate((100, 5, "complete"), "rasch").matrix()
    matrix[:, 0] = -1
    with pytest.raises(InputError, match=f"No anchor is an item.*'{name}'"):
        fit(matrix, {"type": "rasch", "anchors": {name: {"difficulty": 0}}})
    anchors = {name: {"difficulty": 0}, "item2": {"difficulty": 1}}
    result = fit(matrix, {"type": "rasch", "anchors": anchors})
    assert [w.items for w in result.warnings if w.code == "unused_anchors"] == [[name]]
    assert result.items[1].difficulty == 1


@pytest.mark.parametrize(
    "model",
    [*RASCH, {"type": "2pl"}, {"type": "3pl"}, {"type": "pcm"}, {"type": "grm"}, {"type": "rsm"}],
)
def test_every_item_anchored_and_one_person(model):
    matrix = simulate((400, 6, "complete"), model["type"]).matrix()
    matrix[0] = matrix.max()
    first = calibrate(Responses.from_matrix(matrix), model, scoring="wle", diagnostics=[])
    for rows in slice(0, 1), slice(1, 2), slice(None):
        again = calibrate(
            Responses.from_matrix(matrix[rows]), model | {"anchors": first.items}, scoring="wle"
        )
        assert {item.status for item in again.items} == {"anchored"}
        np.testing.assert_allclose(
            again.persons["ability"], first.persons["ability"][rows], atol=1e-4
        )


def test_reversed_keys_are_flagged_and_never_flipped():
    sample = simulate((800, 12, "complete"), "2pl")
    matrix = sample.matrix()
    matrix[:, :3] = 1 - matrix[:, :3]
    result = fit(matrix, "2pl", "auto")
    assert warnings(result)["negative_discrimination"].items == ["item1", "item2", "item3"]
    assert all(item.flags and item.status == "estimated" for item in result.items[:3])
    assert np.corrcoef(result.persons["ability"], sample.ability)[0, 1] > 0.75


@pytest.mark.parametrize(
    ("kind", "value", "remedy"),
    [
        ("2pl", 2, "`gpcm`"),
        ("rasch", 9, "`missing`"),
        ("gpcm", 9, "`missing`"),
        ("pcm", 99, "`missing`"),
        ("grm", 0.5, "whole numbers"),
    ],
)
def test_stray_values_are_refused(kind, value, remedy):
    matrix = simulate((50, 5, "complete"), kind).matrix().astype(float)
    matrix[6, 3] = value
    with pytest.raises(InputError, match=f"value {value} at row 7, column 'item4'.*{remedy}"):
        fit(matrix, kind)


def test_a_real_top_score_of_nine_is_accepted():
    matrix = simulate((300, 5, "complete"), "gpcm").matrix()
    assert fit(3 * matrix, "gpcm").items[0].categories == [0, 3, 6, 9]
    assert fit(np.array([0, 1, 2, 9])[matrix], {"type": "gpcm", "max_score": 9}).converged


@pytest.mark.parametrize("kind", ["pcm", "gpcm", "grm"])
def test_scores_from_one_and_unused_categories_are_mapped(kind):
    matrix = simulate((400, 5, "complete"), kind).matrix()
    matrix[:, 0] = matrix[:, 0].clip(0, 2)
    coded = matrix + 1
    coded[:, 0] = np.array([1, 2, 4])[matrix[:, 0]]
    result = fit(coded, kind)
    assert [item.categories for item in result.items[:2]] == [[1, 2, 3, 4]] * 2
    assert result.log_likelihood == pytest.approx(fit(coded - 1, kind).log_likelihood)
    assert "recoded" in warnings(result)


@pytest.mark.parametrize(
    ("shape", "kind", "words"),
    [
        ((100, 2), "2pl", "at least 3 items"),
        ((100, 1), "rasch", "at least 2 items"),
        ((2, 9), "2pl", "at least 5 persons"),
        ((100, 4), "4pl", "at least 5 items"),
    ],
)
def test_too_little_data_is_refused_with_what_would_do(shape, kind, words):
    with pytest.raises(InputError, match=words):
        fit(simulate((*shape, "complete"), kind).matrix(), kind)


@pytest.mark.parametrize("model", [*RASCH, {"type": "3pl"}, {"type": "2pl", "method": "mcem"}])
def test_the_iteration_limit_is_reported(model):
    result = fit(
        simulate((300, 6, "complete"), "2pl").matrix(), model | {"max_iterations": 2}, "auto"
    )
    assert not result.converged
    assert warnings(result)["not_converged"].items


def test_exclusions_equal_leaving_the_data_out():
    matrix = simulate((300, 6, "complete"), "2pl").matrix()
    result = calibrate(
        Responses.from_matrix(matrix),
        {"type": "2pl"},
        exclude_items=["item1"],
        exclude_persons=["1"],
    )
    assert (result.items[0].status, result.persons["status"][0]) == ("excluded", "excluded")
    assert result.log_likelihood == pytest.approx(fit(matrix[1:, 1:], "2pl").log_likelihood)


@pytest.mark.parametrize("rule", ["some misrouted", "extra items"])
def test_looser_routing_is_recognised(rule):
    matrix, rng = simulate((4_000, 24, "complete"), "rasch").matrix(), np.random.default_rng(5)
    is_able = matrix[:, :10].sum(axis=1) > 5
    if rule == "extra items":
        matrix[matrix[:, :21].sum(axis=1) < 13, 21:] = -1
    else:
        is_able ^= rng.random(4_000) < 0.05
        matrix[is_able, 10:17] = matrix[~is_able, 17:] = -1
    assert fit(matrix, "rasch", "none").model.design == "adaptive"


@pytest.mark.parametrize("size", [1, 40])
def test_a_group_without_a_finite_mean_joins_the_reference(size):
    matrix = simulate((400, 8, "complete"), "2pl").matrix()
    matrix[:size] = 1
    result = fit(matrix, "2pl", group=np.where(np.arange(400) < size, "a", "b"))
    assert [population.group for population in result.populations] == ["b"]
    assert "'a'" in warnings(result)["groups_merged"].message
    assert result.persons["ability"][0] == pytest.approx(fit(matrix, "2pl").persons["ability"][0])


def test_stray_scores_are_found_beside_a_longer_scale_and_as_slips():
    matrix = simulate((400, 5, "complete"), "gpcm").matrix()
    slip, beside_essay = matrix.copy(), matrix.copy()
    slip[4, 1], beside_essay[4:24, 1], beside_essay[:, 0] = 33, 9, np.arange(400) % 11
    for table in slip, beside_essay:
        with pytest.raises(InputError, match="row 5, column 'item2' stands apart"):
            fit(table, "gpcm")


def test_one_able_taker_of_a_hard_item_is_no_stray_but_a_code_on_a_short_scale_is():
    matrix = simulate((400, 5, "complete"), "gpcm", categories=10).matrix()
    hard, short = matrix.copy(), matrix.copy()
    hard[:, 1] = np.repeat([0, 1, 2, 3, 4, 8], [300, 70, 20, 6, 3, 1])
    short[:, 1] = np.append(np.arange(399) % 5, 8)
    assert fit(hard, "gpcm").items[1].categories[-1] == 8
    with pytest.raises(InputError, match="stands apart"):
        fit(short, "gpcm")


@pytest.mark.parametrize("method", ["cml", "mml"])
def test_a_binary_item_among_ratings_has_one_threshold(method):
    sample, rng = simulate((3_000, 6, "complete"), "rsm"), np.random.default_rng(0)
    sample.truth.thresholds[0] = [0.3, np.inf, np.inf]
    result = fit(sample.truth.matrix(sample.ability, rng), {"type": "rsm", "method": method})
    found, true = (
        np.concatenate(t) for t in ([i.thresholds for i in result.items], sample.truth.thresholds)
    )
    assert rms(found - centred(true[np.isfinite(true)])) < 0.07


def test_a_score_that_only_perfect_persons_had_is_merged_and_can_be_scored():
    matrix = simulate((300, 5, "complete"), "pcm").matrix()
    matrix[:, 0], matrix[0] = matrix[:, 0].clip(0, 2), 3
    result = fit(matrix, "pcm")
    assert (result.items[0].categories, result.items[0].merged_scores) == ([0, 1, 2], [3])
    np.testing.assert_allclose(
        Scorer(result).score(matrix)["ability"], result.persons["ability"], atol=1e-6
    )


def test_excluded_persons_take_their_weights_with_them():
    matrix, weights = simulate((300, 6, "complete"), "2pl").matrix(), np.append(500.0, np.ones(299))
    result = calibrate(
        Responses.from_matrix(matrix, weight=weights), {"type": "2pl"}, exclude_persons=[1]
    )
    assert result.log_likelihood == pytest.approx(fit(matrix[1:], "2pl").log_likelihood)


@pytest.mark.parametrize(("shape", "categories"), [((10, 400), 5), ((30, 100), 12)])
def test_a_few_persons_on_many_ordered_items_keep_the_scale(shape, categories):
    """Most items lack some category. Expected: the simulated slopes, in units of these persons."""
    sample = simulate((*shape, "complete"), "gpcm", seed=2, categories=categories)
    result = calibrate(sample.responses(), {"type": "gpcm", "max_score": categories - 1})
    slopes = np.array([item.discrimination for item in result.items])
    expected = sample.truth.discrimination.mean() * sample.ability.std()
    assert slopes.mean() == pytest.approx(expected, rel=0.25)
    assert result.converged
    assert result.iterations < 30


def test_testlets_that_the_data_say_next_to_nothing_of_stay_finite():
    """40 persons, with 184 answers to 16 testlets."""
    case = draw(seed=2, number=13, most=1_000_000)
    columns = (case.table[name] for name in ("person", "item", "score"))
    result = calibrate(Responses.from_records(*columns), case.model, diagnostics="none")
    assert len(result.testlets) == 16
    assert all(testlet.sd < 31 * result.populations[0].sd for testlet in result.testlets)


def test_the_slopes_of_a_very_thin_3pl_log_do_not_run_away_together():
    """Five answers a person and twelve an item. The simulated slopes have a mean of 1.16."""
    table = draw(seed=5, number=5, most=100_000).table
    responses = Responses.from_records(*(table[name] for name in ("person", "item", "score")))
    result = calibrate(responses, {"type": "3pl", "max_iterations": 60}, diagnostics="none")
    assert result.converged
    assert column(result, "discrimination").mean() == pytest.approx(1.16, rel=0.2)
