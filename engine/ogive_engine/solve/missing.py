"""A cohort's missing information, at a cost for each person that is only that of xxᵀ.

In an exponential family a person's complete-data score is g(θ) + θ·x and a constant, where g is
that of somebody with no points, and the answers x stand at the slopes. Its posterior covariance is

    Cov(g) + x·Cov(θ, g)ᵀ + Cov(g, θ)·xᵀ + Var(θ)·xxᵀ

and g is known by its values at the nodes.
"""

from collections.abc import Callable

import numpy as np

from ogive_engine.ability.base import Ability
from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import kernel
from ogive_engine.integrate.cohorts import Cohort
from ogive_engine.integrate.scores import ScoreTable
from ogive_engine.items.families.base import SLOPE
from ogive_engine.solve.products import sum_over_rows


class CohortInformation:
    """All but the last term are `partners`·`curves`ᵀ, plus its transpose. As for `Rows`, what is
    added to a matrix or to blocks is such a half."""

    def __init__(
        self,
        cohort: Cohort,
        mass: Floats,
        table: ScoreTable,
        ability: Ability,
        nodes: Floats,
        width: int,
    ) -> None:
        self._cohort, mass, items = cohort, mass[cohort.persons], cohort.items
        position, k = np.nonzero(np.arange(table.columns.shape[1]) < table.n_columns[items, None])
        self._of_items = table.columns[items[position], k]
        self._of_ability, of_prior = _prior_scores(ability, cohort.persons[:1], nodes)
        self._columns = np.append(self._of_items, table.size + self._of_ability)
        self._curves = np.vstack([table.gradient[table.first_row[items[position]] + k], of_prior])

        at_knots, from_nodes = cohort.at_knots(mass), cohort.from_nodes
        on_nodes = cohort.posterior @ from_nodes
        spread = (from_nodes.T * (at_knots @ cohort.posterior)) @ from_nodes
        spread -= (on_nodes.T * at_knots) @ on_nodes
        self._partners = self._curves @ (spread / 2)

        slopes = np.flatnonzero(self._of_items % width == SLOPE)
        self._slopes, self._with_slope = self._of_items[slopes], position[slopes]
        if len(slopes):
            with_ability = (cohort.posterior * (cohort.points - cohort.mean[:, None])) @ from_nodes
            by_answer = cohort.by_answer(mass, with_ability, width)
            self._partners[slopes] += (np.arange(float(width)) @ by_answer)[self._with_slope]
            self._sd = np.sqrt(mass * cohort.at_persons(cohort.variance).clip(0))

    def add_products(self, matrix: Floats) -> None:
        matrix[np.ix_(self._columns, self._columns)] += self._partners @ self._curves.T
        if len(self._slopes):
            products = self._over_answers(lambda x: x.T @ x)[self._with_slope][:, self._with_slope]
            matrix[np.ix_(self._slopes, self._slopes)] += products / 2

    def add_blocks(self, of_items: Floats, of_ability: Floats) -> None:
        size, own = len(self._of_items), np.ix_(self._of_ability, self._of_ability)
        _add_within_items(self._of_items, self._partners, self._curves, of_items)
        of_ability[own] += self._partners[size:] @ self._curves[size:].T
        if len(self._slopes):
            squares = self._over_answers(lambda x: np.einsum("ij,ij->j", x, x))
            of_items[self._slopes // of_items.shape[1], SLOPE, SLOPE] += (
                squares[self._with_slope] / 2
            )

    def add_image(self, vectors: Floats, image: Floats) -> None:
        """Adds the whole's product with the `vectors`."""
        given, partners, curves = vectors[self._columns], self._partners, self._curves
        image[self._columns] += partners @ (curves.T @ given) + curves @ (partners.T @ given)
        if len(self._slopes):
            by_item = np.zeros((len(self._cohort.items), vectors.shape[1]))
            by_item[self._with_slope] = vectors[self._slopes]
            turned = self._over_answers(lambda x: (x @ by_item).T @ x)
            image[self._slopes] += turned.T[self._with_slope]

    def _over_answers(self, term: Callable[[Floats], Floats]) -> Floats:
        """Sums a `term` of each batch of the answers, times the root of mass · Var(θ)."""
        cohort = self._cohort
        shape = len(cohort.persons), len(cohort.items)
        return sum_over_rows(lambda some: term(cohort.scores(some, self._sd)), *shape)


def _prior_scores(ability: Ability, person: Ints, nodes: Floats) -> tuple[Ints, Floats]:
    """The ability's values that bear on this one person, and the scores for them at the nodes."""
    group = ability.group[person[0]]
    by_mean = (nodes - ability.populations.mean[group]) / ability.populations.sd[group] ** 2
    columns, scores = ability.chain(person, by_mean[None, None], by_mean[None, None] ** 2 / 2)
    return columns[0], scores[0]


@kernel
def _add_within_items(columns: Ints, left: Floats, right: Floats, blocks: Floats) -> None:
    """Adds the diagonal blocks of left·rightᵀ, whose rows are these `columns`, item by item."""
    width, first = blocks.shape[1], 0
    for last in range(1, len(columns) + 1):
        item = columns[first] // width
        if last < len(columns) and columns[last] // width == item:
            continue
        for one in range(first, last):
            for other in range(first, last):
                product = 0.0
                for node in range(left.shape[1]):
                    product += left[one, node] * right[other, node]
                blocks[item, columns[one] - item * width, columns[other] - item * width] += product
        first = last
