"""Reads uploads in processes of their own, so that no file can slow or kill the API."""

import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ogive_engine.errors import InputError
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions
from ogive_store import datasets
from ogive_store.database import Database, new_id
from ogive_store.errors import StorageFault, TooLarge, is_disk_full, temporary_folder_full
from ogive_store.faults import DATABASE_FAILURES
from ogive_store.idempotency import Idempotency
from ogive_store.settings import MIB, Settings
from ogive_worker.child import Child, ChildDied, ChildFroze, interrupted

FOLDER_PREFIX = "ogive-upload-"


class UploadReader:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._idle: list[Child] = []
        self._warming = threading.Lock()

    def warm_up(self) -> None:
        with self._warming, suppress(ChildDied):
            child = Child(self._settings)
            child.call(_import_reader)
            self._idle.append(child)

    def read(
        self, tenant: str, file: BinaryIO, name: str, options: ReadOptions, key: str | None = None
    ) -> str:
        """Stores the file as a dataset and returns its id, or raises and leaves nothing."""
        once = Idempotency(key, _fingerprint(file, options)) if key else None
        with self._database.read() as connection:
            if earlier := datasets.repeated(connection, tenant, once):
                return earlier
        dataset_id = new_id()
        with _naming_a_full_folder(), tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as folder:
            path = Path(folder, "upload")
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy, MIB)
            try:
                return self._call(tenant, dataset_id, path, name, options, once)
            except Exception:
                with suppress(*DATABASE_FAILURES):
                    datasets.purge(self._database, tenant, dataset_id)
                raise

    def _call(self, *arguments: Any) -> str:
        child = self._take()
        child.watch = partial(self._check, child, time.monotonic())
        reusable = False
        try:
            dataset_id = child.call(_store_file, *arguments)
            reusable = True
            return dataset_id
        except (InputError, StorageFault):
            reusable = True
            raise
        except ChildFroze:
            raise interrupted() from None
        except (ChildDied, MemoryError):
            raise self._too_large() from None
        finally:
            if reusable and child.is_reusable:
                self._idle.append(child)
            else:
                child.kill()

    def _take(self) -> Child:
        # A process that is already starting is ready sooner than a second one.
        with self._warming, suppress(IndexError):
            while not (child := self._idle.pop()).is_alive:
                pass
            return child
        return Child(self._settings)

    def _check(self, child: Child, started: float) -> None:
        settings = self._settings
        if child.memory > settings.memory_mb * MIB:
            raise self._too_large()
        if time.monotonic() - started > settings.max_read_seconds:
            raise TooLarge(
                "read_time_limit",
                f"The file could not be read in {settings.max_read_seconds:,.0f} seconds "
                "(OGIVE_MAX_READ_SECONDS). Save only the columns needed, as CSV or Parquet.",
            )

    def _too_large(self) -> TooLarge:
        return TooLarge(
            "read_memory_limit",
            f"Reading the file ran out of memory; {self._settings.memory_allowance}. "
            "Upload fewer rows, or only the columns needed.",
        )


def remove_abandoned_files(database: Database, settings: Settings) -> None:
    """A chore: removes the copies of uploads that a killed API process left on disk."""
    for folder in Path(tempfile.gettempdir()).glob(f"{FOLDER_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > 2 * settings.max_read_seconds:
                shutil.rmtree(folder)


def _fingerprint(file: BinaryIO, options: ReadOptions) -> str:
    """Without the file's name, which for a temporary file differs at each try."""
    digest = hashlib.sha256(options.model_dump_json(exclude_defaults=True).encode())
    while block := file.read(MIB):
        digest.update(block)
    file.seek(0)
    return digest.hexdigest()


@contextmanager
def _naming_a_full_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise temporary_folder_full() from None
        raise


def _import_reader(database: Database, settings: Settings) -> None:
    """Receiving this call makes the child import this module."""


def _store_file(
    database: Database,
    settings: Settings,
    tenant: str,
    dataset_id: str,
    path: Path,
    name: str,
    options: ReadOptions,
    once: Idempotency | None,
) -> str:
    # Whatever the reader unpacks goes where the parent will remove it.
    tempfile.tempdir = os.fspath(path.parent)
    with _naming_a_full_folder():
        dataset = read_file(path, options, max_bytes=int(settings.max_unpacked_mb * MIB))
    return datasets.save(database, tenant, dataset_id, dataset, name, once)
