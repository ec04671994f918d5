"""The thread that keeps a running job's lease, and stops a job that must not go on."""

import faulthandler
import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import psutil

from ogive_store import attempts
from ogive_store.attempts import Attempt
from ogive_store.database import Database
from ogive_store.errors import StorageFault
from ogive_store.faults import DATABASE_FAILURES, UNAVAILABLE
from ogive_store.jobs import Queue
from ogive_store.logs import log
from ogive_store.settings import MIB, Settings

CHECK_SECONDS = 0.1


class Stopped(BaseException):
    """Unwinds a computation whose job has ended or passed to another attempt."""


def out_of_memory(settings: Settings) -> tuple[str, str]:
    return (
        "memory_limit",
        f"The job ran out of memory; {settings.memory_allowance}. "
        "Submit less data, or ask for fewer diagnostics.",
    )


class Heartbeat:
    def __init__(self, database: Database, settings: Settings, attempt: Attempt) -> None:
        self._database = database
        self._settings = settings
        self._attempt = attempt
        self._progress = ("loading", 0.0)
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._counted_until = time.monotonic()
        self._time_limit = self._counted_until + settings.max_job_seconds
        self._stop = threading.Event()
        self._done = threading.Event()
        self._deadline: float | None = None
        self._is_short = (
            attempt.job.queue == "short" and settings.short_job_seconds < settings.max_job_seconds
        )
        # How long a stopped computation has to reach its next progress call.
        self._grace = settings.lease_seconds / 3

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def progress(self, stage: str, fraction: float) -> None:
        if self._stop.is_set():
            raise Stopped
        self._count_time()
        self._progress = (stage, min(1.0, max(0.0, float(fraction))))

    def seconds_by_stage(self) -> dict[str, float]:
        self._count_time()
        return {stage: round(seconds, 4) for stage, seconds in self._spent.items()}

    @contextmanager
    def enforcing_limits(self) -> Iterator[None]:
        settings = self._settings
        seconds = settings.short_job_seconds if self._is_short else settings.max_job_seconds
        self._deadline = time.monotonic() + seconds
        # Ends the process even if the computation holds the GIL, which would stop this thread too.
        # Its traceback would not be JSON, so it goes nowhere.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        last_resort = seconds + 2 * settings.lease_seconds
        faulthandler.dump_traceback_later(last_resort, file=nowhere, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            os.close(nowhere)
            self._deadline = None

    def insist(self, write: Callable[[], bool]) -> bool:
        """Repeats a guarded write until the database answers: an outage must cost no result.

        If the answer is a refusal, it is raised once it has lasted a lease, or at the time limit.
        """
        give_up_at, reported = self._time_limit, None
        while not self._stop.is_set():
            try:
                return write()
            except UNAVAILABLE:
                cause = "database_unavailable"
            except StorageFault as fault:
                cause, now = fault.code, time.monotonic()
                give_up_at = min(give_up_at, now + self._settings.lease_seconds)
                if now >= give_up_at:
                    raise
            if cause != reported:
                self.log("job_write_delayed", level=logging.WARNING, code=(reported := cause))
            time.sleep(self._settings.beat_seconds)
        return False

    def fail(self, code: str, detail: str) -> None:
        if self._let_go(partial(attempts.fail, self._database, self._attempt, code, detail)):
            self.log("job_failed", code=code)

    def hand_back(self, queue: Queue) -> None:
        if self._let_go(partial(attempts.hand_back, self._database, self._attempt, queue)):
            self.log("job_handed_back", queue=queue)

    def _let_go(self, write: Callable[[], bool]) -> bool:
        try:
            return self.insist(write)
        except StorageFault as fault:
            # The lease runs out, and upkeep takes over.
            self.log("job_abandoned", level=logging.ERROR, code=fault.code)
            return False

    def log(self, event: str, **fields: Any) -> None:
        job = self._attempt.job
        log(event, job=job.id, tenant=job.tenant, attempt=job.attempt, **fields)

    def _count_time(self) -> None:
        before, self._counted_until = self._counted_until, time.monotonic()
        self._spent[self._progress[0]] += self._counted_until - before

    def _beat(self) -> None:
        renewed = time.monotonic()
        while not self._done.wait(CHECK_SECONDS):
            if self._past_a_limit():
                break
            if time.monotonic() - renewed >= self._settings.beat_seconds:
                renewed = time.monotonic()
                if not self._renew():
                    break
        self._stop.set()
        if not self._done.wait(self._grace):
            self._end_process()

    def _renew(self) -> bool:
        try:
            lease = self._settings.lease_seconds
            return attempts.renew(self._database, self._attempt, lease, *self._progress)
        except DATABASE_FAILURES:
            return True

    def _past_a_limit(self) -> bool:
        """If so, the job has been dealt with, and the computation must stop."""
        if (deadline := self._deadline) is None:
            return False
        if psutil.Process().memory_info().rss > self._settings.memory_mb * MIB:
            self.fail(*out_of_memory(self._settings))
            self._end_process()
        if time.monotonic() < deadline:
            return False
        if self._is_short:
            self.hand_back("long")
        else:
            self.fail(
                "time_limit",
                f"The job was stopped after {self._settings.max_job_seconds:,.0f} seconds "
                "(OGIVE_MAX_JOB_SECONDS). Try a simpler model, fewer diagnostics or less data.",
            )
        return True

    def _end_process(self) -> None:
        """A thread cannot be interrupted. The pool starts another process."""
        self.log("worker_ending", level=logging.WARNING)
        os._exit(1)
