"""Stores, reads and removes datasets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ogive_engine.read.dataset import Dataset, DatasetSummary
from ogive_store import idempotency
from ogive_store.database import Database, Now, newest_first
from ogive_store.errors import Conflict, not_found
from ogive_store.formats import FORMAT, check_format
from ogive_store.frames import StoredFrame
from ogive_store.idempotency import Idempotency
from ogive_store.tables import dataset_chunks, datasets, jobs

PARTS = ("persons", "items", "cells")
# Compressed. Each commit waits for the disk, so a file of ordinary size should need only one.
BYTES_PER_COMMIT = 2**19


@dataclass(frozen=True)
class DatasetInfo:
    id: str
    name: str | None
    created_at: float
    summary: DatasetSummary


def add(
    connection: sa.Connection, tenant: str, dataset_id: str, dataset: Dataset, name: str | None
) -> None:
    """Stores a small dataset in the caller's transaction. One with no name is a job's own."""
    connection.execute(_new_row(tenant, dataset_id, dataset, name).values(ready=True))
    connection.execute(dataset_chunks.insert(), list(_chunks(tenant, dataset_id, dataset)))


def save(
    database: Database,
    tenant: str,
    dataset_id: str,
    dataset: Dataset,
    name: str | None,
    once: Idempotency | None = None,
) -> str:
    """Stores a dataset of any size, in transactions so short that other requests never wait.

    Gives its id, or that of a twin with the same idempotency key that was quicker.
    """
    pending: list[sa.Executable] = [_new_row(tenant, dataset_id, dataset, name).values(ready=False)]
    n_bytes = 0
    for chunk in _chunks(tenant, dataset_id, dataset):
        pending.append(dataset_chunks.insert().values(chunk))
        n_bytes += len(chunk["data"])
        if n_bytes >= BYTES_PER_COMMIT:
            with database.write(adds_data=True) as connection:
                _execute(connection, pending)
            pending, n_bytes = [], 0
    mark_ready = datasets.update().where(_is(tenant, dataset_id)).values(ready=True)
    with database.write(adds_data=True) as connection:
        if not (twin := repeated(connection, tenant, once)):
            _execute(connection, [*pending, mark_ready.values(idempotency.columns(once))])
            return dataset_id
    purge(database, tenant, dataset_id)
    return twin


def repeated(connection: sa.Connection, tenant: str, once: Idempotency | None) -> str | None:
    """The id of the dataset that this key uploaded, if any."""
    return idempotency.earlier(connection, datasets, tenant, once)


def get(
    connection: sa.Connection, tenant: str, dataset_id: str, *, hold: bool = False
) -> DatasetInfo:
    """With `hold`, the dataset cannot be deleted until the caller's transaction ends."""
    query = _visible(tenant).where(datasets.c.id == dataset_id)
    row = connection.execute(query.with_for_update(read=True) if hold else query).first()
    if row is None:
        raise not_found("dataset", dataset_id)
    return _info(row)


def page(
    connection: sa.Connection, tenant: str, cursor: str | None, limit: int
) -> list[DatasetInfo]:
    query = newest_first(_visible(tenant).where(~datasets.c.inline), cursor, limit)
    return [_info(row) for row in connection.execute(query)]


def stored_frame(tenant: str, dataset_id: str, part: str) -> StoredFrame:
    return StoredFrame(dataset_chunks, tenant, dataset_id, part)


def load(snapshot: sa.Connection, tenant: str, dataset_id: str) -> Dataset:
    """From `Database.snapshot`: an erasure renumbers the persons, so chunks must not be mixed."""
    summary = get(snapshot, tenant, dataset_id).summary
    persons, items, cells = (
        stored_frame(tenant, dataset_id, part).read(snapshot) for part in PARTS
    )
    if persons is None or items is None or cells is None:
        raise not_found("dataset", dataset_id)
    return Dataset(summary, persons, items, cells)


def is_used(connection: sa.Connection, tenant: str, dataset_id: str) -> bool:
    return connection.scalar(_jobs_on(tenant, dataset_id).limit(1)) is not None


def delete(database: Database, tenant: str, dataset_id: str) -> None:
    with database.write() as connection:
        # Hidden first, which waits for any job that is just being submitted on it.
        hide = datasets.update().where(_is(tenant, dataset_id), datasets.c.ready)
        if not connection.execute(hide.values(ready=False, idempotency_key=None)).rowcount:
            raise not_found("dataset", dataset_id)
        unfinished = _jobs_on(tenant, dataset_id).where(jobs.c.finished_at.is_(None))
        if job_id := connection.scalar(unfinished.limit(1)):
            raise Conflict(
                "dataset_in_use",
                f"Job {job_id} still needs this dataset. Cancel the job, or wait for it to end.",
            )
    purge(database, tenant, dataset_id)


def purge(database: Database, tenant: str, dataset_id: str) -> None:
    """Removes a dataset whatever its state, chunk by chunk as it was written."""
    chunks = dataset_chunks.c
    mine = sa.and_(chunks.tenant == tenant, chunks.owner == dataset_id)
    with database.read() as connection:
        places = connection.execute(
            sa.select(chunks.part, chunks.first_row).where(mine, chunks.first_row > 0)
        ).all()
    for part, first_row in places:
        with database.write() as connection:
            connection.execute(
                dataset_chunks.delete().where(
                    mine, chunks.part == part, chunks.first_row == first_row
                )
            )
    with database.write() as connection:
        connection.execute(datasets.delete().where(_is(tenant, dataset_id)))


def drop_if_orphaned(connection: sa.Connection, tenant: str, dataset_id: str) -> None:
    """Removes inline data once no job refers to it."""
    inline = sa.and_(_is(tenant, dataset_id), datasets.c.inline)
    if connection.scalar(sa.select(datasets.c.id).where(inline).with_for_update()):
        connection.execute(datasets.delete().where(inline, ~_jobs_on(tenant, dataset_id).exists()))


def older_than(connection: sa.Connection, seconds: float, *, ready: bool) -> list[tuple[str, str]]:
    """Tenant and id of the uploads of this age that no unfinished job needs."""
    needed = sa.exists().where(
        jobs.c.tenant == datasets.c.tenant,
        jobs.c.dataset_id == datasets.c.id,
        jobs.c.finished_at.is_(None),
    )
    query = sa.select(datasets.c.tenant, datasets.c.id).where(
        datasets.c.ready == ready,
        datasets.c.created_at < Now() - seconds,
        ~(datasets.c.inline & datasets.c.ready),
        ~needed,
    )
    return [(tenant, dataset_id) for tenant, dataset_id in connection.execute(query.limit(100))]


def _is(tenant: str, dataset_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(datasets.c.tenant == tenant, datasets.c.id == dataset_id)


def _visible(tenant: str) -> sa.Select[Any]:
    return datasets.select().where(datasets.c.tenant == tenant, datasets.c.ready)


def _jobs_on(tenant: str, dataset_id: str) -> sa.Select[Any]:
    return sa.select(jobs.c.id).where(jobs.c.tenant == tenant, jobs.c.dataset_id == dataset_id)


def _new_row(tenant: str, dataset_id: str, dataset: Dataset, name: str | None) -> sa.Insert:
    return datasets.insert().values(
        tenant=tenant,
        id=dataset_id,
        name=name,
        inline=name is None,
        format=FORMAT,
        summary=dataset.summary.model_dump_json(),
        created_at=Now(),
    )


def _chunks(tenant: str, dataset_id: str, dataset: Dataset) -> Iterator[dict[str, Any]]:
    for part in PARTS:
        yield from stored_frame(tenant, dataset_id, part).rows_for(getattr(dataset, part))


def _execute(connection: sa.Connection, statements: list[sa.Executable]) -> None:
    for statement in statements:
        connection.execute(statement)


def _info(row: sa.Row[Any]) -> DatasetInfo:
    check_format(row.format)
    summary = DatasetSummary.model_validate_json(row.summary)
    return DatasetInfo(row.id, row.name, row.created_at, summary)
