"""The peaks in the slope of a mixture of two item curves."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from ogive_engine.schema.base import Options, Record
from ogive_engine.schema.models import Location


class ItemCurve(Options):
    """guessing + (upper − guessing) · expit(discrimination · (θ − difficulty))"""

    discrimination: float = Field(1, ge=1e-3, le=1_000)
    difficulty: Location
    guessing: float = Field(0, ge=0, lt=1)
    upper: float = Field(1, ge=1e-6, le=1)

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.upper <= self.guessing:
            raise ValueError("`upper` must be above `guessing`, so that the curve rises")
        return self


class MixedCurve(Options):
    """weight · first curve + (1 − weight) · second curve"""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"weight": 0.4, "items": [{"difficulty": -2}, {"difficulty": 2}]}]
        }
    )

    weight: float = Field(ge=0, le=1, description="Of the first item.")
    items: list[ItemCurve] = Field(min_length=2, max_length=2)


class Modality(Record):
    modes: list[float] = Field(description="The θ at which the slope peaks, ascending.")
    antimodes: list[float] = Field(description="The θ of the dip between two modes.")
    separation: float = Field(
        description="The distance between the difficulties, times the first discrimination."
    )
    scale_ratio: float = Field(description="The first discrimination over the second.")
    critical_separation: float = Field(
        description="Up to this `separation` there is one mode, whatever the weight."
    )
    effective_weight: float = Field(description="The first item's share of the curve's rise.")
    bimodal_interval: tuple[float, float] | None = Field(
        description="The effective weights that give two modes; null if none does."
    )
