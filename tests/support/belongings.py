"""One of everything that a tenant can own, for the tests that walk every route."""

from fastapi.routing import iter_route_contexts

from ogive_service.app import create_app
from tests.support.receiver import receiver
from tests.support.samples import matrix, wide_csv

ROWS = matrix(120, 5)
# Method and path of every route, whether or not the OpenAPI description lists it.
ROUTES = sorted(
    (method, route.path_format)
    for route in iter_route_contexts(create_app().routes)
    for method in (route.methods or {"GET"}) - {"HEAD"}
)


def stock(api):
    """Creates them, and returns a value for each name that a route's path or body can hold."""
    dataset = api.upload(wide_csv(ROWS))
    job = api.run(model={"type": "2pl", "priors": "none"}, dataset_id=dataset["id"])
    api.put("/v1/banks/algebra", json={"model": {"type": "2pl"}}).raise_for_status()
    api.post("/v1/banks/algebra/responses", json={"dataset_id": dataset["id"]}).raise_for_status()
    api.run("/v1/banks/algebra/recalibrations")
    hook = api.post("/v1/webhooks", json={"url": receiver().url, "events": ["version.held"]})
    in_bank = {"name": "algebra", "version": 1, "item": "q0", "person": "p1"}
    return {
        "dataset_id": dataset["id"],
        "job_id": job["id"],
        "reference_job_id": job["id"],
        "webhook_id": hook.json()["id"],
    } | in_bank
