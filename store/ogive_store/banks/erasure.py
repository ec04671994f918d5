"""Removes a person from a bank, from the datasets that were appended to it, and from their jobs.

The data go first and the results last. A job that read the data earlier has by then either stored
its result, which is rewritten, or is told to leave the person out. Each step may be repeated, so an
erasure that was cut short is completed by asking again.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import polars as pl
import sqlalchemy as sa
from pydantic import Field
from pydantic_core import from_json, to_json

from ogive_engine.schema.base import Record
from ogive_store import attempts, datasets, erased, tables
from ogive_store.banks import catalog, tombstones
from ogive_store.banks.catalog import Bank
from ogive_store.banks.items import in_parts
from ogive_store.banks.tables import bank_persons, bank_sources
from ogive_store.database import Database
from ogive_store.errors import NotFound
from ogive_store.frames import StoredFrame
from ogive_store.jobs import is_job

_job = tables.jobs.c

Write = Callable[[sa.Connection], None]


class Erased(Record):
    """All are 0 for a person who is unknown, or was erased before."""

    n_responses: int = Field(description="In the bank's log.")
    n_datasets: int
    n_jobs: int = Field(description="Whose results had scored the person.")


def erase(database: Database, tenant: str, name: str, person: str) -> Erased:
    with database.read() as connection:
        bank = catalog.get(connection, tenant, name)
    # The person's id in each dataset that may hold them, and has been dealt with.
    own_ids: dict[str, str] = {}
    n_datasets = 0
    while True:
        with database.write() as connection:
            bank = catalog.held(connection, bank)
            # Asked again each time: an append may have begun meanwhile.
            sources = _sources(connection, bank, person)
            if sources == own_ids:
                n_responses = _from_log(connection, bank, person)
                break
        for dataset_id in sources.keys() - own_ids.keys():
            with suppress(NotFound):  # deleted since
                n_datasets += _from_dataset(database, tenant, dataset_id, sources[dataset_id])
        own_ids = sources

    n_jobs = _from_jobs(database, tenant, bank.its_jobs, person)
    holders: dict[str, list[str]] = defaultdict(list)
    for dataset_id, own_id in own_ids.items():
        holders[own_id].append(dataset_id)
    for own_id, dataset_ids in holders.items():
        for some in in_parts(dataset_ids):
            n_jobs += _from_jobs(database, tenant, _job.dataset_id.in_(some), own_id)
    return Erased(n_responses=n_responses, n_datasets=n_datasets, n_jobs=n_jobs)


def _sources(connection: sa.Connection, bank: Bank, person: str) -> dict[str, str]:
    return {
        source.dataset_id: person.removeprefix(source.prefix)
        for source in connection.execute(bank_sources.select().where(bank.owns(bank_sources)))
        if person.startswith(source.prefix)
    }


def _from_log(connection: sa.Connection, bank: Bank, person: str) -> int:
    tombstones.leave(connection, bank, person)
    gone = bank_persons.delete().where(bank.owns(bank_persons), bank_persons.c.id == person)
    n_responses = connection.scalar(gone.returning(bank_persons.c.n_responses)) or 0
    catalog.change(
        connection,
        bank,
        n_persons=bank.n_persons - bool(n_responses),
        n_responses=bank.n_responses - n_responses,
        n_erasures=bank.n_erasures + 1,
    )
    return n_responses


def _from_dataset(database: Database, tenant: str, dataset_id: str, person: str) -> bool:
    def without(snapshot: sa.Connection, at: int) -> Write:
        dataset, number = datasets.load(snapshot, tenant, dataset_id), pl.col("person")
        cells = dataset.cells.filter(number != at).with_columns(
            number - (number > at).cast(pl.UInt32)
        )
        n_repeats = int(cells["repeat"].sum()) if "repeat" in cells else 0
        sizes = {
            "n_persons": len(dataset.persons) - 1,
            "n_responses": len(cells) - n_repeats,
            "n_repeats": n_repeats,
        }
        summary = dataset.summary.model_copy(update=sizes).model_dump_json()
        stored = datasets.stored_frame(tenant, dataset_id, "cells")
        chunks = list(stored.rows_for(cells))

        def write(connection: sa.Connection) -> None:
            stored.replace(connection, chunks)
            this = tables.datasets.c.tenant == tenant, tables.datasets.c.id == dataset_id
            connection.execute(tables.datasets.update().where(*this).values(summary=summary))
            # A job may not exclude a person whom its dataset lacks.
            on_it = sa.and_(_job.tenant == tenant, _job.dataset_id == dataset_id)
            _from_texts(connection, on_it, person)

        return write

    persons = datasets.stored_frame(tenant, dataset_id, "persons")
    return _from_frame(database, tables.datasets, persons, person, without)


def _from_jobs(database: Database, tenant: str, which: sa.ColumnElement[bool], person: str) -> int:
    which = sa.and_(_job.tenant == tenant, which)
    with database.write() as connection:
        erased.note(connection, which, person)
        job_ids = _from_texts(connection, which, person)
    stored = (StoredFrame(tables.result_chunks, tenant, job_id, "persons") for job_id in job_ids)
    return sum(_from_frame(database, tables.jobs, persons, person) for persons in stored)


def _from_texts(connection: sa.Connection, which: sa.ColumnElement[bool], person: str) -> list[str]:
    """Takes the id out of the jobs' requests and errors, and lists the jobs."""
    found = connection.execute(tables.jobs.select().where(which)).all()
    for job in found:
        this = is_job(job.tenant, job.id)
        detail = job.error_detail
        for text in erased.spellings(person):
            detail = detail and detail.replace(text, erased.PLACEHOLDER)
        if detail != job.error_detail:
            connection.execute(tables.jobs.update().where(this).values(error_detail=detail))
        request = from_json(job.request)
        if person in request.get("exclude_persons", ()):
            request["exclude_persons"] = [i for i in request["exclude_persons"] if i != person]
            changed = tables.jobs.update().where(this).values(request=to_json(request).decode())
            connection.execute(changed)
            connection.execute(attempts.requeue(sa.and_(this, _job.status == "running")))
    return [job.id for job in found]


def _from_frame(
    database: Database,
    owners: sa.Table,
    stored: StoredFrame,
    person: str,
    prepare_rest: Callable[[sa.Connection, int], Write] | None = None,
) -> bool:
    """Drops the person's row, along with what `prepare_rest` writes given the row's number.

    All is read and encoded before the transaction, which on SQLite keeps other writers waiting.
    """
    owner = sa.select(owners.c.id).where(
        owners.c.tenant == stored.tenant, owners.c.id == stored.owner
    )
    while True:
        with database.snapshot() as snapshot:
            persons = stored.read(snapshot)
            if persons is None or (at := persons["id"].index_of(person)) is None:
                return False
            chunks = list(stored.rows_for(persons.filter(pl.col("id") != person)))
            write_rest = prepare_rest(snapshot, at) if prepare_rest else None
        with database.write() as connection:
            connection.execute(owner.with_for_update())
            # Or else another erasure, or a deletion, came between.
            if stored.n_rows(connection) == len(persons):
                stored.replace(connection, chunks)
                if write_rest:
                    write_rest(connection)
                return True
