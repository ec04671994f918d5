"""Copies the embedded database while it is in use."""

import os
import tempfile
from pathlib import Path

from ogive_store.database import Database
from ogive_store.errors import Conflict, StorageFull


def back_up(database: Database, target: Path) -> None:
    """The copy is of one moment, and gets its name only once it is whole and on disk."""
    if database.file is None:
        raise Conflict("not_embedded", "This copies only SQLite. Back up Postgres with `pg_dump`.")
    if target.exists():
        raise Conflict("backup_exists", f"{target} exists. Name a new file.")
    with tempfile.TemporaryDirectory(prefix=f"{target.name}-", dir=target.parent) as folder:
        copy = Path(folder, "unfinished").resolve()
        copy.touch(0o600)
        try:
            # SQLite's backup interface would start again at every write.
            with database.read() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (os.fspath(copy),))
        except StorageFull:
            raise StorageFull("backup_full", f"The disk of {target} is full.") from None
        with copy.open("rb") as written:
            os.fsync(written.fileno())
        copy.rename(target)
