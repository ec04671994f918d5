"""Each person's score on the items other than one, for any pattern of missing responses.

It is the mean of the other scores, each less its item's mean, so that an easy set of items gives
no advantage. With complete data that is the usual rest score, in other units.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np

from ogive_engine.arrays import Floats, Ints, aligned_zeros
from ogive_engine.blocks import WIDTH, add_to, load
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.data.responses import Responses
from ogive_engine.solve.clusters import squared_mass


@dataclass(frozen=True, eq=False)
class RestScores:
    """A person's rest score for a response x is `level − share · sign · (x − item mean)`."""

    sign: Ints  # −1 for an item that counts in reverse
    item_mean: Floats
    level: Floats  # (persons,), NaN with fewer than two responses
    share: Floats
    # Over each item's persons who have a rest score:
    n: Floats  # the effective number
    sd: Floats  # of the item
    correlation: Floats

    @property
    def z(self) -> Floats:
        """The correlations in standard errors; 0 where there is none."""
        return np.nan_to_num(self.correlation * np.sqrt(self.n))

    @classmethod
    def of(cls, responses: Responses, sign: Ints | None = None) -> "RestScores":
        sign = np.ones(responses.n_items, np.int8) if sign is None else sign
        totals, mass = responses.totals, responses.mass
        categories = np.arange(totals.shape[1])
        mean = totals @ categories / totals.sum(axis=1)
        squares = squared_mass(responses)
        if ratings := responses.ratings:  # a person's sheets count as one, to be safe
            squares = squares * np.bincount(ratings.person)[ratings.person]
        level = np.full(responses.n_persons, np.nan)
        given = responses.layout, mass, squares, np.nan_to_num(mean), sign, level

        def add_up(chunk: tuple[int, int]) -> Floats:
            sums = aligned_zeros(*totals.shape, WIDTH)
            _add_levels(*given, sums, *chunk)
            return sums

        sums = reduce(
            iadd, in_parallel(add_up, split_evenly(responses.person_start, 200_000, most=2))
        )
        size, by_level, by_share, level_level, level_share, share_share, squared, _ = sums.T
        away = categories[:, None] - mean
        rest = by_level - sign * away * by_share
        rest_rest = level_level - 2 * sign * away * level_share + away**2 * share_share
        n = size.sum(axis=0)
        x, xx, r, rr, xr = (
            terms.sum(axis=0) / n
            for terms in (size * away, size * away**2, rest, rest_rest, rest * away)
        )
        of_item, of_rest = (np.where(v > 1e-12, v, np.nan) for v in (xx - x * x, rr - r * r))
        correlation = (xr - x * r) / np.sqrt(of_item * of_rest)
        share = 1 / np.maximum(responses.lengths - 1, 1)
        effective = n * n / squared.sum(axis=0)
        return cls(sign, mean, level, share, effective, np.sqrt(of_item), correlation)


def row_per_scale(responses: Responses, item_scale: Ints) -> Responses:
    """Row r · scales + s holds the answers of row r on scale s."""
    n_scales, n_rows = int(item_scale.max()) + 1, responses.n_persons
    if n_scales == 1:
        return responses
    (row, item), source = responses.cells(), np.arange(n_rows).repeat(n_scales)
    bare = responses.regrouped(row * n_scales + item_scale[item], item, len(source))
    split = replace(bare, item_ids=responses.item_ids)
    if ratings := responses.ratings:
        owner = ratings.person[source] * n_scales + np.tile(np.arange(n_scales), n_rows)
        split = replace(split, ratings=ratings._replace(person=owner))
    return split.with_traits_of(replace(responses, covariates=None), source)


@kernel
def _add_levels(
    layout: tuple[Ints, ...],
    mass: Floats,
    squares: Floats,
    mean: Floats,
    sign: Ints,
    level: Floats,
    sums: Floats,
    first: int,
    last: int,
) -> None:
    """Sets `level`, and adds its moments with `share` by item and category, as one block."""
    scores, person_start, person_form, form_start, form_items = layout
    terms, form, expected = np.zeros(WIDTH), -1, 0.0
    for person in range(first, last):
        own = scores[person_start[person] : person_start[person + 1]]
        if len(own) < 2:
            continue
        items, points = form_items[form_start[person_form[person]] :], np.int32(0)
        if person_form[person] != form:
            form, expected = person_form[person], 0.0
            for position in range(len(own)):
                expected += sign[np.uint32(items[position])] * mean[np.uint32(items[position])]
        for position in range(len(own)):
            points = np.int32(points + sign[np.uint32(items[position])] * own[position])
        share, weight = 1 / (len(own) - 1), mass[person]
        at = level[person] = (points - expected) * share
        if weight > 0:
            terms[0], terms[1], terms[2] = weight, weight * at, weight * share
            terms[3], terms[4], terms[5] = terms[1] * at, terms[1] * share, terms[2] * share
            terms[6] = squares[person]
            block = load(terms, 0)
            for position in range(len(own)):
                add_to(sums, (items[position], own[position], 0), block)
