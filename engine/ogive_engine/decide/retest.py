"""Draws true abilities for the persons, and has them sit a parallel test.

Each draw is from a person's posterior, and the second sitting has that person's items and raters,
and is scored as the first was. So one method serves every model, design and way of scoring.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive_engine.arrays import Floats, Ints
from ogive_engine.data.responses import Responses
from ogive_engine.integrate.choice import integration_for
from ogive_engine.items.parameters import Items
from ogive_engine.models.fitting import Fitted
from ogive_engine.score.prior import ScoringPrior

# A share from this many draws has a standard error of at most 0.0025.
N_DRAWS, _LEAST_DRAWS, _MOST_ANSWERS = 40_000, 5_000, 3_000_000
_N_NODES = 96


@dataclass(frozen=True, eq=False)
class Retest:
    person: Ints  # who each draw stands for
    true_ability: Floats
    responses: Responses  # a row per draw, with the columns of the fit's `pairs`


def sampled(mass: Floats, ability: Floats, n_draws: int) -> Ints:
    """Persons in proportion to their mass. By ability, so that the rows' order changes nothing."""
    order = np.argsort(ability.round(7), kind="stable")
    steps = (np.arange(n_draws) + 0.5) / n_draws * mass.sum()
    drawn: Ints = order[np.searchsorted(mass[order].cumsum(), steps)]
    return drawn


def retest(fitted: Fitted, prior: ScoringPrior, ability: Floats, seed: int) -> Retest:
    responses, parameters = fitted.pairs.responses, fitted.estimate.parameters
    random, mass = np.random.default_rng(seed), responses.mass
    length = mass @ responses.lengths / mass.sum()
    person = sampled(mass, ability, int(np.clip(_MOST_ANSWERS / length, _LEAST_DRAWS, N_DRAWS)))
    # A row that is drawn often takes its posterior's draws in turn.
    n_each = -(-len(person) // np.count_nonzero(mass))
    turn = np.arange(len(person)) % n_each
    uniform = np.full((responses.n_persons, parameters.ability.n_scales, n_each), 0.5)
    uniform[person, :, turn] = random.random((len(person), uniform.shape[1]))
    integration = integration_for(responses, parameters, shortcut=False)
    scales = integration.abilities(parameters, uniform).draws[person, :, turn]

    again = _rows(responses, person)
    row, item = again.cells()
    place = scales[row, 0]
    if prior.covariance is not None:
        # A parallel test has other testlets, and so their effects are drawn afresh.
        spreads = np.sqrt(np.diag(prior.covariance)[scales.shape[1] :])
        factors = np.hstack([scales, random.normal(size=(len(person), len(spreads))) * spreads])
        by_dimension = factors @ prior.structure.factors(responses.item_ids).loadings.T
        place = by_dimension[row, prior.structure.numbers(responses.item_ids)[item]]
    # Chances are dealt out by the items' names, so that the columns' order changes nothing either.
    rank = np.argsort(np.argsort(responses.item_ids, kind="stable"))
    chance = np.empty(len(row))
    chance[np.argsort(row * np.int64(len(rank)) + rank[item], kind="stable")] = random.random(
        len(row)
    )
    scores = _answers(parameters.answered, item, place, chance)
    return Retest(person, scales.mean(axis=1), replace(again, scores=scores))


def _rows(responses: Responses, person: Ints) -> Responses:
    """These persons' forms, with every score 0."""
    start = np.append(0, responses.lengths[person].cumsum())
    layout = responses.person_form[person], responses.form_start, responses.form_items
    ids = pl.int_range(len(person), eager=True)
    return Responses(ids, responses.item_ids, np.zeros(start[-1], np.int8), start, *layout)


def _answers(items: Items, item: Ints, ability: Floats, chance: Floats) -> Ints:
    """The category into which each chance falls, on curves interpolated between nodes."""
    nodes, step = np.linspace(ability.min(), ability.max() + 1e-6, _N_NODES, retstep=True)
    node, part = np.divmod((ability - nodes[0]) / step, 1)
    node, scores = node.astype(np.intp), np.zeros(len(item), np.int8)
    for at_most in items.curves(nodes).p.cumsum(axis=1).transpose(1, 0, 2)[:-1]:
        scores += chance > at_most[item, node] * (1 - part) + at_most[item, node + 1] * part
    return np.minimum(scores, items.n_categories[item] - 1).astype(np.int8)
