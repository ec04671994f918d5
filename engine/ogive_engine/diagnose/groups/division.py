"""Takes each group's persons apart from the rest, so that the work is done once per person."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive_engine.arrays import Mask
from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.data.responses import Responses
from ogive_engine.models.populations import Partition


def only_persons(responses: Responses, chosen: Mask) -> Responses:
    """These rows alone. The items and forms keep their numbers."""
    return replace(
        responses,
        person_ids=responses.person_ids.gather(np.flatnonzero(chosen)),
        scores=responses.scores[chosen.repeat(responses.lengths)],
        person_start=np.append(0, np.cumsum(responses.lengths[chosen])),
        person_form=responses.person_form[chosen],
        weight=None if responses.weight is None else responses.weight[chosen],
        count=None if responses.count is None else responses.count[chosen],
        cluster=None if responses.cluster is None else responses.cluster[chosen],
        covariates=None,
        group=None,
        excluded_persons=None,
    )


def divide(whole: ScoreGroups, partition: Partition) -> Iterator[ScoreGroups]:
    """The raw-score groups of each part."""
    for at in range(len(partition.labels)):
        own = only_persons(whole.responses, partition.population == at)
        yield ScoreGroups.of(own, whole.n_categories)
