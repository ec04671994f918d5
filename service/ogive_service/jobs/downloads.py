"""A result as files: the report, and tables of items, persons, raters and coefficients."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any
from urllib.parse import quote

import polars as pl
from fastapi import Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic_core import from_json

import ogive_engine
from ogive_engine.errors import InputError
from ogive_engine.export import tables
from ogive_engine.export.tables import MEDIA_TYPES, TableFormat
from ogive_service.heavy import heavy
from ogive_service.jobs.answers import find_succeeded
from ogive_service.jobs.outputs import shape_of, stored_persons
from ogive_service.routing import new_router
from ogive_service.services import Running, Services, Tenant
from ogive_service.turns import on_threads
from ogive_store import datasets, results
from ogive_store.errors import Conflict, NotFound
from ogive_store.jobs import Job

router = new_router("/v1/jobs/{job_id}", "results")

PERSONS_PER_READ = 100_000

A_TABLE: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {
        200: {"content": {media.partition(";")[0]: {} for media in MEDIA_TYPES.values()}}
    },
}


@router.get("/report", response_class=HTMLResponse)
@heavy
def read_report(
    job_id: str,
    running: Running,
    tenant: Tenant,
    download: Annotated[bool, Query(description="Has a browser save the file.")] = False,
) -> Response:
    """One HTML file that works offline: a verdict, the flagged items, tables and figures."""
    job, summary = find_succeeded(running, tenant, job_id), None
    with running.database.snapshot() as connection:
        result = results.load(connection, job, shape_of(job))
        with suppress(NotFound):  # a job outlives its dataset
            summary = datasets.get(connection, tenant, job.dataset_id or "").summary
    headers = _saved_as(job, "report.html") if download else None
    back = None if download else f"/jobs/{job.id}"
    report = ogive_engine.render_report(result, job.name, summary, back=back)
    return HTMLResponse(report, headers=headers)


@router.get("/exports/items", **A_TABLE)
@heavy
def export_items(
    job_id: str, running: Running, tenant: Tenant, format: TableFormat = "csv"
) -> Response:
    """A row per item; for a mixture, per class and item, or per component."""
    job = find_succeeded(running, tenant, job_id)
    return _table_of_result(running, job, "items", format, tables.export_items)


@router.get("/exports/raters", **A_TABLE)
@heavy
def export_raters(
    job_id: str, running: Running, tenant: Tenant, format: TableFormat = "csv"
) -> Response:
    """A row per rater, in order of first appearance."""
    job = find_succeeded(running, tenant, job_id)
    return _table_of_result(running, job, "raters", format, tables.export_raters)


@router.get("/exports/coefficients", **A_TABLE)
@heavy
def export_coefficients(
    job_id: str, running: Running, tenant: Tenant, format: TableFormat = "csv"
) -> Response:
    """A row per term of the `regression`, for each dimension."""
    job = find_succeeded(running, tenant, job_id)
    return _table_of_result(running, job, "coefficients", format, tables.export_coefficients)


@router.get("/exports/persons", **A_TABLE)
def export_persons(
    job_id: str, running: Running, tenant: Tenant, format: TableFormat = "csv"
) -> Response:
    """A row per person, in order of first appearance."""
    job = find_succeeded(running, tenant, job_id)

    def frames(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
        yield frame
        offset = 0
        while frame.height == PERSONS_PER_READ:
            offset += PERSONS_PER_READ
            yield (frame := stored_persons(running, job, offset, PERSONS_PER_READ))

    # The first read comes before the answer starts, so that a refusal can still be sent.
    first = stored_persons(running, job, 0, PERSONS_PER_READ)
    return table_response(job, "persons", format, tables.export_persons(frames(first), format))


def _table_of_result(
    running: Services,
    job: Job,
    what: str,
    format: TableFormat,
    export: Callable[[Mapping[str, Any], TableFormat], Iterator[bytes]],
) -> Response:
    with running.database.read() as connection:
        result = from_json(results.document(connection, job))
    try:
        return table_response(job, what, format, export(result, format))
    except InputError as lacking:
        raise Conflict(lacking.code, lacking.message) from None


def table_response(job: Job, what: str, format: TableFormat, chunks: Iterator[bytes]) -> Response:
    headers = _saved_as(job, f"{what}.{format}")
    return StreamingResponse(
        on_threads(job.tenant, chunks), media_type=MEDIA_TYPES[format], headers=headers
    )


def _saved_as(job: Job, ending: str) -> dict[str, str]:
    name = quote(f"{PurePath(job.name or job.id).stem[:80]}-{ending}", safe="")
    return {"Content-Disposition": f"attachment; filename=\"{ending}\"; filename*=UTF-8''{name}"}
