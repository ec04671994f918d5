"""Predictions, next items and present ability, at request time."""

from io import BytesIO

import polars as pl
import pytest

from ogive_engine.read.inline import from_records
from ogive_store import datasets
from ogive_store.banks import responses
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok, refused

DIFFICULTIES = {f"q{at}": (at - 100) / 25 for at in range(201)}


@pytest.fixture
def stocked(local):
    given = {name: {"difficulty": b, "n": 10**6} for name, b in DIFFICULTIES.items()}
    ok(local.post(f"{BANK}/versions", json={"items": given}), 201)
    return local


def answer(at, score, day, **fields):
    time = f"2026-01-{day:02}T10:00:00Z"
    about = {"item": f"q{at}", "score": score, "time": time, "event_id": f"e{day}"}
    return {"person": "ada"} | about | fields


def expected(local, records, owner=BANK):
    found = ok(local.post(f"{owner}/predictions", json={"records": records}))
    return [one["expected"] for one in found["predictions"]]


def next_items(local, **wish):
    found = ok(local.post(f"{BANK}/next-items", json={"person": "ada", **wish}))
    return [item["id"] for item in found["items"]]


def test_a_kept_state_equals_the_whole_history_through_every_kind_of_change(stocked):
    def check(history):
        """The same answers, sent along by somebody whom the bank does not know."""
        along = [one | {"person": "twin"} for one in history]
        from_log, *_, from_records = expected(
            stocked, [{"person": "ada", "item": "q110"}, *along, {"person": "twin", "item": "q110"}]
        )
        assert from_log == pytest.approx(from_records, abs=1e-9)
        return from_log

    history, seen = [], [check([])]
    for new in answer(100, 1, 5), answer(120, 1, 7), answer(60, 0, 2):  # the last arrives late
        stocked.append([new])
        seen.append(check(history := [*history, new]))
    history[0]["score"] = 0
    ok(stocked.post(f"{BANK}/responses", json={"records": history, "on_conflict": "replace"}))
    seen.append(check(history))
    ok(stocked.post(f"{BANK}/items/q120/corrections", json={"scores": {"1": 0}}))
    history[1]["score"] = 0
    seen.append(check(history))
    assert seen[0] < seen[1] < seen[2] > seen[3] > seen[4] > seen[5]
    ok(stocked.delete(f"{BANK}/persons/ada"))
    assert check([]) == seen[0]


def test_a_known_learner_costs_only_their_new_answers(stocked, monkeypatch):
    stocked.append([answer(at, at % 2, at) for at in range(1, 21)])
    next_items(stocked)
    sizes, as_log = [], responses.as_log

    def counting(*given):
        sizes.append(len((log := as_log(*given)).item))
        return log

    monkeypatch.setattr(responses, "as_log", counting)
    next_items(stocked)
    stocked.append([answer(50, 1, 25)])
    assert "q50" not in next_items(stocked, n=201)
    assert sizes == [1]


def test_a_prediction_sees_no_logged_answer_of_its_own_time_or_later(stocked):
    history = [answer(100, 1, 5), answer(120, 1, 7), answer(60, 0, 9)]
    before = expected(stocked, history)
    stocked.append(history)
    assert expected(stocked, history[1:]) == pytest.approx(before[1:])
    assert ok(stocked.get(BANK))["n_responses"] == 3


def test_next_items_follow_each_option(stocked):
    # A Rasch item says most where its difficulty is the learner's ability, here the prior's 0.
    assert next_items(stocked) == ["q100"]
    assert set(next_items(stocked, n=2, exclude=["q100"])) == {"q99", "q101"}
    assert next_items(stocked, n=5, items=["q3", "q150", "unknown"]) == ["q150", "q3"]
    every = expected(stocked, [{"person": "ada", "item": name} for name in DIFFICULTIES])
    nearest = min(range(201), key=lambda at: abs(every[at] - 0.8))
    assert next_items(stocked, target=0.8) == [f"q{nearest}"]

    stocked.append([answer(100, 1, 1, skill="sums"), answer(101, 0, 2, skill="sums")])
    ok(stocked.put(f"{BANK}/items/q7", json={"skills": ["sums"]}))
    assert next_items(stocked, n=9, skill="sums") == ["q7"]
    assert len(next_items(stocked, n=9, skill="sums", include_seen=True)) == 3
    ok(stocked.put(f"{BANK}/items/q7", json={"state": "retired"}))
    assert next_items(stocked, skill="sums") == []
    mistyped = stocked.post(f"{BANK}/next-items", json={"person": "ada", "skill": "Sums"})
    assert refused(mistyped, 422)["code"] == "unknown_skill"


def test_a_new_item_is_tried_and_its_provisional_difficulty_counts_at_once(stocked):
    ok(stocked.put(f"{BANK}/items/fresh", json={"skills": ["sums"]}))
    assert "fresh" not in next_items(stocked, n=100)
    assert next_items(stocked, new_share=1) == ["fresh"]
    ok(stocked.put(f"{BANK}/items/fresh", json={"difficulty": 3}))
    assert expected(stocked, [{"person": "ada", "item": "fresh"}])[0] < 0.15
    listed = ok(stocked.get(f"{BANK}/items", params={"skill": "sums"}))["items"]
    assert [(item["id"], item["change"]) for item in listed] == [("fresh", "waiting")]


def test_a_person_has_an_ability_by_skill_and_an_unknown_one_the_prior(stocked):
    nobody = ok(stocked.get(f"{BANK}/persons/nobody"))
    assert (nobody["ability"], nobody["se"], nobody["responses"]) == (0, 1, [])
    stocked.append([answer(100, 1, 2, skill="sums"), answer(101, 0, 1, skill="signs")])
    ada = ok(stocked.get(f"{BANK}/persons/ada"))
    by_skill = {one["skill"]: one["ability"] for one in ada["skills"]}
    assert by_skill["signs"] < ada["ability"] < by_skill["sums"]
    assert [one["item"] for one in ada["responses"]] == ["q101", "q100"]


@pytest.mark.parametrize(("ability", "n"), [("constant", 10), ("changing", 20)])
def test_a_job_s_path_has_the_attempts_that_its_score_has(local, ability, n):
    first = sitting("a", 80)
    retake = [{"person": "a0", "item": one["item"], "score": 1} for one in first[:10]]
    order = {
        "model": {"type": "rasch", "method": "mml", "ability": ability},
        "records": first + retake,
    }
    job = "/v1/jobs/" + ok(local.post("/v1/jobs", json=order), 202)["id"]
    local.work()
    listed = ok(local.get(f"{job}/persons"))["persons"][0]
    learner = ok(local.get(f"{job}/persons/a0"))
    assert len(learner["path"]) == listed["n"] == n
    assert sum(step["score"] for step in learner["path"]) == listed["raw_score"]
    assert learner["ability"] == pytest.approx(listed["ability"], abs=0.1)


def test_a_job_predicts_and_gives_paths_and_mastery(local):
    new = [one | {"skill": f"s{int(one['item'][1:]) % 2}"} for one in sitting("a", 80)]
    with local.database.write() as connection:
        datasets.add(connection, local.tenant, "source", from_records(new), "log.csv")
    order = {"model": {"type": "2pl"}, "dataset_id": "source", "exclude_persons": ["a1"]}
    job = "/v1/jobs/" + ok(local.post("/v1/jobs", json=order), 202)["id"]
    local.work()

    own = new[:10]
    chances = expected(local, own, job)
    flipped = expected(local, [*own[:4], own[4] | {"score": 1 - own[4]["score"]}, *own[5:]], job)
    assert flipped[:5] == chances[:5]
    assert flipped[5] != chances[5]
    learner = ok(local.get(f"{job}/persons/a0"))
    assert [step["expected"] for step in learner["path"]] == pytest.approx(chances)
    assert {one["skill"]: one["n"] for one in learner["skills"]} == {"s0": 5, "s1": 5}
    paths, mastery = (
        pl.read_csv(BytesIO(local.get(f"{job}/exports/{what}").content))
        for what in ("paths", "mastery")
    )
    assert (len(paths), len(mastery)) == (790, 158)
    assert paths["ability"][9] == pytest.approx(learner["ability"])
    for person in "nobody", "a1":
        refused(local.get(f"{job}/persons/{person}"), 404)
    ok(local.delete("/v1/datasets/source"), 204)
    assert refused(local.get(f"{job}/exports/paths"), 409)["code"] == "no_dataset"


@pytest.mark.parametrize(("ability", "n", "raw"), [("constant", 2, 1), ("changing", 4, 3)])
def test_a_raw_score_adds_up_the_attempts_that_n_counts(local, ability, n, raw):
    local.configure(model={"type": "rasch", "ability": ability})
    local.append(sitting("a", 120))
    local.recalibrate()
    own = [answer(1, 0, 1), answer(2, 1, 2), answer(1, 1, 3), answer(1, 1, 4)]
    local.append(own)
    sent, logged = local.scores(records=own), local.scores(persons=["nobody", "ada"])
    found = [*sent["persons"], *logged["persons"]]
    assert [(one["n"], one["raw_score"]) for one in found] == [(n, raw), (0, None), (n, raw)]
    local.recalibrate()
    (night,) = ok(local.get(f"/v1/jobs/{local.jobs()[0]['id']}/persons"))["persons"]
    assert (night["n"], night["raw_score"]) == (n, raw)
