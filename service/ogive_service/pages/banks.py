"""A page for each bank: its versions, what was held and why, and its open flags."""

from typing import Annotated

from fastapi import Query, Request, Response

from ogive_service.banks.catalog import Bank
from ogive_service.heavy import heavy
from ogive_service.pages.rendering import page
from ogive_service.routing import new_router
from ogive_service.services import Running, Tenant
from ogive_store.banks import catalog, flags, versions

router = new_router(include_in_schema=False)

VERSIONS_PER_PAGE, ITEMS_PER_PAGE = 20, 100


@router.get("/banks/{name}")
@heavy
def bank_page(
    request: Request,
    name: str,
    running: Running,
    tenant: Tenant,
    latest: Annotated[int | None, Query(ge=1, le=10**9)] = None,
) -> Response:
    with running.database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        found = versions.page(connection, bank, latest or bank.n_versions, VERSIONS_PER_PAGE + 1)
        flagged = flags.open_flags(connection, bank)
        job_id = catalog.unfinished_job(connection, bank)
    return page(
        request,
        "bank.html",
        bank=Bank.of(bank),
        versions=found[:VERSIONS_PER_PAGE],
        older=found[-1].version if len(found) > VERSIONS_PER_PAGE else None,
        flagged=list(flagged.items())[:ITEMS_PER_PAGE],
        n_flagged=len(flagged),
        job_id=job_id,
    )
