"""Figures about the jobs of all tenants together, for the metrics."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ogive_store.database import Now, upsert
from ogive_store.tables import job_totals, jobs

# Upper bounds of the buckets of run time, in seconds. Stored rows refer to them by position.
BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000, float("inf"))


def count(connection: sa.Connection, kind: str, status: str, seconds: float) -> None:
    connection.execute(
        upsert(connection, job_totals)
        .values(
            kind=kind, status=status, bucket=bisect_left(BUCKETS, seconds), jobs=1, seconds=seconds
        )
        .on_conflict_do_update(
            index_elements=list(job_totals.primary_key),
            set_={"jobs": job_totals.c.jobs + 1, "seconds": job_totals.c.seconds + seconds},
        )
    )


def ended(connection: sa.Connection) -> Sequence[sa.Row[Any]]:
    return connection.execute(job_totals.select()).all()


def unfinished(connection: sa.Connection) -> dict[tuple[str, str], tuple[int, float]]:
    """For each status and queue: how many jobs, and the age of the oldest in seconds."""
    rows = connection.execute(
        sa.select(
            jobs.c.status, jobs.c.queue, sa.func.count(), Now() - sa.func.min(jobs.c.created_at)
        )
        .where(jobs.c.status.in_(["queued", "running"]))
        .group_by(jobs.c.status, jobs.c.queue)
    )
    return {(status, queue): (n_jobs, age) for status, queue, n_jobs, age in rows}
