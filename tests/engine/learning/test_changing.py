"""Fits with an ability that changes, against simulated truth and against the marginal fit."""

import numpy as np
import pytest
from scipy.signal import lfilter

from ogive_engine import InputError, Responses, calibrate
from tests.support.learners import DAY, by_item, course, on_the_clock, practice

RASCH = {"type": "rasch", "origin": "persons"}
CHANGING = {"ability": "changing"}


def codes(result):
    return {warning.code for warning in result.warnings}


def test_a_curriculum_keeps_its_scale_and_its_errors_cover():
    made = course(1_500, 40, 40, order="curriculum")
    result = calibrate(made.responses(), {"type": "rasch"})
    truth, origin = made.difficulty - made.difficulty.mean(), made.difficulty.mean()
    found = by_item(result, "difficulty")
    assert (result.model.ability, result.model.method) == ("changing", "mml")
    assert result.converged
    assert np.polyfit(truth, found, 1)[0] == pytest.approx(1, abs=0.07)
    assert np.mean(abs(found - truth) < 1.96 * by_item(result, "se.difficulty")) > 0.85
    persons, last = result.persons, result.growth[-1]
    errors = (persons["ability"] - (made.last - origin)) / persons["se"]
    assert errors.std() == pytest.approx(1, abs=0.1)
    assert abs(last.gain - made.gain.mean()) < 3 * last.se < 0.5
    assert persons["gain"].mean() == pytest.approx(last.gain, abs=0.05)
    assert np.corrcoef(persons["gain"], made.gain)[0, 1] > 0.25
    assert not any(item.flags for item in result.items)
    constant = calibrate(made.responses(), {"type": "rasch", "ability": "constant"})
    assert np.polyfit(truth, by_item(constant, "difficulty"), 1)[0] < 0.7


@pytest.mark.parametrize("kind", ["rasch", "1pl", "2pl", "3pl", "pcm", "rsm", "gpcm", "grm"])
def test_without_change_the_items_are_the_marginal_fit_s(kind):
    top = 1 if kind in ("rasch", "1pl", "2pl", "3pl") else 3
    responses = course(3_000, 20, 20, gain=0, top=top).responses()
    marginal, changing = (
        calibrate(responses, {"type": kind, "method": "mml", "ability": ability}, diagnostics=[])
        for ability in ("constant", "changing")
    )
    for field in "difficulty", "discrimination":
        gaps = by_item(changing, field) - by_item(marginal, field)
        assert np.sqrt(np.mean(gaps**2)) < 0.03
    ratio = by_item(changing, "se.difficulty") / by_item(marginal, "se.difficulty")
    assert 0.95 < np.median(ratio) < 1.5


def test_a_rigid_order_is_named_and_shows_in_the_errors():
    rigid, free = (
        calibrate(course(600, 30, 30, order=order).responses(), RASCH | CHANGING)
        for order in ("rigid", "random")
    )
    assert "rigid_order" in codes(rigid) - codes(free)
    assert by_item(rigid, "se.difficulty")[-1] > 4 * by_item(free, "se.difficulty")[-1]
    assert abs(rigid.growth[-1].gain - 1.5) < 2 * rigid.growth[-1].se


@pytest.mark.parametrize(("spell_sd", "ability"), [(0.0, "constant"), (0.8, "changing")])
def test_spells_are_found_in_one_class_with_many_thin_items_and_skills(spell_sd, ability):
    rng = np.random.default_rng(0)
    item = rng.random((60, 1500)).argsort()[:, :150]
    spells = lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.normal(size=item.shape))
    logit = rng.normal(size=(60, 1)) + spell_sd * spells - rng.normal(size=1500)[item]
    person, time = np.indices(item.shape).reshape(2, -1)
    score = (logit > rng.logistic(size=item.shape)).ravel()
    log = Responses.from_records(person, item.ravel(), score, time=time, skill=item.ravel() % 300)
    assert calibrate(log, RASCH, diagnostics="none").model.ability == ability
    named = calibrate(log, RASCH | {"ability": "changing"}, diagnostics="none")
    spell_variance = np.exp(named.learning.dynamics["form_variance"][0])
    assert spell_variance * named.populations[0].sd ** 2 == pytest.approx(spell_sd**2, abs=0.3)


def test_a_curriculum_of_thin_items_keeps_most_of_its_rise():
    rng = np.random.default_rng(0)
    person, time = np.indices((1_000, 100))
    rise = 0.6 * np.sort(rng.normal(size=3_000))  # steepest at both ends
    aim = 30 * time + rng.normal(0, 360, (1_000, 1)) + rng.normal(0, 150, time.shape)
    met = (aim >= 0) & (aim < 3_000)
    item, person, time = aim[met].astype(int), person[met], time[met]
    place = time - np.minimum.reduceat(time, np.searchsorted(person, np.arange(1_000)))[person]
    logit = (
        rng.normal(size=1_000)[person] + 0.015 * place - (rise + rng.normal(0, 0.6, 3_000))[item]
    )
    log = Responses.from_records(person, item, logit > rng.logistic(size=len(item)), time=time)
    found = by_item(calibrate(log, RASCH | CHANGING, diagnostics="none"), "difficulty")
    slope, true = (np.polyfit(np.arange(3_000), own, 1)[0] for own in (found, rise))
    assert slope / true == pytest.approx(1, abs=0.08)


def test_an_item_that_only_a_far_abler_learner_met_gets_a_usual_slope():
    """The harder items, which abler learners get, are flatter: from about 2 down to 0.5."""
    rng = np.random.default_rng(0)
    ability, place = np.append(rng.normal(size=595), [5] * 5), rng.normal(size=305)
    aim = ability[:, None] / 3 + rng.normal(size=(600, 300))
    item = np.abs(aim - place[:300]).argsort(axis=1)[:, :40]
    item[-5:, -1] = lonely = np.arange(300, 305)
    person, time = np.indices(item.shape).reshape(2, -1)
    item = item.ravel()
    logit = np.exp(-0.4 * place[item]) * (ability[person] + time / 40 - place[item])
    log = Responses.from_records(person, item, logit > rng.logistic(size=len(item)), time=time)
    result = calibrate(log, {"type": "2pl"} | CHANGING, diagnostics="none")
    assert by_item(result, "discrimination")[lonely].min() > 0.4


def test_one_answer_a_day_does_not_stretch_the_scale():
    rng = np.random.default_rng(0)
    person, day = np.indices((3_000, 30)).reshape(2, -1)
    item, difficulty = rng.integers(3_000, size=len(day)), rng.normal(size=3_000)
    logit = rng.normal(size=3_000)[person] + 0.015 * day - difficulty[item]
    score, time = logit > rng.logistic(size=len(day)), 1.7e9 + DAY * day
    log = Responses.from_records(person, item, score, time=time)
    result = calibrate(log, RASCH | CHANGING, diagnostics="none")
    assert np.polyfit(by_item(result, "difficulty"), difficulty, 1)[0] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(("is_exact", "n_counted"), [(True, 9_000), (False, 9_900)])
def test_an_answer_logged_twice_counts_once_where_times_tell_answers_apart(is_exact, n_counted):
    columns = course(300, 30, 30, order="random").columns
    columns = columns | {"time": columns["time"] // (1 if is_exact else 10)}
    rows = np.append(np.arange(9_000), np.arange(0, 9_000, 10))
    clean, doubled = (
        calibrate(Responses.from_records(**own), RASCH | CHANGING)
        for own in (columns, {name: own[rows] for name, own in columns.items()})
    )
    assert doubled.persons["n"].sum() == n_counted
    assert doubled.persons.equals(clean.persons) == is_exact


def test_many_skills_do_not_stretch_the_sd_of_a_few_learners():
    rng = np.random.default_rng(0)
    item, start = rng.integers(200, size=(20, 1_000)), rng.normal(size=(20, 1))
    tries = np.take_along_axis((item[..., None] == np.arange(200)).cumsum(1), item[..., None], 2)
    gain = rng.normal(1.5, 0.5, 100)[item // 2] * np.log(tries[..., 0])
    score = start + gain - rng.normal(1.5, 1, 200)[item] > rng.logistic(size=item.shape)
    person, time = np.indices(item.shape).reshape(2, -1)
    log = Responses.from_records(
        person, item.ravel(), score.ravel(), time=time, skill=item.ravel() // 2
    )
    result = calibrate(log, RASCH, diagnostics="none")
    assert result.populations[0].sd == pytest.approx(start.std(), rel=0.25)


def test_one_learner_with_half_the_answers_takes_no_more_iterations():
    short, long = (
        calibrate(
            Responses.from_records(**practice(np.array([50] * 600 + more), 300)),
            {"type": "2pl"} | CHANGING,
            diagnostics="none",
        )
        for more in ([], [30_000])
    )
    assert long.converged
    assert long.iterations <= 1.5 * short.iterations <= 75


def exam_with_retakes():
    first, again = (course(gain=gain).columns for gain in (1.5, 3))
    again = again | {"time": again["time"] + DAY}
    both = {name: np.append(first[name], again[name]) for name in first}
    return both | {"time": 1.7e9 + 10 * both["time"]}


@pytest.mark.parametrize(
    ("columns", "model", "request_"),
    [
        (course(gain=0).columns, {}, {}),
        (course(gain=0, order="repeats").columns, {}, {}),
        (course().columns | {"time": None}, {}, {}),
        (course(order="rigid").columns, {}, {}),
        (exam_with_retakes(), {}, {}),
        (course().columns, {"method": "cml"}, {}),
        (course().columns, {}, {"scoring": "wle"}),
        (course().columns, {"testlets": {"set": ["1", "2"]}}, {}),
    ],
)
def test_auto_leaves_these_constant(columns, model, request_):
    auto, constant = (
        calibrate(Responses.from_records(**columns), RASCH | model | named, **request_)
        for named in ({}, {"ability": "constant"})
    )
    assert auto.model.ability == "constant"
    assert auto.model_dump() == constant.model_dump()


@pytest.mark.parametrize(
    ("model", "cause"),
    [({"method": "jml"}, "'jml'"), ({"testlets": {"set": ["1", "2"]}}, "`testlets`")],
)
def test_what_it_cannot_be_combined_with_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        calibrate(course().responses(), RASCH | CHANGING | model)


def test_the_order_of_rows_changes_nothing():
    columns = on_the_clock(course(order="repeats", skill_sd=0.7).columns)
    order = np.random.default_rng(0).permutation(len(columns["item"]))
    given, shuffled = (
        calibrate(Responses.from_records(**own), {"type": "2pl"})
        for own in (columns, {name: column[order] for name, column in columns.items()})
    )
    assert given.model.ability == "changing"
    assert given.n_responses == len(order)
    assert "repeat" not in given.passed_over
    for field in "difficulty", "discrimination", "se.difficulty":
        np.testing.assert_allclose(by_item(shuffled, field), by_item(given, field), atol=1e-5)


def test_skills_are_found_and_a_row_for_each_counts_once():
    columns = course(600, skill_sd=0.8).columns
    twice = columns["item"] == 0
    doubled = {name: np.append(column, column[twice]) for name, column in columns.items()}
    doubled["skill"][-twice.sum() :] = "b"
    result = calibrate(Responses.from_records(**doubled), RASCH)
    assert result.n_responses == len(twice)
    assert by_item(result, "id")[0] == "0"
    assert next(item.skills for item in result.items if item.id == "0") == ["a", "b"]
    skills = result.learning.skills
    assert np.mean([skill.sd for skill in skills]) == pytest.approx(0.8, abs=0.15)
    for point in skills[0].curve[:5]:
        assert point.observed == pytest.approx(point.expected, abs=0.05)


def test_anchors_set_the_scale_and_groups_get_their_start():
    made = course(1_000)
    anchors = {str(at): {"difficulty": made.difficulty[at] + 3} for at in range(0, 40, 4)}
    able = made.last - made.gain > 0
    responses = made.responses(group=able[made.columns["person"]] * 1)
    result = calibrate(responses, {"type": "rasch", "anchors": anchors})
    gaps = by_item(result, "difficulty") - made.difficulty - 3
    assert np.abs(gaps[::4]).max() < 1e-9
    assert np.sqrt(np.mean(gaps**2)) < 0.13
    # The halves of a standard normal have the means ±0.8.
    assert [own.mean for own in result.populations] == pytest.approx([2.2, 3.8], abs=0.2)


def test_counts_stand_for_copies_and_weights_get_a_sandwich():
    made = course(300, 20, 20)
    person, model = made.columns["person"], RASCH | CHANGING
    copies = {name: np.tile(column, 2) for name, column in made.columns.items()}
    copied = calibrate(
        Responses.from_records(**copies | {"person": np.append(person, person + 300)}), model
    )
    counted = calibrate(made.responses(count=person * 0 + 2), model)
    for field in "difficulty", "se.difficulty":
        np.testing.assert_allclose(by_item(counted, field), by_item(copied, field), atol=0.01)
    plain, weighted = (
        calibrate(made.responses(weight=own), model) for own in (None, 1 + 8 * (person % 2))
    )
    assert "sandwich" in weighted.standard_errors
    # Kish's design effect of these weights is 1.64, whose root is 1.28.
    ratio = by_item(weighted, "se.difficulty") / by_item(plain, "se.difficulty")
    assert np.median(ratio) == pytest.approx(1.28, abs=0.15)


def test_exclusions_and_reversal_reach_the_repeats():
    columns = course(order="repeats").columns
    kept = (columns["item"] != 3) & (columns["person"] != 5)
    left = calibrate(Responses.from_records(**{k: v[kept] for k, v in columns.items()}), RASCH)
    turned = columns | {
        "score": np.where(columns["item"] == 7, 1 - columns["score"], columns["score"])
    }
    excluded = calibrate(
        Responses.from_records(**turned),
        RASCH | {"reverse": ["7"]},
        exclude_items=["3"],
        exclude_persons=["5"],
    )
    assert excluded.log_likelihood == pytest.approx(left.log_likelihood, abs=1e-3)
    assert excluded.persons["status"][5] == "excluded"


def test_a_score_that_only_a_repeat_has_is_judged_too():
    columns = course(order="repeats").columns
    stray = {"person": 0, "item": columns["item"][0], "score": 2, "time": 99}
    columns = {name: np.append(column, stray[name]) for name, column in columns.items()}
    with pytest.raises(InputError, match="is not 0 or 1"):
        calibrate(Responses.from_records(**columns), RASCH | CHANGING)
    ordered = calibrate(Responses.from_records(**columns), {"type": "pcm"} | CHANGING)
    assert ordered.items[0].categories == [0, 1, 2]


@pytest.mark.parametrize("kind", ["rasch", "2pl"])
def test_a_miskeyed_item_is_flagged(kind):
    columns = course().columns
    columns["score"] = np.where(columns["item"] == 7, 1 - columns["score"], columns["score"])
    result = calibrate(Responses.from_records(**columns), {"type": kind})
    flagged = {item.id: item.flags[0].code for item in result.items if item.flags}
    assert flagged == {"7": "negative_discrimination"}
