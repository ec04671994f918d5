"""The gate, publishing, the owner's rules for items, and scores."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.special import expit

from tests.support.banks import BANK, sitting
from tests.support.deployments import ok, refused

on_one_database = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def ago(days):
    return (datetime.now(UTC) - timedelta(days)).isoformat()


def test_a_held_version_waits_for_a_person_and_rolling_back_is_one_call(local):
    local.configure(gate={"strict": True})
    local.append(sitting("a"))
    local.recalibrate()
    first = ok(local.get(f"{BANK}/versions/1"))
    local.append(sitting("b", 25))
    held = local.recalibrate()
    assert (held["version"], held["published"], held["held"][0]["code"]) == (2, False, "weak_link")
    assert local.scores(persons=["a0"])["version"] == 1
    preview = local.scores(persons=["a0"], version=2)

    assert ok(local.post(f"{BANK}/versions/2/publish"))["published"]
    assert local.scores(persons=["a0"]) == preview
    ok(local.post(f"{BANK}/versions/1/publish"))
    assert ok(local.get(f"{BANK}/versions/1"))["items"] == first["items"]
    refused(local.post(f"{BANK}/versions/3/publish"), 404)

    # The next version builds on the published one, so it takes in the 25 as well.
    local.append(sitting("c"))
    assert {item["n"] for item in local.recalibrate()["items"]} == {625}
    page = ok(local.get(f"{BANK}/versions?limit=2"))
    assert [(v["version"], v["published"]) for v in page["versions"]] == [(3, True), (2, False)]
    assert page["next_cursor"] == "1"
    history = ok(local.get(f"{BANK}/items/q0"))["history"]
    assert [(row["version"], row["n"]) for row in history] == [(1, 300), (2, 325), (3, 625)]


def test_one_bank_never_has_two_recalibrations(local):
    refused(local.post(f"{BANK}/recalibrations"), 409)
    local.append(sitting("a", 30))
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: local.post(f"{BANK}/recalibrations"), range(4))
        assert sorted(answer.status_code for answer in answers) == [202, 409, 409, 409]
    local.work()
    once = {"Idempotency-Key": "k"}
    twins = [ok(local.post(f"{BANK}/recalibrations", headers=once), 202) for _ in range(2)]
    assert twins[0]["id"] == twins[1]["id"]


@on_one_database
def test_a_run_neither_undoes_a_rollback_nor_loses_what_arrived_meanwhile(local):
    for prefix in "ab":
        local.append(sitting(prefix))
        local.recalibrate()
    job = ok(local.post(f"{BANK}/recalibrations"), 202)
    store = local.begin_work()
    ok(local.post(f"{BANK}/versions/1/publish"))
    local.append(sitting("c"))
    assert store()
    result = ok(local.get(f"/v1/jobs/{job['id']}"))["result"]
    assert (result["published"], result["held"][0]["code"]) == (False, "overtaken")
    ok(local.post(f"{BANK}/versions/3/publish"))
    assert {item["n_fresh"] for item in local.recalibrate()["items"]} == {300}


@on_one_database
def test_the_window_and_the_rules_for_items(local):
    local.configure(window_days=10)
    local.append(sitting("old", 50, time=ago(20)) + sitting("a", time=ago(5)))
    assert local.recalibrate()["n_responses"] == 3_000
    ok(local.put(f"{BANK}/items/q0", json={"state": "pinned"}))
    ok(local.put(f"{BANK}/items/q1", json={"state": "retired"}))
    ok(local.post(f"{BANK}/items/q2/reset", json={"edited_at": ago(3)}))
    ok(local.post(f"{BANK}/items/q3/reset"))
    refused(local.post(f"{BANK}/items/q99/reset"), 404)
    local.append(sitting("b", 500, time=ago(1)))
    result = local.recalibrate(since=ago(2))
    changes = [item["change"] for item in result["items"][:5]]
    assert changes == ["pinned", "retired", "new", "waiting", "updated"]
    scored = local.scores(persons=["a0", "b0", "nobody"])
    assert [person["n"] for person in scored["persons"]] == [7, 8, 0]
    assert scored["ignored_items"] == ["q1", "q3"]


@on_one_database
def test_given_parameters_score_as_the_formula_says(local):
    local.configure(model={"type": "2pl"})
    answers = [{"person": "p", "item": item, "score": 1} for item in ("a", "b/2", "unknown")]
    assert (
        refused(local.post(f"{BANK}/scores", json={"records": answers}), 409)["code"]
        == "nothing_published"
    )
    incomplete = local.post(f"{BANK}/versions", json={"items": {"a": {"difficulty": 0}}})
    assert "`discrimination`" in refused(incomplete, 422)["detail"]
    items = {
        "a": {"discrimination": 1.5, "difficulty": -1},
        "b/2": {"discrimination": 0.8, "difficulty": 1},
    }
    ok(local.post(f"{BANK}/versions", json={"items": items, "prior": {"mean": 0.5, "sd": 2}}), 201)
    refused(local.post(f"{BANK}/versions", json={"items": items}), 409)

    theta = np.linspace(-15, 15, 3_001)
    posterior = (
        np.exp(-((theta - 0.5) ** 2) / 8) * expit(1.5 * (theta + 1)) * expit(0.8 * (theta - 1))
    )
    scored = local.scores(records=answers)
    assert scored["persons"][0]["ability"] == pytest.approx(
        theta @ posterior / posterior.sum(), abs=1e-5
    )
    assert (scored["version"], scored["ignored_items"]) == (1, ["unknown"])
    assert local.scores(records=answers[2:])["persons"][0]["status"] == "no_responses"
    assert local.scores(persons=["nobody"])["persons"][0]["status"] == "no_responses"
    assert ok(local.get(f"{BANK}/items/b/2"))["history"][0]["difficulty"] == 1
    assert refused(local.put(BANK, json={"model": {"type": "3pl"}}), 409)["code"] == "model_fixed"


@on_one_database
def test_options_that_do_not_suit_a_bank_are_refused(local):
    for options, cause in [
        ({"model": {"type": "rasch", "method": "cml"}}, "`mml`"),
        ({"model": {"type": "2pl", "anchors": {"q": {"difficulty": 0}}}}, "given parameters"),
        ({"model": {"type": "rasch-mixture"}}, "rasch-mixture"),
        ({"schedule": {"cron": "0 25 * * *"}}, "Bad hour"),
        ({"schedule": {"cron": "* * * * * *"}}, "five fields"),
        ({"schedule": {"cron": "0 2 * * *", "timezone": "Europe"}}, "IANA"),
    ]:
        response = local.put(BANK, json={"model": {"type": "rasch"}} | options)
        assert cause in refused(response, 422)["detail"]


@on_one_database
def test_a_handful_of_persons_do_not_set_the_scale_for_good(local):
    local.append(sitting("a", 22))
    early = local.recalibrate()
    assert (early["published"], early["held"][0]["code"]) == (False, "few_persons")
    local.append(sitting("b", 500))
    later = local.recalibrate()
    assert (later["published"], later["link"], later["items"][0]["n"]) == (True, None, 522)
    assert later["prior"]["sd"] == pytest.approx(1, abs=0.15)  # as simulated


@on_one_database
def test_a_recalibration_scores_new_records_as_its_bank_does(local):
    local.append(sitting("a"))
    local.recalibrate()
    local.append([record for record in sitting("b") if record["score"] or record["item"] > "q4"])
    local.recalibrate()
    request = {"records": sitting("c", 3)}
    by_job = ok(local.post(f"/v1/jobs/{local.jobs()[0]['id']}/scores", json=request))
    assert by_job["persons"] == local.scores(**request, version=2)["persons"]
