"""Links the scales of two finished jobs."""

from pydantic import ConfigDict, Field

from ogive_engine.read.inline import Ids
from ogive_engine.schema.links import Linking, LinkOptions
from ogive_engine.schema.results import Calibration
from ogive_service.heavy import heavy
from ogive_service.jobs.answers import find_succeeded
from ogive_service.jobs.outputs import RESULT
from ogive_service.routing import new_router
from ogive_service.services import Running, Services, Tenant
from ogive_store import results
from ogive_store.errors import Conflict

router = new_router("/v1/links", "analyses")


class LinkRequest(LinkOptions):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "job_id": "0665a1f0c2b3d49e8f7a6b5c4d3e2f10",
                    "reference_job_id": "0665a0e1b2c3d49e8f7a6b5c4d3e2f11",
                }
            ]
        }
    )

    job_id: str = Field(description="The calibration to move.")
    reference_job_id: str = Field(description="The calibration whose scale stays.")
    exclude_items: Ids = Field([], description="Common items to leave out of the link.")


@router.post("")
@heavy
def link_jobs(request: LinkRequest, running: Running, tenant: Tenant) -> Linking:
    """Puts one job's items on the scale of another's and equates their marks, at once.

    Nothing is stored."""
    from ogive_engine.link.linking import link_calibrations

    moved = calibration_of(running, tenant, request.job_id)
    reference = calibration_of(running, tenant, request.reference_job_id)
    return link_calibrations(
        moved, reference, request.method, request.exclude_items, drop_drifted=request.drop_drifted
    )


def calibration_of(running: Services, tenant: str, job_id: str) -> Calibration:
    job = find_succeeded(running, tenant, job_id)
    with running.database.read() as connection:
        result = RESULT.validate_json(results.document(connection, job))
    if not isinstance(result, Calibration):
        raise Conflict(
            "mixture_result", f"This needs one set of items, and job {job.id} fitted a {job.model}."
        )
    return result
