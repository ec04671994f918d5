"""From a first upload to a nightly run, on real servers and workers."""

import json

import pytest

from ogive_store.banks import catalog
from tests.support.banks import BANK, sitting
from tests.support.deployments import ok, refused
from tests.support.processes import eventually
from tests.support.receiver import receiver
from tests.support.samples import matrix, records, wide_csv


def test_a_bank_from_its_first_upload_to_its_nightly_run(each_api, deployment):
    api, rows = each_api, matrix(600, 10)
    options = {"model": {"type": "2pl"}, "window_days": 30, "schedule": {"cron": "0 0 29 2 *"}}
    assert ok(api.put(BANK, json=options), 201)["published_version"] is None
    dataset = api.upload(wide_csv(rows))
    ok(api.post(f"{BANK}/responses", json={"dataset_id": dataset["id"]}))
    job = api.run(f"{BANK}/recalibrations")
    first = job["result"]
    assert (first["version"], first["published"], first["link"]) == (1, True, None)

    known = ok(api.post(f"{BANK}/scores", json={"persons": ["p0"]}))
    assert known == ok(api.post(f"{BANK}/scores", json={"records": records(rows[:1])}))
    stored = ok(api.get(f"/v1/jobs/{job['id']}/persons?limit=1"))["persons"]
    assert known["persons"][0] == pytest.approx(stored[0])

    events = ["version.published"]
    ok(api.post("/v1/webhooks", json={"url": receiver().url, "events": events}), 201)
    already = len(receiver().received["/"])
    ok(api.post(f"{BANK}/responses", json={"records": sitting("new", 600)}))
    with deployment.database.write() as connection:
        catalog.change(connection, catalog.get(connection, api.tenant, "algebra"), next_run_at=0)
    _, body = eventually(lambda: receiver().received["/"][already:])[0]
    assert json.loads(body)["data"] == {"bank": "algebra", "version": 2, "previous_version": 1}

    second = ok(api.get(f"{BANK}/versions/2"))
    assert (second["published"], second["based_on"], second["link"]["n_items"]) == (True, 1, 10)
    assert {(item["n"], item["drift"]["flagged"]) for item in second["items"]} == {(1_200, False)}
    assert "Link and drift" in api.get(f"/v1/jobs/{second['job_id']}/report").text

    ok(api.post(f"{BANK}/versions/1/publish"))
    assert ok(api.post(f"{BANK}/scores", json={"persons": ["p0"]})) == known


def test_a_bank_cannot_take_what_belongs_to_another_tenant(embedded):
    owner, other = embedded.new_tenant(), embedded.new_tenant()
    dataset = owner.upload(wide_csv(matrix()))
    job = owner.run(model={"type": "rasch"}, dataset_id=dataset["id"], diagnostics="none")
    for client in owner, other:
        ok(client.put(BANK, json={"model": {"type": "rasch"}}), 201)
    refused(other.post(f"{BANK}/responses", json={"dataset_id": dataset["id"]}), 404)
    refused(other.post(f"{BANK}/versions", json={"job_id": job["id"]}), 404)
    ok(owner.post(f"{BANK}/responses", json={"dataset_id": dataset["id"]}))
    ok(other.delete(f"{BANK}/persons/p0"))
    assert [ok(client.get(BANK))["n_persons"] for client in (owner, other)] == [200, 0]


def test_files_without_person_ids_do_not_share_their_persons(api):
    def append(seed):
        lines = [line.partition(b",")[2] for line in wide_csv(matrix(seed=seed)).splitlines()]
        lines.insert(50, b",,,,,")  # an empty row leaves a gap in the numbering
        dataset = api.upload(b"\n".join(lines))
        return ok(api.post(f"{BANK}/responses", json={"dataset_id": dataset["id"]}))["n_added"]

    ok(api.put(BANK, json={"model": {"type": "rasch"}}), 201)
    assert [append(1), append(2), append(1)] == [1_200, 1_200, 0]
    assert ok(api.get(BANK))["n_persons"] == 400


def test_two_jobs_are_linked_and_one_starts_a_bank(api):
    rows = matrix(400, 8)
    model = {"type": "rasch", "method": "mml"}
    reference = api.run(model=model, responses=rows, diagnostics="none")
    anchors = {"item1": {"difficulty": reference["result"]["items"][0]["difficulty"] + 2}}
    moved = api.run(model=model | {"anchors": anchors}, responses=rows, diagnostics="none")
    request = {"job_id": moved["id"], "reference_job_id": reference["id"]}
    ways = ok(api.post("/v1/links", json=request))["transformations"]
    assert [way["intercept"] for way in ways.values()] == pytest.approx([-2] * 4, abs=1e-3)

    ok(api.put(BANK, json={"model": {"type": "rasch"}}), 201)
    version = ok(api.post(f"{BANK}/versions", json={"job_id": moved["id"]}), 201)
    assert version["prior"]["mean"] == pytest.approx(moved["result"]["populations"][0]["mean"])
    assert {item["n"] for item in version["items"]} == {400}
