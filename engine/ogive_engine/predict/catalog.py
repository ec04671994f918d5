"""A calibration's items as the filter takes them, and what is known of any other item."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.items.categories import category_table
from ogive_engine.items.distribution import ItemDistribution
from ogive_engine.items.parameters import Items
from ogive_engine.items.reporting import items_from_estimates
from ogive_engine.learning.answer import N_CATEGORIES, shapes
from ogive_engine.learning.filter import BY_SLOPE, CENTER, LEAST
from ogive_engine.schema.models import ItemModel
from ogive_engine.schema.results import ItemEstimate

_IMAGINARY_ITEMS = 3.0  # in each skill, that are like all the others
_INFORMATION = 0.15  # of a typical answer about its item's logit


class Catalog(NamedTuple):
    """A row for each item with an estimate, then one for a new item of each skill, and of none."""

    row: dict[str, int]
    row_of_new: dict[str, int]
    values: Floats
    shape: Ints
    logit_errors: Floats
    category: Ints  # (rows, submitted scores), negative for a score that the item does not have
    scores: Floats  # (rows, categories): the submitted score of each

    @classmethod
    def of(
        cls,
        model: ItemModel,
        known: Sequence[ItemEstimate],
        skills: Mapping[str, Sequence[str]],
        mean: float,
        sd: float,
    ) -> "Catalog":
        """`skills` are each item's. The persons have this `mean` and `sd`."""
        items = items_from_estimates(model, known)
        logit_errors = np.array([_logit_error(item, mean, sd) for item in known])
        shape, category = shapes(items.layout), category_table(known, items.n_categories)
        scores = np.tile(np.arange(items.layout.n_steps + 1.0), (len(known), 1))
        for at, item in enumerate(known):
            if item.categories:
                scores[at, : len(item.categories)] = item.categories
            if item.reversed_from:
                scores[at] = item.reversed_from - scores[at]
                category[at, : item.reversed_from + 1] = category[at, item.reversed_from :: -1]

        # A new item is of the commonest kind. It gets the nearest category for any score.
        _, kind, sizes = np.unique(
            shape @ 100 ** np.arange(4), return_inverse=True, return_counts=True
        )
        like = np.flatnonzero(kind == sizes.argmax())
        usual = like[np.argmin([bool(known[at].reversed_from) for at in like.tolist()])]
        members: dict[str, list[int]] = {}
        for place, at in enumerate(like.tolist()):
            for name in skills.get(known[at].id, ()):
                members.setdefault(name, []).append(place)
        new_values, new_errors = of_kinds(
            items.take(like), logit_errors[like], list(members.values()), mean, sd
        )
        # No item is more doubtful than a new one, though one without a finite estimate may seem so.
        logit_errors[:, [LEAST, BY_SLOPE]] = np.minimum(logit_errors, 2 * new_errors[-1])[
            :, [LEAST, BY_SLOPE]
        ]
        own = scores[usual, : items.n_categories[usual]]
        nearest = np.abs(np.arange(category.shape[1])[:, None] - own).argmin(axis=1).astype(np.int8)
        if scores.max() <= 1:  # all items are binary
            nearest = category[usual]
        copies = np.full(len(new_values), usual)
        return cls(
            {item.id: at for at, item in enumerate(known)},
            {name: at for at, name in enumerate(members, len(known))},
            np.vstack([items.values, new_values]),
            np.vstack([shape, shape[copies]]),
            np.vstack([logit_errors, new_errors]),
            np.vstack([category, np.tile(nearest, (len(copies), 1))]),
            np.vstack([scores, scores[copies]]),
        )

    def on_scales(self, scales: Mapping[str, tuple[float, float]]) -> "Catalog":
        """With each of these items on the scale (θ − mean)/SD."""
        for name in scales.keys() & self.row.keys():
            (mean, sd), at = scales[name], self.row[name]
            self.values[at, 1 : self.shape[at, N_CATEGORIES]] += self.values[at, 0] * mean
            self.values[at, 0] *= sd
            self.logit_errors[at, CENTER] = (self.logit_errors[at, CENTER] - mean) / sd
            self.logit_errors[at, BY_SLOPE] *= sd * sd
        return self

    def row_of(self, item: str, skills: Sequence[str]) -> int:
        if (row := self.row.get(item)) is not None:
            return row
        rows = (self.row_of_new[name] for name in skills if name in self.row_of_new)
        return next(rows, len(self.values) - 1)


def usual_logit_variance(n_responses: int) -> float:
    """For an estimate that came without errors."""
    return 1 / (1 + _INFORMATION * n_responses)


def _logit_error(item: ItemEstimate, mean: float, sd: float) -> tuple[float, float, float]:
    if error := item.logit_error:
        return error.sd**2, error.at, error.slope_sd**2
    if item.se is None:
        return usual_logit_variance(item.n) * (item.status != "anchored"), mean, 0.0
    of_slope, of_intercept = (item.se.discrimination or 0.0) ** 2, (item.se.intercept or 0.0) ** 2
    place, at_place = (
        item.difficulty or 0.0,
        ((item.se.difficulty or 0.0) * (item.discrimination or 0.0)) ** 2,
    )
    if not of_slope or abs(place) < 1e-6 * sd:
        return of_intercept, 0.0, of_slope
    # The logit's variance is a parabola in ability, known at 0 and at the item's difficulty.
    center = (of_intercept + of_slope * place**2 - at_place) / (2 * place * of_slope)
    return max(of_intercept - of_slope * center**2, 0.0), center, of_slope


def of_kinds(
    items: Items, logit_errors: Floats, members: list[list[int]], mean: float, sd: float
) -> tuple[Floats, Floats]:
    """The mean values of the items of each skill, and of all; and their spread as an error."""
    vague = ItemDistribution.vague(items, sd).sd[1]
    # Medians, so that an item without a finite estimate counts for no more than any other.
    middle = np.median(items.values, axis=0)
    level = items.intercepts.sum(axis=1) / (items.n_categories - 1) + items.slopes * mean
    level = (level - np.median(level)).clip(-3 * vague, 3 * vague)
    slope = (items.slopes - middle[0]).clip(-1.5 / sd, 1.5 / sd)
    errors = np.minimum(logit_errors[:, [LEAST, BY_SLOPE]], [vague**2, 0.25 / sd**2])
    # The curves fan out from where they lie closest together, which need not be among the learners.
    both = np.mean((slope - slope.mean()) * level + errors[:, 1] * (mean - logit_errors[:, CENTER]))
    apart = np.clip(-both / (slope.var() + errors[:, 1].mean() + 1e-12), -2 * sd, 2 * sd)
    level, mean = level + slope * apart, mean + apart
    traits = np.column_stack([level, slope])
    center = traits.mean(axis=0)
    spread = traits.var(axis=0) + errors.mean(axis=0)
    moments = []
    for own in members:
        size = len(own) + _IMAGINARY_ITEMS
        shift = (traits[own].sum(axis=0) + _IMAGINARY_ITEMS * center) / size
        squares = ((traits[own] - shift) ** 2 + errors[own]).sum(axis=0)
        moments.append((shift, (squares + _IMAGINARY_ITEMS * spread) / (size - 1)))
    shift, variance = np.transpose([*moments, (center, spread)], (1, 0, 2))
    values, new_errors = np.tile(middle, (len(shift), 1)), np.full((len(shift), 3), mean)
    values[:, 0] += shift[:, 1]
    values[:, items.steps] += (shift[:, 0] - shift[:, 1] * mean)[:, None]
    new_errors[:, [LEAST, BY_SLOPE]], new_errors[:, CENTER] = variance, mean
    return values, new_errors
