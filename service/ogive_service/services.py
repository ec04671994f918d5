"""What routes need from the running process. The command line supplies it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, BinaryIO, Protocol, TypeVar

import sqlalchemy as sa
from anyio import move_on_after, to_thread
from fastapi import Depends, Request

from ogive_engine.read.options import ReadOptions
from ogive_store.database import Database
from ogive_store.settings import Settings

T = TypeVar("T")

DATABASE_PATIENCE_SECONDS = 10


class Workers(Protocol):
    def wake(self) -> None:
        """Tells the workers of a committed job. Returns at once and never fails."""


class Reader(Protocol):
    def read(self, tenant: str, file: BinaryIO, name: str, options: ReadOptions) -> str:
        """Stores a file as a dataset, and returns its id."""


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    workers: Workers
    reader: Reader
    # True for the embedded set-up on loopback, which needs no key until one is created.
    may_run_open: bool
    # Set when shutdown begins, so that waiting requests answer at once.
    closing: threading.Event = field(default_factory=threading.Event)


async def promptly(ask: Callable[[], T]) -> T:
    """Runs a quick query on a thread. No socket notices a frozen database, so this gives up."""
    with move_on_after(DATABASE_PATIENCE_SECONDS):
        return await to_thread.run_sync(ask, abandon_on_cancel=True)
    raise sa.exc.TimeoutError


# Both are async only to spare each request two trips to the thread pool.
async def _services(request: Request) -> Services:
    services: Services = request.state.services
    return services


async def _tenant(request: Request) -> str:
    tenant: str = request.state.tenant
    return tenant


Running = Annotated[Services, Depends(_services)]
Tenant = Annotated[str, Depends(_tenant)]
