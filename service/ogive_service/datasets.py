"""Uploads, and the datasets that they become."""

from datetime import UTC, datetime
from typing import Annotated, Any, get_origin

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Form, Request, Response, UploadFile
from pydantic import BaseModel, Field, model_validator
from starlette.datastructures import UploadFile as FilePart

from ogive_engine.errors import InputError
from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.read.options import ReadOptions
from ogive_service.routing import Cursor, IdempotencyKey, Limit, cut_page, new_router
from ogive_service.services import Running, Services, Tenant
from ogive_service.turns import Turns
from ogive_store import datasets
from ogive_store.settings import MIB

router = new_router("/v1/datasets", "datasets")

LARGE_BYTES = 16 * MIB


class Upload(ReadOptions):
    file: UploadFile = Field(description="The table: CSV, Excel, SPSS, Parquet or JSON Lines.")

    @model_validator(mode="before")
    @classmethod
    def _key_as_file(cls, form: Any) -> Any:
        """As `curl -F key=@key.csv` sends it."""
        if isinstance(form, dict) and isinstance(part := form.get("key"), FilePart):
            if (part.size or 0) > MIB:
                raise ValueError("`key` is larger than 1 MiB, which is the limit")
            return form | {"key": part.file.read().decode()}
        return form


class Dataset(DatasetSummary):
    id: str
    name: str | None = Field(description="The file's name.")
    created_at: datetime

    @classmethod
    def of(cls, info: datasets.DatasetInfo) -> "Dataset":
        created_at = datetime.fromtimestamp(info.created_at, UTC)
        return cls(id=info.id, name=info.name, created_at=created_at, **dict(info.summary))


class DatasetPage(BaseModel):
    datasets: list[Dataset]
    next_cursor: str | None


class _Lane:
    """Bounds how many files are read at once, and so the memory. No tenant takes every place."""

    def __init__(self, places: int) -> None:
        self.places = CapacityLimiter(places)
        self.turns = Turns(places - 1, 100, "uploads")


_SMALL_FILES, _LARGE_FILES = _Lane(3), _Lane(2)


async def store_upload(
    running: Services, tenant: str, file: UploadFile, options: ReadOptions, key: str | None = None
) -> Dataset:
    def store() -> Dataset:
        assert running.reader is not None
        name = (file.filename or "")[:255]
        dataset_id = running.reader.read(tenant, file.file, name, options, key)
        return read_dataset(dataset_id, running, tenant)

    lane = _LARGE_FILES if (file.size or 0) > LARGE_BYTES else _SMALL_FILES
    async with lane.turns.of(tenant):
        return await to_thread.run_sync(store, limiter=lane.places)


async def _each_field_once(request: Request) -> None:
    """Of two values for one field, the form would keep only the last."""
    form = await request.form()
    for name, field in Upload.model_fields.items():
        if len(form.getlist(name)) > 1 and get_origin(field.annotation) is not list:
            raise InputError(
                "repeated_field", f"`{name}` was sent twice, but takes one value. Choose one."
            )


@router.post("", status_code=201, dependencies=[Depends(_each_field_once)])
async def upload_dataset(
    upload: Annotated[Upload, Form(media_type="multipart/form-data")],
    response: Response,
    running: Running,
    tenant: Tenant,
    idempotency_key: IdempotencyKey = None,
) -> Dataset:
    """Reads a wide or long table of responses, and says what was read as what."""
    options = ReadOptions(**upload.model_dump(exclude={"file"}, exclude_unset=True))
    dataset = await store_upload(running, tenant, upload.file, options, idempotency_key)
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return dataset


@router.get("")
def list_datasets(
    running: Running, tenant: Tenant, cursor: Cursor = None, limit: Limit = 50
) -> DatasetPage:
    """Newest first."""
    with running.database.read() as connection:
        found, next_cursor = cut_page(datasets.page(connection, tenant, cursor, limit + 1), limit)
    return DatasetPage(datasets=[Dataset.of(info) for info in found], next_cursor=next_cursor)


@router.get("/{dataset_id}")
def read_dataset(dataset_id: str, running: Running, tenant: Tenant) -> Dataset:
    with running.database.read() as connection:
        return Dataset.of(datasets.get(connection, tenant, dataset_id))


@router.delete("/{dataset_id}", status_code=204)
def delete_dataset(dataset_id: str, running: Running, tenant: Tenant) -> None:
    """Refused with 409 while a job on it is queued or running. Finished jobs keep their results."""
    datasets.delete(running.database, tenant, dataset_id)
