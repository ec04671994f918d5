"""Reads the front page's file, and gathers what the page shows of it, also after a refusal."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastapi import UploadFile
from pydantic import ValidationError

from ogive_engine.errors import InputError
from ogive_engine.read.item_sheet import ItemSheet, read_item_sheet
from ogive_engine.read.options import ReadOptions
from ogive_engine.read.preview import Preview, preview_file
from ogive_engine.read.refusal import ReadError
from ogive_service.aside import aside
from ogive_service.datasets import Dataset, store_upload
from ogive_service.pages import keys
from ogive_service.pages.controls import Typed
from ogive_service.pages.refusals import option_of, plainly
from ogive_service.services import Services
from ogive_store import datasets
from ogive_store.database import Database
from ogive_store.errors import Conflict, NotFound, QueueFull, TooLarge
from ogive_store.settings import MIB, Settings

# What it takes to lay a file out as a table, whatever else is wrong with the options.
_FORMAT_OPTIONS = "encoding", "separator", "header", "sheet"


@dataclass
class Reading:
    name: str
    typed: Typed
    item_options: dict[str, Any] = field(default_factory=dict)  # of the model, from an item sheet
    unread: list[str] = field(default_factory=list)  # that sheet's other columns
    dataset: Dataset | None = None
    key: dict[str, str] = field(default_factory=dict)  # as it was used
    preview: Preview | None = None
    refusal: str = ""
    remedy: str = ""  # the option that is likeliest to mend it
    doubtful: list[str] = field(default_factory=list)

    @property
    def item_options_json(self) -> str:
        return json.dumps(self.item_options)


async def read(
    running: Services, tenant: str, reading: Reading, file: UploadFile, sheet: UploadFile | None
) -> None:
    try:
        if sheet and sheet.filename:
            await _take_item_sheet(running, tenant, reading, sheet)
        options = _options(reading.typed)
        reading.dataset = await store_upload(running, tenant, file, options)
    except ValidationError as invalid:
        reading.refusal, reading.remedy = plainly(invalid, "a file"), option_of(invalid.errors()[0])
    except InputError as error:
        reading.refusal = error.message
        if isinstance(error, ReadError):
            reading.remedy, reading.doubtful = next(iter(error.options), ""), error.columns
        elif error.code == "invalid_key":
            reading.remedy = "key"
        reading.remedy = "item_sheet" if error.code == "invalid_item_sheet" else reading.remedy
    if reading.dataset is None:
        options = _format_options(reading.typed)
    found = tenant, options, reading.dataset, reading.doubtful
    with suppress(TooLarge, QueueFull):  # the reading stands without its table
        reading.preview, reading.key = await aside(running, tenant, _look, *found, file=file.file)


def _options(typed: Typed) -> ReadOptions:
    return ReadOptions(**typed.options() | {"key": keys.typed_key(typed.text("key"))})


def _format_options(typed: Typed) -> ReadOptions:
    with suppress(ValidationError):
        given = {name: typed.text(name) for name in _FORMAT_OPTIONS if typed.text(name)}
        return ReadOptions.model_validate(given)
    return ReadOptions()


async def _take_item_sheet(
    running: Services, tenant: str, reading: Reading, file: UploadFile
) -> None:
    """It fills in the form, where the user sees what it said."""
    encoding = _format_options(reading.typed).encoding
    sheet = await aside(running, tenant, _item_sheet, encoding, file=file.file)
    reading.item_options, reading.unread = sheet.model_options, sheet.unread
    if sheet.key:
        reading.typed.boxes["key"] = [keys.key_text(sheet.key)]


def _item_sheet(database: Database, settings: Settings, encoding: str, path: Path) -> ItemSheet:
    try:
        return read_item_sheet(path, encoding)
    except ValidationError as invalid:
        fault = plainly(invalid, "a key")
    except InputError as error:
        fault = error.message
    raise InputError("invalid_item_sheet", f"The item sheet was not used. {fault}")


def _look(
    database: Database,
    settings: Settings,
    tenant: str,
    options: ReadOptions,
    dataset: Dataset | None,
    doubtful: list[str],
    path: Path,
) -> tuple[Preview | None, dict[str, str]]:
    key, max_bytes = {}, int(settings.max_unpacked_mb * MIB)
    if dataset:
        with database.read() as connection:
            key = keys.stored_key(connection, tenant, dataset.id)
    with suppress(InputError):  # what is no table at all has been refused as that
        return preview_file(path, options, dataset, doubtful, max_bytes), key
    return None, key


def drop_if_unused(database: Database, tenant: str, dataset_id: str) -> None:
    """For a reading that a later one of the same file has replaced."""
    with database.read() as connection:
        if datasets.is_used(connection, tenant, dataset_id):
            return
    with suppress(NotFound, Conflict):
        datasets.delete(database, tenant, dataset_id)
