"""The mark on the moved form that equals each mark on the reference's, and its standard error.

The errors are by the delta method, from both forms' parameters: through the link, and through each
form's expected total. For observed scores that is averaged over the abilities behind a mark.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive_engine.arrays import Floats, Ints, finite_or_none
from ogive_engine.link.drift import Common, disagreement
from ogive_engine.link.forms import Form
from ogive_engine.schema.links import EquatedMark
from ogive_engine.schema.results import ItemEstimate
from ogive_engine.score.summed import MOST_MARKS, marks_of, total_given_ability

_Z = np.linspace(-10, 10, 400)
_MOST_ITEMS = 500


def obstacle(form: Form) -> str | None:
    """Why its total cannot be equated, if it cannot."""
    model, constant = form.result.model, _constant_items(form)
    causes = {
        f"has {form.dependence}, so that its marks depend on more than ability": form.dependence,
        "is adaptive, so that its persons share no paper": model.design == "adaptive",
        f"has over {_MOST_ITEMS} items or {MOST_MARKS:,} marks": (
            len(form.estimates) > _MOST_ITEMS or marks_of(form.estimates)[:, -1].sum() > MOST_MARKS
        ),
        "has an ordered item without an estimate, whose marks are not known": any(
            model.are_ordered([item.id for item in constant])
        ),
    }
    return next((cause for cause, is_present in causes.items() if is_present), None)


def _constant_items(form: Form) -> list[ItemEstimate]:
    return [item for item in form.result.items if item.discrimination is None and _took(item)]


def _took(item: ItemEstimate) -> bool:
    return item.status not in ("excluded", "no_responses")


@dataclass(frozen=True, eq=False)
class _Total:
    """A form's total at each node."""

    form: Form
    nodes: Floats
    marks: Ints  # those that can occur, evenly spaced
    chances: Floats  # (marks, nodes)

    @classmethod
    def of(cls, form: Form, nodes: Floats) -> "_Total":
        worth = marks_of(form.estimates)
        chances = total_given_ability(form.items(form.estimates).curves(nodes).p, worth)
        step = np.gcd.reduce(np.diff(worth), axis=None)
        marks = np.arange(worth[:, 0].sum(), len(chances), step)
        given = sum(item.status == "all_highest" for item in _constant_items(form))
        return cls(form, nodes, marks + given, chances[marks])

    @property
    def expected(self) -> Floats:
        """Made to rise throughout, which an item with a negative slope undoes at the far ends."""
        rough, middle = self.marks @ self.chances, len(self.nodes) // 2
        below = np.minimum.accumulate(rough[middle::-1])[:0:-1]
        return np.append(below, np.maximum.accumulate(rough[middle:]))

    def variance(
        self, common: Sequence[ItemEstimate], weights: Floats, through_link: Floats
    ) -> Floats:
        """Of the expected total, summed over the nodes with each row of `weights`."""
        names, variance = {item.id for item in common}, np.zeros(len(weights))
        others = [item for item in self.form.estimates if item.id not in names]
        for estimates, taken_up in (common, through_link), (others, 0.0):
            if estimates:
                curves = self.form.items(estimates).curves(self.nodes)
                change = np.einsum(
                    "jk,jkq,jkaq->qja", marks_of(estimates), curves.p, curves.gradient
                )
                gradient = np.tensordot(weights, change, 1) - taken_up
                covariance = self.form.covariance(estimates)
                variance += np.einsum("xja,jab,xjb->x", gradient, covariance, gradient)
        return variance


def equated_marks(
    moved: Form, reference: Form, common: Common, sensitivity: Floats
) -> list[EquatedMark]:
    """`sensitivity` is of the link's origin and unit to the common items: (2, items, columns)."""
    mean, sd = moved.population
    nodes, density = mean + sd * _Z, np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()
    new, old = _Total.of(moved, nodes), _Total.of(reference, nodes)
    (true, at_true), (observed, behind) = _by_true_score(new, old), _by_rank(new, old, density)

    weights = np.vstack([at_true, behind])
    rise, old_rise = (np.gradient(total.expected, nodes) for total in (new, old))
    by_scale = weights @ np.column_stack([rise, rise * nodes])
    ratio = by_scale[:, :1] / np.maximum(weights @ old_rise, 1e-9)[:, None]
    through_link = np.tensordot(by_scale, sensitivity, 1)
    variance = new.variance(common[0], weights, through_link)
    variance += old.variance(common[1], weights * ratio, through_link)
    variance += np.einsum("xa,ab,xb->x", by_scale, disagreement(moved, reference, common), by_scale)
    errors = np.where(weights.any(axis=1), np.sqrt(variance), np.nan).reshape(2, -1)
    return [
        EquatedMark(
            reference_mark=mark,
            true_score=true[at],
            se_true_score=finite_or_none(errors[0, at]),
            observed_score=observed[at],
            se_observed_score=finite_or_none(errors[1, at]),
        )
        for at, mark in enumerate(old.marks.tolist())
    ]


def _by_true_score(new: _Total, old: _Total) -> tuple[Floats, Floats]:
    """The equated marks, and the ability that each is expected of, as weights on the nodes.

    A mark that is expected of nobody, such as one below chance, lies on a line to the form's end.
    """
    here, there = ([total.marks[0], *total.expected, total.marks[-1]] for total in (new, old))
    equated = np.interp(old.marks, there, here)
    equated[[0, -1]] = new.marks[[0, -1]]
    index = np.arange(len(old.nodes))
    place = np.interp(old.marks, old.expected, index, left=-2, right=-2)
    place[[0, -1]] = -2
    return equated, np.maximum(1 - np.abs(place[:, None] - index), 0)


def _by_rank(new: _Total, old: _Total, density: Floats) -> tuple[Floats, Floats]:
    """The marks with the same percentile rank, and the posterior behind each."""
    shares, step = old.chances @ density, new.marks[1] - new.marks[0]
    edges = np.append(new.marks - step / 2, new.marks[-1] + step / 2)
    below = np.append(0, np.cumsum(new.chances @ density))
    equated = np.interp(shares.cumsum() - shares / 2, below, edges)
    posterior = old.chances * density / np.maximum(shares, 1e-300)[:, None]
    return equated.clip(new.marks[0], new.marks[-1]), posterior
