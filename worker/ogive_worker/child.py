"""A process that runs calls for its parent, and whose death harms nobody else."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import psutil
from polars.exceptions import PanicException

from ogive_engine.errors import InputError
from ogive_store.database import UNAVAILABLE, Database
from ogive_store.errors import Refusal
from ogive_store.logs import configure_logs, log
from ogive_store.settings import MIB, Settings

P = ParamSpec("P")
T = TypeVar("T")

# Processes that compute give way to an API that shares their cores.
NICENESS = 5


def let_children_reuse_memory() -> None:
    """Or else glibc hands freed arrays back to the system, and each job faults them in again."""
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * MIB))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(128 * MIB))


class ChildDied(Exception):
    pass


class CallFailed(Exception):
    """The call raised something unexpected, which the child has logged."""


class Child:
    def __init__(self, settings: Settings) -> None:
        let_children_reuse_memory()
        # Spawned: neither polars nor numba's threads survive a fork.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, settings), daemon=True)
        self._process.start()
        theirs.close()
        # Called ten times a second while a call runs. It may raise to give the call up.
        self.watch: Callable[[], None] = lambda: None

    def call(
        self,
        function: Callable[Concatenate[Database, Settings, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        try:
            self._pipe.send((function, args, kwargs))
            while not self._pipe.poll(0.1):
                self.watch()
            answer = self._pipe.recv()
        except (EOFError, OSError, psutil.NoSuchProcess):
            raise ChildDied from None
        if isinstance(answer, Exception):
            raise answer
        return cast(T, answer)

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    @property
    def memory(self) -> int:
        """Resident bytes."""
        return psutil.Process(self._process.pid).memory_info().rss

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, settings: Settings) -> None:
    os.nice(NICENESS)
    # Ctrl-C reaches the whole process group; the parent decides what ends when.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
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


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
