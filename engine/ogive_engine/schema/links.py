"""How the scales of two calibrations relate."""

from typing import Literal

from pydantic import Field

from ogive_engine.schema.base import Notice, Options, Record
from ogive_engine.schema.grades import ReportingScale
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import ItemEstimate, Population

LinkMethod = Literal["mean_mean", "mean_sigma", "haebara", "stocking_lord"]


class LinkOptions(Options):
    method: LinkMethod = "stocking_lord"
    drop_drifted: bool = Field(False, description="Leaves the `drifted` items out of the link.")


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


class EquatedMark(Record):
    """The total on the moved form that equals a total on the reference's."""

    reference_mark: int
    true_score: float = Field(description="Expected of the ability of which that one is expected.")
    se_true_score: float | None = Field(description="Null for a mark that is expected of nobody.")
    observed_score: float = Field(description="At the same rank, in the moved form's population.")
    se_observed_score: float | None


class Linking(Record):
    method: LinkMethod
    n_items: int = Field(description="The common items that were used.")
    transformations: dict[LinkMethod, Transformation] = Field(
        description="Each method that these items allow."
    )
    drifted: dict[str, float] = Field(
        description="The common items that have moved against the sound ones by over 0.25 logits, "
        "significantly, and how much harder each has become."
    )
    dropped: list[str] = Field(description="Those of them that were left out of the link.")
    marks: list[EquatedMark]
    cuts: dict[str, EquatedMark] = Field(description="The least mark of each reference's level.")
    warnings: list[Notice]
    # With these, a link serves as `anchors`, and its export as the next reference.
    model: ItemModel = Field(discriminator="type")
    scale: ReportingScale | None = Field(description="The reference's.")
    populations: list[Population] = Field(description="The moved one, on the reference's scale.")
    items: list[LinkedItem] = Field(description="On the reference's scale, by `method`.")
