"""Evidence of fit, as reported."""

from typing import Literal

from pydantic import Field

from ogive_engine.schema.base import Record

DiagnosticName = Literal["andersen", "score_groups", "equal_slopes"]


class Flag(Record):
    """A reason to look at an item."""

    code: str
    message: str


class FitTest(Record):
    statistic: float
    df: int
    p_value: float


class ItemDiagnostics(Record):
    """What the diagnostics add to an item."""

    flags: list[Flag] = Field(default_factory=list)


class ModelDiagnostics(Record):
    """What the diagnostics add to a result."""

    tests: dict[str, FitTest] = Field(default_factory=dict)
    skipped: dict[str, str] = Field(
        default_factory=dict, description="Each diagnostic that did not run, with the reason."
    )
