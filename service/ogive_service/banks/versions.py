"""Makes, reads and publishes a bank's versions."""

from typing import Annotated, Self

from fastapi import Body, Path, Query, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.concurrency import run_in_threadpool

from ogive_engine.read.inline import Id
from ogive_engine.schema.banks import AbilityPrior, GivenItem, Parameters
from ogive_engine.schema.base import Options
from ogive_service.heavy import heavy
from ogive_service.jobs import answers
from ogive_service.jobs.answers import STARTS_A_JOB, Once, Wait
from ogive_service.links import calibration_of
from ogive_service.routing import Limit, json_response, new_router
from ogive_service.services import Running, Tenant
from ogive_store.banks import catalog, items, recalibrations, versions
from ogive_store.banks.recalibrations import RecalibrationOrder
from ogive_store.banks.versions import VersionSummary
from ogive_store.logs import log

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


@router.get("/versions/{version}", response_model=Version)
def read_version(name: str, version: Number, running: Running, tenant: Tenant) -> Response:
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        return json_response(versions.document(connection, bank, version))


@router.post("/versions/{version}/publish")
def publish_version(name: str, version: Number, running: Running, tenant: Tenant) -> VersionSummary:
    """Publishes a held version, or rolls back to an earlier one."""
    with running.database.write() as connection:
        versions.publish(connection, catalog.get(connection, tenant, name, hold=True), version)
        return versions.page(connection, catalog.get(connection, tenant, name), version, 1)[0]
