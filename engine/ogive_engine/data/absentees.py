"""Finds persons who were entered with the lowest score throughout because they were not there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import betainc, gammaincc

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.data.coding import Coding, code_scores
from ogive_engine.data.responses import Responses
from ogive_engine.schema.models import ItemModel

# A spike is this many times as high as any total beside it, at this level of significance.
_SPIKE, _SPIKE_LEVEL = 2.0, 0.01
# It stands apart if those totals are less common than this share of a middling total. Above a
# true floor they are the commonest; in a test of ten items the share is about a half.
_TROUGH, _TROUGH_LEVEL = 2 / 3, 0.05
# The counts of totals 2, 1 and 0 fall faster than geometrically: under the Rasch model the last is
# between a half and the whole of what that would give.
_CURVATURE = 0.7


class Absentees(NamedTuple):
    rows: Mask  # all with a total of 0; which of them did take the test cannot be told
    n: float
    n_present: float  # how many such totals the other persons' scores lead one to expect
    nearest: Mask  # the persons with a total of 1

    def set_aside(self, responses: Responses) -> Responses:
        """The same rows, in which these together count only as `n_present` persons."""
        count = np.where(self.rows, self.n_present / self.n, 1.0)
        left = replace(responses, count=count * (1 if responses.count is None else responses.count))
        return self._like_the_nearest(left).with_unit_weights()

    def _like_the_nearest(self, responses: Responses) -> Responses:
        """Those who were present with a total of 0 resemble those with 1, and not the absentees.
        With their own traits these rows would pull down whichever kind of person stayed away."""
        names = "group", "covariates", "cluster"
        traits = {name: own for name in names if (own := getattr(responses, name)) is not None}
        if not (traits and self.n_present):
            return responses
        source = np.arange(responses.n_persons)
        source[self.rows] = _spread_over(self.nearest, responses, int(self.rows.sum()))
        return replace(responses, **{name: own[source] for name, own in traits.items()})


def _spread_over(chosen: Mask, responses: Responses, n: int) -> Ints:
    """`n` of the `chosen` rows, each as often as its share of their mass. They are sorted by
    their traits, so that the order of the rows does not choose among them."""
    rows = np.flatnonzero(chosen)
    traits = [] if responses.covariates is None else responses.covariates[rows].get_columns()
    traits += [pl.Series(own[rows]) for own in (responses.group, responses.mass) if own is not None]
    table = pl.DataFrame({str(n): own for n, own in enumerate(traits)})
    rows = rows[table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy()]
    reached = responses.mass[rows].cumsum()
    spread: Ints = rows[np.searchsorted(reached, (np.arange(n) + 0.5) / n * reached[-1])]
    return spread


def absentees_before_reversal(responses: Responses, model: ItemModel) -> Absentees | None:
    """Afterwards their scores are no longer the lowest. Anchors are in the reversed scores."""
    return find_absentees(code_scores(responses, model.model_copy(update={"anchors": {}})))


def find_absentees(coding: Coding) -> Absentees | None:
    """A spike at a total of 0, with a trough between it and the other totals."""
    responses = coding.responses
    if responses.ratings:  # a rater's 0 is a judgement
        return None
    counts: Floats = np.bincount(responses.raw_scores, responses.heads, 3).astype(float)
    if counts[0] <= _SPIKE * counts[1:3].max() or not counts[1:].any():
        return None
    reached = counts[1:].cumsum()
    low, median, high = 1 + np.searchsorted(reached, reached[-1] * np.array([0.25, 0.5, 0.75]))
    middling = counts[low : high + 1].mean()
    # The totals beside 0 are those that one item can give. A small class needs a wider look.
    beside = max(2, int(np.median(coding.n_categories)) - 1)
    widths = beside, max(beside, median // 3)
    if counts[1 : beside + 1].mean() >= _TROUGH * middling:
        return None
    if not any(_stands_apart(counts[0], counts[1 : width + 1], middling) for width in widths):
        return None
    expected = _CURVATURE * counts[1] * min((counts[1] + 0.5) / (counts[2] + 0.5), 1.0)
    rows = (responses.raw_scores == 0) & (responses.heads > 0)
    return Absentees(rows, float(counts[0]), float(expected), responses.raw_scores == 1)


def _stands_apart(spike: float, beside: Floats, middling: float) -> bool:
    """Both tests take a level stretch of totals as the null hypothesis."""
    spike_by_chance = betainc(spike, beside.sum() + 1, 1 / (len(beside) + 1))  # binomial tail
    trough_by_chance = gammaincc(beside.sum() + 1, middling * len(beside))  # Poisson tail
    is_spike = spike > _SPIKE * beside.max() and spike_by_chance < _SPIKE_LEVEL
    return bool(is_spike and trough_by_chance < _TROUGH_LEVEL)
