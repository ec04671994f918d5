"""Everything that a calibration can be asked, apart from the data."""

from typing import Annotated, Literal

from pydantic import Field

from ogive_engine.schema.base import Options
from ogive_engine.schema.diagnostics import DiagnosticName
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import Calibration, Scoring

Model = Annotated[ItemModel, Field(discriminator="type")]
Result = Calibration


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
    plausible_values: int = Field(0, ge=0, le=50, description="Posterior draws per person.")
    seed: int = Field(0, ge=0, lt=2**32)
