"""What routes need from the running process. The command line supplies it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, BinaryIO, Protocol, TypeVar

from fastapi import Depends, Request

from ogive_engine.read.options import ReadOptions
from ogive_service.waiting import Watch
from ogive_store.database import Database
from ogive_store.settings import Settings

T = TypeVar("T")


class Workers(Protocol):
    def wake(self) -> None:
        """Tells the workers of a committed job. Returns at once and never fails."""


class Reader(Protocol):
    def read(
        self, tenant: str, file: BinaryIO, name: str, options: ReadOptions, key: str | None = None
    ) -> str:
        """Stores a file as a dataset, once for an idempotency `key`, and returns its id."""


class Processes(Protocol):
    def call(self, tenant: str, function: Callable[..., T], *arguments: Any) -> T:
        """Runs it in another process, with a database and the settings before the arguments."""


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    workers: Workers
    reader: Reader | None
    # True for the embedded set-up on loopback, which needs no key until one is created.
    may_run_open: bool
    # Set when shutdown begins, so that waiting requests answer at once.
    closing: threading.Event = field(default_factory=threading.Event)
    # Where heavy requests are answered. Without it, in this process.
    aside: Processes | None = None
    # True in those processes.
    is_aside: bool = False
    watch: Watch = field(default_factory=Watch)


# Both are async only to spare each request two trips to the thread pool.
async def _services(request: Request) -> Services:
    services: Services = request.state.services
    return services


async def _tenant(request: Request) -> str:
    tenant: str = request.state.tenant
    return tenant


Running = Annotated[Services, Depends(_services)]
Tenant = Annotated[str, Depends(_tenant)]
