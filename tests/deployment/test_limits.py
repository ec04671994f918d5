"""One server with tight limits, and jobs and files that go past them."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import faulty_ogive as seeds
from tests.support.deployments import WAIT, Deployment, ok, refused
from tests.support.processes import eventually, lives
from tests.support.samples import matrix, wide_csv

JOB = {"model": {"type": "rasch"}, "responses": matrix(), "diagnostics": "none"}
LIMITS = {
    "workers": 2,
    "lease_seconds": 2,
    "short_job_seconds": 1,
    "max_job_seconds": 4,
    "max_queued_jobs": 2,
    "max_memory_mb": 900,
    "max_upload_mb": 2,
    "max_unpacked_mb": 50,
}


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("tight"), seeds.PROGRAM, **LIMITS) as deployment:
        server = deployment.serve().wait_until_ready()
        server.wait_until(lambda: len(server.events("worker_ready")) == 2)
        yield deployment


def look(api, job):
    return ok(api.get(f"/v1/jobs/{job['id']}"))


def until_running_as_long(api, job):
    def state():
        seen = look(api, job)
        return (seen["queue"], seen["status"], seen["progress"]["stage"])

    eventually(lambda: state() == ("long", "running", "dawdling"))


def test_a_job_that_proves_long_makes_way_and_is_stopped_at_the_time_limit(tight):
    api = tight.new_tenant()
    lasting = api.submit(**JOB, seed=seeds.LASTS)
    until_running_as_long(api, lasting)
    api.run(**JOB)
    assert look(api, lasting)["status"] == "running"
    in_use = api.delete(f"/v1/datasets/{lasting['dataset_id']}")
    assert refused(in_use, 409)["code"] == "dataset_in_use"
    assert api.ended(lasting)["error"]["code"] == "time_limit"


def test_a_backlog_is_bounded_measured_and_holds_up_no_other_tenant(tight):
    greedy, other = tight.new_tenant(), tight.new_tenant()
    accepted = []
    while (answer := greedy.post("/v1/jobs", json=JOB | {"seed": seeds.LASTS})).is_success:
        accepted.append(answer.json())
    assert refused(answer, 429)["code"] == "queue_full"
    assert answer.headers["retry-after"]
    other.run(**JOB)

    eventually(lambda: look(greedy, accepted[1])["queue"] == "long")
    families = text_string_to_metric_families(other.get("/metrics").text)
    totals = {family.name: sum(sample.value for sample in family.samples) for family in families}
    assert totals["ogive_jobs_queued"] >= 1
    assert 0.5 < totals["ogive_oldest_queued_job_age_seconds"] < 60
    for job in accepted:
        ok(greedy.delete(f"/v1/jobs/{job['id']}"), 204)


def test_cancelling_stops_the_computation(tight):
    api = tight.new_tenant()
    job = api.submit(**JOB, seed=seeds.LASTS)
    until_running_as_long(api, job)
    assert ok(api.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
    stops = eventually(
        lambda: [
            e for e in tight.events("job_stopped") if (e["job"], e["attempt"]) == (job["id"], 2)
        ]
    )
    assert len(stops) == 1
    assert look(api, job)["status"] == "cancelled"


def test_a_fault_in_ogive_fails_the_job_and_logs_the_place_but_no_data(tight):
    api = tight.new_tenant()
    job = api.ended(api.submit(**JOB, seed=seeds.RAISES, exclude_persons=["private"]))
    assert (job["error"]["code"], job["attempts"]) == ("internal_error", 1)
    assert "misbehave" in tight.events("job_error")[-1]["traceback"][-1]
    assert "private" not in tight.servers[0].log.read_text()


def test_a_job_that_outgrows_its_memory_fails_and_harms_no_other(tight):
    api = tight.new_tenant()
    hungry = api.submit(**JOB, seed=seeds.EATS_MEMORY)
    api.run(**JOB)
    assert api.ended(hungry)["error"]["code"] == "memory_limit"


def test_files_past_a_limit_are_refused(tight):
    def refusal(content, status):
        return refused(api.post("/v1/datasets", files={"file": content}), status)["detail"]

    api = tight.new_tenant()
    assert "2 MiB" in refusal(b"1" * 3 * 2**20, 413)
    bomb = gzip.compress(b"a,b\n") + gzip.compress(b"1,0\n" * 2**20) * 400
    assert "times its size" in refusal(bomb, 422)
    loosely_packed = gzip.compress(b"a,b\n") + gzip.compress(b"1,0\n" * 2**20, 1) * 13
    assert f"{50 * 2**20:,} bytes once unpacked" in refusal(loosely_packed, 422)
    assert api.upload(wide_csv(matrix()))["n_persons"] == 200
    assert len(ok(api.get("/v1/datasets"))["datasets"]) == 1


def test_shutdown_answers_waiting_clients_and_hands_jobs_back(tight):
    api, server = tight.new_tenant(), tight.servers[0]
    job = api.submit(**JOB, seed=seeds.LASTS)
    until_running_as_long(api, job)
    family = server.family()
    with ThreadPoolExecutor(1) as client:
        waiting = client.submit(api.get, f"/v1/jobs/{job['id']}", headers=WAIT)
        time.sleep(0.3)
        server.stop()
        assert ok(waiting.result())["status"] == "running"
    assert server.events("job_handed_back")[-1]["job"] == job["id"]
    eventually(lambda: not any(map(lives, family)))
