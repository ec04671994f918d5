"""Each person's class probabilities, and their ability within their likeliest class."""

from dataclasses import replace

import numpy as np
import polars as pl

from ogive_engine.ability.base import Populations
from ogive_engine.arrays import Floats
from ogive_engine.data.responses import Responses
from ogive_engine.items.specification import all_held
from ogive_engine.mixtures.classes.em import ClassModel
from ogive_engine.mixtures.classes.profiles import Profile
from ogive_engine.mixtures.search import membership_columns
from ogive_engine.models.assembly import fit_with_population
from ogive_engine.models.populations import by_group
from ogive_engine.progress import Progress
from ogive_engine.schema.models import RaschModel
from ogive_engine.schema.results import Scoring
from ogive_engine.score.abilities import abilities
from ogive_engine.score.persons import persons_table


def classified_persons(
    submitted: Responses,
    within: ClassModel,
    profiles: list[Profile],
    memberships: Floats,
    scoring: Scoring,
    progress: Progress,
) -> pl.DataFrame:
    responses, likeliest = within.responses, memberships.argmax(axis=0)
    scores = np.empty((2, responses.n_persons))
    for at, profile in enumerate(profiles):
        progress("scoring", at / len(profiles))
        population = Populations.normal()
        if profile.is_rasch and scoring in ("eap", "map"):
            population = _population(responses, profile, memberships[at] * within.informative)
        found = abilities(responses, profile.items, population, scoring)
        np.copyto(scores, found, where=likeliest == at)
    # Extreme scores belong to no Rasch class, so there is no scale to place them on.
    outside = np.flatnonzero(~within.informative & (responses.lengths > 0))
    scores[0, outside] = np.where(
        responses.scores[responses.person_start[outside]], np.inf, -np.inf
    )
    columns = membership_columns(np.where(within.informative, memberships, np.nan), "class")
    return persons_table(submitted, responses, *scores).with_columns(columns)


def _population(responses: Responses, profile: Profile, memberships: Floats) -> Populations:
    """The conditional likelihood assumes none, so one is fitted with the class's items held."""
    model = RaschModel(type="rasch", priors="none", populations="one")
    members = by_group(replace(responses, count=responses.heads * memberships), model)
    return fit_with_population(members, all_held(profile.items), model).estimate.populations
