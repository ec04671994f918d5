"""How well the test measures: reliability and information."""

import numpy as np

from ogive_engine.arrays import Floats
from ogive_engine.estimate.fitting import Fitted
from ogive_engine.schema.results import InformationPoint, Precision, Scoring


def precision(fitted: Fitted, ability: Floats, se: Floats, scoring: Scoring) -> Precision:
    responses, items = fitted.responses, fitted.estimate.items
    mean, sd = fitted.estimate.populations.pooled(fitted.partition.sizes)
    nodes = mean + max(sd, items.location_and_unit()[1]) * np.linspace(-4, 4, 41)
    exposure = responses.totals.sum(axis=1) / responses.mass.sum()
    information = exposure @ items.information(items.curves(nodes))
    points = zip(nodes.tolist(), information.tolist(), strict=True)
    reliability = _reliability(ability, se, responses.mass, scoring)
    return Precision(
        reliability=reliability,
        separation=None if reliability is None else np.sqrt(reliability / (1 - reliability)),
        information=[InformationPoint(ability=at, information=value) for at, value in points],
    )


def _reliability(ability: Floats, se: Floats, mass: Floats, scoring: Scoring) -> float | None:
    """The share of true variance. Shrunk scores vary less than abilities do; the others, more."""
    scored = np.isfinite(ability) & (mass > 0)
    if scored.sum() < 2:
        return None
    share, ability = mass[scored] / mass[scored].sum(), ability[scored]
    observed, error = share @ (ability - share @ ability) ** 2, share @ se[scored] ** 2
    if scoring in ("eap", "map"):
        return float(observed / (observed + error))
    return float(1 - error / max(observed, error))
