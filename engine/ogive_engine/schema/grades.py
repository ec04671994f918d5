"""Scale scores and levels: how they are asked for, and what a result says of them."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from ogive_engine.errors import quoted
from ogive_engine.schema.base import Options, Record

LOWEST_LEVEL = "below"

Points = Annotated[float, Field(ge=-1e6, le=1e6)]


class ReportingScale(Options):
    """A scale score is `intercept` + `slope` · ability, rounded and then kept within the limits."""

    intercept: Points
    slope: float = Field(ge=1e-3, le=1e6)
    decimals: int | None = Field(
        None, ge=0, le=6, description="Halves round up. Left out: no rounding."
    )
    lowest: Points | None = None
    highest: Points | None = None

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.lowest is not None and self.highest is not None and self.lowest >= self.highest:
            raise ValueError("`lowest` must be below `highest`")
        return self


def _ascending(cuts: dict[str, float]) -> dict[str, float]:
    if any(name.strip().lower() == LOWEST_LEVEL for name in cuts):
        raise ValueError(f"{LOWEST_LEVEL!r} is the level under the lowest cut; choose another name")
    if len(set(cuts.values())) < len(cuts):
        raise ValueError("two levels have the same cut, so nobody could get one of them")
    return dict(sorted(cuts.items(), key=lambda cut: cut[1]))


Cuts = Annotated[
    dict[Annotated[str, Field(min_length=1, max_length=100)], Points],
    Field(max_length=50),
    AfterValidator(_ascending),
]


class Grading(Options):
    scale: ReportingScale | None = Field(
        None, description="Gives each person a `scale_score` and its `scale_se`."
    )
    cuts: Cuts = Field(
        default_factory=dict,
        description="Each level's least scale score; without a `scale`, its least ability. "
        "Gives each person a `level`.",
    )

    @model_validator(mode="after")
    def _cuts_divide_the_scale(self) -> Self:
        for name, cut in self.cuts.items() if self.scale else ():
            assert self.scale
            is_low = self.scale.lowest is not None and cut <= self.scale.lowest
            if is_low or (self.scale.highest is not None and cut > self.scale.highest):
                raise ValueError(f"the cut {quoted(name)} must lie between `lowest` and `highest`")
        return self


class Share(Record):
    name: str
    n: int
    share: float = Field(description="Of the persons who have a level, with sampling weights.")


class Level(Share):
    """A level, and the decision between it or a higher one, and a lower one."""

    cut: float | None = None
    se: float | None = Field(None, description="Of the scale score of somebody at the cut.")
    raw_score: int | None = Field(None, description="The least in `score_table` to reach the cut.")
    accuracy: float | None = Field(None, description="Of the decision at this cut.")
    consistency: float | None = None


class GroupShares(Record):
    group: str
    levels: list[Share]


class Classification(Record):
    levels: list[Level] = Field(description="From the lowest up.")
    groups: list[GroupShares] = Field(default_factory=list)
    accuracy: float = Field(description="The share whose level is that of their true ability.")
    consistency: float | None = Field(
        description="The share who would get the same level on a second, parallel test. Null where "
        "ability changes."
    )


class GradeFields(Record):
    scale: ReportingScale | None = None
    cuts: Cuts = Field(default_factory=dict)
    classification: Classification | None = None
