"""Scores that raters gave. Each rater's scores of one person are a *sheet*."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ogive_engine.arrays import Ints


class Ratings(NamedTuple):
    """Whose sheets the rows of some `Responses` are. They are in order of person."""

    person: Ints
    rater: Ints
    person_ids: pl.Series
    rater_ids: list[str]

    @classmethod
    def of(
        cls, person: Ints, rater: Ints, person_ids: pl.Series, rater_ids: list[str]
    ) -> tuple["Ratings", Ints]:
        """From each record's person and rater; and each record's sheet."""
        # A person without records gets an empty sheet, so as to be listed.
        absent = np.flatnonzero(np.bincount(person, minlength=len(person_ids)) == 0)
        keys = np.append(person.astype(np.int64) * len(rater_ids) + rater, absent * len(rater_ids))
        sheets, sheet = np.unique(keys, return_inverse=True)
        return cls(*np.divmod(sheets, len(rater_ids)), person_ids, rater_ids), sheet[: len(person)]

    @property
    def first_sheet(self) -> Ints:
        """Of each person."""
        return np.flatnonzero(np.diff(self.person, prepend=-1))
