"""Submits, lists, reads, cancels and deletes jobs."""

from typing import Annotated

from fastapi import Query, Response
from starlette.concurrency import run_in_threadpool

from ogive_service.aside import aside
from ogive_service.jobs import answers
from ogive_service.jobs.answers import STARTS_A_JOB, Once, Wait
from ogive_service.jobs.schema import Job, JobPage, JobRequest, JobSummary
from ogive_service.routing import Cursor, Limit, cut_page, json_response, new_router
from ogive_service.services import Running, Tenant
from ogive_store import calibrations, jobs
from ogive_store.banks import catalog, reading
from ogive_store.logs import log

router = new_router("/v1/jobs", "jobs")


@router.post("", **STARTS_A_JOB)
async def submit_job(
    request: JobRequest, running: Running, tenant: Tenant, once: Once, wait: Wait
) -> Response:
    """Calibrates an uploaded dataset, inline data or a bank's log."""

    def submit() -> jobs.Job:
        data = request.dataset() if request.dataset_id is None else request.dataset_id
        return calibrations.submit(
            running.database, running.settings, tenant, request.order(), data, once
        )

    if request.bank is None:
        job = await run_in_threadpool(submit)
    else:
        given = tenant, request.bank, request.order(), once
        job = await aside(running, tenant, reading.submit_job, *given)
    log("job_accepted", job=job.id, tenant=tenant, queue=job.queue)
    return await answers.accepted(running, job, wait)


@router.get("")
def list_jobs(
    running: Running,
    tenant: Tenant,
    status: jobs.Status | None = None,
    bank: Annotated[
        str | None, Query(description="Its recalibrations, and jobs on its log.")
    ] = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> JobPage:
    """Newest first, without their results."""
    with running.database.read() as connection:
        among = None
        if bank is not None:
            named = catalog.get(connection, tenant, bank)
            among = named.its_jobs | named.jobs_on_its_log
        listed = jobs.page(connection, tenant, cursor, limit + 1, status, among)
    found, after = cut_page(listed, limit)
    return JobPage(jobs=[JobSummary.of(job) for job in found], next_cursor=after)


@router.get("/{job_id}", response_model=Job)
async def read_job(job_id: str, running: Running, tenant: Tenant, wait: Wait) -> Response:
    """The job's status and progress, and its result once it has succeeded."""
    _, body = await answers.awaited(running, tenant, job_id, wait)
    return json_response(body)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, running: Running, tenant: Tenant) -> JobSummary:
    """Refused with 409 if the job has already succeeded or failed."""
    with running.database.write() as connection:
        return JobSummary.of(jobs.cancel(connection, tenant, job_id))


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, running: Running, tenant: Tenant) -> None:
    """Removes the job, its result and any inline data. An unfinished job is cancelled."""
    with running.database.write() as connection:
        jobs.delete(connection, tenant, job_id)
