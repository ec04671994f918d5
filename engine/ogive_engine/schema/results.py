"""The result of a one-population calibration."""

from typing import Literal

import polars as pl
from pydantic import Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from ogive_engine.schema.base import Fit, Record
from ogive_engine.schema.comparison import Comparison
from ogive_engine.schema.diagnostics import ItemDiagnostics, ModelDiagnostics
from ogive_engine.schema.fairness import Fairness
from ogive_engine.schema.grades import GradeFields
from ogive_engine.schema.learning import LearningFields, LogitError
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.structure import StructureFields
from ogive_engine.schema.types import Link, TypeName

Scoring = Literal["eap", "wle", "map", "ml"]
JobScoring = Literal[Scoring, "sum"]  # a bank's persons share no paper to sum over
ItemStatus = Literal[
    "estimated",
    "shrunk",
    "anchored",
    "unbounded",
    "no_responses",
    "all_highest",
    "all_lowest",
    "uninformative",
    "excluded",
]
PersonStatus = Literal["estimated", "no_responses", "all_highest", "all_lowest", "excluded"]


class StandardErrors(Record):
    """Null where a parameter is fixed or not part of the model."""

    discrimination: float | None = None
    difficulty: float | None = None
    intercept: float | None = None
    thresholds: list[float | None] | None = None
    guessing: float | None = None
    upper: float | None = None
    displacement: float | None = None


class ItemEstimate(Record):
    id: str
    status: ItemStatus
    n: int = Field(description="How many persons answered the item.")
    discrimination: float | None = None
    difficulty: float | None = Field(None, description="For ordered items, the mean threshold.")
    intercept: float | None = Field(None, description="−discrimination · difficulty.")
    thresholds: list[float] | None = None
    categories: list[int] | None = Field(
        None, description="For ordered items, the submitted score of category 0, 1, …"
    )
    merged_scores: list[int] | None = Field(
        None, description="Scores that only extreme persons had, counted as the nearest category."
    )
    item_type: TypeName | None = Field(None, description="Where the model has `item_types`.")
    reversed_from: int | None = Field(
        None, description="Under `reverse`, the item's score is this less the one submitted."
    )
    guessing: float | None = None
    upper: float | None = None
    link: Link | None = Field(None, description="The model's, so that it goes along as an anchor.")
    se: StandardErrors | None = None
    skills: list[str] | None = None
    logit_error: LogitError | None = None


class Item(ItemDiagnostics, ItemEstimate):
    """An item's parameters and the evidence of its fit."""

    displacement: float | None = Field(
        None, description="Of an anchor: its own estimate of difficulty less the value held."
    )
    omitted: float | None = Field(
        None, description="Where blanks are wrong: the share who were put the item and skipped it."
    )
    not_reached: float | None = Field(None, description="The share who stopped before it.")


class Population(Record):
    group: str | None
    dimension: str | None = None
    n: int
    mean: float
    sd: float
    se_mean: float | None = None
    se_sd: float | None = None
    link_error: float | None = Field(
        None, description="The part of `se_mean` that comes from the anchors' disagreement."
    )


class ScoreRow(Record):
    """The ability that a sum of the submitted scores on all the items stands for."""

    raw_score: int
    ability: float | None
    se: float | None
    scale_score: float | None = None
    scale_se: float | None = None
    level: str | None = None


class InformationPoint(Record):
    ability: float
    information: float


class Precision(Record):
    """How well the test measures."""

    reliability: float | None
    reliability_by_sets: float | None = Field(
        None, description="With each of the `tied_sets` counted as one item."
    )
    alpha: float | None = Field(None, description="Cronbach's. Null in an adaptive design.")
    separation: float | None
    information: list[InformationPoint] = Field(
        description="Test information of the items that an average person answered."
    )


class Calibration(GradeFields, ModelDiagnostics, LearningFields, StructureFields, Fit):
    model: ItemModel = Field(discriminator="type", description="With each default resolved.")
    scoring: JobScoring
    n_responses: int
    n_absentees: int = Field(
        0, description="Persons with the lowest score throughout who were set aside in the fit."
    )
    items: list[Item]
    populations: list[Population]
    standard_errors: (
        Literal["full", "approximate", "blockwise", "sandwich", "blockwise-sandwich"] | None
    ) = Field(None, description="How the observed information was formed and inverted.")
    monte_carlo_error: float | None = Field(
        None, description="After MCEM, the largest of any slope, intercept or asymptote."
    )
    precision: Precision | None = None
    score_table: list[ScoreRow] | None = None
    score_table_is_approximate: bool = Field(
        False, description="Whether a person's score also depends on which items gave the marks."
    )
    comparison: Comparison | None = None
    fairness: list[Fairness] = Field(default_factory=list, description="For each name in `dif`.")
    # Observed against expected mean scores: `item`, `ability`, `n`, `observed`, `expected`.
    curves: SkipJsonSchema[InstanceOf[pl.DataFrame] | None] = Field(
        default=None, exclude=True, repr=False
    )
