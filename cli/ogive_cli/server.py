"""`ogive serve`: wires the API to its workers, its file readers and upkeep."""

import gc
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from types import FrameType

import uvicorn

from ogive_service import heavy
from ogive_service.access.origins import is_loopback
from ogive_service.app import create_app
from ogive_service.services import Services
from ogive_store import keys
from ogive_store.database import Database
from ogive_store.logs import log
from ogive_store.settings import Settings
from ogive_store.upkeep import CHORES, Chore, QueueKeeper, Upkeep
from ogive_worker.embedded import EmbeddedPool
from ogive_worker.request_pool import RequestPool
from ogive_worker.uploads import UploadReader, remove_abandoned_files

# Requests get this long to end. With the hand-back it stays under Docker's ten seconds.
SHUTDOWN_SECONDS = 5


def may_run_open(database: Database, settings: Settings, host: str) -> bool:
    return settings.embedded and database.is_sqlite and is_loopback(host)


def run_server(database: Database, settings: Settings, host: str, port: int) -> None:
    local = may_run_open(database, settings, host)
    stopping = threading.Event()

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            stopping.set()
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        create_app(partial(_start, database, settings, local, stopping)),
        host=host,
        port=port,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    socket = config.bind_socket()
    _announce(database, f"http://{host}:{socket.getsockname()[1]}", local)
    server = Server(config)
    server.run([socket])
    if not server.started:
        raise SystemExit(1)


@contextmanager
def _start(
    database: Database, settings: Settings, local: bool, stopping: threading.Event
) -> Iterator[Services]:
    with ExitStack() as stack:
        reader, aside = UploadReader(database, settings), RequestPool(settings, heavy.prepare)
        if settings.embedded:
            pool = stack.enter_context(closing(EmbeddedPool(database, settings)))
            services = Services(settings, database, pool, reader, local, stopping, aside)
            remind, compiled = pool.remind, pool.warm
        else:
            from ogive_worker.broker import Publisher

            publisher = Publisher(settings)
            services = Services(settings, database, publisher, reader, local, stopping, aside)
            remind, compiled = publisher.remind, None
        chores: list[Chore] = [QueueKeeper(remind), remove_abandoned_files, *CHORES]
        stack.enter_context(closing(Upkeep(database, settings, chores)))
        threading.Thread(target=_warm_up, args=[reader, aside, compiled], daemon=True).start()
        # What is loaded now stays, and searching it for garbage would stall every request.
        gc.freeze()
        yield services


def _warm_up(reader: UploadReader, aside: RequestPool, compiled: threading.Event | None) -> None:
    """Spares the first upload and the first scores their wait, without delaying the first job."""
    reader.warm_up()
    if compiled:
        compiled.wait()
    aside.warm_up()


def _announce(database: Database, url: str, local: bool) -> None:
    with database.read() as connection:
        if keys.any_created(connection):
            access = "with a key"
        elif local:
            access = "open to this machine"
        else:
            access = "closed until `ogive keys create TENANT` has made a key"
    log("serving", url=url, access=access)
