"""Everything that a calibration can be asked, apart from the data."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ogive_engine.limits import MAX_COVARIATES
from ogive_engine.schema.diagnostics import DiagnosticName
from ogive_engine.schema.grades import Grading, ReportingScale
from ogive_engine.schema.latent_classes import LatentClassFit, LatentClassModel
from ogive_engine.schema.logistic_mixtures import LogisticMixtureFit, LogisticMixtureModel
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Calibration, JobScoring, Scoring

Model = Annotated[ItemModel | LatentClassModel | LogisticMixtureModel, Field(discriminator="type")]
Absentees = Literal["auto", "keep"]
Result = Calibration | LatentClassFit | LogisticMixtureFit


class CalibrationRequest(Grading):
    model: Model
    scoring: JobScoring | None = Field(
        None,
        description="Left out: `eap` after MML, `wle` after CML and JML. `sum`: the EAP given only "
        "the total of the marks.",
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
    compare: list[Annotated[ItemModel, Field(discriminator="type")]] = Field(
        default_factory=list, max_length=8, description="Rival models to set beside `model`."
    )
    dif: list[str] = Field(
        default_factory=list,
        max_length=MAX_COVARIATES,
        description="Covariates between whose groups the items are compared. No score changes.",
    )

    @property
    def pattern_scoring(self) -> Scoring | None:
        """Diagnostics rest on whole patterns of answers, even where grades rest on their sum."""
        return "eap" if self.scoring == "sum" else self.scoring

    @property
    def anchors_scale(self) -> ReportingScale | None:
        """The scale that the anchors were exported with."""
        anchors = self.model.anchors.values() if isinstance(self.model, ItemModel) else ()
        return next((anchor.scale for anchor in anchors if anchor.scale), None)

    @property
    def is_graded(self) -> bool:
        return bool(self.scale or self.cuts or self.scoring == "sum" or self.anchors_scale)

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        names_tests = isinstance(self.diagnostics, list) and self.diagnostics
        if not isinstance(self.model, ItemModel) and (names_tests or self.plausible_values):
            raise ValueError(
                f"{self.model.type!r} has no fit tests and no plausible values; leave out "
                "`plausible_values` and the list of `diagnostics`"
            )
        return self
