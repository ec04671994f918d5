"""A bank's log as a table, and as a dataset for any job."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ogive_engine.banks.log import ticks
from ogive_engine.costs import Size
from ogive_engine.data.skills import SEPARATOR
from ogive_engine.read.assemble import TIME, GivenAnswers, assemble
from ogive_engine.read.dataset import Dataset
from ogive_engine.schema.suitability import require_suitable
from ogive_store import calibrations, datasets, jobs
from ogive_store.banks import appending, catalog, items, responses
from ogive_store.banks.catalog import Bank
from ogive_store.calibrations import CalibrationOrder
from ogive_store.database import Database, new_id
from ogive_store.errors import Conflict
from ogive_store.idempotency import Idempotency
from ogive_store.settings import Settings

_TRIES = 3


def table(packed: dict[str, bytes], item_ids: Sequence[str]) -> pl.DataFrame:
    """`person`, `item`, `score`, `time`, whether that is `dated`, and `event_id`; by time."""
    person, attempts = responses.unpack(list(packed.values()))
    order = np.lexsort((attempts["time"], person))
    person, attempts = person[order], attempts[order]
    columns = {
        "person": pl.Series(list(packed), dtype=pl.String).gather(person),
        "item": pl.Series(item_ids, dtype=pl.String).gather(attempts["item"].astype(np.uint32)),
        "score": attempts["score"].copy(),
        "time": pl.Series(attempts["time"].copy()).cast(TIME),
        "dated": responses.is_dated(attempts),
        "event_id": responses.event_ids(attempts),
    }
    return pl.DataFrame(columns)


def tables(database: Database, bank: Bank) -> Iterator[pl.DataFrame]:
    """The whole log with each item's `skill`, in parts. No connection is held between them."""
    with database.read() as connection:
        ids, skills = items.ids_by_number(connection, bank), items.skills(connection, bank)
    joined, last = {item: SEPARATOR.join(own) for item, own in skills.items()}, None
    skill = pl.col("item").replace_strict(joined, default=None, return_dtype=pl.String)
    while True:
        with database.read() as connection:
            page = responses.page_after(connection, bank, last)
        # Items that have arrived meanwhile are not among `ids`.
        packed = {person: responses.through(own, bank.n_batches) for person, own in page.items()}
        yield table(packed, ids).with_columns(skill=skill)
        if not page:
            return
        last = next(reversed(page))


def submit_job(
    database: Database,
    settings: Settings,
    tenant: str,
    name: str,
    order: CalibrationOrder,
    once: Idempotency | None,
) -> jobs.Job:
    """A calibration of a copy of the log, which an erasure reaches and which goes with the job."""
    require_suitable(order)
    for _ in range(_TRIES):
        with database.read() as connection:
            bank = catalog.get(connection, tenant, name)
        size = Size(bank.n_persons, bank.n_items, bank.n_responses, has_order=True)
        queue, dataset_id = calibrations.queue_for(settings, size, order), new_id()
        datasets.save(database, tenant, dataset_id, _dataset(database, bank), None)
        job = None
        try:
            with database.write() as connection:
                is_whole = catalog.held(connection, bank).n_erasures == bank.n_erasures
                if earlier := jobs.repeated(connection, tenant, once):
                    return earlier
                if is_whole:
                    appending.add_source(connection, bank, dataset_id, "")
                    job = jobs.submit(
                        connection,
                        settings,
                        tenant,
                        kind=calibrations.KIND,
                        request=order,
                        model=order.model.type,
                        queue=queue,
                        name=name,
                        dataset_id=dataset_id,
                        once=once,
                    )
                    return job
        finally:
            if job is None:
                datasets.purge(database, tenant, dataset_id)
    raise Conflict("erased_meanwhile", "Persons were erased while the log was copied. Try again.")


def _dataset(database: Database, bank: Bank) -> Dataset:
    with database.read() as connection:
        packed = responses.packed_since(connection, bank, ticks(None))
        ids, skills = items.ids_by_number(connection, bank), items.skills(connection, bank)
        edits = {item: rule.edited_at for item, rule in items.rules(connection, bank).items()}
    log = responses.as_log(packed, ids, bank.n_batches, skills).since_edits(edits)
    if not len(log.item):
        raise Conflict("empty_bank", f"The bank {bank.name!r} has no responses. Append some first.")
    listed = pl.DataFrame({"id": log.item_ids})
    if log.skills and any(log.skills):
        listed = listed.with_columns(skills=pl.Series(log.skills, dtype=pl.List(pl.String)))
    cells = pl.DataFrame({"person": log.person, "item": log.item}).cast(pl.UInt32)
    cells = cells.with_columns(value=log.score)
    # A date of arrival is no order.
    if has_times := log.dated is None or bool(log.dated.any()):
        cells = cells.with_columns(time=pl.Series(log.time).cast(TIME))
    persons, kind = log.person_ids.to_frame("id"), "clock" if log.has_clock else "order"
    times = kind if has_times else None
    return assemble(
        persons, listed, GivenAnswers(cells, log.time), None, [], layout="long", times=times
    )
