"""Persons who were erased while a job ran. The job goes on, and what it stores leaves them out.

Starting it again would starve a bank whose platform forwards every deletion of an account. Only a
digest of the id is kept, and only until the job ends.
"""

import hashlib
import re
from collections.abc import Callable

import polars as pl
import sqlalchemy as sa

from ogive_engine.errors import quoted
from ogive_store.database import upsert
from ogive_store.frames import StoredFrame
from ogive_store.jobs import Job
from ogive_store.tables import erased_persons, jobs, result_chunks

PLACEHOLDER = "(erased)"
_ESCAPED = re.compile(r"""(?=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))""")
_MOST_INNER_QUOTES = 20


def spellings(person: str) -> set[str]:
    """How a message may quote an id."""
    return {quoted(person), repr(person)}


def note(connection: sa.Connection, which: sa.ColumnElement[bool], person: str) -> None:
    """Tells those of the jobs that run. One that is storing its result is waited for instead."""
    running = sa.select(jobs.c.tenant, jobs.c.id, jobs.c.attempt).where(
        which, jobs.c.status == "running"
    )
    for job in connection.execute(running.order_by(jobs.c.id).with_for_update()).all():
        for text in spellings(person):
            digest = _digest(job.id, job.attempt, text)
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
        for text in filter(is_erased, _quotations(message)):
            message = message.replace(text, PLACEHOLDER)
    return message


def _quotations(message: str) -> list[str]:
    """Wherever one begins, since a message's own apostrophes may pair with an id's quotes."""
    quotes = [at for at, sign in enumerate(message) if sign in "'\""]
    as_typed = [
        message[start : end + 1]
        for n, start in enumerate(quotes, 1)
        for end in quotes[n : n + _MOST_INNER_QUOTES + 1]
    ]
    return _ESCAPED.findall(message) + as_typed


def _test(connection: sa.Connection, job: Job) -> Callable[[str], bool] | None:
    """Of whether a quoted id was erased during this attempt. None if nobody was."""
    noted = sa.select(erased_persons.c.digest).where(
        erased_persons.c.tenant == job.tenant, erased_persons.c.job_id == job.id
    )
    digests = set(connection.scalars(noted))
    return (lambda text: _digest(job.id, job.attempt, text) in digests) if digests else None


def _digest(job_id: str, attempt: int, text: str) -> str:
    # A later attempt reads the data anew, and by then the person may have been appended again.
    return hashlib.blake2b(f"{job_id} {attempt} {text}".encode(), digest_size=16).hexdigest()
