"""Admits calibration jobs: checks their size, picks their queue and stores them with their data."""

import sqlalchemy as sa
from pydantic import Field

from ogive_engine import costs
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.request import CalibrationRequest
from ogive_engine.schema.suitability import require_suitable
from ogive_store import datasets, jobs, tables
from ogive_store.database import Database, new_id
from ogive_store.errors import TooLarge
from ogive_store.idempotency import Idempotency
from ogive_store.settings import MIB, Settings

KIND = "calibration"


class CalibrationOrder(CalibrationRequest):
    """What is stored of a job's request: everything but the data."""

    exclude_items: list[str] = Field(default_factory=list, description="Ids to leave out.")
    exclude_persons: list[str] = Field(default_factory=list, description="Ids to leave out.")


def submit(
    database: Database,
    settings: Settings,
    tenant: str,
    order: CalibrationOrder,
    data: str | Dataset,
    once: Idempotency | None = None,
) -> jobs.Job:
    """`data` is a stored dataset's id, or inline data. All is stored, or nothing."""
    require_suitable(order)
    with database.write(adds_data=True) as connection:
        if earlier := jobs.repeated(connection, tenant, once):
            return earlier
        if isinstance(data, str):
            stored = datasets.get(connection, tenant, data, hold=True)
            dataset_id, name, summary = stored.id, stored.name, stored.summary
        else:
            dataset_id, name, summary = new_id(), None, data.summary
            datasets.add(connection, tenant, dataset_id, data, name)
        return jobs.submit(
            connection,
            settings,
            tenant,
            kind=KIND,
            request=order,
            model=order.model.type,
            queue=queue_for(settings, summary.size, order),
            name=name,
            dataset_id=dataset_id,
            once=once,
        )


def order_of(connection: sa.Connection, job: jobs.Job) -> CalibrationOrder:
    query = sa.select(tables.jobs.c.request).where(jobs.is_job(job.tenant, job.id))
    return CalibrationOrder.model_validate_json(connection.execute(query).scalar_one())


def queue_for(settings: Settings, size: costs.Size, request: CalibrationRequest) -> jobs.Queue:
    """Refuses a job that would not fit in memory."""
    needed = costs.estimated_bytes(size, request) / MIB
    # Celery's workers are in other containers than this process.
    allowed = settings.memory_mb if settings.embedded else settings.max_memory_mb
    if needed > allowed:
        n_persons, n_items, n_responses = size[:3]
        raise TooLarge(
            "job_too_large",
            f"{n_responses:,} responses of {n_persons:,} persons to {n_items:,} items need about "
            f"{needed:,.0f} MiB, and a job may use {allowed:,.0f} (OGIVE_MAX_MEMORY_MB, or less "
            "in a small container). Submit a sample of the persons, or have the limit raised.",
        )
    seconds = costs.estimated_seconds(size, request)
    # The estimate is rough, and a job that outstays the short queue has to start again.
    return "short" if 3 * seconds < settings.short_job_seconds else "long"
