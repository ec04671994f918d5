"""Gives a bank's log back."""

from collections.abc import Iterator

import polars as pl
from fastapi import Response
from fastapi.responses import StreamingResponse

from ogive_engine.export import tables
from ogive_engine.export.tables import MEDIA_TYPES, TableFormat
from ogive_service.jobs.downloads import A_TABLE
from ogive_service.routing import new_router
from ogive_service.services import Running, Tenant
from ogive_service.turns import on_threads
from ogive_store.banks import catalog, reading

router = new_router("/v1/banks/{name}", "banks")


@router.get("/responses", **A_TABLE)
def export_responses(
    name: str, running: Running, tenant: Tenant, format: TableFormat = "csv"
) -> Response:
    """A row per response, as an upload takes it. `time` is empty where none was given.

    An `event_id` is a digest of the one that was sent, and any bank takes it for that one.
    """
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)

    def frames() -> Iterator[pl.DataFrame]:
        for rows in reading.tables(running.database, bank):
            yield rows.with_columns(pl.when("dated").then("time").alias("time")).drop("dated")

    return StreamingResponse(
        on_threads(tenant, tables.write(frames(), format)),
        media_type=MEDIA_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="{name}-responses.{format}"'},
    )
