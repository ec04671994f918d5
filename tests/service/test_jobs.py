"""A job's life over HTTP, on both set-ups."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import ogive_engine
from tests.support.deployments import WAIT, ok, refused
from tests.support.samples import matrix, records, wide_csv

RASCH = {"type": "rasch"}
SMALL = {"model": RASCH, "responses": matrix(), "diagnostics": "none"}


def difficulties(result):
    return [item["difficulty"] for item in result["items"]]


def test_every_way_of_sending_data_gives_the_librarys_result(each_api):
    rows = matrix()
    expected = ogive_engine.calibrate(ogive_engine.Responses.from_matrix(rows), RASCH).model_dump()
    dataset = each_api.upload(wide_csv(rows))
    for data in ({"responses": rows}, {"records": records(rows)}, {"dataset_id": dataset["id"]}):
        result = each_api.run(model=RASCH, **data)["result"]
        assert difficulties(result) == pytest.approx(difficulties(expected), abs=1e-9)
        assert result["log_likelihood"] == pytest.approx(expected["log_likelihood"])


def test_a_job_is_accepted_at_once_or_awaited(each_api):
    accepted = each_api.post("/v1/jobs", json=SMALL)
    assert (ok(accepted, 202)["status"], accepted.json()["result"]) == ("queued", None)
    job = ok(each_api.get(accepted.headers["location"], headers=WAIT))
    assert (job["status"], job["attempts"], job["progress"]["fraction"]) == ("succeeded", 1, 1)
    assert ok(each_api.post("/v1/jobs", json=SMALL, headers=WAIT))["result"] == job["result"]


def test_a_wait_is_found_in_any_prefer_line(api):
    lines = [("Prefer", "respond-async"), ("Prefer", "wait=60")]
    assert ok(api.post("/v1/jobs", json=SMALL, headers=lines))["status"] == "succeeded"


@pytest.mark.parametrize(("query", "named"), [("flag=typo", "underfit"), ("flags=any", "'flag'")])
def test_a_misspelt_filter_is_refused(api, query, named):
    route = f"/v1/jobs/{api.run(**SMALL)['id']}/items?{query}"
    assert named in refused(api.get(route), 422)["detail"]


def test_an_empty_list_of_diagnostics_does_not_make_a_job_long(api):
    large = SMALL | {"responses": matrix(5_000, 40)}
    queues = [api.submit(**large | {"diagnostics": named})["queue"] for named in ([], ["wald"])]
    assert queues == ["short", "long"]


def test_retries_with_one_idempotency_key_start_one_job(each_api):
    def send(body=SMALL):
        return each_api.post("/v1/jobs", json=body, headers={"Idempotency-Key": "night-1"})

    with ThreadPoolExecutor(6) as pool:
        ids = {ok(response, 202)["id"] for response in pool.map(send, [SMALL] * 6)}
    assert [job["id"] for job in ok(each_api.get("/v1/jobs"))["jobs"]] == list(ids)
    assert ok(send(dict(reversed(SMALL.items()))), 202)["id"] in ids
    assert refused(send({**SMALL, "seed": 1}), 422)["code"] == "idempotency_key_reused"


def test_jobs_are_listed_newest_first_without_results(each_api):
    ids = [each_api.run(**SMALL)["id"] for _ in range(4)]
    first = ok(each_api.get("/v1/jobs?limit=2"))
    second = ok(each_api.get("/v1/jobs", params={"limit": 2, "cursor": first["next_cursor"]}))
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]
    assert second["next_cursor"] is None
    assert "result" not in first["jobs"][0]
    assert ok(each_api.get("/v1/jobs?status=failed"))["jobs"] == []


def test_a_finished_job_can_be_deleted_but_not_cancelled(each_api):
    job = each_api.run(**SMALL)
    route = f"/v1/jobs/{job['id']}"
    assert refused(each_api.post(f"{route}/cancel"), 409)["code"] == "job_finished"
    ok(each_api.delete(route), 204)
    refused(each_api.get(route), 404)
    refused(each_api.get(f"/v1/datasets/{job['dataset_id']}"), 404)


def test_bad_data_fails_at_the_first_attempt_and_names_the_cell(each_api):
    rows = matrix()
    rows[17][3] = 9
    job = each_api.ended(each_api.submit(model=RASCH, responses=rows))
    assert (job["status"], job["attempts"], job["result"]) == ("failed", 1, None)
    assert "responses[17][3]" in job["error"]["detail"]
    assert refused(each_api.get(f"/v1/jobs/{job['id']}/persons"), 409)["code"] == "no_result"


def test_a_refit_leaves_out_items_and_persons(api):
    dataset = api.upload(wide_csv(matrix()))
    job = api.run(
        model=RASCH, dataset_id=dataset["id"], exclude_items=["q2"], exclude_persons=["p0"]
    )
    assert job["name"] == "responses.csv"
    assert [item["id"] for item in job["result"]["items"] if item["status"] == "excluded"] == ["q2"]
    assert ok(api.get(f"/v1/jobs/{job['id']}/persons"))["persons"][0]["status"] == "excluded"
