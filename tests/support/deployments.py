"""Ogive as an operator runs it, and a client for it."""

import secrets
import subprocess
from contextlib import nullcontext, suppress
from types import SimpleNamespace

import httpx

from ogive_store import keys, migrate
from ogive_store.database import Database
from ogive_store.settings import Settings
from tests.support.processes import OGIVE, Process, environment, free_port
from tests.support.receiver import receiver

WAIT = {"Prefer": "wait=60"}


class Api(httpx.Client):
    """An HTTP client with short cuts for the steps that most tests share."""

    def __init__(self, url, key=None, tenant="default"):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False)
        self.key, self.tenant = key, tenant

    def upload(self, content, name="responses.csv", **fields):
        """The new dataset."""
        return ok(self.post("/v1/datasets", files={"file": (name, content)}, data=fields), 201)

    def submit(self, route="/v1/jobs", **request):
        """The job, as accepted."""
        return ok(self.post(route, json=request), 202)

    def ended(self, job):
        """The job, however it ended."""
        for _ in range(5):
            if job["finished_at"]:
                return job
            job = ok(self.get(f"/v1/jobs/{job['id']}", headers=WAIT))
        raise AssertionError(f"the job does not end: {job}")

    def run(self, route="/v1/jobs", **request):
        """The job, which must succeed."""
        job = self.ended(self.submit(route, **request))
        assert job["status"] == "succeeded", job["error"]
        return job


def ok(response, status=200):
    assert response.status_code == status, f"{response.status_code} {response.text[:1_000]}"
    return response.json() if response.content else None


def refused(response, status):
    """The problem document."""
    problem = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status
    return problem


def without_workers(database, settings, key):
    """A client of an API in this process, which takes no uploads and leaves jobs queued."""
    # Imported here, so that a run of the engine's tests need not load the service.
    from fastapi.testclient import TestClient

    from ogive_service.app import create_app
    from ogive_service.services import Services

    services = Services(settings, database, SimpleNamespace(wake=lambda: None), None, False)
    app = create_app(lambda: nullcontext(services))
    return TestClient(app, headers={"Authorization": f"Bearer {key}"})


class Server(Process):
    def __init__(self, command, log, port, **options):
        self.url = f"http://127.0.0.1:{port}"
        super().__init__(command, log, **options)

    def wait_until_ready(self):
        def ready():
            with suppress(httpx.TransportError):
                return api.get("/health/ready").is_success

        with Api(self.url) as api:
            self.wait_until(ready)
        return self


class Deployment:
    """Processes that share a database. Keyword arguments are settings, such as `workers=1`."""

    def __init__(self, folder, program=OGIVE, **settings):
        self.folder, self.program = folder, program
        settings = {"data_dir": folder / "data", "webhook_urls": receiver().url, **settings}
        self.env = environment(**settings)
        settings.pop("threads", None)
        self.settings = Settings(**{"database_url": None, "broker_url": None, **settings})
        self.database = Database(self.settings)
        self.servers, self.workers, self._clients = [], [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        for process in self.servers + self.workers:
            process.kill()
        self.database.close()

    def migrate(self):
        migrate.upgrade(self.database)

    def serve(self, *arguments, port=None):
        """Starts an API process, without waiting for it."""
        port = port or free_port()
        command = [*self.program, *(arguments or ["serve", "--port", str(port)])]
        log = self.folder / f"api-{len(self.servers)}.log"
        self.servers.append(Server(command, log, port, env=self.env, cwd=self.folder))
        return self.servers[-1]

    def work(self, *arguments):
        """Starts a Celery worker, without waiting for it."""
        command = [*self.program, *(arguments or ["worker"])]
        log = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(Process(command, log, env=self.env, cwd=self.folder))
        return self.workers[-1]

    def ogive(self, *arguments):
        """Runs a command to its end."""
        command = [*self.program, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=120)

    @property
    def url(self):
        return self.servers[0].url

    def new_tenant(self):
        """A client with the key of a tenant that has nothing yet."""
        tenant = f"tenant-{secrets.token_hex(4)}"
        with self.database.write() as connection:
            key = keys.create(connection, tenant)
        return self.client(key, tenant)

    def client(self, key=None, tenant="default"):
        self._clients.append(Api(self.url, key, tenant))
        return self._clients[-1]

    def events(self, name=None):
        """The log lines of all processes."""
        return [event for process in self.servers + self.workers for event in process.events(name)]
