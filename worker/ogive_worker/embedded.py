"""The worker processes of an `ogive serve` that has no broker."""

import logging
import queue
import threading
from contextlib import suppress

from ogive_store import attempts
from ogive_store.database import Database, new_id
from ogive_store.faults import DATABASE_FAILURES
from ogive_store.logs import log
from ogive_store.settings import Settings
from ogive_worker.child import CallFailed, Child, ChildDied
from ogive_worker.run import load_kernels, run_next


class EmbeddedPool:
    """A thread per worker process, which hands it work and replaces it when it dies."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._id = new_id()
        self._wakes: queue.Queue[None] = queue.Queue(settings.workers)
        self._children: dict[int, Child] = {}
        self._starting = threading.Lock()
        self._closed = threading.Event()
        # Set once a first process has the kernels, so that the others need not compile them too.
        self.warm = threading.Event()
        for place in range(settings.workers):
            threading.Thread(target=self._supervise, args=[place], daemon=True).start()

    def wake(self) -> None:
        with suppress(queue.Full):
            self._wakes.put_nowait(None)

    def remind(self, waiting: int) -> None:
        for _ in range(min(waiting, self._settings.workers)):
            self.wake()

    def close(self) -> None:
        with self._starting:
            self._closed.set()
        for child in self._children.values():
            child.kill()
        with suppress(*DATABASE_FAILURES):
            attempts.hand_back_all(self._database, self._id)

    def _supervise(self, place: int) -> None:
        if place > 0:
            self.warm.wait()
        while True:
            with self._starting:
                if self._closed.is_set():
                    return
                child = self._children[place] = Child(self._settings)
            with suppress(ChildDied, CallFailed, MemoryError):
                self._keep_busy(child)
            if self._closed.wait(self._settings.beat_seconds):
                return
            child.kill()
            log("worker_replaced", level=logging.WARNING)

    def _keep_busy(self, child: Child) -> None:
        # What the warm-up failed to compile, the jobs that need it compile or report themselves.
        with suppress(CallFailed):
            child.call(load_kernels)
        self.warm.set()
        while True:
            if not child.call(run_next, self._id):
                self._wakes.get()
