"""What an E-step takes and gives, however it integrates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ogive_engine import blocks
from ogive_engine.ability.base import Ability, Moments, Populations
from ogive_engine.arrays import Floats, Ints
from ogive_engine.blocks import WIDTH, filled, load
from ogive_engine.compiled import kernel
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.grid import Grid, GridQuality
from ogive_engine.integrate.scores import ScoreRows, ScoreTable
from ogive_engine.integrate.twins import Twins
from ogive_engine.items.families.base import EXPECTED, OBSERVED
from ogive_engine.items.families.exponential import Sufficient, sufficient_of
from ogive_engine.items.parameters import ItemCurves, Items
from ogive_engine.items.raters import Raters

# Posterior mass at an end node above which the grid cuts somebody's posterior short.
_CRAMPED = 3e-4
# Of the middle population's SD. A narrower one gets finer points of its own, as a long test does.
_NARROW = 0.7


@dataclass(frozen=True, eq=False)
class Parameters:
    items: Items
    ability: Ability
    raters: Raters | None = None

    @cached_property
    def answered(self) -> Items:
        """What the responses are to: the items, or each item as each rater marks it."""
        return self.items if self.raters is None else self.raters.pairs(self.items)


@dataclass(frozen=True, eq=False)
class Expectation:
    parameters: Parameters
    grid: Grid
    curves: ItemCurves  # of what was answered
    # (rows, nodes): the posterior mass of each answer, apart from those who took the short cut.
    counts: Floats
    moments: Moments
    log_marginal: Floats  # (persons,)
    log_likelihood: float
    quality: GridQuality
    of_shortcut: Sufficient | None = None

    def at(self, items: Items) -> "Expectation":
        """The same counts, were the items' values these."""
        moved = replace(self.parameters, items=items)
        return replace(self, parameters=moved, curves=moved.answered.curves(self.grid.nodes))

    @cached_property
    def derivatives(self) -> tuple[Floats, Floats, Floats]:
        """The gradient of the expected log likelihood of what was answered, Fisher's information,
        and minus the Hessian."""
        items, nodes = self.parameters.answered, self.grid.nodes
        if items.layout.is_exponential:
            gradient, information = items.exponential.derivatives(self.sufficient, nodes)
            return gradient, information, information
        gradient, both = items.derivatives(self.counts, nodes)
        return gradient, both[:, EXPECTED].copy(), both[:, OBSERVED].copy()

    @cached_property
    def takers(self) -> Floats:
        """The mass of each item's takers, and their Σθ and Σθ²: (3, items)."""
        raters, layout = self.parameters.raters, self.curves.layout
        if layout.is_exponential:
            moments = self.sufficient.exposure @ self.grid.powers.T
        else:
            moments = _moments(self.counts, self.grid.nodes, layout.first_row, layout.n_categories)
        return (moments if raters is None else raters.sum_by_item(moments)).T

    @cached_property
    def sufficient(self) -> Sufficient:
        """Of all persons."""
        if self.of_shortcut and not self.counts.size:
            return self.of_shortcut
        layout = self.curves.layout
        own = sufficient_of(self.counts, self.grid.nodes, layout.first_row, layout.n_categories)
        return Sufficient._make(map(np.add, own, self.of_shortcut)) if self.of_shortcut else own

    @cached_property
    def counts_by_item(self) -> Floats:
        """(items, categories, nodes), from an integration without the short cut."""
        assert self.of_shortcut is None
        layout = self.curves.layout
        return layout.by_item([block.of_table(self.counts) for block in layout.blocks])


@kernel
def _moments(counts: Floats, nodes: Floats, first_row: Ints, n_categories: Ints) -> Floats:
    moments = np.empty((len(first_row), 3))
    for item in range(len(first_row)):
        mass = first = second = filled(0.0)
        for row in range(first_row[item], first_row[item] + n_categories[item]):
            for at in range(0, len(nodes), WIDTH):
                own, ability = load(counts, (row, at)), load(nodes, at)
                mass, first, second = (
                    mass + own,
                    first + own * ability,
                    second + own * ability * ability,
                )
        moments[item] = blocks.total(mass), blocks.total(first), blocks.total(second)
    return moments


class Abilities(NamedTuple):
    """Each person's posterior, on each scale."""

    mean: Floats  # (persons, scales)
    sd: Floats
    sd_of_mean: Floats  # (persons,): over the scales
    draws: Floats  # (persons, scales, n)


# From some persons and the weight of each person to the rows of their scores.
RowsOf = Callable[[Ints, Floats], list[ScoreRows]]


class Integration(ABC):
    """The responses, laid out for many passes, with a grid that follows the parameters."""

    name: ClassVar[str]
    is_exact: ClassVar[bool]

    def __init__(self, responses: Responses, parameters: Parameters) -> None:
        self.responses, self._ability = responses, parameters.ability
        self.restart(parameters)

    @cached_property
    def twins(self) -> Twins:
        return Twins.of(self.responses, self._ability)

    def restart(self, parameters: Parameters) -> None:
        """Forgets the grid, which otherwise only ever gets finer and wider."""
        self.grid = Grid.covering(parameters.answered, _extent(parameters.ability))

    def adapt(self, found: Expectation) -> bool:
        """Moves to a better grid, if `found` shows that it is needed; says whether it did."""
        self.adapt_to(found.parameters, found.quality)
        return self.grid != found.grid

    def adapt_to(self, parameters: Parameters, quality: GridQuality) -> bool:
        before, extent = self.grid, _extent(parameters.ability)
        is_cramped = quality.at_edge > _CRAMPED
        self.grid = before.adapted(parameters.answered, extent, quality.sharpness, is_cramped)
        return self.grid != before

    def settled(self, parameters: Parameters) -> Expectation:
        """`expect`, on a grid that suits these parameters."""
        while self.adapt(found := self.expect(parameters)):
            pass
        return found

    @abstractmethod
    def expect(self, parameters: Parameters, mass: Floats | None = None) -> Expectation:
        """One pass. `mass` replaces the persons' weights."""

    @abstractmethod
    def abilities(self, parameters: Parameters, uniform: Floats | None = None) -> Abilities:
        """With a draw for each of the `uniform` numbers, which are (persons, scales, n)."""

    @abstractmethod
    def mean_scores(self, found: Expectation, table: ScoreTable) -> RowsOf:
        """Each person's gradient of their log likelihood, times the root of their weight."""

    @abstractmethod
    def score_spreads(self, found: Expectation, table: ScoreTable, n_terms: int) -> RowsOf:
        """Rows whose outer products sum to the posterior covariance of the complete-data scores."""


def _extent(ability: Ability) -> Populations:
    """The populations that the grid must suit."""
    mean, sd = ability.priors().extent()
    return Populations(mean, np.maximum(sd, _NARROW * sorted(sd.tolist())[len(sd) // 2]))
