"""Some persons apart from the rest, at a cost that follows their own responses."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ogive_engine.arrays import Ints
from ogive_engine.compiled import kernel
from ogive_engine.data.responses import Responses

T = TypeVar("T", bound=np.generic)


def only_persons(responses: Responses, rows: Ints) -> Responses:
    """These rows alone. The items and forms keep their numbers."""
    start = np.append(0, np.cumsum(responses.lengths[rows]))
    return replace(
        responses,
        person_ids=responses.person_ids.gather(rows),
        scores=gathered(responses.scores, responses.person_start[rows], start),
        person_start=start,
        person_form=responses.person_form[rows],
        weight=None if responses.weight is None else responses.weight[rows],
        count=None if responses.count is None else responses.count[rows],
        cluster=None if responses.cluster is None else responses.cluster[rows],
        covariates=None,
        group=None,
        excluded_persons=None,
    )


def by_raw_score(responses: Responses, stratum: Ints | int = 0) -> tuple[Ints, Ints]:
    """Sorts persons into kinds with one form, raw score and stratum. Gives the first person of each
    kind, and each person's kind."""
    raw = responses.raw_scores
    key = (stratum * np.int64(responses.n_forms) + responses.person_form) * (raw.max() + 1) + raw
    small = key.astype(np.min_scalar_type(key.max()))  # which sorts by radix
    return np.unique(small, return_index=True, return_inverse=True)[1:]


@kernel
def gathered(values: NDArray[T], source: Ints, start: Ints) -> NDArray[T]:
    """Runs of the `values`: run r is from `source[r]` on, and goes to `start[r]`."""
    runs = np.empty(start[-1], values.dtype)
    for row in range(len(source)):
        for position in range(start[row + 1] - start[row]):
            runs[np.uint64(start[row] + position)] = values[np.uint64(source[row] + position)]
    return runs
