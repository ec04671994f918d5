"""Reads uploads in processes of their own, so that no file can slow or kill the API."""

import os
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ogive_engine.errors import InputError
from ogive_engine.read.file import read_file
from ogive_engine.read.options import ReadOptions
from ogive_store import datasets
from ogive_store.database import UNAVAILABLE, Database, new_id
from ogive_store.errors import TooLarge
from ogive_store.settings import MIB, Settings
from ogive_worker.child import Child, ChildDied

FOLDER_PREFIX = "ogive-upload-"
# A process keeps much of the memory that it once used, so one that has grown is not used again.
REUSABLE_BYTES = 512 * MIB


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

    def read(self, tenant: str, file: BinaryIO, name: str, options: ReadOptions) -> str:
        """Stores the file as a dataset and returns its id, or raises and leaves nothing."""
        dataset_id = new_id()
        with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as folder:
            path = Path(folder, "upload")
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy, MIB)
            try:
                self._call(tenant, dataset_id, path, name, options)
            except Exception:
                with suppress(*UNAVAILABLE):
                    datasets.purge(self._database, tenant, dataset_id)
                raise
        return dataset_id

    def _call(
        self, tenant: str, dataset_id: str, path: Path, name: str, options: ReadOptions
    ) -> None:
        child = self._take()
        child.watch = partial(self._check, child, time.monotonic())
        reusable = False
        try:
            child.call(_store_file, tenant, dataset_id, path, name, options)
            reusable = True
        except InputError:
            reusable = True
            raise
        except (ChildDied, MemoryError):
            raise self._too_large() from None
        finally:
            if reusable and child.is_alive and child.memory < REUSABLE_BYTES:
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
        if child.memory > settings.max_memory_mb * MIB:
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
            "Reading the file ran out of memory; it may use "
            f"{self._settings.max_memory_mb:,.0f} MiB (OGIVE_MAX_MEMORY_MB). "
            "Upload fewer rows, or only the columns needed.",
        )


def remove_abandoned_files(database: Database, settings: Settings) -> None:
    """A chore: removes the copies of uploads that a killed API process left on disk."""
    for folder in Path(tempfile.gettempdir()).glob(f"{FOLDER_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > 2 * settings.max_read_seconds:
                shutil.rmtree(folder)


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
) -> None:
    # Whatever the reader unpacks goes where the parent will remove it.
    tempfile.tempdir = os.fspath(path.parent)
    dataset = read_file(path, options, max_bytes=int(settings.max_unpacked_mb * MIB))
    datasets.save(database, tenant, dataset_id, dataset, name)
