"""Observed against predicted scores: the items' fit, their flags, and the learning curves.

Each answer is predicted from the learner's earlier ones, so its residual owes nothing to itself.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine.arrays import Floats, Ints
from ogive_engine.compiled import in_parallel, kernel, split_evenly
from ogive_engine.course.learners import MARKS
from ogive_engine.diagnose.findings import Finding
from ogive_engine.diagnose.items.classical import trivial_items, weak_slopes
from ogive_engine.diagnose.items.fit import as_points, curves_table, departures, infit_suspicions
from ogive_engine.diagnose.workings.residuals import Levels, MeanSquares
from ogive_engine.learning.answer import N_CATEGORIES
from ogive_engine.learning.filter import CODED, SKILL, Bank, Tables, begin, code, forward, wipe
from ogive_engine.learning.fit import ChangingFit
from ogive_engine.learning.standing import foresee
from ogive_engine.learning.sweeps import Learners, scratch_for
from ogive_engine.schema.learning import AttemptPoint

_N_LEVELS, _LEVELS_PER_SD = 20, 3.0
_LEAST_IN_POINT = 10  # answers
_MOST_IN_SKILL = 100  # attempts; later ones share the last point
# The point of a skill's curve for each code of 1 + its count.
_POINT = np.searchsorted(MARKS, CODED, side="right") - 1


class Residuals(NamedTuple):
    """Sums over answers, with r the residual, W its variance and C its fourth moment."""

    squares: Floats  # (items, 4): r², r²/W, C − W², C/W² − 1
    slopes: Floats  # (items, 5): pull, pull·ability; information, and it times ability and ability²
    levels: Floats  # (items, levels, the fields of `Levels`)
    curves: Floats  # (1 + skills, marks, 3): n, observed, expected

    @classmethod
    def of(cls, fit: ChangingFit, weights: Floats) -> "Residuals":
        """`weights` are each learner's sampling weight."""
        bank = fit.bank
        centers = (fit.summit.point.found.takers - bank.shift) / fit.tables.unit
        given = fit.tables, bank, fit.likelihood.learners, weights, centers
        chunks = split_evenly(fit.log.start, 100_000, most=2)
        parts = in_parallel(lambda chunk: _sum_residuals(*given, *chunk), chunks)
        return cls._make(map(sum, zip(*parts, strict=True)))

    def curve(self, row: int) -> list[AttemptPoint]:
        """Row 0 is over all answers, and the others are the skills'."""
        points = zip(MARKS.tolist(), self.curves[row].tolist(), strict=True)
        return [
            AttemptPoint(attempt=mark, n=round(n), observed=observed / n, expected=expected / n)
            for mark, (n, observed, expected) in points
            if n >= _LEAST_IN_POINT
        ]

    def finding(
        self, fit: ChangingFit, positions: Ints, item_ids: list[str], mean: float, sd: float
    ) -> Finding:
        """`mean` and `sd` are the reported scale's, of the learners at their start."""
        levels, top = (
            Levels(*self.levels.transpose(2, 0, 1)),
            fit.likelihood.layout.n_categories - 1,
        )
        points = as_points(levels._replace(ability=mean * levels.n + sd * levels.ability))
        n, information, variance = (
            own.sum(axis=1) for own in (levels.n, levels.information, levels.variance)
        )
        inflation, sizes = variance / information, np.stack([information, n])
        value = self.squares[:, :2].T / sizes
        spread = np.sqrt(np.maximum(self.squares[:, 2:].T * inflation, 1e-12)) / sizes
        # Wilson and Hilferty's cube root makes a mean square nearly normal.
        squares = MeanSquares(value, (np.cbrt(value) - 1) * 3 / spread + spread / 3)
        rmsd, misfit = departures(positions, points, top)
        proportion = levels.observed.sum(axis=1) / n / top
        trivial = [
            own._replace(item=positions)
            for own in trivial_items(proportion.clip(0, 1), n / inflation)
        ]
        return Finding(
            positions=positions,
            items={
                "proportion_correct": proportion,
                "infit": value[0],
                "outfit": value[1],
                "rmsd": rmsd,
            },
            suspicions=[
                *weak_slopes(positions, *self._relative_slopes(fit, inflation)),
                *infit_suspicions(positions, squares, "infit"),
                misfit,
                *trivial,
            ],
            result={"curves": curves_table(item_ids, points, top)},
        )

    def _relative_slopes(self, fit: ChangingFit, inflation: Floats) -> tuple[Floats, Floats]:
        """One Newton step from the model's slope, which may be shared or shrunk; and its error."""
        pull, by_slope, size, first, second = self.slopes.T
        information = np.maximum(second - first**2 / size, 1e-12)
        slopes = fit.bank.values[:, 0] * fit.tables.unit
        typical = np.median(slopes)
        own = slopes + (by_slope - pull * first / size) / information
        return own / typical, np.sqrt(inflation / information) / abs(typical)


@kernel
def _sum_residuals(
    tables: Tables,
    bank: Bank,
    learners: Learners,
    weights: Floats,
    centers: Floats,
    first: int,
    last: int,
) -> tuple[Floats, Floats, Floats, Floats]:
    run, start, n_items, unit = learners.run, learners.start, len(bank.values), tables.unit[0]
    head, traces, steps, touches = scratch_for(bank, start, first, last)
    squares, slopes = np.zeros((n_items, 4)), np.zeros((n_items, 5))
    levels, curves = (
        np.zeros((n_items, _N_LEVELS, 6)),
        np.zeros((len(tables.owners) - SKILL, len(MARKS), 3)),
    )
    chances = np.zeros((len(steps), bank.shape[:, N_CATEGORIES].max()))
    last_point = _POINT[code(float(_MOST_IN_SKILL))]
    for learner in range(first, last):
        span, mass = (start[learner], start[learner + 1]), learners.mass[learner]
        begin(head, tables, learners.group[learner])
        forward(tables, bank, run, span, 0.0, head, traces, steps, touches)
        wipe(bank, run, span, traces)
        items, touched, point = run.item[span[0] : span[1]], 0, 0
        information = foresee(bank, items, steps, unit, 0.0, chances)
        for place in range(len(items)):
            step, item, score = steps[place], items[place], run.score[span[0] + place]
            size, expected, variance, fourth = bank.shape[item, N_CATEGORIES], 0.0, 1e-12, 0.0
            for category in range(size):
                expected += category * chances[place, category]
            for category in range(size):
                variance += (category - expected) ** 2 * chances[place, category]
                fourth += (category - expected) ** 4 * chances[place, category]
            squared = (score - expected) ** 2
            for at, term in enumerate(
                (squared, squared / variance, fourth - variance**2, fourth / variance**2 - 1)
            ):
                squares[item, at] += mass * term
            ability, weight = step.mean, information[place] / max(bank.values[item, 0] ** 2, 1e-300)
            for at, term in enumerate(
                (step.pull, step.pull * ability, weight, weight * ability, weight * ability**2)
            ):
                slopes[item, at] += mass * term
            level = int(
                min(
                    max((ability - centers[item]) * _LEVELS_PER_SD + _N_LEVELS / 2, 0),
                    _N_LEVELS - 1,
                )
            )
            for at, term in enumerate(
                (1.0, ability, 1.0 * score, expected, variance, variance * weights[learner])
            ):
                levels[item, level, at] += mass * term
            if point + 1 < len(MARKS) and place + 1 >= MARKS[point + 1]:
                point += 1
            shares = 1.0, score / (size - 1), expected / (size - 1)
            for at in range(3):
                curves[0, point, at] += mass * shares[at]
            for entry in range(bank.first[item], bank.first[item + 1]):
                row, count, touched = (
                    1 + bank.owner[bank.slots[entry]] - SKILL,
                    touches[touched].count,
                    touched + 1,
                )
                for at in range(3 * (row > 0)):
                    curves[row, min(_POINT[count], last_point), at] += mass * shares[at]
    return squares, slopes, levels, curves
