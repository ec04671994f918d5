"""Drop a file, see how it was read, choose a model, watch the job, find it again."""

from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from ogive_engine.report.reading import how_read
from ogive_engine.report.words import MODEL_NAMES
from ogive_service import datasets
from ogive_service.jobs import life_cycle
from ogive_service.jobs.answers import find
from ogive_service.jobs.schema import JobSummary
from ogive_service.pages import forms
from ogive_service.pages.rendering import PageRoute, page
from ogive_service.routing import Cursor, new_router
from ogive_service.services import Running, Tenant
from ogive_store import calibrations, results

router = new_router(include_in_schema=False)
router.route_class = PageRoute

STATIC_FILES = StaticFiles(packages=[(__package__, "static"), ("fastapi_offline", "static")])
ROWS_PER_PAGE = 20


@router.get("/")
def front_page(
    request: Request, running: Running, tenant: Tenant, jobs: Cursor = None, files: Cursor = None
) -> Response:
    return page(
        request,
        "front.html",
        controls=forms.reading_controls(),
        jobs=life_cycle.list_jobs(running, tenant, cursor=jobs, limit=ROWS_PER_PAGE),
        files=datasets.list_datasets(running, tenant, cursor=files, limit=ROWS_PER_PAGE),
        model_names=MODEL_NAMES,
    )


@router.post("/datasets")
async def upload_from_page(
    upload: Annotated[forms.TypedUpload, Form()], running: Running, tenant: Tenant
) -> Response:
    dataset = await datasets.upload_dataset(upload, Response(), running, tenant)
    return RedirectResponse(f"/datasets/{dataset.id}", 303)


@router.get("/datasets/{dataset_id}")
def dataset_page(request: Request, dataset_id: str, running: Running, tenant: Tenant) -> Response:
    dataset = datasets.read_dataset(dataset_id, running, tenant)
    return page(
        request,
        "dataset.html",
        dataset=dataset,
        facts=how_read(dataset),
        models=forms.MODELS,
        model_names=MODEL_NAMES,
        suggested=forms.suggested_model(dataset),
    )


@router.post("/datasets/{dataset_id}/jobs")
def submit_from_page(
    dataset_id: str, choice: Annotated[forms.ModelChoice, Form()], running: Running, tenant: Tenant
) -> Response:
    job = calibrations.submit(
        running.database, running.settings, tenant, choice.order(), dataset_id
    )
    running.workers.wake()
    return RedirectResponse(f"/jobs/{job.id}", 303)


@router.get("/jobs/{job_id}")
def job_page(request: Request, job_id: str, running: Running, tenant: Tenant) -> Response:
    job = find(running, tenant, job_id)
    with running.database.read() as connection:
        has_persons = results.stored_frame(job, "persons").read(connection, 0, 1) is not None
    return page(
        request,
        "job.html",
        job=JobSummary.of(job),
        has_persons=has_persons,
        model_names=MODEL_NAMES,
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
