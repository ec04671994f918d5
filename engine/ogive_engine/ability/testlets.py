"""On a testlet's items a person's ability is θ plus an effect (Bradlow, Wainer and Wang 1999)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive_engine.ability.factors import Factors
from ogive_engine.ability.regression import Regression
from ogive_engine.ability.structure import ErrorsOf, Structure
from ogive_engine.arrays import Floats, finite_or_none
from ogive_engine.schema.structure import StructureFields, Testlet

_USUAL_VARIANCE = 0.3  # of an effect, to start from


class Testlets(Structure):
    option = "testlets"

    def factors(self, item_ids: Sequence[str]) -> Factors:
        """A dimension for each testlet, and one without an effect for any other items."""
        dimension, size = self.numbers(item_ids), len(self.sets)
        effects = np.eye(max(size, int(dimension.max()) + 1), size)
        loadings = np.column_stack([np.ones(len(effects)), effects])
        return Factors(loadings, 1, np.diag([1.0, *[_USUAL_VARIANCE] * size]), dimension)

    def require_identified(self, item_ids: Sequence[str], has_free_slopes: bool) -> None:
        self.require_two_items_each(item_ids)
        # Free slopes take up each testlet's variance, and leave only correlations to tell it by.
        least = 3 if has_free_slopes else 2
        if self.numbers(item_ids).max() < len(self.sets) < least:
            raise self.refusal(
                f"Their effects cannot be told from ability. That takes at least {least} "
                "testlets, or some items that are in none."
            )

    def described(self, ability: Regression, errors_of: ErrorsOf) -> dict[str, Any]:
        rows = zip(self.sets, _sds(ability), errors_of(_sds), strict=True)
        return {"testlets": [Testlet(name=n, sd=sd, se=finite_or_none(se)) for n, sd, se in rows]}

    def covariance(self, sd: Floats, result: StructureFields) -> Floats:
        return np.diag(np.append(sd, [testlet.sd for testlet in result.testlets or ()]) ** 2)


def _sds(ability: Regression) -> Floats:
    return np.sqrt(ability.spreads[1:])
