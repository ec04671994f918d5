"""How the scales of two calibrations relate."""

from typing import Literal

from pydantic import Field

from ogive_engine.schema.base import Record
from ogive_engine.schema.results import ItemEstimate

LinkMethod = Literal["mean_mean", "mean_sigma", "haebara", "stocking_lord"]


class Transformation(Record):
    """An ability θ is `slope` · θ + `intercept` on the reference's scale."""

    slope: float
    intercept: float
    se_slope: float | None = Field(description="From a jackknife over the common items.")
    se_intercept: float | None


class LinkedItem(ItemEstimate):
    difference: float | None = Field(
        None, description="For a common item, its difficulty less the reference's."
    )


class Linking(Record):
    method: LinkMethod
    n_items: int = Field(description="The common items that were used.")
    transformations: dict[LinkMethod, Transformation] = Field(
        description="Each method that these items allow."
    )
    items: list[LinkedItem] = Field(description="On the reference's scale, by `method`.")
