"""Scores persons against a version of a bank, at once."""

from functools import lru_cache
from typing import TYPE_CHECKING, Self

import polars as pl
from fastapi import Request, Response
from pydantic import ConfigDict, Field, model_validator

from ogive_engine.read.inline import Ids, Records, from_records
from ogive_engine.schema.base import Options
from ogive_engine.schema.results import Scoring
from ogive_engine.score.grades import Grader
from ogive_service.banks.source import Source
from ogive_service.banks.versions import MAX_VERSION
from ogive_service.heavy import work_aside
from ogive_service.jobs.outputs import Scores
from ogive_service.predicting import tables_response
from ogive_service.routing import new_router
from ogive_service.services import Tenant
from ogive_store.banks import catalog, responses, versions
from ogive_store.database import Database
from ogive_store.settings import Settings

if TYPE_CHECKING:
    from ogive_engine.banks.scoring import BankScorer

router = new_router("/v1/banks/{name}", "banks")


class BankScoreRequest(Options):
    """Either `records`, which are not stored, or `persons` from the bank's log."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"records": [{"person": "ada", "item": "q1", "score": 1}]},
                {"persons": ["ada"]},
            ]
        }
    )

    records: Records | None = None
    persons: Ids | None = Field(None, min_length=1, max_length=10_000)
    version: int | None = Field(None, ge=0, le=MAX_VERSION, description="Left out: the published.")
    scoring: Scoring | None = Field(None, description="Left out: the bank's.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.records is None) == (self.persons is None):
            raise ValueError("give either `records` or `persons`")
        return self


class BankScores(Scores):
    version: int
    ignored_items: list[str] = Field(description="Answered, but without parameters in `version`.")


@router.post("/scores", response_model=BankScores)
async def score_with_bank(
    name: str, request: BankScoreRequest, tenant: Tenant, sent: Request
) -> Response:
    """A person whom the bank does not know gets the status `no_responses`."""
    return await work_aside(sent, _scores, tenant, name, request)


def _scores(
    database: Database, _: Settings, tenant: str, name: str, request: BankScoreRequest
) -> Response:
    with database.read() as connection:
        bank = catalog.get(connection, tenant, name)
        version = versions.published(bank) if request.version is None else request.version
        if version != bank.published_version:
            versions.summary(connection, bank, version)  # the cache may outlive it
    source = Source(database, bank.id, bank)
    scorer, scoring = _scorer(source, version), request.scoring or bank.options.scoring
    if request.persons is None:
        parts = [scorer.score(from_records(request.records or []), scoring)]
    else:
        item_ids = source.item_ids()
        with database.read() as connection:
            parts = [
                scorer.score_log(responses.as_log(packed, item_ids, bank.n_batches), scoring)
                for packed in responses.packed_in_parts(connection, bank, request.persons)
            ]
    persons = pl.concat([part.persons for part in parts], how="diagonal_relaxed")
    ignored = list(dict.fromkeys(item for part in parts for item in part.ignored_items))
    if bank.options.scale or bank.options.cuts:
        persons = Grader(bank.options.scale, bank.options.cuts).graded(persons)
    return tables_response(persons=persons, version=version, ignored_items=ignored)


@lru_cache(maxsize=64)
def _scorer(source: Source, version: int) -> "BankScorer":
    from ogive_engine.banks.scoring import BankScorer
    from ogive_engine.compiled import without_collections

    with without_collections():
        return BankScorer.of(source.parameters(version))
