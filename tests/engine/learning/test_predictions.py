"""Predictions, against quadrature written out here, and against simulated truth."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from ogive_engine import InputError, LearnerState, Predictor, Responses, Scorer, calibrate
from ogive_engine.schema.results import Calibration
from tests.support import structures
from tests.support.learners import course, on_the_clock

MADE = course(600, order="repeats", skill_sd=0.8)
LOG = pl.DataFrame(on_the_clock(MADE.columns))
FEW = LOG.head(90)


@pytest.fixture(scope="module")
def result():
    return calibrate(Responses.from_records(**LOG.to_dict()), {"type": "2pl"})


@pytest.fixture(scope="module")
def predictor(result):
    """As a service has it: from the stored JSON."""
    return Predictor(Calibration.model_validate_json(result.model_dump_json()))


def test_a_prediction_sees_neither_its_own_score_nor_a_later_one(predictor):
    before = predictor.predict(FEW)["expected"].to_numpy()
    for at in 0, 7, 28:
        flipped = pl.when(pl.int_range(90).is_between(at, 29)).then(1 - pl.col("score"))
        after = predictor.predict(FEW.with_columns(score=flipped.otherwise("score")))["expected"]
        is_same = before == after.to_numpy()
        assert is_same[: at + 1].all()
        assert is_same[30:].all()
        assert not is_same[at + 1]


def test_a_row_for_a_further_skill_does_not_see_the_answer_it_repeats(predictor):
    answer = {"person": "p", "item": "new", "time": 1, "score": 1}
    then = {"person": "p", "item": "1", "time": 2}
    rows = predictor.predict([answer | {"skill": "a"}, answer | {"skill": "b"}, then])["expected"]
    once = predictor.predict([answer | {"skill": "a~~b"}, then])["expected"]
    assert rows.to_list() == [once[0], *once]


def test_records_count_by_time_and_come_back_as_sent(predictor):
    order = np.random.default_rng(0).permutation(90)
    expected = predictor.predict(FEW)["expected"]
    assert predictor.predict(FEW[order])["expected"].to_list() == expected[order].to_list()


def test_a_state_goes_on_where_the_records_left_off(predictor):
    records, state, stepwise = FEW.head(30).to_dicts(), predictor.start(), []
    for record in records:
        selection = predictor.select([str(record["item"])])
        stepwise.append(predictor.forecast(state, selection, record["time"]).expected[0])
        state = LearnerState.from_bytes(predictor.advance(state, [record]).to_bytes())
    np.testing.assert_allclose(stepwise, predictor.predict(records)["expected"], atol=1e-12)
    resumed = predictor.predict(records[20:], predictor.states(records[:20]))["expected"]
    np.testing.assert_allclose(resumed, stepwise[20:], atol=1e-12)
    assert state.n_answers == 30
    everything = predictor.forecast(state)
    one = predictor.predict([*records, {"person": 0, "item": everything.item_ids[3]}])
    assert everything.expected[3] == pytest.approx(one["expected"][-1])


def test_paths_and_scores_end_at_the_job_s_abilities(result, predictor):
    ends = predictor.paths(FEW).filter(n=30)
    scored = Scorer(result).score(Responses.from_records(**FEW.to_dict()))
    for column in "ability", "se":
        for found in ends, scored:
            np.testing.assert_allclose(found[column], result.persons[column][:3], atol=1e-4)


def test_mastery_and_ability_follow_the_truth_within_their_errors(result, predictor):
    tables = [predictor.mastery(state) for state in predictor.states(LOG).values()]
    found, se = (np.array([table[name] for table in tables]) for name in ("ability", "se"))
    truth = MADE.last[:, None] + MADE.by_skill
    own, true_own = (values - values.mean(axis=1, keepdims=True) for values in (found, truth))
    assert np.corrcoef(own.ravel(), true_own.ravel())[0, 1] > 0.5
    assert np.std((found - truth) / se) == pytest.approx(1, abs=0.2)
    errors = (result.persons["ability"] - truth.mean(axis=1)) / result.persons["se"]
    assert errors.std() == pytest.approx(1, abs=0.2)


def test_a_standing_that_wanders_does_not_hide_what_the_answers_told(result):
    stored = result.model_dump()
    stored["learning"]["dynamics"] |= {"skill_variance": [-4.0], "skill_wander": [-3.0] * 3}
    predictor = Predictor(Calibration.model_validate(stored))
    se = predictor.paths(LOG.head(30))["se"]
    # Thirty answers at a slope near 1 hold an information of about 5, and the prior has 1.
    assert 0.3 < se[-1] < 0.7 * se[0]


def test_counts_and_raw_scores_are_of_every_attempt(result):
    scored = Scorer(result).score(Responses.from_records(**LOG.to_dict()))
    sums = LOG.group_by("person", maintain_order=True).agg(pl.len(), pl.sum("score"))
    for persons in result.persons, scored:
        assert persons.select("n", "raw_score").rows() == sums.drop("person").rows()
    counts = {str(item): n for item, n in LOG["item"].value_counts().rows()}
    assert {item.id: item.n for item in result.items} == counts


def test_a_forecast_reads_its_time_as_a_record_does(predictor):
    answer = {"item": "1", "score": 1, "time": 1.7e9}
    state = predictor.advance(predictor.start(), [answer])
    later = predictor.predict([answer, {"item": "2", "time": 1_700_086_400}])["expected"][1]
    assert later != predictor.forecast(state, ["2"]).expected[0]
    mastery = predictor.mastery(state, 1_700_086_400)
    for time in 1_700_086_400_000, "2023-11-16T00:13:20+02:00", datetime(2023, 11, 15, 22, 13, 20):
        assert predictor.forecast(state, ["2"], time).expected[0] == pytest.approx(later)
        assert predictor.mastery(state, time).equals(mastery)
    with pytest.raises(InputError, match="ISO text"):
        predictor.forecast(state, time="tomorrow")


def test_a_new_item_takes_partial_credit_though_most_items_have_shown_none():
    made = course(200, n_items=10, length=10, gain=0, top=2).columns
    score = np.where(made["item"] < 7, 2 * (made["score"] > 0), made["score"])
    responses = Responses.from_records(made["person"], made["item"], score)
    predictor = Predictor(calibrate(responses, {"type": "gpcm"}, diagnostics="none"))
    after = [predictor.paths([{"item": "new", "score": own}])["ability"][0] for own in range(3)]
    assert after[0] <= after[1] < after[2]


def test_an_unknown_item_gets_what_is_known_of_its_skill():
    columns = course().columns
    hard = course().difficulty[columns["item"]] > 0.5
    responses = Responses.from_records(**columns, skill=np.where(hard, "hard", "easy"))
    predictor = Predictor(calibrate(responses, {"type": "rasch"}))
    asked = [{"item": f"new {skill}", "skill": skill} for skill in ("hard", "other", "easy")]
    of_hard, of_other, of_easy = predictor.predict(asked)["expected"]
    assert of_hard + 0.08 < of_other < of_easy - 0.08
    assert of_other == pytest.approx(columns["score"][::30].mean(), abs=0.06)


@pytest.mark.parametrize("kind", ["rasch", "2pl", "3pl"])
def test_a_constant_ability_predicts_as_its_posterior_does(kind):
    made = course(2_000, 12, 12, gain=0)
    result = calibrate(made.responses(), {"type": kind, "ability": "constant"})
    items, population = {item.id: item for item in result.items}, result.populations[0]
    records, nodes = pl.DataFrame(made.columns).head(12).to_dicts(), np.linspace(-6, 6, 201)
    weights, exact = np.exp(-(nodes**2) / 2), []
    for record in records:
        item, ability = items[str(record["item"])], population.mean + population.sd * nodes
        chance = expit(item.discrimination * (ability - item.difficulty))
        chance += (item.guessing or 0) * (1 - chance)
        exact.append(np.average(chance, weights=weights))
        weights *= chance if record["score"] else 1 - chance
    np.testing.assert_allclose(Predictor(result).predict(records)["expected"], exact, atol=0.012)


def test_scores_are_predicted_as_they_are_submitted():
    rows, model = structures.mixed()
    predictor = Predictor(calibrate(Responses.from_matrix(rows, items=structures.ITEMS[:7]), model))
    found = predictor.predict([{"item": item} for item in structures.ITEMS[:7]])
    np.testing.assert_allclose(found["expected"], np.mean(rows, axis=0), atol=0.04)
    assert found["chances"].list.sum().to_list() == pytest.approx([1] * 7)
    low, high = (
        predictor.predict([{"item": "q4", "score": score}, {"item": "q0"}])["expected"][1]
        for score in (1, 4)
    )
    assert low > high + 0.1  # q4 is reversed
    with pytest.raises(InputError, match="7 at record 1"):
        predictor.predict([{"item": "q5", "score": 7}])


def test_an_answer_tells_most_about_its_own_dimension():
    responses = Responses.from_matrix(structures.strands()[0], items=structures.ITEMS)
    sets = {"verbal": structures.ITEMS[:8], "sums": structures.ITEMS[8:]}
    predictor = Predictor(calibrate(responses, {"type": "2pl", "dimensions": sets}))
    state = predictor.advance(predictor.start(), [{"item": f"q{n}", "score": 1} for n in range(4)])
    rise = predictor.forecast(state).expected - predictor.forecast(predictor.start()).expected
    assert rise[4:8].min() > 0.15 > 0.05 > np.abs(rise[8:]).max()


def test_a_severe_rater_is_expected_to_give_less():
    responses = Responses.from_records(**pl.DataFrame(structures.marked()).to_dict())
    predictor = Predictor(calibrate(responses, {"type": "pcm"}))
    asked = [{"item": "q0", "rater": rater} for rater in ("ann", "unknown", "cy")]
    assert (np.diff(predictor.predict(asked)["expected"]) < -0.3).all()
