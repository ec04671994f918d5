"""Pages through a result's items and persons, and scores new persons with it."""

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

import polars as pl
from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from pydantic_core import from_json, to_json

import ogive_engine
from ogive_engine.read.inline import Records, from_records
from ogive_engine.read.options import Repeats
from ogive_engine.schema.banks import Recalibration
from ogive_engine.schema.base import Options
from ogive_engine.schema.diagnostics import FlagCode
from ogive_engine.schema.request import Result
from ogive_engine.schema.results import Calibration, Item, ItemStatus, JobScoring
from ogive_service.heavy import heavy
from ogive_service.jobs.answers import find_succeeded
from ogive_service.predicting import tables_response
from ogive_service.routing import json_response, new_router
from ogive_service.services import Running, Services, Tenant
from ogive_store import calibrations, results
from ogive_store.database import Database
from ogive_store.errors import Conflict
from ogive_store.jobs import Job

if TYPE_CHECKING:
    from ogive_engine.score.scorer import Scorer

router = new_router("/v1/jobs/{job_id}", "results")

RESULT: TypeAdapter[Result] = TypeAdapter(Result)
_RECALIBRATION: TypeAdapter[Result] = TypeAdapter(Recalibration)

RowCursor = Annotated[
    str | None, Query(pattern="^[0-9]{0,9}$", description="The last page's `next_cursor`.")
]
RowLimit = Annotated[int, Query(ge=1, le=10_000)]


class Person(BaseModel):
    """Further fields depend on the model and the diagnostics.

    Each of the `dimensions` adds `ability_NAME`, `se_NAME` and any `plausible_values_NAME`.
    A `scale` adds `scale_score` and `scale_se`, and `cuts` add the `level`.
    Where absentees were found, `absent` marks them.
    """

    model_config = ConfigDict(extra="allow")

    id: str
    status: str = Field(examples=["estimated"])
    ability: float | None = None
    se: float | None = None


class Scores(BaseModel):
    persons: list[Person]


class PersonPage(Scores):
    next_cursor: str | None


class CurvePoint(BaseModel):
    ability: float
    n: float
    observed: float | None = Field(description="The mean score of the persons near this ability.")
    expected: float | None


class ListedItem(Item):
    curve: list[CurvePoint] | None = Field(None, description="Only with `curves=true`.")


class ItemPage(BaseModel):
    items: list[ListedItem]
    next_cursor: str | None


class ScoreRequest(Options):
    records: Records = Field(examples=[[{"person": "ada", "item": "q1", "score": 1}]])
    scoring: JobScoring | None = Field(None, description="Left out: the job's.")
    repeats: Repeats = "first"


@router.get("/items", response_model=ItemPage)
@heavy
def list_items(
    job_id: str,
    running: Running,
    tenant: Tenant,
    status: ItemStatus | None = None,
    flag: Literal[FlagCode, "any"] | None = None,
    curves: bool = False,
    cursor: RowCursor = None,
    limit: RowLimit = 100,
) -> Response:
    """The items in the order submitted."""
    job, offset = find_succeeded(running, tenant, job_id), int(cursor or 0)
    matching = [
        item
        for item in _items(running.database, job)
        if status in (None, item["status"])
        and (flag is None or any(flag in ("any", raised["code"]) for raised in item["flags"]))
    ]
    items = matching[offset : offset + limit]
    if curves:
        items = _with_curves(running.database, job, items)
    next_cursor = str(offset + limit) if len(matching) > offset + limit else None
    return json_response(to_json({"items": items, "next_cursor": next_cursor}, inf_nan_mode="null"))


@router.get("/persons", response_model=PersonPage)
@heavy
def list_persons(
    job_id: str, running: Running, tenant: Tenant, cursor: RowCursor = None, limit: RowLimit = 1_000
) -> Response:
    """The persons in order of first appearance."""
    job, offset = find_succeeded(running, tenant, job_id), int(cursor or 0)
    persons = stored_persons(running, job, offset, limit + 1)
    next_cursor = str(offset + limit) if persons.height > limit else None
    return tables_response(persons=persons.head(limit), next_cursor=next_cursor)


@router.post("/scores", response_model=Scores)
@heavy
def score_records(job_id: str, request: ScoreRequest, running: Running, tenant: Tenant) -> Response:
    """Scores new responses with the job's item parameters, at once. Nothing is stored."""
    scorer = _scorer(running.database, find_succeeded(running, tenant, job_id))
    dataset = from_records(request.records, request.repeats)
    return tables_response(persons=scorer.score(dataset, scoring=request.scoring))


def shape_of(job: Job) -> TypeAdapter[Result]:
    return RESULT if job.kind == calibrations.KIND else _RECALIBRATION


def stored_persons(running: Services, job: Job, offset: int, limit: int) -> pl.DataFrame:
    with running.database.snapshot() as connection:
        persons = results.stored_frame(job, "persons").read(connection, offset, limit)
    if persons is None and job.kind != calibrations.KIND:
        raise Conflict(
            "no_persons",
            f"Job {job.id} made an old version of a bank, which no longer keeps its scores "
            "(`whole_versions`). The bank's `scores` takes that `version`.",
        )
    if persons is None:
        raise Conflict(
            "no_persons",
            f"Job {job.id} scored no persons, as its `diagnostics` was `none`. "
            "Submit it again without that option.",
        )
    return persons


# These caches hold item parameters only, and are asked only about jobs that still exist.
@lru_cache(maxsize=4)
def _items(database: Database, job: Job) -> list[dict[str, Any]]:
    if job.model.endswith("mixture"):
        raise needs_one_set_of_items(job)
    with database.read() as connection:
        return list(from_json(results.document(connection, job))["items"])


@lru_cache(maxsize=32)
def _scorer(database: Database, job: Job) -> "Scorer":
    with database.read() as connection:
        result = shape_of(job).validate_json(results.document(connection, job))
    if isinstance(result, Recalibration) and result.learning and result.newcomers:
        start = result.populations[0].model_copy(update=dict(result.newcomers))
        return ogive_engine.Scorer(result.model_copy(update={"populations": [start]}))
    if isinstance(result, Recalibration):
        # The bank's frozen prior, as in the job's own scores, and not the window's population.
        prior = result.prior.mean, result.prior.sd
        return ogive_engine.Scorer.of_items(result.model, result.items, prior, result.scoring)
    if not isinstance(result, Calibration):
        raise needs_one_set_of_items(job)
    return ogive_engine.Scorer(result)


def needs_one_set_of_items(job: Job) -> Conflict:
    return Conflict(
        "mixture_result",
        f"This route needs one set of item parameters, and job {job.id} fitted a {job.model}. "
        "Its parameters are in the job's `result`.",
    )


def _with_curves(database: Database, job: Job, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    with database.read() as connection:
        points = results.stored_frame(job, "curves").read(connection)
    if points is None:
        return [{**item, "curve": None} for item in items]
    wanted = pl.Series([item["id"] for item in items], dtype=pl.String).implode()
    curves = points.filter(pl.col("item").is_in(wanted)).rows_by_key("item", named=True)
    return [{**item, "curve": curves.get(item["id"])} for item in items]
