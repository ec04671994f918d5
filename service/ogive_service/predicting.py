"""Predictions and mastery on the wire, for jobs and banks alike."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, NotRequired

import polars as pl
from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field, with_config
from pydantic_core import to_json
from typing_extensions import TypedDict

from ogive_engine.read.inline import Id, Time
from ogive_engine.schema.base import Options
from ogive_service.routing import json_response


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class AskedRecord(TypedDict):
    """As in a log. One without a score is predicted, and tells nothing about later ones."""

    person: Id
    item: Id
    score: NotRequired[float | None]
    time: NotRequired[Time | None]
    event_id: NotRequired[Id | None]
    skill: NotRequired[Id | None]
    rater: NotRequired[Id | None]


class PredictionRequest(Options):
    records: Annotated[list[AskedRecord], Field(fail_fast=True)] = Field(
        min_length=1,
        examples=[[{"person": "ada", "item": "q1", "score": 1}, {"person": "ada", "item": "q2"}]],
    )


class Prediction(BaseModel):
    person: str
    item: str
    expected: float = Field(description="The score; for a binary item, the chance of success.")
    chances: list[float] = Field(description="Of each of the item's categories.")
    ability: float = Field(description="That meets this item, given the earlier answers.")
    se: float


class Predictions(BaseModel):
    predictions: list[Prediction] = Field(description="One for each record, in the order sent.")


class Mastery(BaseModel):
    skill: str
    n: int = Field(description="The learner's answers in it.")
    ability: float
    se: float
    expected: float | None = Field(description="On a typical new item, if skills were modelled.")


class Learner(BaseModel):
    id: str
    ability: float = Field(description="After the last answer.")
    se: float
    skills: list[Mastery]


def for_the_engine(records: Sequence[AskedRecord]) -> list[dict[str, Any]]:
    return [{**record, "time": _seconds(record.get("time"))} for record in records]


def _seconds(time: datetime | None) -> float | None:
    return None if time is None else time.timestamp()


def tables_response(**fields: object) -> Response:
    """A JSON object in which each frame is a list of rows, without a Python object per row."""
    parts = (
        f'"{name}":{v.write_json() if isinstance(v, pl.DataFrame) else to_json(v).decode()}'
        for name, v in fields.items()
    )
    return json_response(f"{{{','.join(parts)}}}")
