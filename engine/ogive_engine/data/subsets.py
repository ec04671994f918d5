"""Some persons apart from the rest, at a cost that follows their own responses."""

from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Ints
from ogive_engine.compiled import kernel
from ogive_engine.data.responses import Responses


def only_persons(responses: Responses, rows: Ints) -> Responses:
    """These rows alone. The items and forms keep their numbers."""
    start = np.append(0, np.cumsum(responses.lengths[rows]))
    return replace(
        responses,
        person_ids=responses.person_ids.gather(rows),
        scores=_gathered(responses.scores, responses.person_start[rows], start),
        person_start=start,
        person_form=responses.person_form[rows],
        weight=None if responses.weight is None else responses.weight[rows],
        count=None if responses.count is None else responses.count[rows],
        cluster=None if responses.cluster is None else responses.cluster[rows],
        covariates=None,
        group=None,
        excluded_persons=None,
    )


@kernel
def _gathered(scores: Ints, source: Ints, start: Ints) -> Ints:
    gathered = np.empty(start[-1], scores.dtype)
    for row in range(len(source)):
        for position in range(start[row + 1] - start[row]):
            gathered[np.uint64(start[row] + position)] = scores[np.uint64(source[row] + position)]
    return gathered
