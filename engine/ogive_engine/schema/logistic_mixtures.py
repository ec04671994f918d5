"""Mixtures of Malik–Abraham logistic distributions: fitted to data, or given."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ogive_engine.limits import MAX_CLASSES, MAX_DIMENSIONS
from ogive_engine.schema.base import Notice, Options, Record
from ogive_engine.schema.mixtures import MixtureFit, SearchOptions, Sizes

# Beyond this many scales, double precision cannot place a point within a component.
MAX_EXTENT = 1e9


class LogisticMixtureModel(SearchOptions):
    """Clusters in a table of real numbers."""

    type: Literal["logistic-mixture"]
    components: Sizes = Field(
        [1, 2, 3, 4], description="A number, or a list to choose from by BIC."
    )
    min_scale: float = Field(
        1e-3, ge=1e-6, le=0.5, description="The floor on scales, as a share of a column's spread."
    )


class GivenComponent(Options):
    weight: float = Field(ge=1e-9, le=1e9, description="Divided by the sum of the weights.")
    location: list[Annotated[float, Field(ge=-1e12, le=1e12)]] = Field(
        min_length=1, max_length=MAX_DIMENSIONS
    )
    scale: list[Annotated[float, Field(ge=1e-12, le=1e12)]] = Field(
        min_length=1, max_length=MAX_DIMENSIONS, description="The SD is π/√3 times the scale."
    )


class GivenMixture(Options):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "components": [
                        {"weight": 0.6, "location": [528, 496], "scale": [4, 3]},
                        {"weight": 0.4, "location": [511, 482], "scale": [5, 3]},
                    ]
                }
            ]
        }
    )

    components: list[GivenComponent] = Field(min_length=1, max_length=MAX_CLASSES)

    @model_validator(mode="after")
    def _in_one_space(self) -> Self:
        locations = [component.location for component in self.components]
        scales = [component.scale for component in self.components]
        if len({len(values) for values in locations + scales}) > 1:
            raise ValueError("every `location` and `scale` must have the same length")
        for axis in range(len(locations[0])):
            at, widths = [row[axis] for row in locations], [row[axis] for row in scales]
            if max(at) - min(at) + max(widths) > MAX_EXTENT * min(widths):
                raise ValueError(
                    f"in dimension {axis + 1} the components span over {MAX_EXTENT:g} times the "
                    "smallest scale; analyse the narrowest component apart"
                )
        return self


class Ridgeline(Record):
    """The curve on which the modes and saddles of two components lie, whatever their weights."""

    components: tuple[int, int] = Field(description="Positions in `components`, from 0.")
    alpha: list[float] = Field(description="The second one's share, from 0 to 1.")
    points: list[list[float]]
    log_density: list[float] = Field(description="Of the whole mixture, at each point.")


class Conditioning(Record):
    """Largest over smallest absolute eigenvalue. Null where the Hessian is singular."""

    constrained: float | None = Field(
        description="Of the Hessian in weights, locations and scales, with the weights' sum fixed. "
        "It depends on the units; a fit uses standardised columns."
    )
    em_equivalent: float | None = Field(description="Of that Hessian times EM's preconditioner.")
    em_rate: float = Field(description="The share of the error that one plain EM step leaves.")


class PathPoint(Conditioning):
    iteration: int


class MixtureAnalysis(Record):
    modes: list[list[float]] = Field(description="The local maxima of the density, sorted.")
    ridgelines: list[Ridgeline]
    conditioning: Conditioning = Field(description="From the expected Hessian.")
    warnings: list[Notice]


class ComponentErrors(Record):
    """Null for a scale that is held at its floor."""

    weight: float | None
    location: list[float | None]
    scale: list[float | None]


class Component(Record):
    weight: float
    location: list[float]
    scale: list[float]
    se: ComponentErrors | None = None
    correlation: float | None = Field(
        None, description="Of its members' correlations between columns, the farthest from ½."
    )


class Histogram(Record):
    """The data in one column or two, without the few most extreme values."""

    columns: list[int] = Field(description="Positions in `columns`, from 0.")
    edges: list[list[float]] = Field(description="For each of these columns.")
    counts: list[float] | list[list[float]] = Field(
        description="Indexed by the first column first."
    )


class LogisticMixtureFit(MixtureFit):
    """Its persons have `component` (from 1), `probability_1`, … and `log_density`."""

    model: LogisticMixtureModel
    columns: list[str]
    components: list[Component] = Field(description="Heaviest first.")
    scale_floor: list[float] = Field(description="The least scale allowed in each column.")
    modes: list[list[float]] | None = None
    ridgelines: list[Ridgeline] | None = None
    conditioning: Conditioning | None = Field(None, description="From the observed Hessian.")
    path: list[PathPoint] | None = Field(None, description="Conditioning along the best EM run.")
    histograms: list[Histogram] | None = Field(
        None, description="Of each column, then of each pair among the first four."
    )
