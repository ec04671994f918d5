"""Scoring one person against a small and a large bank, beside a bare FastAPI route, over HTTP.

python -m benchmarks.bank_scoring

The bare route takes no body and answers a small object. It is timed as a plain `def`, like Ogive's,
and as an `async def`. Connections are kept open, and the requests take turns.
"""

import json
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fastapi import FastAPI

from tests.support.deployments import Deployment, Server, ok
from tests.support.processes import free_port

ROUNDS, ANSWERS = 600, 30

bare = FastAPI()


@bare.get("/health/ready")
def ready():
    return {"status": "ready"}


@bare.get("/async")
async def ready_without_a_thread():
    return {"status": "ready"}


def stocked(api, n_items):
    """The path and bodies of requests that score one person against a new bank of this size."""
    random, bank = np.random.default_rng(0), f"/v1/banks/of-{n_items}"
    items = {
        f"q{at}": {"discrimination": random.lognormal(0, 0.3), "difficulty": random.normal()}
        for at in range(n_items)
    }
    ok(api.put(bank, json={"model": {"type": "2pl"}}), 201)
    ok(api.post(f"{bank}/versions", json={"items": items}), 201)
    records = [
        {"person": "ada", "item": f"q{at}", "score": int(random.integers(2))}
        for at in random.choice(n_items, ANSWERS, replace=False)
    ]
    ok(api.post(f"{bank}/responses", json={"records": records}))
    return f"{bank}/scores", {"records": records, "persons": ["ada"]}


def timer(url, method, path, body=None, headers=None):
    connection = HTTPConnection(url.removeprefix("http://"))

    def seconds():
        started = time.perf_counter()
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return time.perf_counter() - started

    return seconds


def measure(deployment, plain):
    api, timers = deployment.new_tenant(), {}
    headers = {"Authorization": f"Bearer {api.key}", "Content-Type": "application/json"}
    for size in 50, 20_000:
        path, bodies = stocked(api, size)
        for field, value in bodies.items():
            body = json.dumps({field: value}).encode()
            timers[field, size] = timer(deployment.url, "POST", path, body, headers)
            timer(deployment.url, "POST", path, body, headers)()  # loads the version
    deployment.servers[0].wait_until(
        lambda: len(deployment.events("worker_ready")) == deployment.settings.workers
    )
    timers["bare"] = timer(plain.url, "GET", "/health/ready")
    timers["async"] = timer(plain.url, "GET", "/async")
    rounds = [[seconds() for seconds in timers.values()] for _ in range(ROUNDS)]
    return dict(zip(timers, np.median(rounds, axis=0), strict=True))


def main():
    with TemporaryDirectory() as folder, Deployment(Path(folder), workers=1) as deployment:
        deployment.serve()
        port = free_port()
        command = [sys.executable, "-m", "uvicorn", f"{__spec__.name}:bare", "--no-access-log"]
        plain = Server([*command, "--port", str(port)], Path(folder, "bare.log"), port)
        try:
            for server in plain, *deployment.servers:
                server.wait_until_ready()
            median = measure(deployment, plain)
        finally:
            plain.kill()
    print(f"bare route: {1e3 * median['bare']:.2f} ms, or {1e3 * median['async']:.2f} ms if async")
    for field in "records", "persons":
        small, large = median[field, 50], median[field, 20_000]
        print(
            f"`{field}`: {1e3 * small:.2f} ms with 50 items and {1e3 * large:.2f} ms with 20,000: "
            f"{large / small:.2f} times as long (goal 1.25), and "
            f"{large / median['bare']:.1f} times the bare route (goal 10), "
            f"or {large / median['async']:.1f} times the async one"
        )


if __name__ == "__main__":
    main()
