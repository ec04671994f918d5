"""What the embedded database needs beside SQL: turns to write, an empty log, and room on disk."""

import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from ogive_store.errors import database_full
from ogive_store.faults import DATABASE_FAILURES
from ogive_store.settings import MIB

BUSY_SECONDS = 30
# A deletion overwrites its pages by way of the log, so it needs as much room as it frees.
RESERVE_BYTES = 64 * MIB


def configure(connection: sqlite3.Connection, _: object) -> None:
    # With a write-ahead log, no status poll waits for a writer.
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = FULL;"
        "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
    )


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._reserve = self._beside("reserve")
        self._threads = threading.Lock()

    @contextmanager
    def turn(self, seconds: float) -> Iterator[None]:
        """Makes writers take turns, each with its checkpoint.

        SQLite's own lock would not do: before 3.51.3 a checkpoint that races a writer can corrupt
        the file, and one that waits for the lock also waits for every reader.
        """
        deadline = time.monotonic() + seconds
        if not self._threads.acquire(timeout=seconds):
            raise sa.exc.TimeoutError
        with ExitStack() as held:
            held.callback(self._threads.release)
            # Whoever is next holds this, so that a busy process cannot take turn after turn.
            with _locked(self._beside("next"), deadline):
                held.enter_context(_locked(self._beside("turn"), deadline))
            yield

    @contextmanager
    def writing(self, connection: sa.Connection, adds_data: bool) -> Iterator[None]:
        """One transaction, for the holder of the turn."""
        try:
            self._release_reserve_if_needed()
            with connection.begin():
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                most = self._growth() + _bytes(connection, "page_count") if adds_data else None
                yield
                if most is not None and _bytes(connection, "page_count") > most:
                    raise database_full(is_sqlite=True)
        finally:
            _empty_the_log(connection)

    def require_room(self, connection: sa.Connection) -> None:
        if self._growth() + _bytes(connection, "freelist_count") < MIB:
            raise database_full(is_sqlite=True)

    @property
    def has_log(self) -> bool:
        return _size(self._beside("wal")) > 0

    def keep_reserve(self) -> None:
        """Holds space in a file, so that deleting still works when others have filled the disk."""
        free, reserve = self._space()
        if not self._reserve.exists() and free > 2 * reserve:
            # Random, since some file systems store zeros in no space.
            with suppress(OSError):
                self._reserve.write_bytes(os.urandom(MIB) * (reserve // MIB))

    def _release_reserve_if_needed(self) -> None:
        free, reserve = self._space()
        if free < reserve:
            self._reserve.unlink(missing_ok=True)

    def _growth(self) -> int:
        """By how much new data may grow the file. For a moment it is in the log as well."""
        free, reserve = self._space()
        return max(0, free + _size(self._reserve) - 2 * reserve) // 2

    def _space(self) -> tuple[int, int]:
        """The free bytes, and how many a reserve has on this disk."""
        disk = shutil.disk_usage(self.path.parent)
        return disk.free, min(RESERVE_BYTES, disk.total // 8)

    def _beside(self, ending: str) -> Path:
        return self.path.with_name(f"{self.path.name}-{ending}")


@contextmanager
def _locked(path: Path, deadline: float) -> Iterator[None]:
    """The lock also ends with its process."""
    # Only to read, since a command that root ran may have made the file.
    file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        while not _try_lock(file):
            if time.monotonic() > deadline:
                raise sa.exc.TimeoutError
            time.sleep(0.001)
        yield
    finally:
        os.close(file)


def _try_lock(file: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _empty_the_log(connection: sa.Connection) -> None:
    """Leaves no deleted data in SQLite's log, unless a reader needs it; upkeep then tries again."""
    # The transaction has ended, whatever happens here.
    with suppress(*DATABASE_FAILURES):
        connection.exec_driver_sql("PRAGMA busy_timeout = 0")
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {1_000 * BUSY_SECONDS}")


def _bytes(connection: sa.Connection, pages: str) -> int:
    query = f"SELECT {pages} * page_size FROM pragma_{pages}, pragma_page_size"
    return int(connection.exec_driver_sql(query).scalar_one())


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
