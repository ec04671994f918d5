"""A job on the wire."""

from datetime import UTC, datetime
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ogive_engine.read.inline import InlineData
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.request import Result
from ogive_store import jobs
from ogive_store.calibrations import CalibrationOrder


class JobRequest(InlineData, CalibrationOrder):
    """A model, and one of `dataset_id`, `bank` and inline data."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "model": {"type": "rasch"},
                    "items": ["q1", "q2", "q3"],
                    "responses": [[1, 0, 0], [1, 1, 0], [0, 1, None], [1, 0, 1], [0, 1, 1]],
                },
                {"model": {"type": "2pl"}, "dataset_id": "0665a1f0c2b3d49e8f7a6b5c4d3e2f10"},
            ]
        }
    )

    dataset_id: str | None = Field(None, description="The id of an upload.")
    bank: str | None = Field(None, description="The name of a bank, for its log as it is now.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.has_data + (self.dataset_id is not None) + (self.bank is not None) != 1:
            raise ValueError(
                "give either `dataset_id`, `bank`, or inline `responses`, `records` or "
                "`observations`"
            )
        if not self.has_data and self.repeats != "first":
            raise ValueError("`repeats` is set when a dataset is uploaded, not for each job")
        return self

    def order(self) -> CalibrationOrder:
        return CalibrationOrder(
            **{name: getattr(self, name) for name in CalibrationOrder.model_fields}
        )


class JobProgress(BaseModel):
    stage: str = Field(examples=["estimating"])
    fraction: float = Field(description="The share of this stage that is done.")


class JobError(BaseModel):
    code: str
    detail: str = Field(description="The cause, the place and the remedy.")


class JobSummary(BaseModel):
    id: str
    kind: str = Field(examples=["calibration"])
    name: str | None = Field(description="The name of the file or bank that the data came from.")
    model_type: str = Field(examples=["2pl"])
    dataset_id: str | None
    status: jobs.Status
    queue: jobs.Queue
    attempts: int = Field(description="How often a worker has started the job.")
    progress: JobProgress
    error: JobError | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, job: jobs.Job) -> Self:
        progress = JobProgress(stage=job.status, fraction=job.status == "succeeded")
        if job.status == "running":
            progress = JobProgress(stage=job.stage or "starting", fraction=job.fraction or 0)
        error = None
        if job.error_code and job.error_detail:
            error = JobError(code=job.error_code, detail=job.error_detail)
        return cls(
            id=job.id,
            kind=job.kind,
            name=job.name,
            model_type=job.model,
            dataset_id=job.dataset_id,
            status=job.status,
            queue=job.queue,
            attempts=job.attempt,
            progress=progress,
            error=error,
            created_at=datetime.fromtimestamp(job.created_at, UTC),
            started_at=_time(job.started_at),
            finished_at=_time(job.finished_at),
        )


class Job(JobSummary):
    result: Result | Recalibration | None = Field(description="Null until the job has succeeded.")


class JobPage(BaseModel):
    jobs: list[JobSummary]
    next_cursor: str | None


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
