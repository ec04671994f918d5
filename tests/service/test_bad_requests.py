"""Bad input gets a short problem document that names the place."""

import asyncio
import socket

import pytest
from fastapi import Request

from ogive_service import bodies
from ogive_service.problems import HttpProblem
from ogive_store.settings import Settings
from tests.support.deployments import ok, refused
from tests.support.samples import matrix

JSON = {"Content-Type": "application/json"}
RASCH = '"model": {"type": "rasch"}'


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ("{" + RASCH + ', "responses": [[1, 0], [1, "x"]]}', 422, "responses[1][1]"),
        ("{" + RASCH + ', "responses": [[1, 0], [NaN, 1]]}', 422, "responses[1][0]"),
        ("{" + RASCH + ', "responses": [[1, 0], [1]]}', 422, "Row [1]"),
        ("{" + RASCH + ', "records": [{"person": "a", "score": 1}]}', 422, "records[0].item"),
        ("{" + RASCH + ', "responses": [[1]], "dataset_id": "x"}', 422, "either `dataset_id`"),
        ("{" + RASCH + "}", 422, "either `dataset_id`"),
        ("{" + RASCH + ', "dataset_id": "x", "repeats": "last"}', 422, "uploaded"),
        ("{" + RASCH + ', "dataset_id": "x", "scorring": "eap"}', 422, "scorring"),
        ('{"model": {"type": "2pl", "max_score": 4}, "responses": [[1]]}', 422, "`max_score`"),
        ('{"model": {"type": "5pl"}, "dataset_id": "x"}', 422, "'2pl'"),
        ("{" + RASCH + ', "dataset_id": "\\u0000"}', 404, "no dataset"),
        ("{" + RASCH + ', "dataset_id": "\\ud800"}', 400, "line 1 column"),
        ("{" + RASCH, 400, "line 1 column"),
        ("[" * 202 + "]" * 202, 400, "recursion limit"),
        ("{" + RASCH + "".join(f', "x{n}": 1' for n in range(9_000)) + "}", 422, "8,995 more"),
        ("{" + RASCH + "".join(f', "x{n}": 1' for n in range(20_000)) + "}", 422, "20,000 unknown"),
        ("{" + RASCH + f', "exclude_items": {[1] * 20_000}' + "}", 422, "exclude_items[0]"),
        ("{" + RASCH + f', "diagnostics": {[1] * 20_000}' + "}", 422, "diagnostics"),
        ("", 422, "body"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_job_is_refused_and_leaves_nothing(api, body, status, named):
    problem = refused(api.post("/v1/jobs", content=body, headers=JSON), status)
    assert named in problem["detail"]
    assert len(problem["detail"]) < 600
    assert ok(api.get("/v1/jobs"))["jobs"] == []


def test_json_without_its_content_type_is_told_so(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    problem = refused(api.post("/v1/jobs", content="{" + RASCH + "}", headers=form), 422)
    assert "Content-Type: application/json" in problem["detail"]


def test_unknown_routes_and_methods_get_problem_documents(api):
    refused(api.get("/v1/nothing"), 404)
    refused(api.put("/v1/jobs"), 405)


def test_text_that_postgres_cannot_store_does_no_harm(each_api):
    refused(each_api.get("/v1/jobs/%00"), 404)
    items = ["a\0", "'); DROP TABLE jobs; --", "<b>", "😀"]
    job = each_api.run(model={"type": "rasch"}, responses=matrix(100, 4), items=items)
    assert [item["id"] for item in job["result"]["items"]] == items


def first_line_of_answer(api, path, content_type, length, key):
    """Announces a body and sends none of it."""
    with socket.create_connection((api.base_url.host, api.base_url.port), 10) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {length}\r\n\r\n".encode()
        )
        return connection.makefile().readline()


def test_a_body_that_will_be_refused_is_not_awaited(api):
    form = "multipart/form-data; boundary=x"
    assert "413" in first_line_of_answer(api, "/v1/datasets", form, 2**31 + 1, api.key)
    assert "413" in first_line_of_answer(api, "/v1/jobs", "application/json", 2**24 + 1, api.key)
    assert "413" in first_line_of_answer(api, "/v1/jobs", form, 2**24 + 1, api.key)
    assert "413" in first_line_of_answer(api, "/sign-in", form, 2**24 + 1, "")
    assert "401" in first_line_of_answer(api, "/v1/datasets", form, 2**30, "wrong")


def test_a_body_of_unannounced_length_is_cut_off_at_the_limit(api):
    chunks = (b" " * 2**20 for _ in range(17))
    problem = refused(api.post("/v1/jobs", content=chunks, headers=JSON), 413)
    assert "/v1/datasets" in problem["detail"]


def test_a_body_that_stops_arriving_is_given_up(monkeypatch):
    async def silent_client():
        await asyncio.Future()

    monkeypatch.setattr(bodies, "SILENCE_SECONDS", 0.01)
    request = Request({"type": "http", "headers": []}, silent_client)
    with pytest.raises(HttpProblem, match="408"):
        asyncio.run(bodies._limited(request, Settings(), is_upload=False)())
