"""Makes, reads and publishes a bank's versions."""

from typing import Annotated, Literal, Self

from fastapi import Body, Header, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from ogive_engine.export.tables import MEDIA_TYPES, TableFormat, export_items
from ogive_engine.read.inline import Id
from ogive_engine.schema.banks import AbilityPrior, GivenItem, Parameters
from ogive_engine.schema.base import Options
from ogive_service.aside import aside
from ogive_service.heavy import heavy
from ogive_service.jobs import answers
from ogive_service.jobs.answers import STARTS_A_JOB, Once, Wait
from ogive_service.links import calibration_of
from ogive_service.routing import Limit, json_response, new_router
from ogive_service.services import Running, Tenant
from ogive_service.turns import promptly
from ogive_store.banks import catalog, items, recalibrations, versions
from ogive_store.banks.recalibrations import RecalibrationOrder
from ogive_store.banks.versions import VersionSummary
from ogive_store.database import Database
from ogive_store.logs import log
from ogive_store.settings import Settings

router = new_router("/v1/banks/{name}", "banks")

MAX_VERSION = 10**9
Number = Annotated[int, Path(ge=0, le=MAX_VERSION)]


class Version(Parameters, VersionSummary):
    """A version with its items."""


class VersionPage(BaseModel):
    versions: list[VersionSummary]
    next_cursor: str | None


class GivenParameters(Options):
    """Either `items` or `job_id`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"items": {"q1": {"discrimination": 1.2, "difficulty": -0.5, "n": 4000}}}]
        }
    )

    items: dict[Id, GivenItem] | None = Field(None, min_length=1, max_length=items.MAX_ITEMS)
    job_id: str | None = Field(None, description="A calibration with the bank's model.")
    prior: AbilityPrior | None = Field(
        None, description="Left out: the job's population, or else N(0, 1)."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.items is None) == (self.job_id is None):
            raise ValueError("give either `items` or `job_id`")
        return self


@router.post("/recalibrations", **STARTS_A_JOB)
async def recalibrate_bank(
    name: str,
    running: Running,
    tenant: Tenant,
    once: Once,
    wait: Wait,
    order: Annotated[RecalibrationOrder | None, Body()] = None,
) -> Response:
    """Fits the next version. Refused with 409 while the bank's last recalibration has not ended."""
    where = running.database, running.settings, tenant, name
    job = await run_in_threadpool(
        recalibrations.submit, *where, order or RecalibrationOrder(), once
    )
    log("job_accepted", job=job.id, tenant=tenant, queue=job.queue)
    return await answers.accepted(running, job, wait)


@router.post("/versions", status_code=201, response_model=Version)
@heavy
def start_bank(name: str, request: GivenParameters, running: Running, tenant: Tenant) -> Response:
    """Publishes parameters that you already have, as the scale of a bank that has none yet."""
    from ogive_engine.banks.given import taken_from

    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
    given, prior = request.items or {}, None
    if request.job_id is not None:
        given, prior = taken_from(
            calibration_of(running, tenant, request.job_id), bank.options.model
        )
    number = recalibrations.start_from_parameters(
        running.database, bank, given, request.prior or prior
    )
    response = read_version(name, number, running, tenant)
    response.status_code = 201
    response.headers["Location"] = f"/v1/banks/{name}/versions/{number}"
    return response


@router.get("/versions")
def list_versions(
    name: str,
    running: Running,
    tenant: Tenant,
    cursor: Annotated[str | None, Query(pattern="^[0-9]{1,9}$")] = None,
    limit: Limit = 50,
) -> VersionPage:
    """Newest first, without their items."""
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        found = versions.page(connection, bank, int(cursor or bank.n_versions), limit + 1)
    next_cursor = str(found[limit].version) if len(found) > limit else None
    return VersionPage(versions=found[:limit], next_cursor=next_cursor)


@router.get(
    "/versions/published",
    response_model=Version,
    responses={
        200: {"content": {media.partition(";")[0]: {} for media in MEDIA_TYPES.values()}},
        304: {"description": "It is still the version that `If-None-Match` names."},
    },
)
async def read_published_version(
    name: str,
    running: Running,
    tenant: Tenant,
    format: Literal["json", TableFormat] = "json",
    if_none_match: Annotated[str, Header(description="The last answer's `ETag`.")] = "",
) -> Response:
    """The version that scores use now. As a table it has a row per item."""

    def look() -> catalog.Bank:
        with running.database.read() as connection:
            return catalog.get(connection, tenant, name)

    bank = await promptly(tenant, look)
    # Weak, since the same version's summary gains a log loss.
    tag = f'"{bank.id}-{versions.published(bank)}-{format}"'
    headers = {"ETag": f"W/{tag}", "Cache-Control": "private, no-cache"}
    if if_none_match.strip() == "*" or tag in if_none_match:
        return Response(None, 304, headers)
    content = await aside(running, tenant, _published_as, bank, format)
    return Response(
        content, 200, headers, "application/json" if format == "json" else MEDIA_TYPES[format]
    )


def _published_as(
    database: Database, _: Settings, bank: catalog.Bank, format: Literal["json", TableFormat]
) -> bytes:
    with database.read() as connection:
        document = versions.document(connection, bank, versions.published(bank))
    return document if format == "json" else b"".join(export_items(from_json(document), format))


@router.get("/versions/{version}", response_model=Version)
@heavy
def read_version(name: str, version: Number, running: Running, tenant: Tenant) -> Response:
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        return json_response(versions.document(connection, bank, version))


@router.delete("/versions/{version}", status_code=204)
def delete_version(name: str, version: Number, running: Running, tenant: Tenant) -> None:
    """Removes it with its job. Refused with 409 for the published one."""
    versions.delete(running.database, tenant, name, version)


@router.post("/versions/{version}/publish")
def publish_version(name: str, version: Number, running: Running, tenant: Tenant) -> VersionSummary:
    """Publishes a held version, or rolls back to an earlier one."""
    with running.database.write() as connection:
        versions.publish(connection, catalog.get(connection, tenant, name, hold=True), version)
        return versions.summary(connection, catalog.get(connection, tenant, name), version)
