"""What a platform asks at request time: predictions, next items, and where a learner stands."""

from datetime import datetime
from typing import TYPE_CHECKING

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from ogive_engine.banks.criteria import NextItem, SelectionCriteria
from ogive_engine.banks.log import ticks
from ogive_engine.data.skills import SEPARATOR
from ogive_engine.read.inline import FIRST_CLOCK_TIME, Id
from ogive_service.banks.source import Source
from ogive_service.heavy import heavy
from ogive_service.predicting import (
    Learner,
    PredictionRequest,
    Predictions,
    for_the_engine,
    tables_response,
)
from ogive_service.routing import new_router
from ogive_service.services import Running, Services, Tenant
from ogive_store.banks import catalog, reading, responses

if TYPE_CHECKING:
    from ogive_service.banks.following import Follower

router = new_router("/v1/banks/{name}", "banks")


class BankPredictions(Predictions):
    version: int


class NextItemsRequest(SelectionCriteria):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"person": "ada", "n": 3, "target": 0.75}]}
    )

    person: Id


class NextItems(BaseModel):
    version: int
    ability: float
    se: float
    items: list[NextItem] = Field(description="Fewer than `n` if no more are open.")


class LoggedResponse(BaseModel):
    item: str
    score: int
    time: datetime
    dated: bool = Field(description="False if `time` is only that of arrival.")


class BankLearner(Learner):
    version: int | None = Field(description="Null, like the ability, until one is published.")
    ability: float | None = Field(description="After the last answer.")  # type: ignore[assignment]
    se: float | None  # type: ignore[assignment]
    responses: list[LoggedResponse] = Field(description="All that the log has, by time.")


@router.post("/predictions", response_model=BankPredictions)
@heavy
def predict_with_bank(
    name: str, request: PredictionRequest, running: Running, tenant: Tenant
) -> Response:
    """Each record's expected score, given that person's log and earlier records. Stores nothing.

    The log is used up to the time of a person's first record, where that has one.
    """
    follower = _follower(_source(running, tenant, name))
    records, skills = for_the_engine(request.records), follower.source.skills()
    begins: dict[str, int] = {}
    for record, given in zip(records, request.records, strict=True):
        if known := skills.get(given["item"]):
            record["skill"] = record.get("skill") or SEPARATOR.join(known)
        if (time := given.get("time")) and time >= FIRST_CLOCK_TIME:
            begins[given["person"]] = min(ticks(time), begins.get(given["person"], 2**63))
    learners = follower.learners(list(dict.fromkeys(record["person"] for record in records)))
    states = {person: learner.state for person, learner in learners.items()}
    if past := {p: time for p, time in begins.items() if time <= learners[p].extent.last_time}:
        states |= follower.states_before(past)
    predictions = follower.live.predictor.predict(records, states)
    return tables_response(predictions=predictions, version=follower.version)


@router.post("/next-items", response_model=NextItems)
@heavy
def choose_next_items(
    name: str, request: NextItemsRequest, running: Running, tenant: Tenant
) -> Response:
    """The best items for a person, after all their answers in the log. Stores nothing."""
    follower = _follower(_source(running, tenant, name))
    state, seen, _ = follower.learners([request.person])[request.person]
    chosen = follower.chooser().choose(request.person, state, seen, request)
    ability = follower.live.predictor.ability(state)._asdict()
    return tables_response(version=follower.version, **ability, items=chosen)


@router.get("/persons/{person:path}", response_model=BankLearner)
@heavy
def read_bank_person(name: str, person: Id, running: Running, tenant: Tenant) -> Response:
    """Present ability, overall and by skill, and all responses. An unknown person has the prior."""
    from ogive_engine.predict.mastery import masteries

    source = _source(running, tenant, name)
    with running.database.read() as connection:
        packed = {person: b""} | responses.packed_of(connection, source.bank, [person])
        source = Source.of(running, catalog.get(connection, tenant, name))  # has all those items
    standing: dict[str, object] = {"version": None, "ability": None, "se": None, "skills": []}
    if source.bank.published_version is not None:
        follower = _follower(source)
        predictor, state = follower.live.predictor, follower.learners([person])[person].state
        skills = masteries(predictor, follower.records(packed), {person: state}).drop("person")
        standing = {"version": follower.version, **predictor.ability(state)._asdict()}
        standing["skills"] = skills
    logged = reading.table(packed, source.item_ids()).drop("person", "event_id")
    return tables_response(id=person, **standing, responses=logged)


def _source(running: Services, tenant: str, name: str) -> Source:
    with running.database.read() as connection:
        return Source.of(running, catalog.get(connection, tenant, name))


def _follower(source: Source) -> "Follower":
    from ogive_service.banks.following import Follower

    return Follower(source)
