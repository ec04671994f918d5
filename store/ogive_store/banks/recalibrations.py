"""Starts a bank's next version: on request, on schedule, or from given parameters."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa
from pydantic import Field

from ogive_engine.banks.log import ticks
from ogive_engine.costs import Size
from ogive_engine.read.inline import Time
from ogive_engine.schema.banks import AbilityPrior, GivenItem
from ogive_engine.schema.base import Options
from ogive_engine.schema.request import CalibrationRequest
from ogive_store import calibrations, jobs
from ogive_store.banks import catalog, items, responses, versions
from ogive_store.banks.catalog import Bank
from ogive_store.database import Database
from ogive_store.errors import Conflict, NotFound, QueueFull, TooLarge
from ogive_store.idempotency import Idempotency
from ogive_store.logs import log
from ogive_store.settings import Settings


class RecalibrationOrder(Options):
    since: Time | None = Field(
        None, description="Where the window begins. Left out: `window_days` ago, if that is set."
    )


def submit(
    database: Database,
    settings: Settings,
    tenant: str,
    name: str,
    order: RecalibrationOrder,
    once: Idempotency | None = None,
) -> jobs.Job:
    with database.write() as connection:
        bank = catalog.get(connection, tenant, name, hold=True)
        if earlier := jobs.repeated(connection, tenant, once):
            return earlier
        _require_idle(connection, bank)
        if not bank.n_responses:
            raise Conflict("empty_bank", f"The bank {name!r} has no responses. Append some first.")
        since = order.since or catalog.window_start(bank, catalog.clock(connection))
        return _queue(
            connection, settings, bank, since, _lane(connection, settings, bank, since), once
        )


def start_due_runs(database: Database, settings: Settings, now: float | None = None) -> None:
    """The chore that follows the schedules. One run makes up for all that were missed."""
    with database.read() as connection:
        now = catalog.clock(connection) if now is None else now
        due = [
            bank
            for bank in catalog.due(connection, now)
            if not catalog.unfinished_job(connection, bank)
        ]
    for bank in due:
        # With a full queue the run stays due, as it does while the last one has not ended.
        with suppress(NotFound, QueueFull), database.write() as connection:
            _start_if_due(connection, settings, catalog.held(connection, bank), now)


def start_from_parameters(
    database: Database, bank: Bank, given: Mapping[str, GivenItem], prior: AbilityPrior | None
) -> int:
    """Publishes them, and gives their version."""
    from ogive_engine.banks.given import start_from

    items.check_ids(given)
    with database.read() as connection:
        rules = items.rules(connection, bank)
    model, version = bank.options.model, bank.n_versions + 1
    encoded = versions.encode(*start_from(model, given, prior, rules=rules, version=version))
    with database.write(adds_data=True) as connection:
        current = catalog.held(connection, bank)
        _require_idle(connection, current)
        if current.published_version or (current.n_versions + 1, current.options.model) != (
            version,
            model,
        ):
            raise Conflict(
                "scale_is_set",
                f"The bank {bank.name!r} already has a scale. Give parameters to a new bank, "
                "before its first recalibration.",
            )
        items.register(connection, current, list(given))
        versions.add(connection, current, encoded)
    return version


def _start_if_due(connection: sa.Connection, settings: Settings, bank: Bank, now: float) -> None:
    schedule = bank.options.schedule
    # Asked again with the bank held: another process may have been quicker.
    if schedule is None or bank.next_run_at is None or bank.next_run_at > now:
        return
    if catalog.unfinished_job(connection, bank):
        return
    catalog.change(connection, bank, next_run_at=schedule.next_after(now))
    if bank.n_batches == bank.n_batches_fitted:
        return
    since, lane = catalog.window_start(bank, now), "long"
    # Nobody would see a refusal, so a run that looks too large is left to fail as a job.
    with suppress(TooLarge):
        lane = _lane(connection, settings, bank, since)
    job = _queue(connection, settings, bank, since, lane)  # type: ignore[arg-type]
    log("job_scheduled", job=job.id, tenant=bank.tenant, queue=job.queue)


def _require_idle(connection: sa.Connection, bank: Bank) -> None:
    if job_id := catalog.unfinished_job(connection, bank):
        raise Conflict(
            "bank_busy",
            f"Job {job_id} is recalibrating the bank {bank.name!r}. Wait for it, or cancel it.",
        )


def _lane(
    connection: sa.Connection, settings: Settings, bank: Bank, since: datetime | None
) -> jobs.Queue:
    n_persons, n_responses = responses.size_since(connection, bank, ticks(since))
    request = CalibrationRequest(model=bank.options.model)
    size = Size(n_persons, bank.n_items, n_responses, has_order=True)
    return calibrations.queue_for(settings, size, request)


def _queue(
    connection: sa.Connection,
    settings: Settings,
    bank: Bank,
    since: datetime | None,
    lane: jobs.Queue,
    once: Idempotency | None = None,
) -> jobs.Job:
    return jobs.submit(
        connection,
        settings,
        bank.tenant,
        kind=catalog.JOB_KIND,
        request=RecalibrationOrder(since=since),
        model=bank.options.model.type,
        queue=lane,
        name=bank.name,
        once=once,
    )
