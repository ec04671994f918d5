"""Each person's ability, as the table that users get."""

from typing import get_args

import numpy as np
import polars as pl

from ogive_engine.ability.structure import Structure
from ogive_engine.arrays import Floats, Mask
from ogive_engine.data.pairs import Pairs
from ogive_engine.data.responses import Responses
from ogive_engine.errors import InputError
from ogive_engine.integrate.choice import integration_for
from ogive_engine.integrate.expectation import Parameters
from ogive_engine.items.parameters import Items
from ogive_engine.learning.log import attempts_of
from ogive_engine.schema.results import JobScoring, PersonStatus, Scoring
from ogive_engine.score.abilities import abilities, posteriors
from ogive_engine.score.prior import ScoringPrior

_STATUSES: tuple[PersonStatus, ...] = get_args(PersonStatus)
_STATUS_NAMES = pl.Series("status", _STATUSES)


def require_scoring(structure: Structure, scoring: JobScoring | None, responses: Responses) -> None:
    if scoring == "sum" and responses.ratings:
        raise InputError(
            "not_supported",
            "With raters, a total depends on who marked, and on how many did. Leave `scoring` out.",
        )
    if structure.sets and scoring not in (None, "eap"):
        raise InputError(
            "not_supported",
            f"Under `{structure.option}` persons are scored by `eap`. Leave `scoring` out.",
        )


def scored_persons(
    submitted: Responses, pairs: Pairs, answered: Items, prior: ScoringPrior, scoring: Scoring
) -> pl.DataFrame:
    """`answered` holds the columns of the `pairs`. With several dimensions each has its own
    columns, and `ability` is their mean."""
    responses, names = pairs.responses, prior.structure.scale_names
    if not prior.structure.sets:
        return persons_table(
            submitted, responses, *abilities(responses, answered, prior.scales, scoring)
        )
    ability = prior.ability(responses.item_ids, responses.n_persons)
    found = posteriors(responses, Parameters(answered, ability))
    mean = np.where(responses.lengths[:, None] > 0, found.mean, np.nan)
    table = persons_table(submitted, responses, mean.mean(axis=1), found.sd_of_mean)
    return table.with_columns(
        pl.Series(f"{kind}_{name}", values + 0 * mean[:, at], nan_to_null=True)
        for at, name in enumerate(names)
        for kind, values in (("ability", mean[:, at]), ("se", found.sd[:, at]))
        if name is not None
    )


def persons_table(
    submitted: Responses, responses: Responses, ability: Floats, se: Floats
) -> pl.DataFrame:
    """`responses` are those of the `submitted` ones that the abilities rest on, by person."""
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
    """On all items, with or without an estimate, and from all raters; null without responses."""
    raw, n_given = submitted.raw_scores, submitted.lengths
    if submitted.ratings:
        raw, n_given = (
            np.add.reduceat(own, submitted.ratings.first_sheet) for own in (raw, n_given)
        )
    return pl.Series("raw_score", raw).set(pl.Series(n_given == 0), None)


def raw_scores_of_attempts(submitted: Responses) -> pl.Series:
    """As `raw_scores`, where every attempt counts."""
    attempts = attempts_of(submitted)
    is_given = attempts.value >= 0
    person, size = attempts.person[is_given], submitted.n_persons
    raw = np.bincount(person, attempts.value[is_given], size).astype(np.int64)
    return pl.Series("raw_score", raw).set(
        pl.Series(np.bincount(person, minlength=size) == 0), None
    )


def plausible_values(
    responses: Responses, parameters: Parameters, prior: ScoringPrior, n_draws: int, seed: int
) -> list[pl.Series]:
    """Draws from each posterior, given the person's group and covariates; null without answers."""
    integration = integration_for(responses, parameters, shortcut=False)
    # Dealt out by ability and not by row, so that the order of the rows changes nothing.
    order = np.argsort(integration.abilities(parameters).mean[:, 0].round(7), kind="stable")
    uniform = np.empty((responses.n_persons, parameters.ability.n_scales, n_draws))
    uniform[order] = np.random.default_rng(seed).random(uniform.shape)
    draws = integration.abilities(parameters, uniform).draws
    named = {"plausible_values": draws.mean(axis=1)} | {
        f"plausible_values_{name}": draws[:, at]
        for at, name in enumerate(prior.structure.scale_names)
        if name is not None
    }
    lists = [
        pl.Series(name, np.ascontiguousarray(own)).arr.to_list() for name, own in named.items()
    ]
    return pl.select(
        pl.when(pl.Series(responses.lengths > 0)).then(own) for own in lists
    ).get_columns()


def with_absentees(persons: pl.DataFrame, rows: Mask) -> pl.DataFrame:
    """They keep their scores. Plausible values describe the population, which leaves them out."""
    absent = pl.Series("absent", rows)
    draws = [own for own in persons if own.name.startswith("plausible_values")]
    return persons.with_columns(absent, *(pl.when(~absent).then(own) for own in draws))
