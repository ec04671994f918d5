"""Drop a file, see how it was read, choose a model, watch the job, find it again."""

from hashlib import sha256
from typing import Annotated, Any

from fastapi import Form, Request, Response, UploadFile
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Json
from starlette.concurrency import run_in_threadpool

from ogive_engine.report.reading import how_read
from ogive_service import datasets
from ogive_service.aside import aside
from ogive_service.heavy import heavy
from ogive_service.jobs import life_cycle
from ogive_service.jobs.answers import find
from ogive_service.jobs.schema import JobSummary
from ogive_service.pages import controls, history, keys
from ogive_service.pages.choice import Kept, ModelChoice, model_form, options_of
from ogive_service.pages.reading import Reading, drop_if_unused, read
from ogive_service.pages.rendering import page
from ogive_service.routing import Cursor, new_router
from ogive_service.services import Running, Services, Tenant
from ogive_store import calibrations, results
from ogive_store.banks import catalog
from ogive_store.datasets import stored_frame
from ogive_store.errors import Conflict
from ogive_store.idempotency import Idempotency

router = new_router(include_in_schema=False)

STATIC_FILES = StaticFiles(packages=[(__package__, "static"), ("fastapi_offline", "static")])
ROWS_PER_PAGE = 20


@router.get("/")
def front_page(
    request: Request, running: Running, tenant: Tenant, jobs: Cursor = None, files: Cursor = None
) -> Response:
    return page(request, "front.html", reading=None, **_lists(running, tenant, jobs, files))


def _lists(
    running: Services, tenant: str, jobs: str | None = None, files: str | None = None
) -> dict[str, Any]:
    found = life_cycle.list_jobs(running, tenant, cursor=jobs, limit=ROWS_PER_PAGE)
    with running.database.read() as connection:
        particulars = history.of_jobs(connection, tenant, [job.id for job in found.jobs])
        banks = catalog.page(connection, tenant, None, catalog.MAX_BANKS)
    return {
        "banks": banks,
        "jobs": found,
        "particulars": particulars,
        "files": datasets.list_datasets(running, tenant, cursor=files, limit=ROWS_PER_PAGE),
        "of_dataset": history.of_dataset,
    }


class ChosenFile(BaseModel):
    """Beside the reading options, which are taken as typed."""

    file: UploadFile
    item_sheet: UploadFile | None = None
    item_options: Json[dict[str, Any]] | None = None
    replaces: str = ""


@router.post("/datasets")
async def upload_from_page(
    request: Request, chosen: Annotated[ChosenFile, Form()], running: Running, tenant: Tenant
) -> Response:
    typed = controls.Typed.of(await request.form())
    reading = Reading(chosen.file.filename or "", typed, chosen.item_options or {})
    await read(running, tenant, reading, chosen.file, chosen.item_sheet)

    def answer() -> Response:
        values: dict[str, Any] = {"replaces": chosen.replaces}
        if dataset := reading.dataset:
            if chosen.replaces:
                drop_if_unused(running.database, tenant, chosen.replaces)
            form = model_form(dataset, reading.item_options)
            values = {"replaces": dataset.id, "facts": how_read(dataset), "form": form}
        return page(
            request,
            "front.html",
            200 if dataset else 422,
            reading=reading,
            controls=controls,
            from_item_sheet=Kept.each_of(reading.item_options),
            **values | _lists(running, tenant),
        )

    return await run_in_threadpool(answer)


@router.get("/datasets/{dataset_id}")
@heavy
def dataset_page(request: Request, dataset_id: str, running: Running, tenant: Tenant) -> Response:
    return _choice_page(request, running, tenant, dataset_id, {})


@router.get("/jobs/{job_id}/refit")
@heavy
def refit_page(request: Request, job_id: str, running: Running, tenant: Tenant) -> Response:
    """The same form, as this job had it."""
    job = find(running, tenant, job_id)
    if job.kind != calibrations.KIND or job.dataset_id is None:
        raise Conflict("no_dataset", "This job belongs to an item bank. Recalibrate the bank.")
    with running.database.read() as connection:
        options = options_of(calibrations.order_of(connection, job))
    return _choice_page(request, running, tenant, job.dataset_id, options, job.model)


def _choice_page(
    request: Request,
    running: Services,
    tenant: str,
    dataset_id: str,
    options: dict[str, Any],
    model: str | None = None,
) -> Response:
    dataset = datasets.read_dataset(dataset_id, running, tenant)
    with running.database.read() as connection:
        key = keys.stored_key(connection, tenant, dataset_id)
    return page(
        request,
        "dataset.html",
        dataset=dataset,
        facts=how_read(dataset),
        key=keys.key_text(key),
        form=model_form(dataset, options, model),
    )


@router.post("/datasets/{dataset_id}/jobs")
async def submit_from_page(
    dataset_id: str, choice: Annotated[ModelChoice, Form()], running: Running, tenant: Tenant
) -> Response:
    order = await run_in_threadpool(choice.order)
    digest = sha256(f"{dataset_id} {choice!r}".encode()).hexdigest()
    once = Idempotency(f"page-{digest}", digest) if choice.token else None
    if choice.key is not None:
        dataset_id = await aside(
            running, tenant, keys.dataset_for_key, tenant, dataset_id, choice.key, once
        )
    job = await run_in_threadpool(
        calibrations.submit, running.database, running.settings, tenant, order, dataset_id, once
    )
    running.workers.wake()
    return RedirectResponse(f"/jobs/{job.id}", 303)


@router.get("/jobs/{job_id}")
def job_page(request: Request, job_id: str, running: Running, tenant: Tenant) -> Response:
    job = find(running, tenant, job_id)
    with running.database.read() as connection:
        has_persons = results.stored_frame(job, "persons").read(connection, 0, 1) is not None
        particulars = history.of_jobs(connection, tenant, [job_id]).get(job_id)
        items = stored_frame(tenant, job.dataset_id or "", "items").read(connection, 0, 1)
    return page(
        request,
        "job.html",
        job=JobSummary.of(job),
        particulars=particulars,
        has_persons=has_persons,
        has_key=items is not None and "key" in items,
    )


@router.get("/docs")
def api_docs() -> Response:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="API · Ogive",
        swagger_js_url="/static/swagger-ui-bundle.js",
        swagger_css_url="/static/swagger-ui.css",
        swagger_favicon_url="/static/icon.svg",
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
