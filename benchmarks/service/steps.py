"""What the benchmarks of the service share."""

import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime

import polars as pl

from tests.support.deployments import WAIT, Deployment, ok
from tests.support.processes import Postgres, Redis, eventually

MODEL = {"type": "2pl"}


def wide_csv(sample):
    scores = pl.DataFrame(sample.matrix())
    table = scores.select(pl.format("p{}", pl.row_index()).alias("person"), pl.all())
    return table.write_csv().encode()


@contextmanager
def ready_service(folder, celery=False, **settings):
    """A deployment whose workers have their kernels, on SQLite or on Postgres and Redis."""
    folder.mkdir()
    with ExitStack() as stack:
        if celery:
            settings["database_url"] = stack.enter_context(closing(Postgres())).new_database()
            settings["broker_url"] = stack.enter_context(closing(Redis(folder))).url
        deployment = stack.enter_context(Deployment(folder, **settings))
        deployment.migrate()
        if celery:
            deployment.work()
        deployment.serve().wait_until_ready()
        n_workers = deployment.settings.workers
        eventually(lambda: len(deployment.events("worker_ready")) == n_workers, 300)
        yield deployment


def calibrated(api, dataset):
    """The job with its result, asked for in one request."""
    order = {"model": MODEL, "dataset_id": dataset["id"]}
    job = ok(api.post("/v1/jobs", json=order, headers=WAIT))
    assert job["status"] == "succeeded", job["error"]
    return job


def moment(job, name):
    return datetime.fromisoformat(job[f"{name}_at"]).timestamp()


def stages_of(job, deployment):
    """The seconds that the worker has logged for each stage."""
    [event] = eventually(
        lambda: [event for event in deployment.events("job_succeeded") if event["job"] == job["id"]]
    )
    return event["stages"]


def seconds_of(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began
