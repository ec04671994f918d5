"""Times one tenant's polls and scores while another does each of the heaviest legal things.

    python -m benchmarks.tenants_under_load [--celery] [--only NAME ...]

It fails if a median is over 3 times the idle median, the slowest is over 100 times, or the API's
memory is over its limit.
"""

import argparse
import asyncio
import json
import multiprocessing
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from statistics import median

import psutil

from benchmarks.polls_under_load import RATE, log_of, poll
from benchmarks.service.steps import ready_service
from ogive_store import jobs
from ogive_store.calibrations import CalibrationOrder
from ogive_store.tables import jobs as job_table
from tests.support.deployments import ok
from tests.support.processes import eventually
from tests.support.samples import matrix, records

MEMORY_MB = 1_024
SECONDS = 6
BANK = "/v1/banks/algebra"
RASCH = {"type": "rasch"}


def upload(api, log):
    log.write_parquet(table := BytesIO())
    return api.upload(table.getvalue())["id"]


def inline_jobs(api, deployment):
    request = {"model": RASCH, "responses": matrix(1_000, 100) * 77, "diagnostics": "none"}
    return [("POST", "/v1/jobs", request)] * 4


def reports(api, deployment):
    job = api.run(model=RASCH, dataset_id=upload(api, log_of(0, 10_000, 20_000, 100)))
    return [("GET", f"/v1/jobs/{job['id']}/report", None)] * 4


def analyses(api, deployment):
    components = [
        {"weight": 1 / 12, "location": [2 * (at % 4), 3 * (at // 4)], "scale": [1, 1 + at / 12]}
        for at in range(12)
    ]
    return [("POST", "/v1/analyses/logistic-mixture", {"components": components})] * 42


def long_histories(api, deployment):
    ok(api.put(BANK, json={"model": RASCH}), 201)
    items = {f"question-{at}": {"difficulty": at / 2_500 - 2} for at in range(10_000)}
    ok(api.post(f"{BANK}/versions", json={"items": items}), 201)
    for first in range(0, 10_000, 2_000):
        source = upload(api, log_of(first, 2_000, 10_000, 1_000))
        ok(api.post(f"{BANK}/responses", json={"dataset_id": source}))
    return [("POST", f"{BANK}/scores", {"persons": [f"learner-{n}" for n in range(10_000)]})] * 4


def waiting_clients(api, deployment):
    with deployment.database.write() as connection:
        order = {"request": CalibrationOrder(model=RASCH), "model": "rasch", "queue": "long"}
        job = jobs.submit(connection, deployment.settings, api.tenant, kind="test", **order)
        # As if a worker had it, so that it never ends.
        never = job_table.update().values(status="running", lease_ends_at=1e12)
        connection.execute(never.where(job_table.c.id == job.id))
    return [("GET", f"/v1/jobs/{job.id}", None)] * 500


LOADS = {
    load.__name__: load
    for load in (inline_jobs, reports, analyses, long_histories, waiting_clients)
}


def send_all(port, key, requests):
    """All at once, each repeated for `SECONDS`. In another process, so as not to slow the timer."""

    async def client(method, path, body):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
            f"Prefer: wait={SECONDS if method == 'GET' else 0}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        while time.monotonic() < until:
            writer.write(head.encode() + body)
            answer = (await reader.readuntil(b"\r\n\r\n")).lower().split()
            await reader.readexactly(int(answer[answer.index(b"content-length:") + 1]))
            statuses[int(answer[1])] += 1
        writer.close()

    async def clients():
        await asyncio.gather(*(client(*request) for request in requests))

    statuses, until = Counter(), time.monotonic() + SECONDS
    asyncio.run(clients())
    return dict(statuses)


def peak_memory(server, goes_on):
    """MiB of the API's own process, and the most of any of those that answer its requests."""
    own = aside = 0
    while goes_on():
        own = max(own, psutil.Process(server.popen.pid).memory_info().rss)
        for pid in {event["pid"] for event in server.events("request_process_ready")}:
            with suppress(psutil.NoSuchProcess):
                aside = max(aside, psutil.Process(pid).memory_info().rss)
        time.sleep(0.2)
    return own / 2**20, aside / 2**20


def measure(deployment, loads):
    api, server = deployment.new_tenant(), deployment.servers[0]
    job = api.run(model=RASCH, items=[f"q{at}" for at in range(6)], responses=matrix())
    asked = {
        "polls": ("GET", f"/v1/jobs/{job['id']}", None),
        "scores": ("POST", f"/v1/jobs/{job['id']}/scores", {"records": records(matrix(1))}),
    }

    def times(goes_on):
        with ThreadPoolExecutor() as pool:
            timers = {name: pool.submit(poll, api, one, goes_on) for name, one in asked.items()}
        return {name: timer.result() for name, timer in timers.items()}

    ok(api.post(asked["scores"][1], json=asked["scores"][2]))
    eventually(lambda: len(server.events("request_process_ready")) > 1)
    idle = times(lambda so_far: len(so_far) < 3 * RATE)
    idle = {name: median(seconds) for name, seconds in idle.items()}
    print(", ".join(f"idle {name} {1e3 * seconds:.1f} ms" for name, seconds in idle.items()))

    holds = True
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as other, ThreadPoolExecutor() as pool:
        other.submit(send_all, 0, "", []).result()
        for name in loads:
            greedy = deployment.new_tenant()
            requests = LOADS[name](greedy, deployment)
            body = json.dumps(requests[0][2], separators=",:").encode() if requests[0][2] else b""
            requests = [(method, path, body) for method, path, _ in requests]
            load = other.submit(send_all, api.base_url.port, greedy.key, requests)
            memory = pool.submit(peak_memory, server, lambda load=load: not load.done())
            busy = times(lambda _, load=load: not load.done())
            own, aside = memory.result()
            print(f"{name}: answers {load.result()}, API {own:.0f} MiB, aside {aside:.0f} MiB")
            holds &= max(own, aside) <= MEMORY_MB and set(load.result()) <= {200, 202, 429}
            for what, seconds in busy.items():
                middle, slowest = median(seconds) / idle[what], max(seconds) / idle[what]
                print(f"  {what}: median {middle:.1f}, slowest {slowest:.0f} times", flush=True)
                holds &= middle <= 3 and slowest <= 100
            for left in ok(greedy.get("/v1/jobs"))["jobs"]:
                greedy.delete(f"/v1/jobs/{left['id']}")
            # Processes that grew are being replaced, and count as that tenant's until they are.
            time.sleep(3)
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--celery", action="store_true", help="on Postgres and Redis, not SQLite")
    parser.add_argument("--only", nargs="+", choices=LOADS, default=LOADS)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ready_service(Path(folder, "service"), options.celery, max_memory_mb=MEMORY_MB) as service,
    ):
        if not measure(service, options.only):
            raise SystemExit("A limit was passed.")
