"""Several correlated abilities, of which each item measures one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive_engine.ability.factors import Factors
from ogive_engine.ability.regression import Regression
from ogive_engine.ability.structure import ErrorsOf, Structure
from ogive_engine.arrays import Floats
from ogive_engine.errors import name_some
from ogive_engine.schema.structure import StructureFields

_USUAL_CORRELATION = 0.6  # to start from


class Dimensions(Structure):
    option = "dimensions"

    @property
    def scale_names(self) -> Sequence[str | None]:
        return list(self.sets)

    def factors(self, item_ids: Sequence[str]) -> Factors:
        own = np.eye(len(self.sets))
        start = _USUAL_CORRELATION + (1 - _USUAL_CORRELATION) * own
        return Factors(own, len(own), start, self.numbers(item_ids))

    def require_identified(self, item_ids: Sequence[str], has_free_slopes: bool) -> None:
        if len(self.sets) < 2:
            raise self.refusal("Name at least 2, or leave the option out for one ability.")
        if left := [
            item_ids[at] for at in np.flatnonzero(self.numbers(item_ids) == len(self.sets)).tolist()
        ]:
            raise self.refusal(
                f"These items are in none: {name_some(left)}. Add each to one, or list it in "
                "`exclude_items`."
            )
        self.require_two_items_each(item_ids)

    def described(self, ability: Regression, errors_of: ErrorsOf) -> dict[str, Any]:
        errors = errors_of(_correlations)
        np.fill_diagonal(errors, np.nan)
        return {
            "correlations": _correlations(ability).round(12).tolist(),
            "correlation_se": np.where(np.isnan(errors), None, errors).tolist(),  # type: ignore[call-overload]
        }

    def covariance(self, sd: Floats, result: StructureFields) -> Floats:
        return np.array(result.correlations) * np.outer(sd, sd)  # type: ignore[no-any-return]


def _correlations(ability: Regression) -> Floats:
    """Over all persons, whatever their covariates."""
    sd = ability.populations.sd
    return ability.total_covariance / np.outer(sd, sd)
