"""Health, metrics and logs."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ogive_store import keys
from tests.support.deployments import WAIT, ok, refused, without_workers
from tests.support.processes import eventually
from tests.support.samples import matrix, wide_csv


def test_probes_need_no_key(deployment):
    for probe in ("live", "ready"):
        assert ok(deployment.client().get(f"/health/{probe}")) == {"status": "ok"}


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_a_frozen_database_gets_503_until_it_thaws(database, settings, postgres, monkeypatch):
    with database.write() as connection:
        key = keys.create(connection, "school")
    with without_workers(database, settings, key) as api, ThreadPoolExecutor() as clients:
        order = {"model": {"type": "rasch"}, "responses": matrix()}
        submitting = clients.submit(api.post, "/v1/jobs", json=order, headers=WAIT)
        [job] = eventually(lambda: ok(api.get("/v1/jobs"))["jobs"])
        waiting = clients.submit(api.get, f"/v1/jobs/{job['id']}", headers=WAIT)
        time.sleep(0.3)
        monkeypatch.setattr("ogive_service.turns.DATABASE_PATIENCE_SECONDS", 0.2)
        postgres.signal_all(signal.SIGSTOP)
        try:
            assert ok(submitting.result(30), 202)["id"] == job["id"]
            refused(waiting.result(30), 503)
            for route in ("/v1/jobs", "/health/ready", "/metrics"):
                refused(clients.submit(api.get, route).result(30), 503)
            ok(api.get("/health/live"))
        finally:
            postgres.signal_all(signal.SIGCONT)
        monkeypatch.undo()
        ok(api.get("/v1/jobs"))


def test_failures_are_counted_from_zero(database, settings):
    with without_workers(database, settings, "unknown") as api:
        text = api.get("/metrics").text
    for kind in ("calibration", "recalibration"):
        assert f'ogive_jobs_finished_total{{kind="{kind}",status="failed"}} 0.0' in text


def test_outcomes_are_counted_and_outlive_their_jobs(deployment):
    def counts():
        text = deployment.client().get("/metrics").text
        assert api.tenant not in text
        return {
            (sample.name, sample.labels["status"]): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.labels.get("kind") == "calibration"
            and sample.labels.get("le", "+Inf") == "+Inf"
        }

    api = deployment.new_tenant()
    before = counts()
    job = api.ended(api.submit(model={"type": "rasch"}, responses=[[1, 9], [0, 1]]))
    ok(api.delete(f"/v1/jobs/{job['id']}"), 204)
    after = counts()
    for name in (
        "jobs_finished_total",
        "job_duration_seconds_count",
        "job_duration_seconds_bucket",
    ):
        failed = (f"ogive_{name}", "failed")
        assert after[failed] > before.get(failed, 0)


def test_logs_follow_a_job_by_id_and_hold_no_data(cluster):
    def story():
        events = [event["event"] for event in cluster.events() if event.get("job") == job["id"]]
        return {"job_accepted", "job_started", "job_failed"} <= set(events)

    api, rows = cluster.new_tenant(), matrix()
    rows[3][1] = 9
    dataset = api.upload(wide_csv(rows, prefix="private"), "private.csv")
    job = api.ended(api.submit(model={"type": "rasch"}, dataset_id=dataset["id"]))
    api.get("/v1/private3?person=private3")
    eventually(story)
    for process in cluster.servers + cluster.workers:
        text = process.log.read_text()
        assert "private" not in text
        assert api.key not in text
        assert all(line.startswith("{") for line in text.splitlines())
