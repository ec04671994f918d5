"""Takes each group's persons apart from the rest, so that the work is done once per person."""

from collections.abc import Iterator

import numpy as np

from ogive_engine.conditional.groups import ScoreGroups
from ogive_engine.data.subsets import only_persons
from ogive_engine.models.populations import Partition


def divide(whole: ScoreGroups, partition: Partition) -> Iterator[ScoreGroups]:
    """The raw-score groups of each part."""
    for at in range(len(partition.labels)):
        own = only_persons(whole.responses, np.flatnonzero(partition.population == at))
        yield ScoreGroups.of(own, whole.n_categories)
