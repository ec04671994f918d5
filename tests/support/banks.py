"""An API in the test's own process, so that the test decides when each job runs."""

from contextlib import nullcontext
from types import SimpleNamespace

import sqlalchemy as sa
from fastapi.testclient import TestClient

from ogive_service.app import create_app
from ogive_service.services import Services
from ogive_store import attempts, tables
from ogive_worker.kinds import HANDLERS
from tests.support.deployments import ok
from tests.support.jobs import run_here
from tests.support.samples import matrix, records

BANK = "/v1/banks/algebra"

# One app serves each client in turn, since preparing its routes takes longer than most tests.
_starting = []
_APP = create_app(lambda: nullcontext(_starting.pop()))


def sitting(prefix, n_persons=300, **fields):
    """Records of new persons on ten items."""
    rows = matrix(n_persons, 10, seed=list(prefix.encode()))
    return [record | fields for record in records(rows, prefix)]


class Local(TestClient):
    tenant = "school"

    def __init__(self, database, settings, key):
        self.database, self.settings = database, settings
        services = Services(settings, database, SimpleNamespace(wake=lambda: None), None, False)
        _starting.append(services)
        super().__init__(_APP, headers={"Authorization": f"Bearer {key}"})

    def configure(self, **options):
        return (
            self.put(BANK, json={"model": {"type": "rasch"}, **options}).raise_for_status().json()
        )

    def append(self, new):
        return ok(self.post(f"{BANK}/responses", json={"records": new}))

    def work(self):
        run_here(self.database, self.settings)

    def recalibrate(self, **order):
        job = ok(self.post(f"{BANK}/recalibrations", json=order), 202)
        self.work()
        job = ok(self.get(f"/v1/jobs/{job['id']}"))
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    def begin_work(self):
        """Computes the next job. Gives a function that tries to store it, and says if it could."""
        attempt = attempts.claim(self.database, self.settings, "pool")
        save = HANDLERS[attempt.job.kind](self.database, attempt, lambda *_: None)
        return lambda: attempts.succeed(self.database, attempt, save)

    def scores(self, **request):
        return ok(self.post(f"{BANK}/scores", json=request))

    def jobs(self):
        return ok(self.get("/v1/jobs"))["jobs"]

    def rows(self):
        """Of the whole database, by table."""
        with self.database.read() as connection:
            every = tables.metadata.sorted_tables
            return {table.name: connection.execute(sa.select(table)).all() for table in every}
