"""The observed information of a marginal fit.

By Louis's (1982) identity it is the complete-data information less the *missing information*: the
posterior covariance of each person's complete-data score.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.cohorts import Cohort, cohorts_of, outside
from ogive_engine.integrate.expectation import Expectation, Integration
from ogive_engine.integrate.rows import Rows, whole_of
from ogive_engine.integrate.scores import ScoreRows, ScoreTable
from ogive_engine.solve.complete_data import complete_data
from ogive_engine.solve.missing import CohortInformation
from ogive_engine.solve.model import Model
from ogive_engine.solve.products import add_diagonal_blocks, blocks_times

# A wide posterior needs more polynomials to follow the items' curves: this many over its answers.
_TERMS_BY_LENGTH = 100
_MOST_TERMS, _MOST_TERMS_OF_MANY = 16, 8
_LONG_TEST = 250  # answers of a person
_ENTRIES_AT_ONCE = 200_000
# Of the persons' vectors, for the products that follow the first.
_MOST_BYTES_KEPT = 2**27


class ObservedInformation:
    """Without priors. Its coordinates are the values of each item, a like row for each rater with
    the severity first, and then the values of the ability."""

    def __init__(
        self, model: Model, integration: Integration, found: Expectation, mass: Floats | None = None
    ) -> None:
        """`mass` replaces the persons' weights in the missing information."""
        self._model, self._integration, self._found = model, integration, found
        self._responses, parameters = integration.responses, found.parameters
        self.width = parameters.items.layout.width
        self.n_blocks = len(parameters.items) + len(parameters.raters or ())
        self.first_of_ability = self.n_blocks * self.width
        self.size = self.first_of_ability + len(parameters.ability.values)
        self._mass = self._responses.mass if mass is None else mass
        self._kept: dict[int, list[ScoreRows]] = {}

        self.complete = complete_data(found, observed=True)
        self.ability_gradient, self._of_ability = parameters.ability.complete_information(
            found.moments
        )
        self.complete_blocks = np.zeros((self.n_blocks, self.width, self.width))
        self.complete_blocks[: len(parameters.items)] = self.complete.items.information
        self._between = None  # items and raters
        if parameters.raters and self.complete.raters:
            self.complete_blocks[len(parameters.items) :, 0, 0] = self.complete.raters.information
            rows = parameters.raters.item[:, None] * self.width + np.arange(self.width)
            columns = (len(parameters.items) + parameters.raters.rater) * self.width
            entries = (
                self.complete.raters.with_items.ravel(),
                (rows.ravel(), columns.repeat(self.width)),
            )
            between = csr_array(entries, shape=(self.size, self.size))
            self._between = between + between.T

    def matrix(self) -> Floats:
        def add(rows: ScoreRows, sums: list[Floats]) -> None:
            self._joined(rows).add_products(sums[0])

        (half,) = self._sum(add, [(self.size, self.size)], _MOST_TERMS)
        for cohort in self._of_cohorts:
            cohort.add_products(half)
        matrix = -whole_of(half)
        add_diagonal_blocks(matrix, self.complete_blocks)
        matrix[self.first_of_ability :, self.first_of_ability :] += self._of_ability
        return matrix if self._between is None else matrix + self._between  # type: ignore[return-value]

    def blocks(self, vectors: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """Its diagonal blocks, those of the rows and that of the ability; and, from the same pass,
        its product with the `vectors`."""
        given = np.empty((self.size, 0)) if vectors is None else vectors

        def add(rows: ScoreRows, sums: list[Floats]) -> None:
            rows.items.add_blocks(sums[0])
            rows.ability.add_products(sums[1])
            if given.size:
                self._joined(rows).add_image(given, sums[2])

        shapes = [self.complete_blocks.shape, self._of_ability.shape, given.shape]
        of_rows, of_ability, image = self._sum(
            add, shapes, _MOST_TERMS_OF_MANY, keep=bool(given.size)
        )
        for cohort in self._of_cohorts:
            cohort.add_blocks(of_rows, of_ability)
            if given.size:
                cohort.add_image(given, image)
        return (
            self.complete_blocks - of_rows - of_rows.transpose(0, 2, 1),
            self._of_ability - of_ability - of_ability.T,
            self._complete_times(given) - image,
        )

    def times(self, vectors: Floats) -> Floats:
        """`vectors` is (size, a multiple of `blocks.WIDTH`)."""

        def add(rows: ScoreRows, sums: list[Floats]) -> None:
            self._joined(rows).add_image(vectors, sums[0])

        (image,) = self._sum(add, [vectors.shape], _MOST_TERMS_OF_MANY, are_joined=True)
        for cohort in self._of_cohorts:
            cohort.add_image(vectors, image)
        return self._complete_times(vectors) - image

    def scores(self, persons: Ints, mass: Floats) -> csr_array:
        """Each one's gradient of their own log likelihood, times the root of their `mass`."""
        rows_of = self._integration.mean_scores(self._found, self.table)
        parts = in_parallel(lambda some: rows_of(some, mass)[0], self._batches(persons))
        return vstack([self._joined(rows).as_matrix(self.size) for rows in parts], format="csr")

    def _joined(self, rows: ScoreRows) -> Rows:
        return rows.items.beside(rows.ability, self.first_of_ability)

    def _complete_times(self, vectors: Floats) -> Floats:
        of_rows = blocks_times(self.complete_blocks, vectors)
        of_rows[self.first_of_ability :] = self._of_ability @ vectors[self.first_of_ability :]
        return of_rows if self._between is None else of_rows + self._between @ vectors

    @cached_property
    def table(self) -> ScoreTable:
        parameters, movable = self._found.parameters, self._model.specification.constraints.movable
        return ScoreTable.of(parameters.items, parameters.raters, self._found.curves, movable)

    def _batches(self, persons: Ints) -> list[Ints]:
        width = self.width * self._found.moments.first.shape[1]
        entries = np.cumsum(self._responses.lengths[persons] * width + self._n_ability_entries)
        cuts = np.arange(_ENTRIES_AT_ONCE, entries[-1], _ENTRIES_AT_ONCE)
        return [some for some in np.split(persons, np.searchsorted(entries, cuts)) if len(some)]

    @property
    def _n_ability_entries(self) -> int:
        return (self.size - self.first_of_ability) // len(self._found.moments.size)

    def _sum(
        self,
        add: Callable[[ScoreRows, list[Floats]], None],
        shapes: list[tuple[int, ...]],
        most_terms: int,
        *,
        keep: bool = False,
        are_joined: bool = False,
    ) -> list[Floats]:
        """Has `add` put the missing information of the persons in no cohort, batch by batch, into
        arrays of these `shapes`. What it keeps serves later calls whose rows `are_joined`."""
        responses, found, batches = self._responses, self._found, self._batches_by_form
        if not batches:
            return [np.zeros(shape) for shape in shapes]
        n_posteriors = np.count_nonzero(responses.lengths) * found.moments.first.shape[1]
        n_terms = int(np.ceil(_TERMS_BY_LENGTH * n_posteriors / len(responses.scores)))
        n_terms = min(max(n_terms, 2), most_terms)
        rows_of = self._integration.score_spreads(found, self.table, n_terms)
        keep &= 8 * (n_terms + 1) * _ENTRIES_AT_ONCE * len(batches) < _MOST_BYTES_KEPT

        def batches_of(half: tuple[int, int]) -> Iterator[ScoreRows]:
            for at in range(*half):
                if are_joined and at in self._kept:
                    yield from self._kept[at]
                    continue
                parts = rows_of(batches[at], self._merged_mass)
                parts = [own for own in parts if own.items.values.size or own.ability.values.size]
                if keep:
                    self._kept[at] = [ScoreRows.of_items(self._joined(own)) for own in parts]
                yield from parts

        def add_up(half: tuple[int, int]) -> list[Floats]:
            sums = [np.zeros(shape) for shape in shapes]
            for rows in batches_of(half):
                add(rows, sums)
            return sums

        halves = in_parallel(add_up, split_evenly(np.arange(len(batches) + 1), 1, most=2))
        return [sum(parts[1:], parts[0]) for parts in zip(*halves, strict=True)]

    @cached_property
    def _batches_by_form(self) -> list[Ints]:
        """Of the persons in no cohort. A batch then has few items, and its products are dense."""
        persons = np.flatnonzero(outside(self._cohorts, len(self._mass)))
        if len(persons):
            persons = persons[self._merged_mass[persons] > 0]
        order = np.lexsort(
            (self._model.ability.group[persons], self._responses.person_form[persons])
        )
        return self._batches(persons[order]) if len(persons) else []

    @cached_property
    def _merged_mass(self) -> Floats:
        return self._integration.twins.merged(self._mass)

    @cached_property
    def _cohorts(self) -> list[Cohort]:
        found = self._found
        return (
            []
            if found.parameters.raters
            else cohorts_of(self._responses, found.parameters, found.grid)
        )

    @cached_property
    def _of_cohorts(self) -> list[CohortInformation]:
        given = self._mass, self.table, self._found.parameters.ability, self._found.grid.nodes
        return [CohortInformation(cohort, *given, self.width) for cohort in self._cohorts]


def is_long_test(responses: Responses) -> bool:
    """Whether abilities are so well known that each item's block is all but the complete one."""
    return len(responses.scores) >= _LONG_TEST * responses.n_persons
