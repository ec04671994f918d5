"""Creates, changes, finds and deletes banks."""

from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from ogive_engine.banks.log import scale_of
from ogive_engine.schema.suitability import require_suitable_model
from ogive_store import jobs, tables
from ogive_store.banks.options import BankOptions
from ogive_store.banks.tables import bank_persons, bank_sources, bank_versions, banks
from ogive_store.database import Database, Now, lock, new_id, newest_first
from ogive_store.errors import Conflict, NotFound, TooLarge, not_found
from ogive_store.formats import FORMAT, check_format

JOB_KIND = "recalibration"
MAX_BANKS = 1_000
_PERSONS_PER_DELETION = 2_000


@lru_cache(maxsize=256)
def _parsed(stored: str) -> BankOptions:
    options = from_json(stored)
    options["model"].pop("bias_correction", None)  # the first release stored it, to no effect
    return BankOptions.model_validate(options)


@dataclass(frozen=True)
class Bank:
    tenant: str
    id: str
    name: str
    format: int
    stored_options: str
    published_version: int | None
    n_versions: int
    n_persons: int
    n_items: int
    n_responses: int
    n_batches: int
    n_batches_fitted: int
    n_erasures: int
    next_run_at: float | None
    created_at: float
    n_edits: int
    n_late: int
    score_counts: str | None
    erasure_key: str | None

    @cached_property
    def options(self) -> BankOptions:
        check_format(self.format)
        return _parsed(self.stored_options)

    @property
    def key(self) -> dict[str, str]:
        """The first columns of each of its rows in other tables."""
        return {"tenant": self.tenant, "bank": self.id}

    def owns(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return sa.and_(table.c.tenant == self.tenant, table.c.bank == self.id)

    @property
    def its_jobs(self) -> sa.ColumnElement[bool]:
        job = tables.jobs.c
        return sa.and_(job.tenant == self.tenant, job.kind == JOB_KIND, job.name == self.name)

    @property
    def jobs_on_its_log(self) -> sa.ColumnElement[bool]:
        """The calibrations of copies of it."""
        job = tables.jobs.c
        sources = sa.select(bank_sources.c.dataset_id).where(self.owns(bank_sources))
        is_own = sa.exists().where(
            tables.datasets.c.tenant == job.tenant,
            tables.datasets.c.id == job.dataset_id,
            tables.datasets.c.inline,
        )
        on_a_copy = job.name == self.name, job.dataset_id.in_(sources), is_own
        return sa.and_(job.tenant == self.tenant, *on_a_copy)


_ALL = sa.select(*(banks.c[field.name.removeprefix("stored_")] for field in fields(Bank)))
# Built once: every score begins with it.
_GET = _ALL.where(banks.c.tenant == sa.bindparam("tenant"), banks.c.name == sa.bindparam("name"))


def get(connection: sa.Connection, tenant: str, name: str, *, hold: bool = False) -> Bank:
    """With `hold`, nothing else changes the bank until the caller's transaction ends."""
    query = _GET.with_for_update() if hold else _GET
    row = connection.execute(query, {"tenant": tenant, "name": name}).first()
    if row is None:
        raise not_found("bank", name)
    return Bank(*row)


def held(connection: sa.Connection, bank: Bank) -> Bank:
    """The same bank as it is now, and not a later one of its name."""
    found = get(connection, bank.tenant, bank.name, hold=True)
    if found.id != bank.id:
        raise not_found("bank", bank.name)
    return found


def window_start(bank: Bank, now: float) -> datetime | None:
    days = bank.options.window_days
    return None if days is None else datetime.fromtimestamp(now, UTC) - timedelta(days)


def page(connection: sa.Connection, tenant: str, cursor: str | None, limit: int) -> list[Bank]:
    query = newest_first(_ALL.where(banks.c.tenant == tenant), cursor, limit)
    return [Bank(*row) for row in connection.execute(query)]


def due(connection: sa.Connection, now: float) -> list[Bank]:
    query = _ALL.where(banks.c.next_run_at <= now).order_by(banks.c.next_run_at)
    return [Bank(*row) for row in connection.execute(query)]


def clock(connection: sa.Connection) -> float:
    return connection.execute(sa.select(Now())).scalar_one()


def put(
    connection: sa.Connection, tenant: str, name: str, options: BankOptions, now: float
) -> tuple[Bank, bool]:
    """The bank, and whether it is new."""
    require_suitable_model(options.model)
    lock(connection, f"banks {tenant}")
    values = {"format": FORMAT, "options": options.model_dump_json()}
    next_run_at = options.schedule and options.schedule.next_after(now)
    row = connection.execute(_GET.with_for_update(), {"tenant": tenant, "name": name}).first()
    if row is None:
        _require_room(connection, tenant)
        counts = {column.name: 0 for column in banks.c if column.name.startswith("n_")}
        identity = {"tenant": tenant, "id": new_id(), "name": name, "created_at": now}
        connection.execute(
            banks.insert(), values | counts | identity | {"next_run_at": next_run_at}
        )
        return get(connection, tenant, name), True
    bank = Bank(*row)
    _require_same_scale(connection, bank, options)
    # Sending the same schedule again must not skip a run that is due.
    is_same = options.schedule == bank.options.schedule
    change(connection, bank, **values, next_run_at=bank.next_run_at if is_same else next_run_at)
    return get(connection, tenant, name), False


def change(connection: sa.Connection, bank: Bank, **values: Any) -> None:
    connection.execute(banks.update().where(_is(bank)).values(values))


def unfinished_job(connection: sa.Connection, bank: Bank) -> str | None:
    is_unfinished = tables.jobs.c.status.in_(["queued", "running"])
    query = sa.select(tables.jobs.c.id).where(bank.its_jobs, is_unfinished)
    job_id: str | None = connection.scalar(query)
    return job_id


def delete(database: Database, tenant: str, name: str) -> None:
    """Removes the bank with its responses, versions and jobs. Uploads stay.

    In small steps, which keep no other writer waiting and need little room on a full disk.
    """
    with database.read() as connection:
        bank = get(connection, tenant, name)
    # Jobs apart, because a worker that stores a version locks its job first and the bank second.
    for step in (_delete_a_job, _delete_some_persons, _delete_a_version):
        is_left = True
        while is_left:
            with database.write() as connection:
                is_left = step(connection, bank)
    with database.write() as connection:
        held(connection, bank)
        while _delete_a_job(connection, bank):
            pass
        connection.execute(banks.delete().where(_is(bank)))


def _delete_a_job(connection: sa.Connection, bank: Bank) -> bool:
    its_own = bank.its_jobs | bank.jobs_on_its_log
    newest = connection.scalar(sa.select(sa.func.max(tables.jobs.c.id)).where(its_own))
    if newest:
        with suppress(NotFound):  # deleted meanwhile
            jobs.delete(connection, bank.tenant, newest)
    return bool(newest)


def _delete_some_persons(connection: sa.Connection, bank: Bank) -> bool:
    bank, persons = held(connection, bank), bank_persons.c
    some = sa.select(persons.id).where(bank.owns(bank_persons)).limit(_PERSONS_PER_DELETION)
    gone = bank_persons.delete().where(bank.owns(bank_persons), persons.id.in_(some))
    sizes = connection.scalars(gone.returning(persons.n_responses)).all()
    n_persons, n_responses = bank.n_persons - len(sizes), bank.n_responses - sum(sizes)
    change(connection, bank, n_persons=n_persons, n_responses=n_responses, next_run_at=None)
    return len(sizes) == _PERSONS_PER_DELETION


def _delete_a_version(connection: sa.Connection, bank: Bank) -> bool:
    """Any but the published one."""
    number, published = bank_versions.c.version, held(connection, bank).published_version
    oldest = sa.select(sa.func.min(number)).where(bank.owns(bank_versions), number != published)
    gone = bank_versions.delete().where(bank.owns(bank_versions), number.in_(oldest))
    return bool(connection.execute(gone).rowcount)


def _is(bank: Bank) -> sa.ColumnElement[bool]:
    return sa.and_(banks.c.tenant == bank.tenant, banks.c.id == bank.id)


def _require_room(connection: sa.Connection, tenant: str) -> None:
    count = sa.select(sa.func.count()).where(banks.c.tenant == tenant)
    if connection.execute(count).scalar_one() >= MAX_BANKS:
        raise TooLarge("too_many_banks", f"You have {MAX_BANKS:,} banks, the limit. Delete some.")


def _require_same_scale(connection: sa.Connection, bank: Bank, options: BankOptions) -> None:
    old, new = scale_of(bank.options.model), scale_of(options.model)
    if old != new and (bank.n_versions or unfinished_job(connection, bank)):
        raise Conflict(
            "model_fixed",
            f"The bank {bank.name!r} has been calibrated as {old}, so its model's `type` "
            "and `link` cannot change. Make another bank for another model.",
        )
