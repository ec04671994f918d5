"""From launching `ogive serve` again to its first result, beside importing its dependencies."""

import sys
import time
from statistics import median

from benchmarks.service.steps import calibrated, ready_service, seconds_of, wide_csv
from benchmarks.workloads import simulate
from tests.support.processes import listens

ROUNDS = 3
# Only those that a first result needs: no Celery, psycopg or matplotlib.
DEPENDENCIES = (
    "alembic.command, fastapi, jinja2, numba, numpy, polars, prometheus_client, psutil, "
    "pydantic_settings, scipy.linalg, scipy.sparse.csgraph, scipy.special, sqlalchemy, typer, "
    "uvicorn"
)


def restart(server, api, content):
    """Seconds until it listens, until the file is stored, and until the result is back."""
    began = time.perf_counter()
    server.start()
    while not listens(api.base_url.port):
        assert server.popen.poll() is None
        time.sleep(0.01)
    listening = time.perf_counter() - began
    dataset = api.upload(content)
    uploaded = time.perf_counter() - began
    calibrated(api, dataset)
    return listening, uploaded, time.perf_counter() - began


def start(folder, seed):
    content = wide_csv(simulate("quiz", "2pl", seed))
    imports, restarts = [], []
    with ready_service(folder / "service") as deployment:
        api, server = deployment.new_tenant(), deployment.servers[0]
        calibrated(api, api.upload(content))
        for _ in range(ROUNDS):
            server.stop()
            imports.append(seconds_of([sys.executable, "-c", f"import {DEPENDENCIES}"]))
            restarts.append(restart(server, api, content))
    listening, uploaded, result = map(median, zip(*restarts, strict=True))
    print(f"importing the dependencies: {median(imports):.2f} s")
    print(f"listening after {listening:.2f} s, `quiz` uploaded after {uploaded:.2f} s")
    print(f"first result after {result:.2f} s; ratio {result / median(imports):.2f}")
