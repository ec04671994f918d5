"""A job as its owner sees it: submitting, reading, cancelling and deleting."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from ogive_store import datasets, idempotency, totals
from ogive_store.database import Now, lock, new_id, newest_first
from ogive_store.errors import Conflict, QueueFull, not_found
from ogive_store.formats import FORMAT
from ogive_store.idempotency import Idempotency
from ogive_store.settings import Settings
from ogive_store.tables import erased_persons, jobs
from ogive_store.webhooks.outbox import announce

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Queue = Literal["short", "long"]


@dataclass(frozen=True)
class Job:
    tenant: str
    id: str
    kind: str
    name: str | None
    model: str
    dataset_id: str | None
    queue: Queue
    status: Status
    attempt: int
    stage: str | None
    fraction: float | None
    error_code: str | None
    error_detail: str | None
    created_at: float
    started_at: float | None
    finished_at: float | None


COLUMNS: list[sa.Column[Any]] = [jobs.c[field.name] for field in fields(Job)]


def repeated(connection: sa.Connection, tenant: str, once: Idempotency | None) -> Job | None:
    """The job that this key started, if any."""
    job_id = idempotency.earlier(connection, jobs, tenant, once)
    return None if job_id is None else get(connection, tenant, job_id)


def submit(
    connection: sa.Connection,
    settings: Settings,
    tenant: str,
    *,
    kind: str,
    request: BaseModel,
    model: str,
    queue: Queue,
    name: str | None = None,
    dataset_id: str | None = None,
    once: Idempotency | None = None,
) -> Job:
    """Queues a job, whose handler gets `request` as JSON. Wake the workers after the commit."""
    lock(connection, f"submit {tenant}")
    waiting = sa.select(sa.func.count()).where(jobs.c.status == "queued", jobs.c.tenant == tenant)
    if connection.execute(waiting).scalar_one() >= settings.max_queued_jobs:
        raise QueueFull(
            "queue_full",
            f"You have {settings.max_queued_jobs:,} jobs queued, which is the limit "
            "(OGIVE_MAX_QUEUED_JOBS). Wait for some to start, or cancel some.",
        )
    row = {
        "tenant": tenant,
        "id": new_id(),
        "kind": kind,
        "name": name,
        "model": model,
        "dataset_id": dataset_id,
        **idempotency.columns(once),
        "queue": queue,
        "format": FORMAT,
        "request": request.model_dump_json(),
    }
    return Job(*connection.execute(_INSERT, row).one())


_INSERT = (
    jobs.insert()
    .values(status="queued", attempt=0, crashes=0, created_at=Now())
    .returning(*COLUMNS)
)
# Built once: clients poll with it.
_GET = sa.select(*COLUMNS).where(
    jobs.c.tenant == sa.bindparam("tenant"), jobs.c.id == sa.bindparam("id")
)
_UNFINISHED = sa.select(jobs.c.tenant, jobs.c.id).where(
    jobs.c.tenant.in_(sa.bindparam("tenants")),
    jobs.c.id.in_(sa.bindparam("ids")),
    jobs.c.finished_at.is_(None),
)


def get(connection: sa.Connection, tenant: str, job_id: str) -> Job:
    row = connection.execute(_GET, {"tenant": tenant, "id": job_id}).first()
    if row is None:
        raise not_found("job", job_id)
    return Job(*row)


def unfinished_among(connection: sa.Connection, keys: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Of these tenants and job ids."""
    tenants, ids = ({key[at] for key in keys} for at in (0, 1))
    rows = connection.execute(_UNFINISHED, {"tenants": list(tenants), "ids": list(ids)})
    return {(tenant, job_id) for tenant, job_id in rows}


def page(
    connection: sa.Connection,
    tenant: str,
    cursor: str | None,
    limit: int,
    status: Status | None = None,
    among: sa.ColumnElement[bool] | None = None,
) -> list[Job]:
    query = sa.select(*COLUMNS).where(jobs.c.tenant == tenant)
    if among is not None:
        query = query.where(among)
    if status:
        query = query.where(jobs.c.status == status)
    return [Job(*row) for row in connection.execute(newest_first(query, cursor, limit))]


def end(
    connection: sa.Connection,
    which: sa.ColumnElement[bool],
    status: Status,
    error: tuple[str, str] | None = None,
) -> Job | None:
    """Gives a job its one final status, unless it has one. Every ending goes through here."""
    code, detail = error or (None, None)
    row = connection.execute(
        jobs.update()
        .where(which, jobs.c.finished_at.is_(None))
        .values(status=status, finished_at=Now(), error_code=code, error_detail=detail)
        .returning(*COLUMNS)
    ).first()
    if row is None:
        return None
    noted = erased_persons.c
    connection.execute(
        erased_persons.delete().where(noted.tenant == row.tenant, noted.job_id == row.id)
    )
    seconds = 0 if row.started_at is None else row.finished_at - row.started_at
    totals.count(connection, row.kind, status, seconds)
    details = {"job_id": row.id, "kind": row.kind, "name": row.name, "error_code": code}
    announce(connection, row.tenant, f"job.{status}", details)
    return Job(*row)


def cancel(connection: sa.Connection, tenant: str, job_id: str) -> Job:
    """Final at once. A worker that runs the job learns of it at its next heartbeat."""
    job = end(connection, is_job(tenant, job_id), "cancelled") or get(connection, tenant, job_id)
    if job.status != "cancelled":
        raise Conflict("job_finished", f"Job {job_id} has already {job.status}.")
    return job


def delete(connection: sa.Connection, tenant: str, job_id: str) -> None:
    """Removes a job with its result and its inline data, cancelling it if need be."""
    job = end(connection, is_job(tenant, job_id), "cancelled") or get(connection, tenant, job_id)
    connection.execute(jobs.delete().where(is_job(tenant, job_id)))
    if job.dataset_id:
        datasets.drop_if_orphaned(connection, tenant, job.dataset_id)


def ended_before(connection: sa.Connection, seconds_ago: float) -> list[Job]:
    query = sa.select(*COLUMNS).where(jobs.c.finished_at < Now() - seconds_ago).limit(100)
    return [Job(*row) for row in connection.execute(query)]


def is_job(tenant: str, job_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(jobs.c.tenant == tenant, jobs.c.id == job_id)
