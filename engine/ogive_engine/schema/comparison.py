"""Several models on the same data."""

from pydantic import Field

from ogive_engine.schema.base import Record
from ogive_engine.schema.diagnostics import ChiSquare


class LikelihoodRatio(ChiSquare):
    against: str = Field(description="The largest of the other models that is nested in this one.")
    is_approximate: bool = Field(
        description="Where that one lies on this one's boundary, or priors apply, the χ² "
        "distribution does not quite hold."
    )


class ComparedModel(Record):
    name: str
    converged: bool
    log_likelihood: float = Field(description="Marginal, for every model.")
    n_parameters: int
    aic: float
    bic: float
    held_out_log_loss: float | None = Field(description="Per response, of persons not in the fit.")
    se_excess_loss: float | None = Field(description="Of its difference from the lowest loss.")
    likelihood_ratio: LikelihoodRatio | None


class Comparison(Record):
    models: list[ComparedModel] = Field(description="The job's own, then those in `compare`.")
    recommended: str
    recommendation: str
