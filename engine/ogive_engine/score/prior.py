"""The one prior behind everybody's score, so that equal answers score alike.

It is read from a result, so a job's scores and those of new records cannot differ.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import Ability, Populations, whole_population
from ogive_engine.ability.catalog import structure_of
from ogive_engine.ability.groups import Groups
from ogive_engine.ability.regression import Regression
from ogive_engine.ability.structure import Structure
from ogive_engine.arrays import Floats
from ogive_engine.schema.results import Calibration


class ScoringPrior(NamedTuple):
    scales: Populations  # of all persons
    structure: Structure = Structure({})
    covariance: Floats | None = None  # of the structure's factors

    @classmethod
    def of(cls, result: Calibration) -> "ScoringPrior":
        structure = structure_of(result.model)
        if not structure.sets:
            return cls(Populations.normal(*whole_population(result.populations)))
        scales = Populations(*np.array([(p.mean, p.sd) for p in result.populations]).T)
        return cls(scales, structure, structure.covariance(scales.sd, result))

    def ability(self, item_ids: Sequence[str], n_persons: int) -> Ability:
        if self.covariance is None:
            return Groups.of(self.scales, n_persons)
        factors, size = self.structure.factors(item_ids), len(self.scales.mean)
        # A spread that is 0 at the start would stay 0.
        factors = replace(factors, start=np.where(factors.start, self.covariance + 1e-300, 0))
        start, held = Populations(self.scales.mean, np.ones(size)), np.zeros((2, size), np.bool_)
        return Regression.of(factors, start, held, np.empty((n_persons, 0)), np.ones(n_persons))
