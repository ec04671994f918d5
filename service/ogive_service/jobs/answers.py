"""Answers with a job, after waiting for it if the client prefers."""

import hashlib
import json
import re
import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Header, Request, Response

from ogive_service.bodies import parse_json
from ogive_service.heavy import BackToApi
from ogive_service.jobs.schema import Job, JobSummary
from ogive_service.routing import IdempotencyKey, json_response
from ogive_service.services import Services
from ogive_service.turns import promptly
from ogive_store import jobs, results
from ogive_store.errors import Conflict
from ogive_store.faults import UNAVAILABLE
from ogive_store.idempotency import Idempotency

MAX_WAIT_SECONDS = 300


async def _wait(
    request: Request,
    prefer: Annotated[
        str | None,
        Header(description="`wait=N` holds the answer for up to N seconds, until the job ends."),
    ] = None,
) -> int:
    # `prefer` is only the first of the lines.
    lines = ",".join(request.headers.getlist("prefer"))
    match = re.search(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]{1,9})', lines, re.IGNORECASE)
    return min(int(match[1]), MAX_WAIT_SECONDS) if match else 0


async def _once(request: Request, idempotency_key: IdempotencyKey = None) -> Idempotency | None:
    if not idempotency_key:
        return None
    # Sorted, since some clients write an object's fields in another order each time.
    body = parse_json(await request.body() or b"null")
    content = json.dumps([request.scope["path"], body], sort_keys=True)
    return Idempotency(idempotency_key, hashlib.sha256(content.encode()).hexdigest())


Wait = Annotated[int, Depends(_wait)]
Once = Annotated[Idempotency | None, Depends(_once)]

# For the decorator of a route that returns `accepted`.
STARTS_A_JOB: dict[str, Any] = {
    "status_code": 202,
    "response_model": Job,
    "response_description": "The job is stored, and will run.",
    "responses": {200: {"model": Job, "description": "The job ended within the wait."}},
}


async def accepted(running: Services, job: jobs.Job, wait: int) -> Response:
    """The answer to the request that committed this job."""
    if running.is_aside:
        raise BackToApi(partial(accepted, job=job, wait=wait))
    running.workers.wake()
    body = _as_json(job, b"null")
    if job.finished_at:
        job, body = await awaited(running, job.tenant, job.id, 0)
    elif wait:
        # The job is stored and will run, so an outage only ends the wait.
        with suppress(*UNAVAILABLE):
            job, body = await awaited(running, job.tenant, job.id, wait)
    response = json_response(body, 200 if wait and job.finished_at else 202)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return response


async def awaited(running: Services, tenant: str, job_id: str, wait: int) -> tuple[jobs.Job, bytes]:
    """The job and its JSON, once it has ended or the wait is over.

    Holds neither a thread nor a connection meanwhile.
    """
    started, look = time.monotonic(), partial(_look, running, tenant, job_id)
    while (waited := time.monotonic() - started) < wait and not running.closing.is_set():
        if not await running.watch.still_runs(running.database, tenant, job_id, waited):
            break
    job, result = await promptly(tenant, look)
    return job, _as_json(job, result)


def _look(running: Services, tenant: str, job_id: str) -> tuple[jobs.Job, bytes]:
    with running.database.read() as connection:
        job = jobs.get(connection, tenant, job_id)
        return job, results.document(connection, job) if job.status == "succeeded" else b"null"


def _as_json(job: jobs.Job, result: bytes) -> bytes:
    # Spliced in: parsing a large result only to write it again would stall other requests.
    summary = JobSummary.of(job).model_dump_json().encode()
    return b"".join([summary[:-1], b',"result":', result, b"}"])


def find(running: Services, tenant: str, job_id: str) -> jobs.Job:
    with running.database.read() as connection:
        return jobs.get(connection, tenant, job_id)


def find_succeeded(running: Services, tenant: str, job_id: str) -> jobs.Job:
    job = find(running, tenant, job_id)
    if job.status != "succeeded":
        remedy = "Submit it again." if job.finished_at else "Wait for it with `Prefer: wait=60`."
        raise Conflict("no_result", f"Job {job_id} has no result: it is {job.status}. {remedy}")
    return job
