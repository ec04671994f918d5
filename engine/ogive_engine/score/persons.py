"""Each person's ability, as the table that users get."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
import polars as pl

from ogive_engine.ability.base import Populations
from ogive_engine.ability.groups import Groups
from ogive_engine.arrays import Floats
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.items.parameters import Items
from ogive_engine.schema.results import PersonStatus, Population, Scoring
from ogive_engine.score.modes import modal_abilities

_STATUSES: tuple[PersonStatus, ...] = get_args(PersonStatus)
_STATUS_NAMES = pl.Series("status", _STATUSES)


def whole_population(populations: Sequence[Population]) -> tuple[float, float]:
    """The mean and SD of the one prior behind every score, so that equal answers score alike."""
    mean, sd, sizes = np.array([(p.mean, p.sd, p.n) for p in populations] or [(0, 1, 1)]).T
    return Populations(mean, sd).pooled(sizes)


def abilities(
    responses: Responses, items: Items, prior: Populations, scoring: Scoring
) -> tuple[Floats, Floats]:
    """Abilities and standard errors: NaN without responses, ±infinity without a finite maximum."""
    if scoring == "eap":
        parameters = Parameters(items, Groups.of(prior, responses.n_persons))
        found = integration_for(responses, parameters, shortcut=False).abilities(parameters)
        ability, se = found.mean[:, 0], found.sd[:, 0]
    else:
        ability, se = modal_abilities(responses, items, prior, scoring)
    return np.where(responses.lengths > 0, ability, np.nan), se


def persons_table(
    submitted: Responses, responses: Responses, ability: Floats, se: Floats
) -> pl.DataFrame:
    """`responses` are those of the `submitted` ones that the abilities rest on."""
    status = np.zeros(len(ability), np.uint32)
    status[np.isnan(ability)] = _STATUSES.index("no_responses")
    status[ability == np.inf] = _STATUSES.index("all_highest")
    status[ability == -np.inf] = _STATUSES.index("all_lowest")
    if responses.excluded_persons is not None:
        status[responses.excluded_persons] = _STATUSES.index("excluded")
    columns = [
        responses.person_ids.cast(pl.String).alias("id"),
        _STATUS_NAMES.gather(status),
        pl.Series("ability", np.where(status, np.nan, ability), nan_to_null=True),
        pl.Series("se", np.where(status, np.nan, se), nan_to_null=True),
        pl.Series("n", responses.lengths),
        raw_scores(submitted),
    ]
    return pl.DataFrame(columns)


def raw_scores(submitted: Responses) -> pl.Series:
    """On all items, with or without an estimate; null without responses."""
    return pl.Series("raw_score", submitted.raw_scores).set(pl.Series(submitted.lengths == 0), None)


def plausible_values(
    responses: Responses, parameters: Parameters, n_draws: int, seed: int
) -> pl.Series:
    """Draws from each posterior within the person's own population; null without responses."""
    integration = integration_for(responses, parameters, shortcut=False)
    # Dealt out by ability and not by row, so that the order of the rows changes nothing.
    order = np.argsort(integration.abilities(parameters).mean[:, 0].round(7), kind="stable")
    uniform = np.empty((responses.n_persons, 1, n_draws))
    uniform[order] = np.random.default_rng(seed).random(uniform.shape)
    draws = np.ascontiguousarray(integration.abilities(parameters, uniform).draws[:, 0])
    lists = pl.Series("plausible_values", draws).arr.to_list()
    return pl.select(pl.when(pl.Series(responses.lengths > 0)).then(lists)).to_series()
