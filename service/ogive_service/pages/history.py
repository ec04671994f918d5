"""What tells one job, or one reading of a file, from another."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from ogive_engine.errors import name_some, quoted
from ogive_engine.read.dataset import DatasetSummary
from ogive_engine.read.rescoring import CORRECTED
from ogive_service.pages.choice import in_brief, options_of
from ogive_store import calibrations, tables
from ogive_store.calibrations import CalibrationOrder

# A list of jobs does not parse longer requests, such as those with thousands of anchors.
LISTED_REQUEST_BYTES = 20_000


class Particulars(NamedTuple):
    of_job: list[str]
    of_data: list[str] | None  # None once the dataset is deleted


def of_dataset(summary: DatasetSummary) -> list[str]:
    roles = [f"{quoted(name)} as {role}" for role, name in summary.columns.items()]
    facts = [
        f"{summary.n_persons:,} persons × {summary.n_items:,} items",
        summary.sheet and f"sheet {quoted(summary.sheet)}",
        ", ".join(roles),
        summary.covariates and f"covariates {name_some(summary.covariates, 4)}",
        summary.blanks_scored_wrong and "blanks wrong",
        *(notice.message.rstrip(".") for notice in summary.warnings if notice.code == CORRECTED),
    ]
    return [str(fact) for fact in facts if fact]


def of_jobs(
    connection: sa.Connection, tenant: str, job_ids: Sequence[str]
) -> dict[str, Particulars]:
    """Of those that are calibrations."""
    job, dataset = tables.jobs.c, tables.datasets.c
    request = sa.case((sa.func.length(job.request) <= LISTED_REQUEST_BYTES, job.request))
    its_data = sa.and_(dataset.tenant == job.tenant, dataset.id == job.dataset_id, dataset.ready)
    rows = connection.execute(
        sa.select(job.id, request, dataset.summary)
        .select_from(tables.jobs.outerjoin(tables.datasets, its_data))
        .where(job.tenant == tenant, job.id.in_(job_ids), job.kind == calibrations.KIND)
    )
    return {
        job_id: Particulars(
            _of_request(request) if request else ["many options"],
            of_dataset(DatasetSummary.model_validate_json(summary)) if summary else None,
        )
        for job_id, request, summary in rows
    }


def _of_request(request: str) -> list[str]:
    options = options_of(CalibrationOrder.model_validate_json(request))
    return [in_brief(name, value) for name, value in options.items()]
