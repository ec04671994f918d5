"""From abilities to scale scores and levels."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints
from ogive_engine.schema.grades import LOWEST_LEVEL, ReportingScale

# Even unrounded scores lose their last bits, lest those decide the level of a score at a cut.
_FULL_DECIMALS = 9
_IDENTITY = ReportingScale(intercept=0, slope=1)


@dataclass(frozen=True)
class Grader:
    scale: ReportingScale | None = None
    cuts: Mapping[str, float] = field(default_factory=dict)  # ascending

    @property
    def names(self) -> list[str]:
        return [LOWEST_LEVEL, *self.cuts]

    @property
    def slope(self) -> float:
        return (self.scale or _IDENTITY).slope

    def ability_at(self, scale_score: float) -> float:
        return (scale_score - (self.scale or _IDENTITY).intercept) / self.slope

    def scale_scores(self, ability: Floats) -> Floats:
        scale = self.scale or _IDENTITY
        scores = (scale.intercept + scale.slope * ability).round(_FULL_DECIMALS)
        if scale.decimals is not None:
            steps = (scores * 10**scale.decimals).round(_FULL_DECIMALS - scale.decimals)
            scores = np.floor(steps + 0.5) / 10**scale.decimals
        lowest = -np.inf if scale.lowest is None else scale.lowest
        return scores.clip(lowest, np.inf if scale.highest is None else scale.highest)

    def levels(self, ability: Floats) -> Ints:
        """0 for the lowest, and −1 without an ability."""
        cuts = np.array([*self.cuts.values()]).round(_FULL_DECIMALS)
        reached = np.searchsorted(cuts, self.scale_scores(ability), side="right")
        return np.where(np.isnan(ability), -1, reached)

    def graded(self, persons: pl.DataFrame) -> pl.DataFrame:
        """With `scale_score`, `scale_se` and `level`, as far as they were asked for."""
        columns = []
        ability = abilities_of(persons) if self.scale or self.cuts else np.empty(0)
        if self.scale:
            scores = self.scale_scores(ability)
            finite = np.where(np.isfinite(scores), scores, np.nan)
            columns.append(pl.Series("scale_score", finite, nan_to_null=True))
            columns.append((persons["se"] * self.slope).alias("scale_se"))
        if self.cuts:
            columns.append(pl.Series("level", [None, *self.names]).gather(self.levels(ability) + 1))
        return persons.with_columns(columns)


def abilities_of(persons: pl.DataFrame) -> Floats:
    """Under `ml` a perfect score has no finite ability, and yet it passes every cut."""
    ability, status = persons["ability"].cast(pl.Float64).to_numpy(), persons["status"]
    extremes = [(status == name).to_numpy() for name in ("all_highest", "all_lowest")]
    return np.select(extremes, [np.inf, -np.inf], ability)
