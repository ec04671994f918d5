"""The processes in which an API answers heavy requests. No tenant takes the last one."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ogive_engine import cgroups
from ogive_store.database import Database
from ogive_store.errors import QueueFull, TooLarge
from ogive_store.logs import log
from ogive_store.settings import MIB, Settings
from ogive_worker.child import CallFailed, Child, ChildDied, interrupted

T = TypeVar("T")

MOST_PROCESSES = 3
_MOST_KEPT = 1_024 * MIB
# In a container that is this full, requests that have grown this much end, before the kernel acts.
_FULL_CONTAINER, _MUCH = 0.9, 64 * MIB


class RequestPool:
    def __init__(self, settings: Settings, prepare: Callable[[Database, Settings], None]) -> None:
        self._settings = settings
        self._prepare = prepare
        self._changed = threading.Condition()
        self._idle: list[Child] = []
        # Oldest first, each with its tenant, and its memory when its request began.
        self._busy: dict[Child, tuple[str, int]] = {}
        self._n_starting = 0
        self._n_held: Counter[str] = Counter()

    def warm_up(self) -> None:
        with self._changed:
            if not self._idle:
                self._grow()

    def call(self, tenant: str, function: Callable[..., T], *arguments: Any) -> T:
        """`function` gets the database and the settings first."""
        child, reusable = self._take(tenant), False
        child.watch = partial(self._check, child, time.monotonic())
        try:
            answer = child.call(function, *arguments)
            # Part of its memory is caches of large banks, which a new process would fill again.
            allowed = min(self._settings.memory_mb * MIB // 4, _MOST_KEPT)
            reusable = child.is_reusable or (child.is_alive and child.memory < allowed)
            return answer
        except ChildDied:
            raise interrupted() from None
        finally:
            self._give_back(tenant, child, reusable)

    def _take(self, tenant: str) -> Child:
        with self._changed:
            while True:
                self._idle = [child for child in self._idle if child.is_alive]
                if len(self._idle) > (1 if self._n_held[tenant] else 0):
                    break
                self._grow()
                self._changed.wait()
            # The last one used, whose caches are the warmest.
            child = self._idle.pop()
            self._busy[child] = tenant, child.memory
            self._n_held[tenant] += 1
            if not self._idle:
                self._grow()
            return child

    def _give_back(self, tenant: str, child: Child, reusable: bool) -> None:
        if not reusable:
            child.kill()
        with self._changed:
            del self._busy[child]
            if reusable:
                self._idle.append(child)
                self._n_held[tenant] -= 1
                self._changed.notify_all()
            else:
                # It counts as the tenant's until it is replaced, so nobody else waits for that.
                self._start(tenant)

    def _grow(self) -> None:
        if not self._n_starting and len(self._idle) + len(self._busy) < MOST_PROCESSES:
            self._start(None)

    def _start(self, tenant: str | None) -> None:
        def start() -> None:
            child = self._prepared()
            with self._changed:
                self._n_starting -= 1
                self._idle.insert(0, child)
                if tenant is not None:
                    self._n_held[tenant] -= 1
                self._changed.notify_all()

        self._n_starting += 1
        threading.Thread(target=start, daemon=True).start()

    def _prepared(self) -> Child:
        while True:
            try:
                child = Child(self._settings)
                # What failed here, the requests that need it report themselves.
                with suppress(CallFailed):
                    child.call(self._prepare)
            except (ChildDied, MemoryError, OSError) as error:
                log("request_process_failed", level=logging.WARNING, error=error)
                time.sleep(1)
            else:
                return child

    def _check(self, child: Child, started: float) -> None:
        """The requests under way share the memory limit."""
        settings, busy = self._settings, self._busy.copy()
        (tenant, before), grown = busy[child], Counter[str]()
        for other, (its_tenant, its_before) in busy.items():
            grown[its_tenant] += other.memory - its_before
        limit = settings.memory_mb * MIB
        is_full = grown[tenant] > _MUCH and cgroups.share_of_memory_in_use() > _FULL_CONTAINER
        if child.memory > limit or (is_full and len(busy) == 1):
            cause = "the container is full" if is_full else settings.memory_allowance
            raise TooLarge(
                "request_memory_limit",
                f"Answering this request ran out of memory; {cause}. "
                "Send less at a time, or upload the data as a file.",
            )
        # The tenant that uses the most gives up its newest request, so that its oldest ends.
        newest = [other for other in busy if busy[other][0] == tenant][-1]
        gives_way = len(busy) > 1 and child is newest and grown[tenant] == max(grown.values())
        if gives_way and (is_full or before + grown.total() > limit):
            raise QueueFull(
                "memory_in_use",
                "Other requests are using the memory that this one needs. Send it again shortly.",
            )
        if time.monotonic() - started > settings.max_read_seconds:
            raise TooLarge(
                "request_time_limit",
                f"The request could not be answered in {settings.max_read_seconds:,.0f} seconds "
                "(OGIVE_MAX_READ_SECONDS). Send less at a time.",
            )
