"""Whether the items work alike for the groups that a covariate forms."""

from pydantic import Field

from ogive_engine.schema.base import Record
from ogive_engine.schema.diagnostics import GroupDifference, MantelHaenszel


class ComparedGroup(Record):
    group: str
    n: int
    effect_on_total: float | None = Field(
        description="The marks that the flagged items together give this group's persons on "
        "average, beyond what equally able persons of the reference group get."
    )


class ComparedItem(Record):
    id: str
    flag: str | None = Field(description="Why it is flagged, if it is.")
    dif: list[GroupDifference] | None
    mantel_haenszel: list[MantelHaenszel] | None
    curves: dict[str, list[float]] | None = Field(
        description="Of a flagged item: each group's expected mark at the `abilities`."
    )


class Fairness(Record):
    covariate: str
    groups: list[ComparedGroup] = Field(description="By size. The first is the reference group.")
    items: list[ComparedItem] = Field(default_factory=list)
    abilities: list[float] = Field(default_factory=list)
    skipped: dict[str, str] = Field(description="Each test that did not run, with the reason.")
