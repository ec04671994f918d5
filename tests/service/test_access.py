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
        ("POST", "/v1/jobs/{job_id}/predictions"): {"json": RECORDS},
        ("POST", "/v1/banks/{name}/predictions"): {"json": RECORDS},
        ("POST", "/v1/banks/{name}/next-items"): {"json": {"person": "p1"}},
        ("POST", "/v1/banks/{name}/items/{item}/corrections"): {"json": {"scores": {"0": 0}}},
        ("PATCH", "/v1/banks/{name}"): {"json": {"window_days": 30}},
        ("POST", "/v1/links"): {
            "json": {name: ids[name] for name in ("job_id", "reference_job_id")}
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


def send(client, route, ids):
    method, path = route
    return client.request(method, path.format_map(ids), **valid_requests(ids).get(route, {}))


def names_in(route):
    """The belongings that a request names, in its path or its body."""
    used = defaultdict(str)
    route[1].format_map(used)
    marked = {name: f"<{name}>" for name in ("dataset_id", "job_id", "reference_job_id")}
    body = str(valid_requests(marked).get(route))
    return {*used, *(name for name, mark in marked.items() if mark in body)}


def test_nothing_of_one_tenant_exists_for_another(deployment):
    def owners_view():
        return [send(owner, route, ids).content for route in CLOSED if is_json_view(route)]

    owner, other = deployment.new_tenant(), deployment.new_tenant()
    ids = stock(owner)
    secrets = {name for name in ids if name.endswith("_id")}
    before = owners_view()
    naming = [route for route in CLOSED if names_in(route)]
    naming.remove(("PUT", "/v1/banks/{name}"))  # makes the caller a bank of their own

    for route in naming:
        assert send(other, route, ids).status_code == 404, route
    for route in CLOSED:
        if route[0] == "GET" and not names_in(route):
            listing = send(other, route, ids).text
            assert not any(ids[name] in listing for name in {*secrets, "name"}), route

    # With belongings of its own, and a bank of the same name, each foreign id alone is a 404.
    own = stock(other)
    for route in naming:
        for name in names_in(route) & secrets:
            assert send(other, route, own | {name: ids[name]}).status_code == 404, (route, name)

    # The same requests reach the tenant's own things, and even the deletions touch no others.
    for route in sorted(naming, key=lambda route: (route[0] == "DELETE", -len(route[1]))):
        response = send(other, route, own)
        assert response.status_code < 400 or response.status_code == 409, (route, response.text)
    assert owners_view() == before


def is_json_view(route):
    return route[0] == "GET" and route[1].startswith("/v1/") and not route[1].endswith("report")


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
