"""Whether a dimension's subscore tells more about it than the total does (Haberman 2008)."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ogive_engine.ability.catalog import structure_of
from ogive_engine.arrays import Floats, finite_or_none
from ogive_engine.models.fitting import Fitted
from ogive_engine.schema.structure import Dimension


def described_dimensions(fitted: Fitted, persons: pl.DataFrame) -> list[Dimension] | None:
    """A raw score t covaries with an ability as it does with that ability's posterior mean."""
    names, responses = structure_of(fitted.model).scale_names, fitted.partition.responses
    dimension = fitted.estimate.ability.item_dimension
    if len(names) < 2 or dimension is None:
        return None
    (person, column), totals = responses.cells(), responses.totals
    means = totals @ np.arange(totals.shape[1]) / np.maximum(totals.sum(axis=1), 1e-300)
    # About each item's mean, so that a gap counts as an average answer.
    place, shape = person * len(names) + dimension[fitted.pairs.item][column], (-1, len(names))
    size = responses.n_persons * len(names)
    subscores = np.bincount(place, responses.scores - means[column], size).reshape(shape)
    share, described = responses.mass / responses.mass.sum(), []
    for at, name in enumerate(names):
        ability, se = (
            persons[f"{kind}_{name}"].fill_null(0).to_numpy() for kind in ("ability", "se")
        )
        scores = {"from_subscore": subscores[:, at], "from_total": subscores.sum(axis=1)}
        explained = _explained(scores, ability - share @ ability, float(share @ se**2), share)
        own, total = explained["from_subscore"], explained["from_total"]
        described.append(
            Dimension(
                name=str(name),
                n_items=np.count_nonzero(dimension == at),
                adds_value=None if own is None or total is None else own > total,
                **explained,
            )
        )
    return described


def _explained(
    scores: Mapping[str, Floats], ability: Floats, error: float, share: Floats
) -> dict[str, float | None]:
    """Shares of the true variance, which is that of the posterior means plus the `error`."""
    variance = share @ ability**2 + error
    found = {"reliability": share @ ability**2}
    with np.errstate(invalid="ignore"):
        found |= {name: (share @ (t * ability)) ** 2 / (share @ t**2) for name, t in scores.items()}
    return {name: finite_or_none(float(value / variance)) for name, value in found.items()}
