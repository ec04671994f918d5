"""Flags, options, and what becomes of versions as they age."""

import json
from io import BytesIO

import polars as pl
import pytest

from ogive_engine.schema.banks import Parameters
from ogive_store.banks import catalog, flags, versions
from ogive_store.webhooks import registry
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok, refused


def test_a_flag_stays_until_acknowledged_and_is_announced_once(local):
    def version(number, *items):
        with local.database.write() as connection:
            bank = catalog.get(connection, local.tenant, "algebra", hold=True)
            flags.record(connection, bank, number, {(item, "drift"): "Moved." for item in items})

    def flagged(flag="any"):
        listed = ok(local.get(f"{BANK}/items", params={"flag": flag}))["items"]
        return {item["id"]: item["open_flags"][0]["is_current"] for item in listed}

    settings = local.settings.model_copy(update={"webhook_urls": "https://platform.example/"})
    with local.database.write() as connection:
        url = settings.webhook_urls
        registry.create(connection, settings, local.tenant, url, ["item.flagged"])
    local.append(sitting("a", 2))
    version(1, "q1", "q2")
    version(2, "q2")
    assert (flagged(), flagged("misfit")) == ({"q1": False, "q2": True}, {})
    assert "Moved. Raised by version 1.</small>" in (page := local.get("/banks/algebra").text)
    assert "does not show it" not in page
    for item in "q1", "q2":
        assert ok(local.post(f"{BANK}/items/{item}/acknowledge"))["acknowledged"] == ["drift"]
    version(3, "q1", "q2")
    assert flagged() == {"q1": True}
    sent = [json.loads(row.body)["data"] for row in local.rows()["webhook_messages"]]
    assert sorted((data["version"], data["item"]) for data in sent) == [
        (1, "q1"),
        (1, "q2"),
        (3, "q1"),
    ]


def test_a_patch_changes_only_what_it_names(local):
    local.configure(window_days=30, gate={"min_persons": 7}, schedule={"cron": "0 2 * * *"})
    changes = {"schedule": {"timezone": "Europe/Berlin"}, "window_days": None}
    bank = ok(local.patch(BANK, json=changes))
    assert bank["schedule"] == {"cron": "0 2 * * *", "timezone": "Europe/Berlin"}
    assert (bank["window_days"], bank["gate"]["min_persons"]) == (None, 7)
    assert "window_day" in refused(local.patch(BANK, json={"window_day": 3}), 422)["detail"]
    assert ok(local.patch(BANK, json={"model": {"type": "grm"}}))["model"]["type"] == "grm"
    refused(local.patch("/v1/banks/other", json={}), 404)


def test_the_published_version_has_a_tag_in_each_format(local):
    route = f"{BANK}/versions/published"
    refused(local.get(route), 409)
    local.append(sitting("a", 120))
    difficulties = [item["difficulty"] for item in local.recalibrate()["items"]]
    tag = {"If-None-Match": local.get(route).headers["etag"]}
    assert local.get(route, headers=tag).status_code == 304
    for format, read in ("csv", pl.read_csv), ("parquet", pl.read_parquet):
        content = local.get(route, params={"format": format}, headers=tag).content
        assert read(BytesIO(content))["difficulty"].to_list() == difficulties
    local.recalibrate()
    ok(local.post(f"{BANK}/versions/2/publish"))
    assert ok(local.get(route, headers=tag))["version"] == 2


def test_a_nights_job_and_a_quick_reading_give_what_the_version_holds(local):
    local.configure(model={"type": "2pl"})
    for name in "ab":
        local.append(sitting(name, 150))
        result = local.recalibrate()
    version = ok(local.get(f"{BANK}/versions/2"))
    assert all(result[name] == version[name] for name in Parameters.model_fields)

    with local.database.read() as connection:
        bank = catalog.get(connection, local.tenant, "algebra")
        quick = versions.for_prediction(connection, bank, 2)
    whole = Parameters.model_validate(version)
    assert (quick.model, quick.newcomers) == (whole.model, whole.newcomers)
    for brief, item in zip(quick.items, whole.items, strict=True):
        for name in "id", "n", "status", "discrimination", "difficulty", "thresholds":
            assert getattr(brief, name) == getattr(item, name)
        assert brief.se.intercept == item.se.intercept


def test_an_old_version_is_slimmed_and_still_scores_and_rolls_back(local):
    local.configure(model={"type": "2pl"}, whole_versions=1)
    for number in range(1, 5):
        local.append(sitting(f"v{number}-", 150))
        local.recalibrate()
        ok(local.post(f"{BANK}/versions/{number}/publish"))
        if number == 2:
            whole = ok(local.get(f"{BANK}/versions/2"))
            scores = local.scores(records=sitting("x", 3))
    slim = ok(local.get(f"{BANK}/versions/2"))
    assert (whole["slim"], slim["slim"]) == (False, True)
    job = f"/v1/jobs/{slim['job_id']}"
    result = ok(local.get(job))["result"]
    assert (result["version"], result["items"]) == (2, slim["items"])
    assert local.get(f"{job}/report").status_code == 200
    assert "whole_versions" in refused(local.get(f"{job}/persons"), 409)["detail"]
    for before, after in zip(whole["items"], slim["items"], strict=True):
        for field in "id", "n", "status", "discrimination", "difficulty", "change":
            assert after[field] == before[field]
        assert after["se"]["difficulty"] == pytest.approx(before["se"]["difficulty"], rel=0.05)
    ok(local.post(f"{BANK}/versions/2/publish"))
    assert local.scores(records=sitting("x", 3))["persons"] == [
        pytest.approx(one) for one in scores["persons"]
    ]

    for in_use in 1, 2:
        assert refused(local.delete(f"{BANK}/versions/{in_use}"), 409)["code"] == "version_in_use"
    local.scores(persons=["a"], version=4)
    ok(local.delete(f"{BANK}/versions/4"), 204)
    refused(local.get(f"{BANK}/versions/4"), 404)
    refused(local.post(f"{BANK}/scores", json={"persons": ["a"], "version": 4}), 404)
    fifth = local.recalibrate()
    assert (fifth["version"], {item["n"] for item in fifth["items"]}) == (5, {600})
    assert ok(local.get(f"{BANK}/versions/5"))["based_on"] == 1  # since the second is slim


def test_a_version_has_the_log_loss_of_its_own_predictions(local):
    local.append(sitting("a", 120))
    local.recalibrate()
    later = sitting("b", 30)
    predicted = ok(local.post(f"{BANK}/predictions", json={"records": later}))["predictions"]
    chances = [one["chances"][given["score"]] for one, given in zip(predicted, later, strict=True)]
    local.append(later)
    local.recalibrate()
    first = ok(local.get(f"{BANK}/versions/1"))
    assert first["n_later"] == 300
    assert first["log_loss"] == pytest.approx(-pl.Series(chances).log().mean())
    metrics, label = local.get("/metrics").text, f'{{bank="{ok(local.get(BANK))["id"]}"}}'
    assert f"ogive_bank_log_loss{label} {first['log_loss']}" in metrics
    assert f"ogive_bank_published_version_age_seconds{label}" in metrics
    assert "algebra" not in metrics


def test_a_wrong_key_is_flagged_then_corrected_and_the_item_fitted_afresh(local):
    sound = sitting("a", 500)
    local.append(
        [one | {"score": 1 - one["score"]} if one["item"] == "q8" else one for one in sound]
    )
    local.recalibrate()
    flagged = ok(local.get(f"{BANK}/items", params={"flag": "any"}))["items"]
    assert [item["id"] for item in flagged] == ["q8"]
    ok(local.post(f"{BANK}/items/q8/corrections", json={"scores": {"0": 1, "1": 0}}))
    result = local.recalibrate()
    assert result["published"]

    # The evidence is a job on the answers as they should have been.
    job = ok(local.post("/v1/jobs", json={"model": {"type": "rasch"}, "records": sound}), 202)
    # With kernels still to compile, it outlasts the short queue and moves to the long one.
    while ok(local.get(f"/v1/jobs/{job['id']}"))["status"] == "queued":
        local.work()
    wanted = ok(local.get(f"/v1/jobs/{job['id']}"))["result"]
    own, other = (
        {item["id"]: item["difficulty"] for item in found["items"]} for found in (result, wanted)
    )
    assert own["q8"] - own["q5"] == pytest.approx(other["q8"] - other["q5"], abs=0.25)
    assert not any(flag["is_current"] for flag in ok(local.get(f"{BANK}/items/q8"))["open_flags"])
