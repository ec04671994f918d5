"""Predicts answers with a job's result, and follows the learners of its dataset."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import polars as pl
from fastapi import Response
from pydantic import BaseModel, Field

import ogive_engine
from ogive_engine.export import tables
from ogive_engine.export.tables import TableFormat
from ogive_engine.read.inline import Id
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.results import Calibration
from ogive_service.heavy import heavy
from ogive_service.jobs.answers import find_succeeded
from ogive_service.jobs.downloads import A_TABLE, table_response
from ogive_service.jobs.outputs import needs_one_set_of_items, shape_of
from ogive_service.predicting import (
    Learner,
    PredictionRequest,
    Predictions,
    for_the_engine,
    tables_response,
)
from ogive_service.routing import new_router
from ogive_service.services import Running, Services, Tenant
from ogive_store import calibrations, datasets, results
from ogive_store.database import Database
from ogive_store.errors import Conflict, NotFound, not_found
from ogive_store.jobs import Job

if TYPE_CHECKING:
    from ogive_engine.predict.predictor import Predictor

router = new_router("/v1/jobs/{job_id}", "results")


class PathStep(BaseModel):
    n: int = Field(description="1 for the first answer.")
    item: str
    score: int
    expected: float = Field(description="Before the answer.")
    ability: float = Field(description="After it.")
    se: float


class LearnerPath(Learner):
    path: list[PathStep]


@router.post("/predictions", response_model=Predictions)
@heavy
def predict_records(
    job_id: str, request: PredictionRequest, running: Running, tenant: Tenant
) -> Response:
    """Each record's expected score, given that person's earlier records. Nothing is stored."""
    predictor = _predictor(running.database, find_succeeded(running, tenant, job_id))
    return tables_response(predictions=predictor.predict(for_the_engine(request.records)))


@router.get("/persons/{person:path}", response_model=LearnerPath)
@heavy
def read_learner(job_id: str, person: Id, running: Running, tenant: Tenant) -> Response:
    """One person's ability after each of their answers, and their mastery by skill."""
    from ogive_engine.predict.mastery import masteries
    from ogive_engine.predict.tables import paths

    job = find_succeeded(running, tenant, job_id)
    predictor = _predictor(running.database, job)
    if (records := next(_records(running, job, predictor, person), None)) is None:
        raise not_found("person", person)
    path = paths(predictor, records).drop("person")
    return tables_response(
        id=person,
        ability=path["ability"][-1],
        se=path["se"][-1],
        skills=masteries(predictor, records).drop("person"),
        path=path,
    )


@router.get("/exports/paths", **A_TABLE)
@heavy
def export_paths(
    job_id: str, running: Running, tenant: Tenant, format: TableFormat = "csv"
) -> Response:
    """A row per answer: the score expected before it, and the ability after it."""
    from ogive_engine.predict.tables import paths

    return _export(running, find_succeeded(running, tenant, job_id), "paths", format, paths)


@router.get("/exports/mastery", **A_TABLE)
@heavy
def export_mastery(
    job_id: str, running: Running, tenant: Tenant, format: TableFormat = "csv"
) -> Response:
    """A row per person and skill that they have answered in."""
    from ogive_engine.predict.tables import mastery

    return _export(running, find_succeeded(running, tenant, job_id), "mastery", format, mastery)


def _export(
    running: Services,
    job: Job,
    what: str,
    format: TableFormat,
    rows: Callable[["Predictor", pl.DataFrame], pl.DataFrame],
) -> Response:
    predictor = _predictor(running.database, job)
    # All is worked out before the answer starts, so that a refusal can still be sent.
    frames = [rows(predictor, records) for records in _records(running, job, predictor)]
    return table_response(job, what, format, tables.write(frames, format))


def _records(
    running: Services, job: Job, predictor: "Predictor", person: str | None = None
) -> Iterator[pl.DataFrame]:
    from ogive_engine.predict.tables import counted_records

    try:
        with running.database.snapshot() as connection:
            dataset = datasets.load(connection, job.tenant, job.dataset_id or "")
            order = calibrations.order_of(connection, job)
    except NotFound:
        raise Conflict(
            "no_dataset",
            f"This needs the answers, and job {job.id} has no dataset: it was deleted, or the job "
            "is a bank's. A bank gives its learners under `/v1/banks/NAME/persons`.",
        ) from None
    return counted_records(predictor, dataset, order.exclude_items, order.exclude_persons, person)


# It holds item parameters only, and is asked only about jobs that still exist.
@lru_cache(maxsize=16)
def _predictor(database: Database, job: Job) -> "Predictor":
    from ogive_engine.banks.prediction import predictor_of

    with database.read() as connection:
        result = shape_of(job).validate_json(results.document(connection, job))
    if isinstance(result, Recalibration):
        return predictor_of(result)
    if not isinstance(result, Calibration):
        raise needs_one_set_of_items(job)
    return ogive_engine.Predictor(result)
