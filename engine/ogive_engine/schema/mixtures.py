"""What latent classes and logistic mixtures share: the search, and the choice of a size."""

from typing import Annotated

from pydantic import Field

from ogive_engine.limits import MAX_CLASSES
from ogive_engine.schema.base import Fit, Options, Record

Size = Annotated[int, Field(ge=1, le=MAX_CLASSES)]
Sizes = Size | Annotated[list[Size], Field(min_length=1, max_length=MAX_CLASSES)]


class SearchOptions(Options):
    """The options that every mixture takes."""

    starts: int = Field(10, ge=1, le=200, description="Seeded starts for each size tried.")
    tolerance: float = Field(
        1e-11,
        ge=1e-14,
        le=1e-2,
        description="EM stops when the log likelihood per person gains less than this.",
    )
    max_iterations: int = Field(2_000, ge=1, le=100_000, description="For each start.")


class Candidate(Record):
    """The best fit found for one number of classes or components."""

    size: int = Field(description="The number of classes or components.")
    chosen: bool
    converged: bool
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    emptied: bool = Field(description="Whether one of them holds too few persons to estimate.")
    starts: int
    continued: int = Field(description="The starts that were continued after their short run.")
    reached_best: int = Field(description="Those of them that ended at this log likelihood.")


class MixtureFit(Fit):
    """What every fitted mixture reports."""

    candidates: list[Candidate]
    entropy: float | None = Field(
        description="1 − mean entropy of the memberships / log K: 1 if they are certain, 0 if "
        "they are all equal. Null for K = 1."
    )
