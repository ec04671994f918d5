"""Persons with the same prior and the same answers, who need only one posterior between them.

On a short test that is nearly everybody.
"""

from typing import NamedTuple

import numpy as np

from ogive_engine.ability.base import Ability
from ogive_engine.ability.regression import Regression
from ogive_engine.arrays import Floats, Ints, Mask
from ogive_engine.compiled import kernel
from ogive_engine.data.responses import Responses

# Where a form has more possible patterns than this for each of its persons, few recur.
_PATTERNS_PER_PERSON = 50
_LEAST_PERSONS = 2_000  # with fewer, the search takes as long as it saves


class Twins(NamedTuple):
    later: Ints  # the persons who have an earlier twin
    first: Ints  # the earliest, for each of them

    @classmethod
    def of(cls, responses: Responses, ability: Ability) -> "Twins":
        if responses.n_persons < _LEAST_PERSONS:
            return NO_TWINS
        base, form = responses.totals.shape[1], responses.person_form
        sizes = np.bincount(form, minlength=responses.n_forms)
        most = np.log(_PATTERNS_PER_PERSON * sizes.clip(1)) / np.log(base)
        persons = np.flatnonzero(((sizes > 1) & (np.diff(responses.form_start) <= most))[form])
        if len(persons) < _LEAST_PERSONS:
            return NO_TWINS
        prior = ability.group[persons].astype(float)
        if isinstance(ability, Regression):  # only equal covariates agree in a random direction
            direction = np.random.default_rng(0).normal(size=ability.covariates.shape[1])
            prior = np.einsum("px,x->p", ability.covariates, direction)[persons]
        pattern = _patterns(responses.scores, responses.person_start, persons, base)
        keys = np.stack([pattern, form[persons], prior])
        order = np.lexsort(keys)
        persons, is_new = persons[order], np.diff(keys[:, order], prepend=np.nan).any(axis=0)
        first = persons[is_new][is_new.cumsum() - 1]
        return cls(persons[~is_new], first[~is_new])

    def are_first(self, n_persons: int) -> Mask:
        """Those without an earlier twin."""
        chosen = np.ones(n_persons, np.bool_)
        chosen[self.later] = False
        return chosen

    def merged(self, mass: Floats) -> Floats:
        """With all the mass of each set of twins on its first."""
        if not len(self.later):
            return mass
        merged = mass + np.bincount(self.first, mass[self.later], len(mass))
        merged[self.later] = 0
        return merged

    def share(self, *by_person: Floats) -> None:
        """Gives the later ones what was found for the first."""
        for values in by_person if len(self.later) else ():
            values[self.later] = values[self.first]


NO_TWINS = Twins(np.empty(0, np.int64), np.empty(0, np.int64))


@kernel
def _patterns(scores: Ints, start: Ints, persons: Ints, base: int) -> Floats:
    """Each one's scores, as the digits of a number."""
    numbers = np.zeros(len(persons))
    for at, person in enumerate(persons):
        for score in scores[start[person] : start[person + 1]]:
            numbers[at] = numbers[at] * base + score
    return numbers
