"""A Rasch class: the likelihood of a raw score, times that of the answers given that score.

A row holds each item's intercept, on any origin, and then the δ of `raw_scores`.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.conditional.conditional import Conditional
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.conditional.joint import profile
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.packing import Packing
from ogive_engine.items.parameters import Items
from ogive_engine.mixtures.classes.em import Derivatives, Evaluation
from ogive_engine.mixtures.classes.raw_scores import RawScores
from ogive_engine.solve.item_step import LONGEST_STEP

# An item that a class always passes or always fails stops this far from the median item.
_FARTHEST = 25.0
_MAX_DELTA = 1_000.0


class RaschClasses:
    width = 1

    def __init__(self, responses: Responses, single: Items, strata: Ints) -> None:
        """`single` is the one-class fit."""
        self.responses, self._single, self._strata = responses, single, strata
        # Without weights, so that those who do not count in the fit get memberships too.
        self.groups = ScoreGroups.of(
            replace(responses, count=None, weight=None), single.n_categories
        )
        self.informative = self.groups.person_group >= 0
        self._conditional, self._scores = Conditional(self.groups), RawScores(self.groups, strata)
        self._tilt = profile(self.groups, single).ability + _middle(single.intercepts[:, 0])
        self._packing = packing = Packing.of(responses, single.layout, 256)
        shape = responses.n_persons, packing.n_rows
        self._patterns = csr_array((np.ones(len(packing.rows)), packing.rows, packing.start), shape)
        self.center = np.append(single.intercepts, self._single_deltas())

    def on(self, responses: Responses) -> "RaschClasses":
        return RaschClasses(responses, self._single, self._strata)

    def n_parameters(self, size: int) -> int:
        return size * (len(self.center) - 1)

    def items(self, row: Floats) -> Items:
        n_items = len(self._single)
        return self._single.at(np.column_stack([np.ones(n_items), row[:n_items]]))

    def shrunk(self, size: int) -> Mask:
        return np.zeros(len(self._single), np.bool_)

    def log_prior(self, rows: Floats) -> float:
        return 0.0

    def confine(self, rows: Floats) -> Floats:
        intercepts, deltas = self._split(rows)
        middle = _middle(intercepts)
        intercepts = intercepts.clip(middle - _FARTHEST, middle + _FARTHEST)
        return np.hstack([intercepts, deltas.clip(-_MAX_DELTA, _MAX_DELTA)])

    def levelled(self) -> None:
        return None

    def evaluate(self, rows: Floats, hold_slopes: bool = True) -> Evaluation:
        intercepts, deltas = self._split(rows)
        found = [self._conditional.by_group(*self._given(row)) for row in rows]
        log_gamma, chances = zip(*found, strict=True)
        of_scores = self._scores.at(deltas)
        by_category = np.stack([np.zeros_like(intercepts.T), intercepts.T], axis=1)
        of_answers = (self._patterns @ self._packing.table(by_category.reshape(-1, len(rows)))).T
        log_densities = (of_scores.log_p - log_gamma).take(self.groups.person_group, 1) + of_answers

        def improve(held: Floats) -> Floats:
            mass = self._by_group(held)
            passed = self._packing.fold(np.asarray(self._patterns.T @ held.T))[1::2].T
            expected, variance = np.swapaxes(list(map(self._expected, chances, mass)), 0, 1)
            # Given the raw score, the information is all but its diagonal times k/(k − 1).
            damping = 1 - mass.sum(axis=1) / (mass @ self.groups.lengths)
            step = damping[:, None] * (passed - expected) / (variance + 1e-12)
            step = step.clip(-LONGEST_STEP, LONGEST_STEP)
            return rows + np.hstack([step, self._scores.newton_step(of_scores, mass)])

        return Evaluation(log_densities, 0.0, improve)

    def derivatives(self, rows: Floats, at: int, memberships: Floats, dense: bool) -> Derivatives:
        groups, responses, given = self.groups, self.responses, self._given(rows[at])
        mass = self._by_group((memberships * responses.mass)[None])
        chances = self._conditional.by_group(*given)[1]
        of_scores = self._scores.at(self._split(rows[at : at + 1])[1])
        if dense:
            weighted = Conditional(replace(groups, mass=mass[0]))
            information = block_diag(
                weighted.information(*given, chances)[:, 1, :, 1],
                *self._scores.information(of_scores.information, mass)[0],
            )
        else:
            information = self._expected(chances, mass[0])[1].reshape(-1, 1, 1)

        def scores(first: int, last: int) -> tuple[Floats, Floats]:
            group, start = groups.person_group[first:last], responses.person_start[first : last + 1]
            shift = (groups.start[group] - start[:-1]).repeat(np.diff(start))
            passing = chances[:, 1].take(np.arange(start[0], start[-1]) + shift, mode="clip")
            by_person = np.zeros((last - first, self._scores.n_strata, 2))
            by_person[range(last - first), self._scores.stratum[group]] = of_scores.gradient[
                0, group
            ]
            residuals = responses.scores[start[0] : start[-1]] - passing
            return residuals[:, None], by_person.reshape(last - first, -1)

        return Derivatives(information, np.zeros((responses.n_items, 2, 0)), scores)

    def _split(self, rows: Floats) -> tuple[Floats, Floats]:
        return rows[:, : len(self._single)], rows[:, len(self._single) :]

    def _given(self, row: Floats) -> tuple[Items, Floats]:
        items = self.items(row)
        return items, self._tilt - _middle(items.intercepts[:, 0])

    def _by_group(self, held: Floats) -> Floats:
        shifted, size = self.groups.person_group + 1, len(self.groups) + 1
        return np.array([np.bincount(shifted, mass, size)[1:] for mass in held])

    def _expected(self, chances: Floats, mass: Floats) -> Floats:
        """The mean and the variance of each item's total: (2, items)."""
        mean = chances[:, 1] * mass.repeat(self.groups.lengths)
        return self.groups.by_item(np.column_stack([mean, mean * chances[:, 0]])).T

    def _single_deltas(self) -> Floats:
        """Near enough to the one-class fit to start from."""
        mass, deltas = (
            self._by_group(self.responses.mass[None]),
            np.zeros((1, 2 * self._scores.n_strata)),
        )
        for _ in range(6):
            deltas += self._scores.newton_step(self._scores.at(deltas), mass)
        return deltas


def _middle(intercepts: Floats) -> Floats:
    """The upper median along the last axis, at a twentieth of the cost of `np.median`."""
    return np.sort(intercepts)[..., intercepts.shape[-1] // 2, None]
