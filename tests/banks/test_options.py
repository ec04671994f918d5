"""Options without an effect are refused when sent, and harmless where they are stored."""

import json

from ogive_store import calibrations
from ogive_store.banks import catalog
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok, refused
from tests.support.samples import matrix

ECHOED = {"type": "rasch", "bias_correction": True}  # as the first release stored every Rasch model


def test_a_bank_refuses_a_prior_that_its_model_lacks(local):
    model = {"type": "2pl", "priors": {"guessing": {"alpha": 5, "beta": 17}}}
    assert "`guessing`" in refused(local.put(BANK, json={"model": model}), 422)["detail"]


def test_a_queued_job_with_the_stored_default_still_runs(local, monkeypatch):
    request = {"model": ECHOED, "responses": matrix(50, 5)}
    refused(local.post("/v1/jobs", json=request), 422)
    monkeypatch.setattr(calibrations, "require_suitable", lambda order: None)
    job = ok(local.post("/v1/jobs", json=request), 202)
    local.work()
    assert ok(local.get(f"/v1/jobs/{job['id']}"))["status"] == "succeeded"


def test_a_bank_with_the_stored_default_scores_in_the_marks_sent(local):
    assert "`bias_correction`" in refused(local.put(BANK, json={"model": ECHOED}), 422)["detail"]
    with local.database.write() as connection:
        bank = catalog.get(connection, local.tenant, "algebra", hold=True)
        catalog.change(connection, bank, options=json.dumps({"model": ECHOED}))
    assert ok(local.patch(BANK, json={"window_days": 9}))["model"]["bias_correction"] is None
    local.append(sitting("a"))
    known = local.recalibrate()["items"][0]["id"]
    answers = [{"person": "ada", "item": item, "score": 1} for item in (known, "brand new")]
    (sent,) = local.scores(records=answers)["persons"]
    local.append(answers)
    (logged,) = local.scores(persons=["ada"])["persons"]
    assert [(ada["n"], ada["raw_score"]) for ada in (sent, logged)] == [(1, 2)] * 2
