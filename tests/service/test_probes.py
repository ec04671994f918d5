"""Health, metrics and logs."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.deployments import ok
from tests.support.processes import eventually
from tests.support.samples import matrix, wide_csv


def test_probes_need_no_key(deployment):
    for probe in ("live", "ready"):
        assert ok(deployment.client().get(f"/health/{probe}")) == {"status": "ok"}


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
        assert after[failed] == before.get(failed, 0) + 1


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
