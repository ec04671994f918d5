"""The filter's tables for a calibration of any kind.

A constant ability is a level that never moves. Testlets and dimensions are then skills whose
standing never changes either.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import whole_population
from ogive_engine.arrays import Floats
from ogive_engine.learning import filter as rows
from ogive_engine.learning.dynamics import Dynamics
from ogive_engine.learning.filter import NEVER, SKILL, Tables
from ogive_engine.schema.results import Calibration

_LEAST_CORRELATION = 0.02


class Setting(NamedTuple):
    tables: Tables
    mean: float  # of the level at the start, on the reported scale. Its SD is the tables' unit.
    skill_names: Sequence[str]
    shares: Floats
    skills: dict[str, Sequence[str]]  # each item's
    scales: dict[str, tuple[float, float]]  # each item's dimension's mean and SD, if there are any
    takes_skills: bool  # from records

    @classmethod
    def of(cls, result: Calibration) -> "Setting":
        if result.learning is None:
            return cls._constant(result)
        first, skills = result.populations[0], result.learning.skills
        mean, sd = whole_population(result.populations)
        dynamics = Dynamics(tuple(result.learning.dynamics), len(skills))
        start = np.array([[(mean - first.mean) / first.sd, (sd / first.sd) ** 2]])
        tables = Tables(
            *dynamics.tables(dynamics.vector(result.learning.dynamics)), start, np.array([first.sd])
        )
        names, shares = (
            [skill.name for skill in skills],
            np.array([skill.share for skill in skills]),
        )
        of_items: dict[str, Sequence[str]] = {
            item.id: item.skills for item in result.items if item.skills and skills
        }
        return cls(tables, first.mean, names, shares, of_items, {}, bool(skills))

    @classmethod
    def _constant(cls, result: Calibration) -> "Setting":
        (mean, sd), sets = (
            whole_population(result.populations),
            result.model.dimensions or result.model.testlets,
        )
        curves, owners = Dynamics((), len(sets)).tables(np.empty(0))
        curves[SKILL * rows.ROWS_PER_KIND + rows.KEPT_BY_LAG, :NEVER] = 1.0
        shares, scales = np.zeros(len(sets)), dict[str, tuple[float, float]]()
        if result.testlets:
            owners[SKILL:-1, 0] = [(testlet.sd / sd) ** 2 for testlet in result.testlets]
        elif len(sets) > 1 and result.correlations:
            # Each dimension, in its own SDs, is a common level and a part of its own.
            pairs = np.array(result.correlations)[np.triu_indices(len(sets), 1)]
            common = float(np.clip(pairs.mean(), _LEAST_CORRELATION, 1 - _LEAST_CORRELATION))
            owners[SKILL:-1, 0], mean, sd, shares = (
                1 / common - 1,
                0.0,
                np.sqrt(common),
                shares + 1 / len(sets),
            )
            for items, own in zip(sets.values(), result.populations, strict=True):
                scales |= dict.fromkeys(items, (own.mean, own.sd))
        else:
            sets, shares = {}, shares[:0]
        tables = Tables(curves, owners, np.array([[0.0, 1.0]]), np.array([float(sd)]))
        of_items: dict[str, Sequence[str]] = {
            item: [name] for name, own in sets.items() for item in own
        }
        return cls(tables, mean, list(sets), shares, of_items, scales, False)
