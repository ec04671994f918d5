"""What covariates, dimensions, testlets and raters add to a result."""

from typing import Literal

from pydantic import Field

from ogive_engine.schema.base import Record
from ogive_engine.schema.diagnostics import Flag


class Coefficient(Record):
    """What one unit of a term adds to the mean ability."""

    term: str = Field(description="A number's name, `name=value` for text, or `name (missing)`.")
    dimension: str | None = None
    coefficient: float | None = Field(description="Null if the data cannot tell it.")
    se: float | None = None


class Dimension(Record):
    """Whether its subscore is worth reporting, by Haberman's (2008) rule."""

    name: str
    n_items: int
    reliability: float | None = Field(None, description="Of its scores, which draw on all items.")
    from_subscore: float | None = Field(
        None, description="The share of this ability's variance that its own raw score explains."
    )
    from_total: float | None = Field(None, description="The same for the raw score on all items.")
    adds_value: bool | None = Field(None, description="Whether the subscore explains more.")


class Testlet(Record):
    name: str
    sd: float = Field(description="Of the effect that a person's answers to its items share.")
    se: float | None = None


class Rater(Record):
    id: str
    status: Literal["estimated", "shrunk", "anchored", "no_responses"]
    n: int = Field(description="How many scores they gave.")
    severity: float | None = Field(
        None, description="Added to each threshold. Without `rater_anchors` the mean is 0."
    )
    se: float | None = None
    infit: float | None = None
    outfit: float | None = None
    agreement: float | None = Field(
        None, description="How often they gave the very score that another rater gave."
    )
    expected_agreement: float | None = None
    flags: list[Flag] = Field(default_factory=list)


class StructureFields(Record):
    integration: Literal["quadrature", "expectation-propagation"] | None = Field(
        None, description="How a marginal likelihood was integrated over ability."
    )
    regression: list[Coefficient] | None = None
    dimensions: list[Dimension] | None = None
    correlations: list[list[float]] | None = Field(None, description="Between the dimensions.")
    correlation_se: list[list[float | None]] | None = None
    testlets: list[Testlet] | None = None
    raters: list[Rater] | None = None
