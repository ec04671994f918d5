"""Everything that a calibration can be asked, apart from the data."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ogive_engine.schema.base import Options
from ogive_engine.schema.diagnostics import DiagnosticName
from ogive_engine.schema.latent_classes import LatentClassFit, LatentClassModel
from ogive_engine.schema.logistic_mixtures import LogisticMixtureFit, LogisticMixtureModel
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Calibration, Scoring

Model = Annotated[ItemModel | LatentClassModel | LogisticMixtureModel, Field(discriminator="type")]
Absentees = Literal["auto", "keep"]
Result = Calibration | LatentClassFit | LogisticMixtureFit


class CalibrationRequest(Options):
    model: Model
    scoring: Scoring | None = Field(
        None, description="Left out: `eap` after MML, `wle` after CML and JML."
    )
    diagnostics: Literal["auto", "none"] | list[DiagnosticName] = Field(
        "auto",
        description="`auto`: all that is cheap at this size. `none`: estimates only. "
        "A list: standard errors, person scores and these, whatever they cost.",
    )
    plausible_values: int = Field(
        0,
        ge=0,
        le=50,
        description="Posterior draws per person. They bring the person scores with them.",
    )
    absentees: Absentees = Field(
        "auto",
        description="`auto`: a spike of persons with the lowest score throughout, which stands "
        "apart from the other totals, does not count in the fit. `keep`: it does.",
    )
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        names_tests = isinstance(self.diagnostics, list) and self.diagnostics
        if not isinstance(self.model, ItemModel) and (names_tests or self.plausible_values):
            raise ValueError(
                f"{self.model.type!r} has no fit tests and no plausible values; leave out "
                "`plausible_values` and the list of `diagnostics`"
            )
        return self
