"""Sends one step to another process, where the whole request cannot go as `@heavy` ones do."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeVar

from anyio import to_thread

from ogive_service.services import Services
from ogive_service.turns import WAITING_THREADS, Turns
from ogive_store.settings import MIB

T = TypeVar("T")

_TURNS = Turns(1, 100, "forms")


async def aside(
    running: Services,
    tenant: str,
    function: Callable[..., T],
    *arguments: Any,
    file: BinaryIO | None = None,
) -> T:
    """`function` gets a database, the settings, the arguments and last the path of any `file`."""

    def call() -> T:
        with ExitStack() as stack:
            path = [] if file is None else [stack.enter_context(_on_disk(file))]
            if running.aside is None:
                return function(running.database, running.settings, *arguments, *path)
            return running.aside.call(tenant, function, *arguments, *path)

    async with _TURNS.of(tenant):
        return await to_thread.run_sync(call, limiter=WAITING_THREADS)


@contextmanager
def _on_disk(file: BinaryIO) -> Iterator[Path]:
    # Named as the copies of uploads are, so that it is removed even if this process is killed.
    with TemporaryDirectory(prefix="ogive-upload-") as folder:
        file.seek(0)
        with (path := Path(folder, "upload")).open("wb") as copy:
            copyfileobj(file, copy, MIB)
        yield path
