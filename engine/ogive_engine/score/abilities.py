"""One ability for each person, by whichever method."""

import numpy as np

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats
from ogive_engine.data.responses import Responses
from ogive_engine.data.subsets import by_raw_score, only_persons
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.cohorts import cohorts_of, only
from ogive_engine.integrate.expectation import Abilities, Parameters
from ogive_engine.integrate.grid import Grid
from ogive_engine.items.parameters import Items
from ogive_engine.schema.results import Scoring
from ogive_engine.score.modes import modal_abilities

_AT_EDGE = 1e-7  # of the posterior mass


def abilities(
    responses: Responses, items: Items, prior: Populations, scoring: Scoring
) -> tuple[Floats, Floats]:
    """Abilities and standard errors: NaN without responses, ±infinity without a finite maximum."""
    if scoring == "eap":
        ability, se = expected_abilities(
            responses, Parameters(items, Groups.of(prior, responses.n_persons))
        )
    elif items.layout.is_exponential and not np.ptp(items.slopes):
        first, kind = by_raw_score(responses)
        found = modal_abilities(only_persons(responses, first), items, prior, scoring)
        ability, se = found[0][kind], found[1][kind]
    else:
        ability, se = modal_abilities(responses, items, prior, scoring)
    return np.where(responses.lengths > 0, ability, np.nan), se


def expected_abilities(responses: Responses, parameters: Parameters) -> tuple[Floats, Floats]:
    """The mean and SD of each posterior of one ability."""
    mean, sd = np.full((2, responses.n_persons), np.nan)
    grid = Grid.covering(parameters.items, parameters.ability.populations)
    for cohort in cohorts_of(responses, parameters, grid):
        # A posterior that the grid cuts short is left to the integration, which widens its own.
        is_whole = cohort.posterior[:, [0, -1]].max(axis=1) < _AT_EDGE
        mean[cohort.persons] = cohort.at_persons(np.where(is_whole, cohort.mean, np.nan))
        sd[cohort.persons] = cohort.at_persons(np.sqrt(cohort.variance.clip(0)))
    if (is_left := np.isnan(mean) & (responses.lengths > 0)).any():
        found = posteriors(*only(responses, parameters, is_left))
        mean[is_left], sd[is_left] = found.mean[:, 0], found.sd[:, 0]
    return mean, sd


def posteriors(responses: Responses, parameters: Parameters) -> Abilities:
    return integration_for(responses, parameters, shortcut=False).abilities(parameters)
