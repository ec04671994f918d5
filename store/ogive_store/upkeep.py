"""The chores that keep jobs moving. Every API process does them; none minds the others."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from ogive_store import attempts, datasets, jobs, totals
from ogive_store.banks.recalibrations import start_due_runs
from ogive_store.database import Database
from ogive_store.errors import Conflict, NotFound, StorageFull
from ogive_store.faults import UNAVAILABLE
from ogive_store.logs import log
from ogive_store.settings import Settings
from ogive_store.webhooks.delivery import Courier

Chore = Callable[[Database, Settings], None]

MOST_LONG_REMINDERS = 4


def remove_abandoned_uploads(database: Database, settings: Settings) -> None:
    """Removes what a killed process left half written or half deleted."""
    with database.read() as connection:
        abandoned = datasets.older_than(connection, 2 * settings.max_read_seconds, ready=False)
    for tenant, dataset_id in abandoned:
        datasets.purge(database, tenant, dataset_id)


def apply_retention(database: Database, settings: Settings) -> None:
    if settings.retention_days is None:
        return
    age = settings.retention_days * 86_400
    with database.read() as connection:
        old_jobs = jobs.ended_before(connection, age)
        old_datasets = datasets.older_than(connection, age, ready=True)
    # A refusal means that another process was quicker, or that a new job needs the dataset.
    for job in old_jobs:
        with suppress(NotFound):
            with database.write() as connection:
                jobs.delete(connection, job.tenant, job.id)
            log("job_expired", job=job.id, tenant=job.tenant)
    for tenant, dataset_id in old_datasets:
        with suppress(Conflict, NotFound):
            datasets.delete(database, tenant, dataset_id)
            log("dataset_expired", dataset=dataset_id, tenant=tenant)


def tend_the_file(database: Database, settings: Settings) -> None:
    """Keeps SQLite's reserve, and empties a log that a reader needed at the last write."""
    if database.file is not None:
        database.file.keep_reserve()
        if database.file.has_log:
            with database.write():
                pass


# Each runs about once a second on a thread of its own, so a slow one delays no other.
CHORES: list[Chore] = [
    remove_abandoned_uploads,
    apply_retention,
    start_due_runs,
    tend_the_file,
    Courier(),
]


class QueueKeeper:
    """The chore that recovers crashed jobs, and reminds the workers of the jobs that wait."""

    def __init__(self, remind: Callable[[int], None]) -> None:
        self._remind = remind
        self._reachable_since = self._last_reached = monotonic()

    def __call__(self, database: Database, settings: Settings) -> None:
        with database.read() as connection:
            unfinished = totals.unfinished(connection)
        now = monotonic()
        if now - self._last_reached > settings.lease_seconds / 2:
            self._reachable_since = now
        self._last_reached = now
        # No worker can renew its lease in an outage, so after one each gets a whole lease's time.
        if now - self._reachable_since > settings.lease_seconds:
            attempts.recover_expired(database)
        short, long = (unfinished.get(("queued", queue), (0, 0))[0] for queue in ("short", "long"))
        # Long jobs mostly wait for room, and a reminder of each would keep workers busy saying no.
        if waiting := short + min(long, MOST_LONG_REMINDERS):
            self._remind(waiting)


class Upkeep:
    """Repeats chores until it is closed."""

    def __init__(self, database: Database, settings: Settings, chores: list[Chore]) -> None:
        self._database = database
        self._settings = settings
        self._closed = threading.Event()
        for chore in chores:
            threading.Thread(target=self._repeat, args=[chore], daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _repeat(self, chore: Chore) -> None:
        while not self._closed.is_set():
            try:
                # Requests report an outage or a full disk; here they would fill the log.
                with suppress(*UNAVAILABLE, StorageFull):
                    chore(self._database, self._settings)
            except Exception as error:
                log("upkeep_failed", level=logging.ERROR, error=error)
            self._closed.wait(self._settings.beat_seconds)
