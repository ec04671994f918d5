"""Mixtures of Rasch or 2PL models, in which each class has its own item parameters."""

from typing import Literal

from pydantic import Field

from ogive_engine.schema.base import Record
from ogive_engine.schema.mixtures import MixtureFit, SearchOptions, Sizes
from ogive_engine.schema.modality import Modality
from ogive_engine.schema.models import Design
from ogive_engine.schema.results import ItemEstimate, ItemStatus, Scoring


class LatentClassModel(SearchOptions):
    """Several kinds of respondent, for right or wrong answers."""

    type: Literal["rasch-mixture", "2pl-mixture"]
    classes: Sizes = Field([1, 2, 3], description="A number, or a list to choose from by BIC.")
    design: Design | None = Field(
        None, description="`rasch-mixture` refuses an `adaptive` one. Left out: detected."
    )


class ClassItem(ItemEstimate):
    """An item in one class. `n` is the expected number of the class's members who answered it."""

    proportion_correct: float | None = None


class LatentClass(Record):
    weight: float
    se_weight: float | None = None
    n: float = Field(description="The expected number of members.")
    items: list[ClassItem]


class ItemContrast(Record):
    """How an item differs between the classes."""

    id: str
    status: ItemStatus
    n: int
    separation: float | None = Field(
        None,
        description="The SD between the classes of the chance of a right answer, from 0 to ½, once "
        "the classes' average difficulties are made equal.",
    )
    modality: Modality | None = Field(
        None, description="With two classes and rising curves: of the item's mixed curve."
    )


class SlopeComparison(Record):
    """One 2PL population, as a rival to the classes, on a likelihood comparable with theirs."""

    log_likelihood: float
    n_parameters: int
    bic: float
    explains_as_well: bool = Field(description="Whether its BIC is at most that of the classes.")


class LatentClassFit(MixtureFit):
    """Its persons have `class` (from 1), `probability_1`, …, and `ability` and `se` in `class`."""

    model: LatentClassModel
    scoring: Scoring
    n_responses: int
    classes: list[LatentClass] = Field(description="Heaviest first.")
    items: list[ItemContrast]
    separating_items: list[str] = Field(
        description="Up to ten items that separate the classes most, the best first."
    )
    standard_errors: Literal["full", "blockwise", "sandwich", "blockwise-sandwich"] | None = None
    one_class_2pl: SlopeComparison | None = Field(None, description="After `rasch-mixture`.")
