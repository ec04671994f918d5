"""Sets new attempts against those that their persons already have."""

from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive_engine.arrays import Ints, Mask
from ogive_store.banks import responses

OnConflict = Literal["replace", "keep"]


class Merger(NamedTuple):
    """The persons' stored attempts, followed by the new ones."""

    person: Ints
    attempts: NDArray[Any]
    n_stored: int
    is_first: Mask  # of its event
    score: Ints  # at an event's first attempt: the last score that was sent under its id
    disputed: Mask  # the new attempts that give a known `event_id` another score

    @classmethod
    def of(cls, packed: list[bytes], person: Ints, new: NDArray[Any], has_id: Mask) -> "Merger":
        earlier, old = responses.unpack(packed)
        person, attempts = np.append(earlier, person), np.concatenate([old, new])
        keys = {"person": person, "item": attempts["item"], "event": attempts["event"]}
        events, score = pl.DataFrame(keys), attempts["score"].copy()
        is_first = events.to_struct().is_first_distinct().to_numpy()
        is_sent_again = ~is_first & np.append(np.zeros(len(old), bool), has_id)
        disputed = is_sent_again
        if is_sent_again.any():
            rows, row = events.with_row_index(), pl.col("index")
            first, last = rows.select(first=row.min().over(*keys), last=row.max().over(*keys))
            disputed = is_sent_again & (score != score[first.to_numpy()])
            at = first.to_numpy()[disputed]
            score[at] = attempts["score"][last.to_numpy()[at]]
        return cls(person, attempts, len(old), is_first, score, disputed)

    @property
    def is_added(self) -> Mask:
        return self.is_first & (np.arange(len(self.is_first)) >= self.n_stored)

    def replace_scores(self) -> Mask:
        """Gives the stored attempts that this changes."""
        is_changed = self.score != self.attempts["score"]
        self.attempts["score"] = self.score
        is_changed[self.n_stored :] = False
        return is_changed  # type: ignore[no-any-return]

    def packed(self, persons: Ints) -> list[bytes]:
        """Of these persons, who are sorted and distinct."""
        rows = np.flatnonzero(self.is_first & np.isin(self.person, persons))
        rows = rows[np.argsort(self.person[rows], kind="stable")]
        starts = np.searchsorted(self.person[rows], persons[1:])
        return [own.tobytes() for own in np.split(self.attempts[rows], starts)]
