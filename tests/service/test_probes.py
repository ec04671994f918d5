"""Health, metrics and logs."""

import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.deployments import ok, refused, without_workers
from tests.support.processes import eventually
from tests.support.samples import matrix, wide_csv


def test_probes_need_no_key(deployment):
    for probe in ("live", "ready"):
        assert ok(deployment.client().get(f"/health/{probe}")) == {"status": "ok"}


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_a_frozen_database_gets_503_until_it_thaws(database, settings, postgres, monkeypatch):
    with without_workers(database, settings, "unknown") as api:
        ok(api.get("/health/ready"))
        monkeypatch.setattr("ogive_service.services.DATABASE_PATIENCE_SECONDS", 0.2)
        postgres.signal_all(signal.SIGSTOP)
        try:
            refused(api.get("/v1/jobs"), 503)
            refused(api.get("/health/ready"), 503)
            ok(api.get("/health/live"))
        finally:
            postgres.signal_all(signal.SIGCONT)
        monkeypatch.undo()
        refused(api.get("/v1/jobs"), 401)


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
