"""Every route, found in the app itself, with no key and with another tenant's."""

from collections import defaultdict

import pytest

from tests.support.belongings import ROUTES, ROWS, stock
from tests.support.deployments import ok, refused
from tests.support.samples import records

# Spelt out here, so that opening a route takes two decisions.
PUBLIC = {
    "/docs",
    "/health/live",
    "/health/ready",
    "/metrics",
    "/openapi.json",
    "/sign-in",
    "/sign-out",
    "/static/{path}",
}
CLOSED = [(method, path) for method, path in ROUTES if path not in PUBLIC]
RECORDS = {"records": records(ROWS[:2])}


def valid_requests(ids):
    """Arguments for each route that takes a body, naming the owner's belongings where it can."""
    return {
        ("POST", "/v1/jobs"): {"json": {"model": {"type": "2pl"}, "dataset_id": ids["dataset_id"]}},
        ("POST", "/v1/jobs/{job_id}/scores"): {"json": RECORDS},
        ("POST", "/v1/links"): {
            "json": dict.fromkeys(["job_id", "reference_job_id"], ids["job_id"])
        },
        ("POST", "/v1/banks/{name}/responses"): {"json": {"dataset_id": ids["dataset_id"]}},
        ("POST", "/v1/banks/{name}/scores"): {"json": RECORDS},
        ("POST", "/v1/banks/{name}/versions"): {"json": {"job_id": ids["job_id"]}},
        ("PUT", "/v1/banks/{name}/items/{item}"): {"json": {"state": "pinned"}},
    }


@pytest.mark.parametrize("key", [None, "ogive_0_unknown"])
def test_no_route_answers_without_a_key(deployment, key):
    nobody = deployment.client(key)
    assert len(CLOSED) >= 12
    for method, path in CLOSED:
        response = nobody.request(method, path.format_map(defaultdict(lambda: "1")))
        assert refused(response, 401)["code"] == "key_required", path


def test_nothing_of_one_tenant_exists_for_another(deployment):
    owner, other = deployment.new_tenant(), deployment.new_tenant()
    ids = stock(owner)
    requests = valid_requests(ids)
    named = [route for route in CLOSED if "{" in route[1] or route in requests]
    named.remove(("PUT", "/v1/banks/{name}"))  # makes the caller a bank of their own

    def send(client, method, path):
        return client.request(method, path.format_map(ids), **requests.get((method, path), {}))

    for method, path in named:
        refused(send(other, method, path), 404)
    for method, path in set(CLOSED) - set(named):
        if method == "GET":
            listing = send(other, method, path).text
            assert not any(
                ids[name] in listing for name in ("dataset_id", "job_id", "name", "webhook_id")
            ), path

    # The same requests reach their targets for the owner, so the refusals were about the tenant.
    for method, path in sorted(named, key=lambda route: (route[0] == "DELETE", -len(route[1]))):
        response = send(owner, method, path)
        assert response.status_code < 400 or response.status_code == 409, (path, response.text)


def test_every_body_that_can_name_something_is_walked(embedded):
    description = ok(embedded.client().get("/openapi.json"))
    walked = valid_requests(defaultdict(str))
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            if body and "$ref" in body["schema"]:
                name = body["schema"]["$ref"].rpartition("/")[2]
                fields = description["components"]["schemas"][name]["properties"]
                if any(field.endswith("_id") for field in fields):
                    assert (method.upper(), path) in walked


def test_tenants_do_not_share_idempotency_keys(deployment):
    def submit(client):
        request = {"model": {"type": "rasch"}, "responses": ROWS, "diagnostics": "none"}
        return ok(client.post("/v1/jobs", json=request, headers={"Idempotency-Key": "1"}), 202)

    assert submit(deployment.new_tenant())["id"] != submit(deployment.new_tenant())["id"]
