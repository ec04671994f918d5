"""Times status polls on an idle service, then while it reads a large upload and runs a long job.

    python -m benchmarks.polls_under_load [--megabytes 500] [--celery]

Polls go out at a fixed rate. One that has to wait for the poll before it counts that wait too.
"""

import argparse
import http.client
import json
import subprocess
import tempfile
import time
from io import BytesIO
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from benchmarks.service.steps import ready_service
from tests.support.deployments import ok
from tests.support.samples import matrix

RATE = 25  # polls a second
LONG_JOB = {"model": {"type": "4pl", "link": "probit"}, "plausible_values": 50}


def log_of(first_person, n_persons, n_items, n_answers):
    """A platform's log, simulated from a Rasch model."""
    rng = np.random.default_rng(first_person)
    person = np.repeat(np.arange(n_persons), n_answers)
    item = rng.integers(n_items, size=len(person))
    logit = rng.normal(size=n_persons)[person] - np.linspace(-2, 2, n_items)[item]
    return pl.select(
        user_id=pl.format("learner-{}", pl.Series(first_person + person)),
        question_id=pl.format("question-{}", pl.Series(item)),
        correct=pl.Series(rng.logistic(size=len(person)) < logit).cast(pl.Int8),
    )


def write_log(path, megabytes):
    with path.open("wb") as file:
        first = 0
        while file.tell() < megabytes * 10**6:
            log_of(first, 5_000, 10_000, 100).write_csv(file, include_header=first == 0)
            first += 5_000


def poll(api, request, goes_on):
    """Seconds for each (method, path, body). A bare client hides little of the service's time."""
    method, path, body = request
    headers = dict(api.headers) | {"content-type": "application/json"}
    body = body and json.dumps(body).encode()
    connection = http.client.HTTPConnection(api.base_url.host, api.base_url.port)
    times, due = [], time.perf_counter()
    while goes_on(times):
        due += 1 / RATE
        start = due
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
            start = time.perf_counter()
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.read()
        assert response.status == 200
        times.append(time.perf_counter() - start)
    return times


def measure(deployment, upload):
    api = deployment.new_tenant()
    job = api.run(model={"type": "rasch"}, responses=matrix(), diagnostics="none")
    watched = "GET", f"/v1/jobs/{job['id']}", None
    log_of(0, 40_000, 2_000, 100).write_parquet(table := BytesIO())
    dataset = api.upload(table.getvalue())
    time.sleep(2)
    idle = poll(api, watched, lambda times: len(times) < 4 * RATE)

    # Several, so that one runs throughout however fast the machine is.
    long_jobs = [api.submit(dataset_id=dataset["id"], **LONG_JOB) for _ in range(50)]
    assert long_jobs[0]["queue"] == "long"
    authorization = f"Authorization: Bearer {api.key}"
    url = f"{deployment.url}/v1/datasets"
    curl = ["curl", "-sSf", "-H", authorization, "-F", f"file=@{upload}", url]
    with subprocess.Popen(curl, stdout=subprocess.DEVNULL) as uploading:
        busy = poll(api, watched, lambda _: uploading.poll() is None)
    assert uploading.returncode == 0
    assert ok(api.get("/v1/jobs?status=queued"))["jobs"]
    assert not ok(api.get("/v1/jobs?status=failed"))["jobs"]

    base = median(idle)
    print(f"idle: median {1e3 * base:.2f} ms, slowest {1e3 * max(idle):.1f} ms")
    print(f"busy: {len(busy)} polls in {len(busy) / RATE:.0f} s")
    for name, seconds in (("median", median(busy)), ("slowest", max(busy))):
        print(f"  {name} {1e3 * seconds:.2f} ms, {seconds / base:.1f} times the idle median")


def main(megabytes, celery):
    with tempfile.TemporaryDirectory() as folder:
        write_log(upload := Path(folder, "log.csv"), megabytes)
        with ready_service(Path(folder, "service"), celery) as deployment:
            measure(deployment, upload)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--celery", action="store_true", help="on Postgres and Redis, not SQLite")
    main(**vars(parser.parse_args()))
