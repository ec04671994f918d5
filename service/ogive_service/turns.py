"""Keeps one client's many requests from taking what all clients share."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager
from math import inf
from typing import TypeVar

import sqlalchemy as sa
from anyio import CapacityLimiter, move_on_after, to_thread

from ogive_store.errors import QueueFull

T = TypeVar("T")

DATABASE_PATIENCE_SECONDS = 10


class Turns:
    """Each client has `at_once` requests served at a time, and `most` with those that wait."""

    def __init__(self, at_once: int, most: float = inf, what: str = "requests") -> None:
        self._at_once, self._most, self._what = at_once, most, what
        self._places: dict[Hashable, asyncio.Semaphore] = {}
        self._present: Counter[Hashable] = Counter()

    @asynccontextmanager
    async def of(self, client: Hashable) -> AsyncIterator[None]:
        if self._present[client] >= self._most:
            raise QueueFull(
                "too_many_requests",
                f"You have {self._most} {self._what} under way, which is the limit. "
                "Send this again when some have been answered.",
            )
        self._present[client] += 1
        try:
            async with self._places.setdefault(client, asyncio.Semaphore(self._at_once)):
                yield
        finally:
            self._present[client] -= 1
            if not self._present[client]:
                del self._present[client], self._places[client]


# Of the 40 threads that run routes.
THREADS = Turns(8)
_QUERIES = Turns(4)
# A thread waits for each call in another process, and must not be one that others need.
WAITING_THREADS = CapacityLimiter(inf)


async def on_threads(tenant: str, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Makes the parts of a streamed answer, each in the tenant's turn."""
    while True:
        async with THREADS.of(tenant):
            chunk = await to_thread.run_sync(next, chunks, None)
        if chunk is None:
            return
        yield chunk


async def promptly(client: Hashable, ask: Callable[[], T]) -> T:
    """Runs a quick query on a thread. No socket notices a frozen database, so this gives up."""
    with move_on_after(DATABASE_PATIENCE_SECONDS):
        async with _QUERIES.of(client):
            return await to_thread.run_sync(ask, abandon_on_cancel=True)
    raise sa.exc.TimeoutError
