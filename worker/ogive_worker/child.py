"""A process that runs calls for its parent, and whose death harms nobody else."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import psutil
from polars.exceptions import PanicException

from ogive_engine.errors import InputError
from ogive_store.database import Database
from ogive_store.errors import Interrupted, Refusal
from ogive_store.faults import UNAVAILABLE
from ogive_store.logs import configure_logs, log
from ogive_store.settings import MIB, Settings

P = ParamSpec("P")
T = TypeVar("T")

# Processes that compute give way to an API that shares their cores.
NICENESS = 5
# A process keeps much of the memory that it once used, so one that has grown is not used again.
REUSABLE_BYTES = 512 * MIB
# Unless the lease is shorter. On SQLite, all writers may be waiting for a process that is frozen.
FROZEN_SECONDS = 6


def let_children_reuse_memory() -> None:
    """Or else glibc hands freed arrays back to the system, and each job faults them in again."""
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * MIB))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(128 * MIB))


class ChildDied(Exception):
    pass


class ChildFroze(ChildDied):
    pass


def interrupted() -> Interrupted:
    return Interrupted(
        "request_interrupted", "The process that had this request died or froze. Send it again."
    )


class CallFailed(Exception):
    """The call raised something unexpected, which the child has logged."""


class Child:
    def __init__(self, settings: Settings) -> None:
        let_children_reuse_memory()
        # Spawned: neither polars nor numba's threads survive a fork.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        pulse, their_pulse = context.Pipe(duplex=False)
        arguments = theirs, their_pulse, settings
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        their_pulse.close()
        self._has_frozen = False
        patience = min(settings.lease_seconds, FROZEN_SECONDS)
        threading.Thread(target=self._kill_if_frozen, args=[pulse, patience], daemon=True).start()
        # Called fifty times a second while a call runs. It may raise to give the call up.
        self.watch: Callable[[], None] = lambda: None

    def call(
        self,
        function: Callable[Concatenate[Database, Settings, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        try:
            self._pipe.send((function, args, kwargs))
            while not self._pipe.poll(0.02):
                self.watch()
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise (ChildFroze if self._has_frozen else ChildDied) from None
        if isinstance(answer, Exception):
            raise answer
        return cast(T, answer)

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    @property
    def memory(self) -> int:
        """Resident bytes."""
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self._process.pid).memory_info().rss
        return 0

    @property
    def is_reusable(self) -> bool:
        return self.is_alive and self.memory < REUSABLE_BYTES

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def _kill_if_frozen(self, pulse: Connection, seconds: float) -> None:
        """Frozen: it has no pulse, and is not computing with the GIL held either."""
        with pulse, suppress(EOFError, OSError, psutil.NoSuchProcess):
            process, used = psutil.Process(self._process.pid), None
            while True:
                if pulse.poll(seconds / 2):
                    pulse.recv_bytes()
                    used = None
                    continue
                before, used = used, process.cpu_times()
                if used == before and process.status() != psutil.STATUS_RUNNING:
                    self._has_frozen = True
                    log("process_frozen", level=logging.WARNING, process=process.pid)
                    return process.kill()


def _serve(pipe: Connection, pulse: Connection, settings: Settings) -> None:
    os.nice(NICENESS)
    # Ctrl-C reaches the whole process group; the parent decides what ends when.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    threading.Thread(target=_pulsate, args=[pulse, settings.beat_seconds], daemon=True).start()
    configure_logs(settings)
    database = Database(settings)
    while True:
        try:
            function, args, kwargs = pipe.recv()
        except (EOFError, OSError):
            return
        answer: Any
        try:
            answer = function(database, settings, *args, **kwargs)
        except (InputError, Refusal, MemoryError, *UNAVAILABLE) as expected:
            answer = expected
        except (Exception, PanicException) as error:
            log("call_failed", level=logging.ERROR, error=error)
            answer = CallFailed()
        pipe.send(answer)
        del function, args, kwargs, answer


def _pulsate(pulse: Connection, seconds: float) -> None:
    with suppress(OSError):
        while True:
            pulse.send_bytes(b"")
            time.sleep(seconds)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
