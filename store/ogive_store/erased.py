"""Persons who were erased while a job ran. The job goes on, and what it stores leaves them out.

Starting it again would starve a bank whose platform forwards every deletion of an account. Only a
digest of the id is kept, and only until the job ends.
"""

import hashlib
import re
from collections.abc import Callable

import polars as pl
import sqlalchemy as sa

from ogive_store.database import upsert
from ogive_store.frames import StoredFrame
from ogive_store.jobs import Job
from ogive_store.tables import erased_persons, jobs, result_chunks

PLACEHOLDER = "(erased)"
# Wherever one begins, since a message's own apostrophes may pair with an id's quotes.
_QUOTED = re.compile(r"""(?=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))""")


def note(connection: sa.Connection, which: sa.ColumnElement[bool], person: str) -> None:
    """Tells those of the jobs that run. One that is storing its result is waited for instead."""
    running = sa.select(jobs.c.tenant, jobs.c.id, jobs.c.attempt).where(
        which, jobs.c.status == "running"
    )
    for job in connection.execute(running.order_by(jobs.c.id).with_for_update()).all():
        digest = _digest(job.id, job.attempt, repr(person))
        row = {"tenant": job.tenant, "job_id": job.id, "digest": digest}
        connection.execute(upsert(connection, erased_persons).on_conflict_do_nothing(), row)


def drop_from_scores(connection: sa.Connection, job: Job) -> None:
    """In the transaction that stores them, which holds the job."""
    stored = StoredFrame(result_chunks, job.tenant, job.id, "persons")
    if (is_erased := _test(connection, job)) and (persons := stored.read(connection)) is not None:
        gone = pl.Series([is_erased(repr(person)) for person in persons["id"]], dtype=pl.Boolean)
        if gone.any():
            stored.replace(connection, list(stored.rows_for(persons.filter(~gone))))


def drop_from_message(connection: sa.Connection, job: Job, message: str) -> str:
    """Hold the job."""
    if is_erased := _test(connection, job):
        for quoted in filter(is_erased, _QUOTED.findall(message)):
            message = message.replace(quoted, PLACEHOLDER)
    return message


def _test(connection: sa.Connection, job: Job) -> Callable[[str], bool] | None:
    """Of whether a quoted id was erased during this attempt. None if nobody was."""
    noted = sa.select(erased_persons.c.digest).where(
        erased_persons.c.tenant == job.tenant, erased_persons.c.job_id == job.id
    )
    digests = set(connection.scalars(noted))
    return (lambda quoted: _digest(job.id, job.attempt, quoted) in digests) if digests else None


def _digest(job_id: str, attempt: int, quoted: str) -> str:
    # A later attempt reads the data anew, and by then the person may have been appended again.
    return hashlib.blake2b(f"{job_id} {attempt} {quoted}".encode(), digest_size=16).hexdigest()
