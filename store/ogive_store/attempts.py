"""A job as workers see it. Each write is guarded by the number of the attempt that makes it, so a
worker that was given up for dead can change nothing when it wakes.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ogive_store import erased
from ogive_store.database import Database, Now, lock
from ogive_store.jobs import COLUMNS, Job, Queue, end, is_job
from ogive_store.logs import log
from ogive_store.settings import Settings
from ogive_store.tables import jobs

MAX_CRASHES = 3

# Writes what a job produced, inside the transaction that marks it as succeeded.
Save = Callable[[sa.Connection], None]


@dataclass(frozen=True)
class Attempt:
    job: Job
    format: int
    request: str

    @property
    def guard(self) -> sa.ColumnElement[bool]:
        return sa.and_(
            is_job(self.job.tenant, self.job.id),
            jobs.c.status == "running",
            jobs.c.attempt == self.job.attempt,
        )


def claim(database: Database, settings: Settings, pool: str) -> Attempt | None:
    """Starts the next job for a process of this pool, taking tenants and queues in turn."""
    with database.read() as connection:
        lines = connection.execute(_LINES_IN_TURN).all()
    for tenant, queue in lines:
        with database.write() as connection:
            if queue == "long" and not _room_for_long(connection, pool, settings.workers, tenant):
                continue
            values = {"line": tenant, "lane": queue, "by": pool, "lease": settings.lease_seconds}
            row = connection.execute(_START_OLDEST, values).first()
        if row is not None:
            return Attempt(Job(*row[2:]), row.format, row.request)
    return None


def _lines_in_turn() -> sa.Select[Any, Any]:
    """Each tenant and queue that has jobs waiting, the one served longest ago first."""
    lines = sa.select(jobs.c.tenant, jobs.c.queue).where(jobs.c.status == "queued").distinct()
    line = lines.subquery()
    served_at = sa.select(sa.func.max(jobs.c.started_at)).where(
        jobs.c.tenant == line.c.tenant, jobs.c.queue == line.c.queue
    )
    return sa.select(line.c.tenant, line.c.queue).order_by(
        sa.func.coalesce(served_at.scalar_subquery(), 0)
    )


def _start_oldest() -> sa.Update:
    waiting = jobs.alias("waiting").c
    oldest = (
        sa.select(waiting.id)
        .where(
            waiting.status == "queued",
            waiting.tenant == sa.bindparam("line"),
            waiting.queue == sa.bindparam("lane"),
        )
        .order_by(waiting.id)
        .limit(1)
        .with_for_update(skip_locked=True)
    )
    return (
        jobs.update()
        .where(
            jobs.c.tenant == sa.bindparam("line"),
            jobs.c.id == oldest.scalar_subquery(),
            jobs.c.status == "queued",
        )
        .values(
            status="running",
            attempt=jobs.c.attempt + 1,
            pool=sa.bindparam("by"),
            started_at=Now(),
            lease_ends_at=Now() + sa.bindparam("lease"),
        )
        .returning(jobs.c.format, jobs.c.request, *COLUMNS)
    )


_LINES_IN_TURN = _lines_in_turn()
_START_OLDEST = _start_oldest()


def _room_for_long(connection: sa.Connection, pool: str, n_processes: int, tenant: str) -> bool:
    """One process is kept for short jobs, and one tenant's long jobs take at most half."""
    lock(connection, f"claim {pool}")
    running = sa.select(jobs.c.tenant).where(
        jobs.c.status == "running", jobs.c.pool == pool, jobs.c.queue == "long"
    )
    owners = connection.scalars(running).all()
    return not owners or (len(owners) < n_processes - 1 and owners.count(tenant) < n_processes // 2)


def renew(
    database: Database, attempt: Attempt, seconds: float, stage: str, fraction: float
) -> bool:
    """Extends the lease and records progress. False if the job is no longer this attempt's."""
    renewal = jobs.update().values(lease_ends_at=Now() + seconds, stage=stage, fraction=fraction)
    with database.write() as connection:
        return connection.execute(renewal.where(attempt.guard)).rowcount == 1


def succeed(database: Database, attempt: Attempt, save: Save) -> bool:
    with database.write(adds_data=True) as connection:
        if not _hold(connection, attempt):
            return False
        save(connection)
        erased.drop_from_scores(connection, attempt.job)
        return end(connection, attempt.guard, "succeeded") is not None


def fail(database: Database, attempt: Attempt, code: str, detail: str) -> bool:
    with database.write() as connection:
        if not _hold(connection, attempt):
            return False
        detail = erased.drop_from_message(connection, attempt.job, detail)
        return end(connection, attempt.guard, "failed", (code, detail)) is not None


def _hold(connection: sa.Connection, attempt: Attempt) -> bool:
    """Locks the job, so that no cancellation, erasure or upkeep can come between."""
    return bool(connection.scalar(sa.select(jobs.c.id).where(attempt.guard).with_for_update()))


def hand_back(database: Database, attempt: Attempt, queue: Queue) -> bool:
    """Queues the job again, with no crash counted."""
    with database.write() as connection:
        return connection.execute(requeue(attempt.guard).values(queue=queue)).rowcount == 1


def hand_back_all(database: Database, pool: str) -> None:
    """For a pool that shuts down, once its processes have ended."""
    running = sa.and_(jobs.c.status == "running", jobs.c.pool == pool)
    with database.write() as connection:
        rows = connection.execute(requeue(running).returning(jobs.c.tenant, jobs.c.id)).all()
    for tenant, job_id in rows:
        log("job_handed_back", job=job_id, tenant=tenant)


def recover_expired(database: Database) -> None:
    """Counts a crash for each job whose lease has run out, and queues it again or gives up."""
    expired = sa.and_(jobs.c.status == "running", jobs.c.lease_ends_at < Now())
    with database.read() as connection:
        candidates = connection.execute(sa.select(jobs.c.tenant, jobs.c.id).where(expired)).all()
    for tenant, job_id in candidates:
        this = is_job(tenant, job_id)
        so_far = sa.select(jobs.c.crashes).where(this, expired).with_for_update(skip_locked=True)
        with database.write() as connection:
            if (crashes := connection.scalar(so_far)) is None:
                continue
            if crashes + 1 < MAX_CRASHES:
                connection.execute(requeue(this).values(crashes=crashes + 1))
            else:
                end(connection, this, "failed", ("worker_crashed", _GIVEN_UP))
        log("lease_expired", level=logging.WARNING, job=job_id, tenant=tenant, crashes=crashes + 1)


_GIVEN_UP = (
    f"The worker that ran this job died or froze {MAX_CRASHES} times. The usual cause is too "
    "little memory: submit less data, or give the workers more."
)


def requeue(which: sa.ColumnElement[bool]) -> sa.Update:
    return jobs.update().where(which).values(status="queued", stage=None, fraction=None)
