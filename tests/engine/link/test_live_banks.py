"""Thin items, learners who learn and the owner's rules. Expected values are simulated truth, a job
on the same log, or the plain formula."""

import json
from dataclasses import replace
from datetime import timedelta
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from benchmarks.bank_simulations import START, Learners, Platform, column, keys, practise
from ogive_engine import Predictor, Responses, calibrate
from ogive_engine.banks import refit_rule, whole_fit
from ogive_engine.banks.log import Log, ticks
from ogive_engine.banks.prediction import log_loss, predictor_of
from ogive_engine.banks.scale import Scale
from ogive_engine.banks.scoring import BankScorer
from ogive_engine.link.recalibration import recalibrate
from ogive_engine.schema.banks import ItemRule, Parameters

MODEL = {"type": "2pl"}


def practice(gain, n_items=300, n_persons=300, length=60):
    """Ten answers a day in two skills, of which one is harder. They come in four batches."""
    random = np.random.default_rng(0)
    difficulty = random.normal(0, 0.7, n_items) + np.arange(n_items) % 2 - 1.5
    person, place = np.divmod(np.arange(n_persons * length, dtype=np.int32), length)
    item = random.integers(n_items, size=len(person), dtype=np.int32)
    ability = random.normal(size=n_persons)[person] + gain * place / length
    score = (random.random(len(item)) < expit(ability - difficulty[item])).astype(np.int8)
    time = ticks(START) + 1_000_000 * (86_400 * (place // 10).astype(np.int64) + 30 * place)
    ids = pl.Series(np.arange(n_persons)).cast(pl.String), [str(at) for at in range(n_items)]
    skills = [["easy" if at % 2 == 0 else "hard"] for at in range(n_items)]
    batch = np.searchsorted([30, 45, 50], place, side="right") + 1
    return Log(*ids, person, item, score, time, batch, skills)


def loss_by_hand(predictor, log, after):
    right = predictor.predict(log.records())["expected"].to_numpy()
    return -np.log(np.where(log.score, right, 1 - right))[log.batch > after].mean()


@pytest.mark.parametrize(("gain", "ability"), [(0, "constant"), (2, "changing")])
def test_a_bank_of_thin_items_predicts_as_well_as_a_job(gain, ability):
    log, scale = practice(gain), None
    for batch in 1, 2, 3:  # a first version, a refit and a night
        result, scale = recalibrate(log.where(log.batch <= batch), MODEL, scale)
        scale = Scale.from_bytes(scale.to_bytes())
        assert result.published
    assert (result.model.ability, scale.n_refitted) == (ability, 45 * 300)
    history = log.where(log.batch <= 3).records().to_dict()
    job = calibrate(Responses.from_records(**history), MODEL, diagnostics="none")
    version = Parameters.model_validate_json(result.model_dump_json())
    found = log_loss(version, log, after=3)
    assert found.n == 10 * 300
    assert found.log_loss == pytest.approx(loss_by_hand(predictor_of(version), log, 3))
    assert found.log_loss < loss_by_hand(Predictor(job), log, 3) + 0.005
    scored = BankScorer.of(version).score_log(log.where(log.batch <= 3), "eap").persons
    assert scored["ability"].to_numpy() == pytest.approx(result.persons["ability"], abs=0.05)


def after_a_thin_night(model, n_items, n_first, is_adaptive, since_day, seed=0):
    """The slope of the true difficulties on the estimates, in the unit that the slopes have."""
    platform = Platform(model, n_items, seed)
    platform.test_at_random(platform.random.normal(size=n_first), 30, 0)
    platform.recalibrate()
    ability = platform.random.normal(size=n_items)
    if is_adaptive:
        platform.test_adaptively(Learners(platform, ability, n_items), 30, 1, by_truth=False)
    else:
        platform.test_at_random(ability, 30, 1)
    result = platform.recalibrate(since_day)
    unit = column(result, "discrimination").mean() / platform.slope.mean()
    return np.polyfit(unit * column(result, "difficulty"), platform.difficulty, 1)[0]


@pytest.mark.parametrize("is_adaptive", [False, True])
def test_thin_difficulties_are_not_too_far_out(is_adaptive):
    """One run has an SD of 0.02, which would hide a bias of as much."""
    runs = [after_a_thin_night("2pl", 1_500, 1_500, is_adaptive, 1, seed) for seed in range(6)]
    assert np.mean(runs) == pytest.approx(1, abs=0.02)


def test_a_refit_does_not_stretch_items_that_were_chosen_by_their_estimates():
    assert after_a_thin_night("rasch", 600, 300, True, None) == pytest.approx(1, abs=0.05)


def test_a_refit_renews_only_the_dynamics_where_estimates_chose_the_items(monkeypatch):
    platform = Platform("2pl", 200, seed=0)
    learners = Learners(platform, platform.random.normal(size=200), 200)
    practise(platform, learners, 0)
    model = MODEL | {"ability": "changing"}
    first, platform.scale = recalibrate(platform.log(), model)
    practise(platform, learners, 30)
    refit, _ = recalibrate(platform.log(), model, platform.scale)
    monkeypatch.setattr(refit_rule, "is_due", lambda _: False)
    night, _ = recalibrate(platform.log(), model, platform.scale)
    assert refit.learning.dynamics != night.learning.dynamics == first.learning.dynamics
    assert column(refit, "difficulty") == pytest.approx(column(night, "difficulty"))


def test_a_gain_that_the_dynamics_miss_does_not_make_new_items_easier(monkeypatch):
    platform, model = Platform("rasch", 60, seed=0), {"type": "rasch", "ability": "changing"}
    persons, ability = platform.enrol(2_000), platform.random.normal(size=2_000)
    order = platform.random.permuted(np.tile(np.arange(60), (2_000, 1)), axis=1)
    platform.answer(persons, ability, order[:, :30], 0)
    first, scale = recalibrate(platform.log(), model)
    new = np.tile(platform.add_items(20), (2_000, 1))
    platform.answer(persons, ability + 0.5, np.hstack([new, order[:, 30:32]]), 1)
    monkeypatch.setattr(refit_rule, "is_due", lambda _: False)
    error = column(recalibrate(platform.log(), model, scale)[0], "difficulty") - platform.difficulty
    origin = (column(first, "difficulty") - platform.difficulty[:60]).mean()
    assert error[60:].mean() == pytest.approx(origin, abs=0.08)


def test_a_window_goes_on_refitting_the_dynamics_and_keeps_what_it_has_let_go():
    old = practice(gain=2, n_items=30, n_persons=150)
    first, scale = recalibrate(replace(old, batch=np.ones_like(old.batch)), MODEL)
    # Later learners, who gain less. The window has let go of the earlier ones.
    new = practice(gain=0.5, n_items=30, n_persons=100)
    new = replace(new, time=new.time + 30 * 86_400 * 10**6, batch=np.full_like(new.batch, 2))
    second, _ = recalibrate(new, MODEL, scale, since=START + timedelta(20))
    assert second.learning.dynamics != first.learning.dynamics
    assert column(second, "n").sum() > 0.9 * 250 * 60


@pytest.mark.parametrize(("gain", "ability"), [(0, "constant"), (2, "changing")])
def test_a_window_goes_on_looking_for_change(gain, ability):
    old = practice(gain=0, n_items=30, n_persons=400)
    first, scale = recalibrate(replace(old, batch=np.ones_like(old.batch)), MODEL)
    new = practice(gain, n_items=30, n_persons=300)
    new = replace(new, time=new.time + 30 * 86_400 * 10**6, batch=np.full_like(new.batch, 2))
    second, _ = recalibrate(new, MODEL, scale, since=START + timedelta(20))
    assert (first.model.ability, second.model.ability) == ("constant", ability)
    assert (column(second, "n") > column(first, "n")).mean() > 0.9  # nothing is forgotten


def test_a_refit_that_predicts_worse_gives_way_to_the_nights_fit(monkeypatch):
    platform, linked = sitting(n_persons=100), whole_fit._linked
    platform.recalibrate()
    platform.test_at_random(platform.random.normal(size=50), 20, 1)

    def with_items_mixed_up(*given):
        estimate = linked(*given)
        return replace(estimate, items=estimate.items.at(estimate.items.values[::-1]))

    monkeypatch.setattr(whole_fit, "_linked", with_items_mixed_up)
    spoilt, scale = recalibrate(platform.log(), MODEL, platform.scale)
    monkeypatch.setattr(refit_rule, "is_due", lambda _: False)
    night, _ = recalibrate(platform.log(), MODEL, platform.scale)
    assert (spoilt.published, spoilt.items, scale.n_refitted) == (True, night.items, 150 * 20)


def test_a_date_of_arrival_is_not_an_order():
    log = practice(gain=2, n_items=50)
    result, _ = recalibrate(replace(log, dated=np.zeros(len(log.item), bool)), MODEL)
    assert (result.model.ability, result.learning) == ("constant", None)


def test_the_first_version_centres_its_learners_as_a_job_does():
    log = practice(gain=0, n_items=2_000)
    result, _ = recalibrate(log, MODEL | {"ability": "constant"})
    records = Responses.from_records(log.person, log.item, log.score)
    job = calibrate(records, MODEL, diagnostics=[])
    off_centre = result.persons["ability"].mean() - result.prior.mean
    assert off_centre == pytest.approx(job.persons["ability"].mean(), abs=0.005)


@pytest.mark.parametrize("kind", ["rasch", "2pl", "grm"])
def test_wrong_keys_of_young_items_are_flagged(kind):
    outcome = keys(kind, seed=0, n_nights=2)
    assert min(outcome["broken"], outcome["miskeyed"]) >= 0.9
    assert outcome["false"] < 0.02


def test_a_known_items_key_that_breaks_is_flagged_though_its_takers_are_alike():
    """It goes to ten learners a night whose other answers give them a chance near 0.7. Its key
    breaks after 1,000 answers, and 80 follow."""
    platform = Platform("rasch", 30, seed=0)
    platform.difficulty[0] = -0.85
    platform.test_at_random(platform.random.normal(size=700), 30, 0)
    platform.recalibrate()
    for day in range(1, 39):
        ability, persons = platform.random.normal(size=60), platform.enrol(60)
        right = platform.answer(persons, ability, np.tile(np.arange(1, 30), (60, 1)), day).sum(1)
        middle = np.abs(right - np.median(right)).argsort()[:10]
        platform.answer(persons[middle], ability[middle], np.zeros((10, 1), int), day)
        platform.batches[-1][2] ^= day > 30
        result = platform.recalibrate()
        assert day > 30 or not any(item.flags for item in result.items)
    assert [flag.code for flag in result.items[0].flags] == ["misfit"]


def sitting(n_persons=400, n_items=20):
    platform = Platform("2pl", n_items, seed=1)
    platform.test_at_random(platform.random.normal(size=n_persons), n_items, 0)
    return platform


def test_an_item_that_measures_nothing_gets_no_absurd_difficulty():
    log = sitting(4_000).log()
    easy = (np.random.default_rng(0).random(len(log.item)) < 0.9).astype(np.int8)
    result, _ = recalibrate(replace(log, score=np.where(log.item < 2, easy, log.score)), MODEL)
    for item in result.items[:2]:
        assert abs(item.difficulty) <= 8.001
        assert expit(item.intercept) == pytest.approx(0.9, abs=0.02)
        assert item.flags


def test_a_correction_refits_the_item_and_clears_its_flag():
    log = sitting().log()
    right, _ = recalibrate(log, MODEL)
    wrong, scale = recalibrate(replace(log, score=log.score ^ (log.item == 3)), MODEL)
    assert [flag.code for flag in wrong.items[3].flags] == ["negative_discrimination"]
    assert "`reverse`" not in wrong.items[3].flags[0].message  # which a bank refuses
    rules = {"3": ItemRule(corrected_at=START + timedelta(1))}
    mended, scale = recalibrate(log, MODEL, scale, rules=rules)
    assert (mended.published, mended.items[3].flags, mended.items[3].n) == (True, [], 400)
    assert mended.items[3].difficulty == pytest.approx(right.items[3].difficulty, abs=0.1)
    again, _ = recalibrate(log, MODEL, scale, rules=rules)
    assert again.items[3].change == "kept"


def test_the_old_answers_to_a_revived_item_leave_the_newcomers_as_they_were():
    platform = sitting()
    platform.recalibrate()
    platform.test_at_random(platform.random.normal(size=80), 20, 1)
    log, rules = platform.log(), {"3": ItemRule(state="retired")}
    without, scale = recalibrate(log, MODEL, platform.scale, rules=rules)
    revived, _ = recalibrate(log, MODEL, scale)
    assert (revived.items[3].n_fresh, revived.newcomers) == (80, without.newcomers)


@pytest.mark.parametrize("since", [None, START + timedelta(30)])
def test_a_corrected_item_keeps_its_old_responses_and_its_place_when_abler_learners_come(since):
    platform = Platform("rasch", 20, seed=0)
    platform.test_at_random(platform.random.normal(size=3_000), 20, 0)
    first = platform.recalibrate()
    platform.test_at_random(platform.random.normal(1, 1, 500), 20, 60)
    rules = {"3": ItemRule(corrected_at=START + timedelta(61))}
    mended, _ = recalibrate(
        platform.log(), {"type": "rasch"}, platform.scale, since=since, rules=rules
    )
    assert (mended.published, mended.items[3].n) == (True, 3_500)
    assert column(mended, "difficulty") == pytest.approx(column(first, "difficulty"), abs=0.06)


def test_a_provisional_difficulty_stands_until_responses_move_it():
    platform = sitting()
    rules = {"20": ItemRule(difficulty=2.5, skills=["sums"])}
    first, scale = recalibrate(platform.log(), MODEL, rules=rules)
    item = first.items[20]
    assert (item.change, item.skills, item.n) == ("provisional", ["sums"], 0)
    assert item.difficulty == pytest.approx(2.5)
    platform.in_use = np.append(platform.in_use, platform.add_items(1))
    platform.difficulty[20] = 0.0
    found = []
    for n_persons in 2, 150:
        platform.test_at_random(platform.random.normal(size=n_persons), 21, 1)
        result, scale = recalibrate(platform.log(), MODEL, scale, rules=rules)
        found.append(result.items[20].difficulty)
    assert found[0] > 1
    assert found[1] == pytest.approx(0, abs=0.5)


def test_what_does_not_count_is_counted():
    platform = sitting()
    platform.recalibrate()
    every = np.tile(platform.in_use, (5, 1))
    platform.answer(np.arange(5), np.zeros(5), every, 9)  # again
    platform.test_at_random(np.zeros(3), 20, 2)  # late
    platform.test_at_random(np.zeros(7), 20, 9)
    rules = {"0": ItemRule(state="retired")}
    since = START + timedelta(5)
    result, _ = recalibrate(platform.log(), MODEL, platform.scale, since=since, rules=rules)
    assert result.passed_over == {"retired": 15, "before_window": 3 * 19, "repeat": 5 * 19}


def test_a_night_leaves_the_other_items_as_they_were():
    platform, results = sitting(), []
    platform.recalibrate()
    platform.in_use = platform.in_use[:5]
    for night in 1, 2:
        platform.test_at_random(platform.random.normal(size=30), 5, night)
        results.append(platform.recalibrate())
    assert results[0].items[5:] == results[1].items[5:]
    assert (column(results[0], "difficulty") != column(results[1], "difficulty"))[:5].all()


def test_a_refit_stays_on_a_scale_in_the_first_releases_format():
    platform = sitting(n_persons=100)
    _, scale = recalibrate(platform.log(), MODEL)
    # That release's scales were not centred on their learners, so this one is moved by 0.5.
    moved = scale.current.values @ [[1, -0.5], [0, 1]]
    known, stored = replace(scale.current, values=moved), BytesIO()
    plain = np.frombuffer(json.dumps([scale.item_ids, [0, 1], [0.5, 1]]).encode(), np.uint8)
    np.savez_compressed(stored, plain, scale.scores, scale.edited, *known, *known, *scale.recent)
    platform.test_at_random(platform.random.normal(size=50), 20, 1)
    result, after = recalibrate(platform.log(), MODEL, Scale.from_bytes(stored.getvalue()))
    assert (result.published, after.n_refitted, after.prior) == (True, 150 * 20, (0, 1))
    assert after.current.values.mean(axis=0) == pytest.approx(moved.mean(axis=0), abs=1e-6)
