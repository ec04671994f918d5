"""Uploads over HTTP. What the reader makes of each form of file is tested with the engine."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.deployments import ok, refused
from tests.support.samples import matrix, wide_csv

CSV = wide_csv(matrix())


def test_datasets_are_stored_listed_and_deleted(each_api):
    first, second = each_api.upload(CSV), each_api.upload(gzip.compress(CSV), 'é".csv.gz')
    for dataset in (first, second):
        sizes = [dataset[name] for name in ("layout", "n_persons", "n_items", "n_responses")]
        assert sizes == ["wide", 200, 6, 1_200]
    page = ok(each_api.get("/v1/datasets?limit=1"))
    rest = ok(each_api.get("/v1/datasets", params={"cursor": page["next_cursor"]}))
    assert (page["datasets"], rest["datasets"], rest["next_cursor"]) == ([second], [first], None)

    route = f"/v1/datasets/{first['id']}"
    job = each_api.run(model={"type": "rasch"}, dataset_id=first["id"])
    assert ok(each_api.get(route)) == first
    ok(each_api.delete(route), 204)
    refused(each_api.get(route), 404)
    refused(each_api.delete(route), 404)
    assert ok(each_api.get(f"/v1/jobs/{job['id']}")) == job


def test_form_fields_reach_the_reader(api):
    content = b"who,a,b,x,y\n007,A,B,1,1\n7,C,8,0,1\n8,9,B,1,0\n"
    key = json.dumps({"a": "A", "b": "B"})
    dataset = api.upload(content, person="who", ignore=["x", "y"], missing=["8", "9"], key=key)
    assert (dataset["n_persons"], dataset["n_items"], dataset["n_responses"]) == (3, 2, 4)


def test_a_refused_upload_names_the_cause_and_leaves_nothing(api):
    def upload(content, **fields):
        return refused(api.post("/v1/datasets", files={"file": content}, data=fields), 422)[
            "detail"
        ]

    assert "nobody" in upload(CSV, person="nobody")
    assert "persn" in upload(CSV, persn="person")
    assert "key" in upload(CSV, key="{")
    assert "empty" in upload(b"")
    assert "file" in refused(api.post("/v1/datasets", data={"person": "id"}), 422)["detail"]
    assert ok(api.get("/v1/datasets"))["datasets"] == []


def test_a_refusal_lists_the_fields_that_mend_it_and_the_doubtful_columns(api):
    files = {"file": ("log.csv", b"id,item,resp,correct\nx,a,3,1\n")}
    problem = api.post("/v1/datasets", files=files).json()
    assert (problem["options"], problem["columns"]) == (["score"], ["resp", "correct"])
    twice = api.post("/v1/datasets", files=files, data={"score": ["resp", "correct"]})
    assert twice.json()["code"] == "repeated_field"


def test_a_key_may_be_sent_as_a_file(api):
    files = {"file": ("a.csv", b"id,q1,q2\nx,A,B\n"), "key": ("key.csv", b"q1,A\nq2,C\n")}
    assert ok(api.post("/v1/datasets", files=files), 201)["n_responses"] == 2


def test_retries_with_one_idempotency_key_store_one_dataset(each_api):
    content = wide_csv(matrix())

    def send(content=content, **fields):
        once = {"Idempotency-Key": "night-1"}
        return each_api.post("/v1/datasets", files={"file": content}, data=fields, headers=once)

    with ThreadPoolExecutor(3) as pool:
        ids = {ok(response, 201)["id"] for response in pool.map(send, [content] * 3)}
    assert [found["id"] for found in ok(each_api.get("/v1/datasets"))["datasets"]] == list(ids)
    for other in (send(wide_csv(matrix(seed=1))), send(ignore="q0")):
        assert refused(other, 422)["code"] == "idempotency_key_reused"
    ok(each_api.delete(f"/v1/datasets/{min(ids)}"), 204)
    assert ok(send(), 201)["id"] not in ids
