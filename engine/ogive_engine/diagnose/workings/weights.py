"""Makes sampling weights fit for tests that count persons."""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Ints
from ogive_engine.data.responses import Responses
from ogive_engine.solve.clusters import squared_mass


def with_effective_counts(responses: Responses, *strata: Ints | None) -> Responses:
    """Turns weights into counts that sum, in each stratum, to Kish's effective sample size.

    A weighted total then has the variance that a plain count of its size would have.
    """
    assert responses.weight is not None
    key = np.zeros(responses.n_persons, np.int64)
    for stratum in strata:
        if stratum is not None:
            key = key * (int(stratum.max()) + 1) + stratum
    key = np.unique(key, return_inverse=True)[1]
    mass = responses.mass
    scale = np.bincount(key, mass) / np.maximum(np.bincount(key, squared_mass(responses)), 1e-300)
    return replace(responses, weight=None, count=mass * scale[key])


def noted(responses: Responses, *notes: str) -> str | None:
    """A test's `note`: these, and that it was adjusted if there are weights."""
    adjusted = [] if responses.weight is None else ["Adjusted for the sampling weights."]
    return " ".join([*notes, *adjusted]) or None
