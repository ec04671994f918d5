"""The job that makes a bank's next version."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import sqlalchemy as sa

from ogive_engine.banks.history import DRAWN, for_report
from ogive_engine.banks.log import Log, ticks
from ogive_engine.progress import Progress
from ogive_engine.schema.banks import LogLoss
from ogive_engine.schema.base import Notice
from ogive_store import results
from ogive_store.attempts import Attempt, Save
from ogive_store.banks import catalog, flags, items, responses, slimming, versions
from ogive_store.banks.catalog import Bank
from ogive_store.banks.recalibrations import RecalibrationOrder
from ogive_store.database import Database
from ogive_store.errors import NotFound

# How many earlier versions a result's history shows.
_HISTORY = 30
_OVERTAKEN = Notice(
    code="overtaken",
    message="Another version was published while this one was being fitted, and this one does not "
    "build on it. Recalibrate again, or publish this one.",
)


def recalibrate_bank(database: Database, attempt: Attempt, progress: Progress) -> Save:
    from ogive_engine.compiled import without_collections

    with without_collections():
        return _next_version(database, attempt, progress)


def _next_version(database: Database, attempt: Attempt, progress: Progress) -> Save:
    from ogive_engine.banks.excerpt import Whole, settled_batch
    from ogive_engine.banks.intake import read_from
    from ogive_engine.link.recalibration import recalibrate

    job, since = attempt.job, RecalibrationOrder.model_validate_json(attempt.request).since
    assert job.name is not None
    progress("reading", 0)
    with database.read() as connection:
        bank = catalog.get(connection, job.tenant, job.name)
        ids, skills = items.ids_by_number(connection, bank), items.skills(connection, bank)
        rules, based_on, published = items.rules(connection, bank), None, None
        if bank.published_version is not None:
            based_on = versions.base(connection, bank, bank.published_version)
            published = versions.scale(connection, bank, based_on).with_skills(skills)
        history = versions.history(connection, bank, _HISTORY, columns=DRAWN)
        n_late = responses.n_passed_over(connection, bank, ticks(since)) if since else 0
        n_in_window = responses.size_since(connection, bank, ticks(since))[1] if since else None

    earliest = ticks(read_from(published, since, rules))

    def read(after: int = 0) -> Log:
        with database.read() as connection:
            packed = responses.packed_since(connection, bank, earliest, after)
        return responses.as_log(packed, ids, bank.n_batches, skills)

    after = min(settled_batch(published, since), bank.n_batches_fitted)
    log, whole = read(after), Whole(n_in_window or bank.n_responses, read)
    losses = _losses(database, bank, log)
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
        whole=whole if after else None,
    )
    progress("storing", 0)
    assert result.history is not None
    with ThreadPoolExecutor(1) as pool:  # most of encoding lets go of the GIL
        encoded = pool.submit(versions.encode, result, scale)
        with database.read() as connection:
            slimmed = versions.slimmed(connection, bank)
    version, shown = encoded.result(), flags.shown_by(result.items)
    drawn, warnings = for_report(history, result.history), [*result.warnings, *_late(n_late)]
    result = result.model_copy(update={"history": drawn, "warnings": warnings})
    # A night's items are written once, in its version, and its job reads them from there.
    remainder = None if based_on is None else slimming.remainder(result)
    ready = version, results.saver(job, result, remainder)
    # Were they kept, the garbage collector would go through them all.
    result = result.model_copy(update={"items": []})

    def save(connection: sa.Connection) -> None:
        current, (version, save_result) = catalog.held(connection, bank), ready
        if current.published_version != bank.published_version:
            held = result.model_copy(
                update={"published": False, "held": [*result.held, _OVERTAKEN]}
            )
            version = version | versions.held_column(held)
            save_result = results.saver(job, held, slimming.remainder(held))
        versions.add(connection, current, version, job.id, based_on)
        catalog.change(connection, current, n_batches_fitted=bank.n_batches)
        for number, loss in losses.items():
            if loss.log_loss is not None:
                versions.add_loss(connection, current, number, loss.log_loss, loss.n)
        flags.record(connection, current, result.version, shown)
        versions.slim(connection, current, slimmed)
        save_result(connection)

    return save


def _losses(database: Database, bank: Bank, log: Log) -> dict[int, LogLoss]:
    """Of the versions that stood while the answers since the last recalibration arrived."""
    from ogive_engine.banks.prediction import log_loss

    found = {}
    with database.read() as connection:
        for number in versions.standing(connection, bank):
            with suppress(NotFound):  # deleted meanwhile
                version = versions.for_prediction(connection, bank, number)
                found[number] = log_loss(version, log, bank.n_batches_fitted)
    return found


def _late(n: int) -> list[Notice]:
    message = (
        f"{n:,} responses that arrived since the last recalibration are dated before the window, "
        "and do not count. To take them in, begin the window earlier with `since`."
    )
    return [Notice(code="late_responses", message=message)] if n else []
