"""Removes a person from a bank, from the datasets that were appended to it, and from their jobs.

The data go first and the results last. A job that read the data earlier has by then either stored
its result, which is rewritten, or is sent back to the queue and can store nothing. Each step may be
repeated, so an erasure that was cut short is completed by asking again.
"""

from collections import defaultdict
from contextlib import suppress

import polars as pl
import sqlalchemy as sa
from pydantic_core import from_json, to_json

from ogive_store import attempts, datasets, tables
from ogive_store.banks import catalog
from ogive_store.banks.catalog import Bank
from ogive_store.banks.items import in_parts
from ogive_store.banks.tables import bank_persons, bank_sources
from ogive_store.database import Database, lock
from ogive_store.errors import NotFound
from ogive_store.frames import StoredFrame
from ogive_store.jobs import is_job

_job = tables.jobs.c


def erase(database: Database, tenant: str, name: str, person: str) -> None:
    with database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        sources = connection.execute(bank_sources.select().where(bank.owns(bank_sources))).all()
    # The datasets that may hold the person, by the id that the person has in them.
    holders: dict[str, list[str]] = defaultdict(list)
    for source in sources:
        if person.startswith(source.prefix):
            own_id = person.removeprefix(source.prefix)
            holders[own_id].append(source.dataset_id)
            with suppress(NotFound):  # deleted since
                _from_dataset(database, tenant, source.dataset_id, own_id)
    with database.write() as connection:
        _from_log(connection, catalog.held(connection, bank), person)

    _from_jobs(database, tenant, bank.its_jobs, person)
    for own_id, dataset_ids in holders.items():
        for some in in_parts(dataset_ids):
            _from_jobs(database, tenant, _job.dataset_id.in_(some), own_id)


def _from_jobs(database: Database, tenant: str, which: sa.ColumnElement[bool], person: str) -> None:
    with database.write() as connection:
        job_ids = _restart(connection, sa.and_(_job.tenant == tenant, which), person)
    for job_id in job_ids:
        _from_scores(database, StoredFrame(tables.result_chunks, tenant, job_id, "persons"), person)


def _from_log(connection: sa.Connection, bank: Bank, person: str) -> None:
    gone = bank_persons.delete().where(bank.owns(bank_persons), bank_persons.c.id == person)
    n_responses = connection.scalar(gone.returning(bank_persons.c.n_responses)) or 0
    catalog.change(
        connection,
        bank,
        n_persons=bank.n_persons - bool(n_responses),
        n_responses=bank.n_responses - n_responses,
        n_erasures=bank.n_erasures + 1,
    )


def _from_dataset(database: Database, tenant: str, dataset_id: str, person: str) -> None:
    with database.write() as connection:
        lock(connection, f"erase {tenant}")
        datasets.get(connection, tenant, dataset_id, hold=True)
        listed = datasets.stored_frame(tenant, dataset_id, "persons").read(connection)
        if listed is None or (at := listed["id"].index_of(person)) is None:
            return
        dataset = datasets.load(connection, tenant, dataset_id)
        number = pl.col("person")
        cells = dataset.cells.filter(number != at).with_columns(
            number - (number > at).cast(pl.UInt32)
        )
        persons = dataset.persons.filter(pl.col("id") != person)
        _rewrite(connection, datasets.stored_frame(tenant, dataset_id, "cells"), cells)
        _rewrite(connection, datasets.stored_frame(tenant, dataset_id, "persons"), persons)
        n_repeats = int(cells["repeat"].sum()) if "repeat" in cells else 0
        sizes = {
            "n_persons": len(persons),
            "n_responses": len(cells) - n_repeats,
            "n_repeats": n_repeats,
        }
        connection.execute(
            tables.datasets.update()
            .where(tables.datasets.c.tenant == tenant, tables.datasets.c.id == dataset_id)
            .values(summary=dataset.summary.model_copy(update=sizes).model_dump_json())
        )
        # A job that is reading the dataset just now could get parts of both forms.
        _restart(connection, sa.and_(_job.tenant == tenant, _job.dataset_id == dataset_id), person)


def _restart(connection: sa.Connection, which: sa.ColumnElement[bool], person: str) -> list[str]:
    """Queues those of the jobs that run again, takes the id out of their texts, and lists all."""
    connection.execute(attempts.requeue(sa.and_(which, _job.status == "running")))
    found = connection.execute(tables.jobs.select().where(which)).all()
    for job in found:
        changes = {}
        if job.error_detail and repr(person) in job.error_detail:
            changes["error_detail"] = job.error_detail.replace(repr(person), "(erased)")
        request = from_json(job.request)
        if person in request.get("exclude_persons", ()):
            request["exclude_persons"] = [i for i in request["exclude_persons"] if i != person]
            changes["request"] = to_json(request).decode()
        if changes:
            connection.execute(tables.jobs.update().where(is_job(job.tenant, job.id)), changes)
    return [job.id for job in found]


def _from_scores(database: Database, stored: StoredFrame, person: str) -> None:
    with database.write() as connection:
        lock(connection, f"erase {stored.tenant}")
        # Held, so that the job is not deleted between the two halves of the rewriting.
        owner = sa.select(_job.id).where(is_job(stored.tenant, stored.owner))
        connection.execute(owner.with_for_update(read=True))
        if (persons := stored.read(connection)) is not None and person in persons["id"]:
            _rewrite(connection, stored, persons.filter(pl.col("id") != person))


def _rewrite(connection: sa.Connection, stored: StoredFrame, frame: pl.DataFrame) -> None:
    connection.execute(stored.table.delete().where(stored.mine))
    connection.execute(stored.table.insert(), list(stored.rows_for(frame)))
