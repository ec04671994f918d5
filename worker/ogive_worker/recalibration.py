"""The job that makes a bank's next version."""

import polars as pl
import sqlalchemy as sa

from ogive_engine.banks.log import ticks
from ogive_engine.progress import Progress
from ogive_engine.schema.base import Notice
from ogive_store import results
from ogive_store.attempts import Attempt, Save
from ogive_store.banks import catalog, items, responses, versions
from ogive_store.banks.recalibrations import RecalibrationOrder
from ogive_store.database import Database

# How many earlier versions a result's history shows.
_HISTORY = 30
_OVERTAKEN = Notice(
    code="overtaken",
    message="Another version was published while this one was being fitted, and this one does not "
    "build on it. Recalibrate again, or publish this one.",
)


def recalibrate_bank(database: Database, attempt: Attempt, progress: Progress) -> Save:
    from ogive_engine.link.recalibration import recalibrate

    job, since = attempt.job, RecalibrationOrder.model_validate_json(attempt.request).since
    assert job.name is not None
    progress("reading", 0)
    with database.read() as connection:
        bank = catalog.get(connection, job.tenant, job.name)
        packed = responses.packed_since(connection, bank, ticks(since))
        log = responses.as_log(packed, items.ids_by_number(connection, bank), bank.n_batches)
        del packed
        rules, based_on = items.rules(connection, bank), bank.published_version
        published = None if based_on is None else versions.scale(connection, bank, based_on)
        history = versions.history(connection, bank, _HISTORY)
    result, scale = recalibrate(
        log,
        bank.options.model,
        published,
        since=since,
        rules=rules,
        gate=bank.options.gate,
        scoring=bank.options.scoring,
        # Nothing else adds a version while this job is unfinished.
        version=bank.n_versions + 1,
        progress=progress,
    )
    progress("storing", 0)
    assert result.history is not None
    result = result.model_copy(update={"history": pl.concat([history, result.history])})
    ready = versions.encode(result, scale), results.saver(job, result)

    def save(connection: sa.Connection) -> None:
        current, (version, save_result) = catalog.held(connection, bank), ready
        if current.published_version != based_on:
            held = result.model_copy(
                update={"published": False, "held": [*result.held, _OVERTAKEN]}
            )
            version, save_result = versions.encode(held, scale), results.saver(job, held)
        versions.add(connection, current, version, job.id, based_on)
        catalog.change(connection, current, n_batches_fitted=bank.n_batches)
        save_result(connection)

    return save
