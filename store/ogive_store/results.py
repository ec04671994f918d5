"""A result is stored as the JSON that clients get, with its persons and curves beside it."""

from typing import TypeVar

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, TypeAdapter

from ogive_store.attempts import Save
from ogive_store.banks import slimming, versions
from ogive_store.errors import not_found
from ogive_store.formats import FORMAT, check_format
from ogive_store.frames import StoredFrame
from ogive_store.jobs import Job
from ogive_store.tables import result_chunks, results

R = TypeVar("R", bound=BaseModel)


def saver(job: Job, result: BaseModel, remainder: bytes | None = None) -> Save:
    """Encodes a result now, so that the transaction that stores it is short.

    Given its `remainder`, the rest of the result is read from its bank's version.
    """
    row = {
        "tenant": job.tenant,
        "job_id": job.id,
        "format": FORMAT,
        "document": remainder or result.__pydantic_serializer__.to_json(result),
    }
    chunks = [
        chunk
        for part, frame in result
        if isinstance(frame, pl.DataFrame)
        for chunk in stored_frame(job, part).rows_for(frame)
    ]

    def save(connection: sa.Connection) -> None:
        connection.execute(results.insert(), row)
        if chunks:
            connection.execute(result_chunks.insert(), chunks)

    return save


def stored_frame(job: Job, part: str) -> StoredFrame:
    """`part` names a field of the result that holds a frame, such as `persons`."""
    return StoredFrame(result_chunks, job.tenant, job.id, part)


# Built once: clients poll with it.
_DOCUMENT = sa.select(results.c.format, results.c.document).where(
    results.c.tenant == sa.bindparam("tenant"), results.c.job_id == sa.bindparam("id")
)


def document(connection: sa.Connection, job: Job) -> bytes:
    row = connection.execute(_DOCUMENT, {"tenant": job.tenant, "id": job.id}).first()
    if row is None:
        raise not_found("job", job.id)
    check_format(row.format)
    stored = bytes(row.document)
    return stored if slimming.is_whole(stored) else versions.result_of(connection, job, stored)


def load(connection: sa.Connection, job: Job, shape: TypeAdapter[R]) -> R:
    """The whole result as the engine returned it, frames included."""
    chunks = result_chunks.c
    parts = connection.scalars(
        sa.select(chunks.part).where(chunks.tenant == job.tenant, chunks.owner == job.id).distinct()
    ).all()
    frames = {part: stored_frame(job, part).read(connection) for part in parts}
    return shape.validate_json(document(connection, job)).model_copy(update=frames)
